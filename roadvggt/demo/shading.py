"""Shading the demo street's paving with grain, wear and the shadows of trees, so that it looks like a real one."""

from dataclasses import replace

import cv2
import numpy as np

from roadvggt.demo.paving import (
    HALF_WIDTH_M,
    LANE_CENTRE_M,
    ROAD_M,
    SIDES,
    SIDEWALK_M,
    START_M,
    TEXEL_M,
    TREE_ACROSS_M,
    TREE_EVERY_M,
    Paving,
    texels,
)

_GRAIN = {0.04: 0.05, 0.25: 0.025, 2.0: 0.03}
"""How much the brightness varies, by the size of the blotches in metres: grit, stains, and uneven ageing."""
_GRASS_GRAIN_RATIO = 2.2

_TYRE_TRACK_DARKNESS = 0.07
_TYRE_TRACK_OFFSET_M = 0.75
"""From the middle of a lane."""
_TYRE_TRACK_SPREAD_M = 0.3
_GUTTER_DARKNESS = 0.16
_GUTTER_OFFSET_M = 0.1
"""From the kerb."""
_GUTTER_SPREAD_M = 0.2

_SHADOW_DARKNESS = 0.3
_SHADOW_AHEAD_M = 1
_SHADOW_RIGHT_M = 1.2
"""From a tree's trunk."""
_SHADOW_CELL_TEXELS = 10
"""Shadows are soft, so they are drawn on a coarser grid, which is quicker to blur."""
_SHADOW_RADIUS_CELLS = 10
_SHADOW_BLUR_CELLS = 3
_SHADOW_EDGE_STEEPNESS = 4
_LEAF_CLUMP_M = 0.3
_LEAF_RAGGEDNESS = 0.35


def shade_paving(paving: Paving, rng: np.random.Generator) -> Paving:
    """With its colours lit, and its classes unchanged."""
    shape = paving.labels.shape
    rows = np.arange(shape[0], dtype=np.float32)[:, None]
    from_centre_m = np.abs((rows + 0.5) * TEXEL_M - HALF_WIDTH_M)

    grain = sum(strength * _noise(shape, size_m, rng) for size_m, strength in _GRAIN.items())
    grain_ratio = np.where(from_centre_m > SIDEWALK_M, np.float32(_GRASS_GRAIN_RATIO), np.float32(1))
    light = 1 + grain * grain_ratio - _tyre_tracks(from_centre_m) - _gutters(from_centre_m)
    light *= 1 - _SHADOW_DARKNESS * _tree_shadows(paving, rng)
    return replace(paving, colors=cv2.multiply(paving.colors, cv2.merge([light] * 3), dtype=cv2.CV_8U))


def _noise(shape: tuple[int, ...], size_m: float, rng: np.random.Generator) -> np.ndarray:
    """[across,along] float32 smooth noise about 0, in blotches of this size."""
    coarse_shape = [max(2, int(count * TEXEL_M / size_m)) for count in shape]
    return cv2.resize(rng.standard_normal(coarse_shape, np.float32), shape[::-1], interpolation=cv2.INTER_LINEAR)


def _tyre_tracks(from_centre_m: np.ndarray) -> np.ndarray:
    """[across,1] how much darker each row is."""
    from_track_m = np.abs(from_centre_m - LANE_CENTRE_M) - _TYRE_TRACK_OFFSET_M
    return _TYRE_TRACK_DARKNESS * np.exp(-((from_track_m / _TYRE_TRACK_SPREAD_M) ** 2))


def _gutters(from_centre_m: np.ndarray) -> np.ndarray:
    """[across,1] how much darker each row is."""
    from_gutter_m = from_centre_m - ROAD_M + _GUTTER_OFFSET_M
    return _GUTTER_DARKNESS * np.exp(-((from_gutter_m / _GUTTER_SPREAD_M) ** 2)) * (from_centre_m < ROAD_M)


def _tree_shadows(paving: Paving, rng: np.random.Generator) -> np.ndarray:
    """[across,along] from 0 in the sun to 1 in full shade: blurred discs, with edges made ragged by noise."""
    shape = paving.labels.shape
    discs = np.zeros([count // _SHADOW_CELL_TEXELS for count in shape], np.float32)
    for along in np.arange(START_M, paving.end_m, TREE_EVERY_M):
        for side in SIDES:
            column, row = texels(along + _SHADOW_AHEAD_M, np.array(side * TREE_ACROSS_M - _SHADOW_RIGHT_M))
            centre = (int(column) // _SHADOW_CELL_TEXELS, int(row) // _SHADOW_CELL_TEXELS)
            cv2.circle(discs, centre, _SHADOW_RADIUS_CELLS, color=1, thickness=cv2.FILLED)
    blurred = cv2.resize(cv2.GaussianBlur(discs, (0, 0), _SHADOW_BLUR_CELLS), shape[::-1])
    ragged = blurred * (1 + _LEAF_RAGGEDNESS * _noise(shape, _LEAF_CLUMP_M, rng))
    return np.clip(_SHADOW_EDGE_STEEPNESS * (ragged - 0.5), 0, 1)
