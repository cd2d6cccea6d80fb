"""Augmentations of the road: generated lines and zebra crossings, worn and at any heading."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from roadvggt.core.camera import Camera, intrinsic_matrix
from roadvggt.core.classes import CROSSWALK, MARKING
from roadvggt.core.poses import rigid
from roadvggt.learn.augment.canvas import FOCAL_PER_WIDTH, Canvas
from roadvggt.learn.class_sets import class_set, is_carriageway

# Where a pattern lies.
_GROUND_FROM_OPENCV = ((1, 0, 0), (0, 0, 1), (0, -1, 0))
"""The rotation of a level camera that looks along the ground's y."""
_CAMERA_HEIGHT_M = 1.5
"""Assumed, as on a car's roof."""
_HEADING_CHANCES = (0.45, 0.25, 0.3)
"""Along the view, across it, as side cameras see lines, and at any angle."""
_ALONG_DEVIATION_RAD = 0.15
_ACROSS_DEVIATION_RAD = 0.2
_CENTRE_RIGHT_M = (-3, 3)
_CENTRE_AHEAD = (1, 3)
"""Times the distance of the nearest ground in view."""

# Lines.
_LINE_WIDTHS_M = (0.1, 0.12, 0.15, 0.2, 0.3, 0.45)
"""One is chosen: from a lane line to a stop line."""
_HALF_LENGTH_M = 30
_SOLID_M = 2 * _HALF_LENGTH_M
_DASH_LENGTHS_M = (0.6, 1.5, 3, _SOLID_M, _SOLID_M)
"""One is chosen."""
_DASH_PERIOD = (1.6, 3)
"""Times a dash's length."""
_LANE_WIDTH_M = (1.5, 3.5)
_PARKING_BAY_M = 2.6

# Zebra crossings.
_BAR_WIDTH_M = (0.3, 0.6)
_BAR_LENGTH_M = (2.2, 4.5)
_ZEBRA_HALF_SPAN_M = (3, 9)
_BAR_PERIOD = (1.9, 2.8)
"""Times a bar's width."""
_BORDER_CHANCE = 0.4
"""Of a line along each side of the crossing."""
_BORDER_WIDTH_M = 0.25
_BORDER_OVERHANG_M = 0.1
_ZEBRA_LABEL_MARGIN_M = 0.05

# How paint looks.
_SUPERSAMPLING = 3
_POINTS_PER_SIDE = 40
"""A stripe's long sides are cut up, as they bend where they are kept from passing behind the camera."""
_BLUR_SIGMA_PX = 0.8
_GRAIN_WIDTH_PX = 6
_GRAIN_HEIGHT_PX = 3
_WORN_PATCH_CELLS = (12, 12)
"""Across and down."""
_OPACITY = (0.7, 1.5)
"""Before wear. Above 1, wear shows only where it is deepest."""
_WEAR = (0, 0.3)
_PAINT_GAIN = (1.3, 2.3)
"""On the road's own brightness, so that paint takes on the light and shade around it."""
_BLACK_OFFSET = 0.03
"""It lets paint show on the darkest road."""
_YELLOW_CHANCE = 0.35
"""For lines only."""
_YELLOW_RED = 1.05
_YELLOW_GREEN = (0.8, 0.95)
_YELLOW_BLUE = (0.35, 0.7)
_WHITE = (1, 1, 1)


class _Stripe(NamedTuple):
    """A rectangle of paint, in metres from its pattern's centre."""

    left: float
    right: float
    near: float
    far: float

    def outline(self) -> np.ndarray:
        """[N,2] points around it."""
        along = np.linspace(self.near, self.far, _POINTS_PER_SIDE)
        across = np.repeat([self.left, self.right], _POINTS_PER_SIDE)
        return np.stack([across, np.r_[along, along[::-1]]], 1)


@dataclass(frozen=True, eq=False)
class _Placement:
    """Where a pattern lies on level ground, whose x is to the camera's right and y ahead of it."""

    rotation: np.ndarray
    """[2,2] for row vectors, from the pattern's axes to the ground's."""
    centre: np.ndarray
    """[2] metres."""


def add_lines(canvas: Canvas, rng: np.random.Generator) -> None:
    """Paint one to three parallel lines, solid or dashed."""
    placement = _random_placement(canvas, rng)
    cover = _rasterize(_random_lines(rng), placement, canvas)
    _label(canvas, cover, MARKING)
    cover = _wear(cover, canvas, rng)
    tint = _random_yellow(rng) if rng.random() < _YELLOW_CHANCE else _WHITE
    _paint(canvas, cover, tint, rng)


def add_zebra(canvas: Canvas, rng: np.random.Generator) -> None:
    """Paint a zebra crossing. Its label covers the road between the bars too."""
    placement = _random_placement(canvas, rng)
    bar_width = rng.uniform(*_BAR_WIDTH_M)
    length = rng.uniform(*_BAR_LENGTH_M)
    half_span = rng.uniform(*_ZEBRA_HALF_SPAN_M)
    bar_lefts = np.arange(-half_span, half_span, bar_width * rng.uniform(*_BAR_PERIOD))
    stripes = [_Stripe(x, x + bar_width, 0.0, length) for x in bar_lefts]
    left = stripes[0].left
    right = stripes[-1].right
    if rng.random() < _BORDER_CHANCE:
        border_nears = (-_BORDER_OVERHANG_M, length + _BORDER_OVERHANG_M - _BORDER_WIDTH_M)
        stripes += [_Stripe(left, right, y, y + _BORDER_WIDTH_M) for y in border_nears]

    whole = _Stripe(left, right, -_ZEBRA_LABEL_MARGIN_M, length + _ZEBRA_LABEL_MARGIN_M)
    cover = _rasterize(stripes, placement, canvas)
    _label(canvas, _rasterize([whole], placement, canvas), CROSSWALK)
    _paint(canvas, _wear(cover, canvas, rng), _WHITE, rng)


