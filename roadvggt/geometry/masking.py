"""Masking all of a picture that is not ground, by its labels and by what the LiDAR shows to be standing."""

from typing import NamedTuple

import cv2
import numpy as np

from roadvggt.core import classes
from roadvggt.core.camera import Camera
from roadvggt.core.poses import rigid, transform
from roadvggt.geometry.returns import Returns

_STRIDE_PX = 4
"""The mask is worked out on a coarse grid of every so many pixels, for speed, and then enlarged."""

# Margins and fades are angles, so that they mean the same at any resolution.
_MOVABLE_MARGIN_RAD = 0.012
"""Wide, as a car or a person leaves a smear on the road wherever its outline is a little off."""
_STATIC_MARGIN_RAD = 0.001
"""Narrow, or no view would show the ground at the foot of a wall."""
_MASK_FADE_RAD = 0.025
"""Weight rises over this angle beyond a margin, so that one view gives way to another without a seam."""
_SIDE_FADE_RAD = 0.1
"""The same from the picture's left and right edges, where cameras overlap."""
_TOP_BOTTOM_FADE_RAD = 0.05
"""Less at the top and bottom, since the lowest rows are the sharpest view of the ground."""
_MIN_BORDER_WEIGHT = 0.02
"""A picture's very edge still counts where nothing else shows that ground."""
_MAX_DISTANCE_CELLS = 1e4
"""Caps the huge distance that OpenCV gives when a mask is empty."""

# A box under each return that is off the ground closes the gaps between the LiDAR's rings.
_BOX_HALF_WIDTH_M = 0.05
_MIN_BOX_HEIGHT_M = 0.05
_MAX_BOX_HEIGHT_M = 0.4
"""Between these a box is as tall as its return is high, so that it ends at the ground."""
_MIN_BOX_DEPTH_M = 1.0
"""A nearer return's box would cover much of the picture."""


class GroundMask(NamedTuple):
    """Which pixels of a picture show ground, and how much each should count."""

    labels: np.ndarray
    """[H,W] uint8 map classes, which are `none` where masked."""
    fades: np.ndarray
    """[H,W] uint8, from 1 at any edge to 255."""


def mask_ground(
    picture_labels: np.ndarray, intrinsics: np.ndarray, camera_from_ego: np.ndarray, returns: Returns
) -> GroundMask:
    """Mask all but the ground, from [H,W] picture classes, [3,3] intrinsics and a [4,4] pose.

    The LiDAR's clutter overrules a ground label.
    """
    height, width = picture_labels.shape
    camera = Camera(rigid(), intrinsics, width, height)  # in its own frame
    to_map_class = _map_class_table(has_lidar=returns.measured and len(returns.ground) > 0)
    coarse = picture_labels[_STRIDE_PX // 2 :: _STRIDE_PX, _STRIDE_PX // 2 :: _STRIDE_PX]
    clutter = transform(camera_from_ego, returns.clutter)
    is_clutter = _clutter_mask(camera, clutter, returns.clutter_heights, coarse.shape)
    is_not_ground = (to_map_class[coarse] == classes.NONE) | is_clutter

    cells_per_rad = np.float64(camera.fx) / _STRIDE_PX
    past_movable_rad = _distances_to(coarse == classes.MOVABLE) / cells_per_rad - _MOVABLE_MARGIN_RAD
    past_static_rad = _distances_to(is_not_ground) / cells_per_rad - _STATIC_MARGIN_RAD
    # It is negative inside a margin, so that the mask's outline falls between the coarse cells when it is enlarged.
    mask_fades = np.clip(np.minimum(past_movable_rad, past_static_rad) / _MASK_FADE_RAD, -1, 1)
    coarse_fades = mask_fades * _border_fades(coarse.shape, cells_per_rad)

    fades = cv2.resize((255 * coarse_fades).astype(np.float32), (width, height), interpolation=cv2.INTER_LINEAR)
    labels = cv2.LUT(picture_labels, to_map_class) * (fades > 0)
    return GroundMask(labels, np.clip(fades, 1, 255).astype(np.uint8))


def _map_class_table(*, has_lidar: bool) -> np.ndarray:
    """[256] the map class of each picture class. Vegetation is terrain only if a LiDAR can mask what stands of it."""
    table = np.full(256, classes.NONE, np.uint8)
    table[: len(classes.NAMES)] = range(len(classes.NAMES))
    if has_lidar:
        table[classes.VEGETATION] = classes.TERRAIN
    return table


def _clutter_mask(camera: Camera, points: np.ndarray, heights_m: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """[rows,columns] the coarse cells in a box under any of [N,3] points, which are [N] metres off the ground."""
    projection = camera.project(points)
    is_ahead = projection.depth > _MIN_BOX_DEPTH_M
    projection = projection.where(is_ahead)
    u = projection.u / _STRIDE_PX
    v = projection.v / _STRIDE_PX
    cells_per_m = camera.fx / projection.depth / _STRIDE_PX
    half_widths = _BOX_HALF_WIDTH_M * cells_per_m
    box_heights = np.clip(heights_m[is_ahead], _MIN_BOX_HEIGHT_M, _MAX_BOX_HEIGHT_M) * cells_per_m

    rows, columns = shape
    left = np.clip(u - half_widths, 0, columns).astype(int)
    right = np.clip(u + half_widths + 1, 0, columns).astype(int)
    top = np.clip(v, 0, rows).astype(int)
    bottom = np.clip(v + box_heights + 0.5, 0, rows).astype(int)
    # Signed marks at the boxes' corners, summed down and across, count the boxes over each cell with no loop over them.
    corners = np.zeros((rows + 1, columns + 1), np.int32)
    one = np.int32(1)  # `add.at` is quick only if the types match
    np.add.at(corners, (top, left), one)
    np.add.at(corners, (top, right), -one)
    np.add.at(corners, (bottom, left), -one)
    np.add.at(corners, (bottom, right), one)
    return corners.cumsum(0).cumsum(1)[:-1, :-1] > 0


def _distances_to(mask: np.ndarray) -> np.ndarray:
    """[rows,columns] distances in cells to the nearest cell of a mask."""
    distances = cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_3)
    return np.minimum(distances, _MAX_DISTANCE_CELLS)


def _border_fades(shape: tuple[int, ...], cells_per_rad: float) -> np.ndarray:
    """[rows,columns] weights that fall from 1 towards the picture's edges."""

    def ramps(cell_count: int, fade_rad: float) -> np.ndarray:  # [cell_count]
        cells = np.arange(cell_count)
        to_nearer_end = np.minimum(cells, cells[::-1]) + 0.5
        return np.minimum(to_nearer_end / cells_per_rad / fade_rad, 1)

    rows, columns = shape
    fades = np.outer(ramps(rows, _TOP_BOTTOM_FADE_RAD), ramps(columns, _SIDE_FADE_RAD))
    return np.maximum(fades, _MIN_BORDER_WEIGHT)
