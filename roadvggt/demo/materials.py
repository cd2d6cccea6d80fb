"""Laying the demo street's grass, sidewalks, kerbs and asphalt.

Slabs, stones, patches and cracks each differ a little, so that pictures have texture to be aligned by.
"""

import cv2
import numpy as np

from roadvggt.core import classes
from roadvggt.demo.paving import HALF_WIDTH_M, KERB_M, ROAD_M, SIDES, SIDEWALK_M, START_M, Paving, texels

_GRASS_RGB = (84, 118, 56)

# A slab or a kerb stone is a little smaller than its pitch, and the darker ground shows in the joints.
_SLAB_JOINT_RGB = (112, 106, 100)
_SLAB_RGB = (168, 158, 146)
_SLAB_SHADE_SIGMA = 6
_SLAB_LENGTH_M = 0.78
_SLAB_PITCH_M = 0.8
_SLAB_ROW_M = 0.6
_SLAB_ROW_JOINT_M = 0.02
_KERB_JOINT_RGB = (120, 120, 118)
_KERB_GREY = 186
_KERB_SHADE_SIGMA = 5
_KERB_STONE_LENGTH_M = 0.98
_KERB_STONE_PITCH_M = 1.0

# A pair of numbers is the range that a value is drawn from.
_ASPHALT_RGB = (88, 89, 93)
_PATCH_EVERY_M = 11
_FIRST_PATCH_M = (0, 8)
_PATCH_ACROSS_M = (-3.6, 2)
_PATCH_LENGTH_M = (1, 3.5)
_PATCH_WIDTH_M = (0.6, 1.5)
_PATCH_GREYS = [72, 78, 99]
_PATCH_BLUE_TINT = 4
_CRACK_RGB = (52, 52, 55)
_CRACK_AFTER_PATCH_M = 5
_CRACK_ACROSS_M = (-2, 2)
_CRACK_STEPS = 40
_CRACK_STEP_SIGMA_M = 0.06
_CRACK_MAX_ACROSS_M = 3.9
"""Keeps cracks off the kerb."""


def lay_materials(paving: Paving, rng: np.random.Generator) -> None:
    """From the outside in, each strip over the last."""
    paving.fill_rectangle(paving.whole_length, (-HALF_WIDTH_M, HALF_WIDTH_M), _GRASS_RGB, classes.TERRAIN)
    paving.fill_rectangle(paving.whole_length, (-SIDEWALK_M, SIDEWALK_M), _SLAB_JOINT_RGB, classes.SIDEWALK)
    for side in SIDES:
        _lay_slabs(paving, side, rng)
        _lay_kerb(paving, side, rng)
    paving.fill_rectangle(paving.whole_length, (-ROAD_M, ROAD_M), _ASPHALT_RGB, classes.ROAD)
    for along in np.arange(START_M, paving.end_m, _PATCH_EVERY_M) + rng.uniform(*_FIRST_PATCH_M):
        _lay_patch(paving, along, rng)
        _draw_crack(paving, along + _CRACK_AFTER_PATCH_M, rng)


def _lay_slabs(paving: Paving, side: int, rng: np.random.Generator) -> None:
    """In rows, every second one shifted by half a slab."""
    for row, inner_m in enumerate(np.arange(KERB_M, SIDEWALK_M - _SLAB_ROW_M / 2, _SLAB_ROW_M)):
        across = (side * (inner_m + _SLAB_ROW_JOINT_M), side * (inner_m + _SLAB_ROW_M))
        shift_m = _SLAB_PITCH_M / 2 * (row % 2)
        for along in np.arange(START_M - shift_m, paving.end_m, _SLAB_PITCH_M):
            color = tuple(np.array(_SLAB_RGB) + rng.normal(0, _SLAB_SHADE_SIGMA))
            paving.fill_rectangle((along, along + _SLAB_LENGTH_M), across, color, classes.SIDEWALK)


def _lay_kerb(paving: Paving, side: int, rng: np.random.Generator) -> None:
    across = (side * ROAD_M, side * KERB_M)
    paving.fill_rectangle(paving.whole_length, across, _KERB_JOINT_RGB, classes.CURB)
    for along in np.arange(START_M, paving.end_m, _KERB_STONE_PITCH_M):
        grey = rng.normal(_KERB_GREY, _KERB_SHADE_SIGMA)
        paving.fill_rectangle((along, along + _KERB_STONE_LENGTH_M), across, (grey, grey, grey), classes.CURB)


def _lay_patch(paving: Paving, along: float, rng: np.random.Generator) -> None:
    """A repair in newer or older asphalt."""
    across = rng.uniform(*_PATCH_ACROSS_M)
    grey = rng.choice(_PATCH_GREYS)
    length_m = rng.uniform(*_PATCH_LENGTH_M)
    width_m = rng.uniform(*_PATCH_WIDTH_M)
    color = (grey, grey, grey + _PATCH_BLUE_TINT)
    paving.fill_rectangle((along, along + length_m), (across, across + width_m), color, classes.ROAD)


def _draw_crack(paving: Paving, start_along: float, rng: np.random.Generator) -> None:
    """A random walk that drifts one way."""
    drift = rng.normal(0, _CRACK_STEP_SIGMA_M, 2)
    steps = rng.normal(drift, _CRACK_STEP_SIGMA_M, (_CRACK_STEPS, 2))
    start = np.array([start_along, rng.uniform(*_CRACK_ACROSS_M)])
    along, across = (np.cumsum(steps, axis=0) + start).T
    across = across.clip(-_CRACK_MAX_ACROSS_M, _CRACK_MAX_ACROSS_M)
    line = np.column_stack(texels(along, across)).astype(np.int32)
    cv2.polylines(paving.colors, [line], isClosed=False, color=_CRACK_RGB, thickness=1, lineType=cv2.LINE_AA)