def _nearest_ground_m(canvas: Canvas) -> float:
    """How far ahead the bottom row meets the ground."""
    return FOCAL_PER_WIDTH * canvas.width * _CAMERA_HEIGHT_M / (canvas.height - canvas.horizon_row)


def _random_placement(canvas: Canvas, rng: np.random.Generator) -> _Placement:
    along = rng.normal(0, _ALONG_DEVIATION_RAD)
    across = rng.normal(np.pi / 2, _ACROSS_DEVIATION_RAD)
    any_angle = rng.uniform(0, np.pi)
    heading = rng.choice([along, across, any_angle], p=_HEADING_CHANCES)
    rotation = np.array([[np.cos(heading), np.sin(heading)], [-np.sin(heading), np.cos(heading)]])
    right_m = rng.uniform(*_CENTRE_RIGHT_M)
    ahead_m = _nearest_ground_m(canvas) * rng.uniform(*_CENTRE_AHEAD)
    return _Placement(rotation, np.array([right_m, ahead_m]))


def _random_lines(rng: np.random.Generator) -> list[_Stripe]:
    width = rng.choice(_LINE_WIDTHS_M)
    dash = rng.choice(_DASH_LENGTHS_M)
    single = [0]
    double = [0, 2 * width]
    lane = [0, rng.uniform(*_LANE_WIDTH_M)]
    parking_bays = [-_PARKING_BAY_M, 0, _PARKING_BAY_M]
    layouts = [single, double, lane, parking_bays]
    stripes = []
    for x in layouts[rng.integers(len(layouts))]:
        dash_starts = np.arange(-_HALF_LENGTH_M, _HALF_LENGTH_M, dash * rng.uniform(*_DASH_PERIOD))
        stripes += [_Stripe(x, x + width, y, y + dash) for y in dash_starts]
    return stripes


def _random_yellow(rng: np.random.Generator) -> tuple[float, float, float]:
    return _YELLOW_RED, rng.uniform(*_YELLOW_GREEN), rng.uniform(*_YELLOW_BLUE)


def _level_camera(canvas: Canvas) -> Camera:
    """The camera that a crop is taken to have, in the ground's frame."""
    focal_px = FOCAL_PER_WIDTH * canvas.width
    intrinsics = intrinsic_matrix(focal_px, focal_px, canvas.width / 2, canvas.horizon_row)
    return Camera(rigid(_GROUND_FROM_OPENCV, (0, 0, _CAMERA_HEIGHT_M)), intrinsics, canvas.width, canvas.height)


def _rasterize(stripes: list[_Stripe], placement: _Placement, canvas: Canvas) -> np.ndarray:
    """[H,W] float32: how much of each pixel the stripes cover. It is 0 off the carriageway."""
    camera = _level_camera(canvas)
    fine = np.zeros((_SUPERSAMPLING * canvas.height, _SUPERSAMPLING * canvas.width), np.uint8)
    for stripe in stripes:
        x, y = (stripe.outline() @ placement.rotation + placement.centre).T
        y = np.maximum(y, _nearest_ground_m(canvas) / 2)  # below the crop, but still ahead of the camera
        u, v, _ = camera.project(np.stack([x, y, np.zeros_like(x)], 1))
        corners = np.round(_SUPERSAMPLING * np.stack([u, v], 1)).astype(np.int32)
        cv2.fillPoly(fine, [corners], 255)
    cover = cv2.resize(fine, (canvas.width, canvas.height), interpolation=cv2.INTER_AREA).astype(np.float32) / 255
    return cv2.GaussianBlur(cover, (0, 0), _BLUR_SIGMA_PX) * is_carriageway(canvas.allowed)


def _label(canvas: Canvas, cover: np.ndarray, class_id: int) -> None:
    """Give a class to the pixels that [H,W] mostly covers. A crossing stays one under any line."""
    is_crosswalk = canvas.allowed == class_set(CROSSWALK)
    canvas.allowed[(cover > 0.5) & ~is_crosswalk] = class_set(class_id)


def _wear(cover: np.ndarray, canvas: Canvas, rng: np.random.Generator) -> np.ndarray:
    """[H,W] cover, thinned in fine grains and in large patches."""
    grains = canvas.smooth_noise((canvas.width // _GRAIN_WIDTH_PX, canvas.height // _GRAIN_HEIGHT_PX), rng)
    patches = canvas.smooth_noise(_WORN_PATCH_CELLS, rng)
    opacity = rng.uniform(*_OPACITY) + rng.uniform(*_WEAR) * (grains + patches)
    return cover * np.clip(opacity, 0, 1)


def _paint(canvas: Canvas, cover: np.ndarray, tint: tuple[float, float, float], rng: np.random.Generator) -> None:
    """Brighten the picture under an [H,W] cover."""
    brightened = (canvas.picture + _BLACK_OFFSET) * rng.uniform(*_PAINT_GAIN) * np.array(tint, np.float32)
    canvas.blend(np.minimum(brightened, 1), cover)
