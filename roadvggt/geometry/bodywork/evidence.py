"""For each pixel of a camera, the evidence that it shows the car's own body and not the ground."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import cv2
import numpy as np

from roadvggt.core.camera import Camera
from roadvggt.core.classes import NONE
from roadvggt.geometry.photo import Photo

WIDTH_PX = 240
"""Pictures are compared at this width, which is enough to place an outline and too little to show noise."""
_DARK = 0.12
"""Added before taking the log of a colour, so that noise in black does not count."""
_NOISE_SIGMA_PX = 0.7
"""The blur that keeps a night picture's grain from passing for edges."""
_MAX_RANGE_M = 20.0
"""Ground that is further off hardly moves in a picture, so it cannot be told from the body."""
_TIGHT_WINDOW = np.ones((3, 3), np.uint8)
"""A pixel matches any in this window of the other picture."""
_LOOSE_WINDOW = np.ones((11, 5), np.uint8)
"""Allows for poses that are a degree or two out, under which a line along the road seems to stand still."""
_WINDOW_SIGMA_PX = 2.0
"""Mismatches are averaged over this distance."""
_CHANNEL_MEAN = np.full(3, 1 / 3, np.float32)
"""A product with it is far quicker than a mean along the short axis."""
_LIGHTING_WINDOW_PX = 15
_MAX_LIGHTING = 0.3
"""In log colour. A broad difference up to this is vignetting, sheen or a headlight's pool, which also stay in place."""
_NOISE = 0.03
"""In log colour. Smaller mismatches say nothing."""

# The evidence for the body at a pixel is a sum of these, and is negative for ground.
_MAX_MOTION_EVIDENCE = 1.0
_LABEL_EVIDENCE = 0.6
"""Where every picture has been labelled as something other than ground."""
_STRIP_ROWS = 12
"""With twice as many rows of ground below it, what is not ground may be a rail or a wall, and does not count."""
_DOUBT = 0.15
"""Counts against the body everywhere, so that with no evidence there is none."""

_STRONG_EDGE = 0.2
"""In log colour over two rows. An edge that strong in every picture counts in full."""


class PosedPhoto(NamedTuple):
    """A photo with the poses of its camera and of the car, each [4,4]."""

    photo: Photo
    world_from_camera: np.ndarray
    world_from_ego: np.ndarray


class Evidence(NamedTuple):
    """Rasters over the lowest rows of a camera's picture, each [H,WIDTH_PX]. Evidence is negative for ground."""

    tight: np.ndarray
    """For the body, if the poses are right."""
    loose: Callable[[], np.ndarray]
    """For the body, even if they are not, and without the labels. Most cameras never need it."""
    by_labels: np.ndarray
    """The labels' part of `tight`."""
    edges: np.ndarray
    """From 0 to 1: how strong a level edge all the pictures have."""


class _Thumbnail(NamedTuple):
    """The lowest rows of a photo, made small."""

    log_colors: np.ndarray
    """[H,W,3] float32, less their mean, which stands for the exposure."""
    is_ground: np.ndarray
    """[H,W] by its labels."""
    pixels_from_ground: np.ndarray
    """[3,3] takes an x, y and 1 of the ego frame's ground to a pixel."""
    camera: Camera
    world_from_ego: np.ndarray


def weigh_pixels(pairs: list[tuple[PosedPhoto, PosedPhoto]]) -> Evidence:
    rows = min(_rows_of(posed.photo) for pair in pairs for posed in pair)
    small_pairs = [(_thumbnail(first, rows), _thumbnail(second, rows)) for first, second in pairs]
    thumbnails = [thumbnail for pair in small_pairs for thumbnail in pair]

    ground_shares = np.mean([thumbnail.is_ground for thumbnail in thumbnails], 0)
    ground_rows_below = np.cumsum(ground_shares[::-1], 0)[::-1]
    by_labels = _LABEL_EVIDENCE * (1 - ground_shares) * np.clip(2 - ground_rows_below / _STRIP_ROWS, 0, 1)
    is_near = _shows_near_ground(thumbnails[0])

    def by_motion(window: np.ndarray) -> np.ndarray:  # [H,W]
        return np.mean([_motion_evidence(first, second, window) for first, second in small_pairs], 0) - _DOUBT

    return Evidence(
        tight=np.where(is_near, by_motion(_TIGHT_WINDOW) + by_labels, -_MAX_MOTION_EVIDENCE),
        loose=cache(partial(by_motion, _LOOSE_WINDOW)),
        by_labels=by_labels,
        edges=_lasting_edges(thumbnails),
    )


def _rows_of(photo: Photo) -> int:
    """How many whole rows it has at `WIDTH_PX`."""
    height, width = photo.labels.shape
    return max(height * WIDTH_PX // width, 1)


def _thumbnail(posed: PosedPhoto, rows: int) -> _Thumbnail:
    whole = posed.photo.camera(posed.world_from_camera)
    top = max(whole.height - round(rows * whole.width / WIDTH_PX), 0)
    camera = whole.cropped(0, top, whole.width, whole.height - top).resized(WIDTH_PX, rows)
    rgb = cv2.resize(posed.photo.rgb[top:].copy(), (WIDTH_PX, rows), interpolation=cv2.INTER_AREA)
    labels = cv2.resize(posed.photo.labels[top:], (WIDTH_PX, rows), interpolation=cv2.INTER_NEAREST)
    log_colors = cv2.GaussianBlur(np.log(rgb / np.float32(255) + np.float32(_DARK)), (0, 0), _NOISE_SIGMA_PX)
    return _Thumbnail(
        log_colors=log_colors - log_colors.mean((0, 1)),
        is_ground=labels != NONE,
        pixels_from_ground=_ground_homography(camera, posed.world_from_ego),
        camera=camera,
        world_from_ego=posed.world_from_ego,
    )


def _ground_homography(camera: Camera, world_from_ego: np.ndarray) -> np.ndarray:
    """[3,3] takes an x, y and 1 on the ground of a car at a [4,4] pose to the camera's pixels."""
    return np.delete(camera.pixels_from_world @ world_from_ego, 2, axis=1)


def _shows_near_ground(thumbnail: _Thumbnail) -> np.ndarray:
    """[H,W] whether each pixel's ray meets the ground within range."""
    camera = thumbnail.camera.moved(np.linalg.inv(thumbnail.world_from_ego))
    rays = camera.rays(np.arange(camera.width), np.arange(camera.height)[:, None])
    return -rays[..., 2] * _MAX_RANGE_M > camera.eye[2] * np.hypot(rays[..., 0], rays[..., 1])


def _motion_evidence(first: _Thumbnail, second: _Thumbnail, window: np.ndarray) -> np.ndarray:
    """[H,W] how much better each pixel is explained by standing still than by moving as the ground does."""
    if_still = _mismatch(first.log_colors, second.log_colors, _TIGHT_WINDOW)
    # Ground beside the body is hidden by it in one of the two pictures, so the better way round counts.
    if_ground = np.fmin(_mismatch_as_ground(first, second, window), _mismatch_as_ground(second, first, window))
    evidence = np.nan_to_num(np.log((if_ground + _NOISE) / (if_still + _NOISE)))
    return evidence.clip(-_MAX_MOTION_EVIDENCE, _MAX_MOTION_EVIDENCE)


def _mismatch_as_ground(own: _Thumbnail, other: _Thumbnail, window: np.ndarray) -> np.ndarray:
    """[H,W] with the other picture, were all of this one ground. NaN where the other does not show that ground."""
    other_from_own = _ground_homography(other.camera, own.world_from_ego) @ np.linalg.inv(own.pixels_from_ground)
    rows, columns = np.indices(own.is_ground.shape)
    scaled_u, scaled_v, depth_ratios = np.tensordot(other_from_own, [columns, rows, np.ones_like(rows)], 1)
    depth_ratios = np.where(depth_ratios > 0, depth_ratios, np.nan)
    u = (scaled_u / depth_ratios).astype(np.float32)
    v = (scaled_v / depth_ratios).astype(np.float32)
    is_shown = (u >= 0) & (u < other.camera.width) & (v >= 0) & (v < other.camera.height)
    warped = cv2.remap(other.log_colors, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    warped[~is_shown] = own.log_colors[~is_shown]
    return np.where(is_shown, _mismatch(own.log_colors, warped, window), np.nan)


def _mismatch(own: np.ndarray, other: np.ndarray, window: np.ndarray) -> np.ndarray:
    """[H,W] how far [H,W,3] log colours lie outside the range of the other's in a window, as a local mean."""
    lighting = _broad_part(own - other)
    above = own - lighting - cv2.dilate(other, window)
    below = cv2.erode(other, window) - own + lighting
    return cv2.GaussianBlur(np.maximum(above, below).clip(0) @ _CHANNEL_MEAN, (0, 0), _WINDOW_SIGMA_PX)


def _broad_part(differences: np.ndarray) -> np.ndarray:
    """The local median of [H,W,3] differences, up to `_MAX_LIGHTING`. OpenCV's wide medians take only bytes."""
    levels = cv2.convertScaleAbs(differences.clip(-_MAX_LIGHTING) + _MAX_LIGHTING, alpha=255 / (2 * _MAX_LIGHTING))
    return cv2.medianBlur(levels, _LIGHTING_WINDOW_PX) * np.float32(2 * _MAX_LIGHTING / 255) - _MAX_LIGHTING


def _lasting_edges(thumbnails: list[_Thumbnail]) -> np.ndarray:
    """[H,W] from 0 to 1: how strong a level edge all the pictures have at each pixel."""
    steps = [cv2.Sobel(thumbnail.log_colors, -1, 0, 1, scale=1 / 4) for thumbnail in thumbnails]  # over two rows
    standard_errors = np.std(steps, 0) / np.sqrt(len(steps))
    lasting = np.abs(np.mean(steps, 0)) - 2 * standard_errors
    return np.clip(lasting.max(2) / _STRONG_EDGE, 0, 1)
