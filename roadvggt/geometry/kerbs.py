"""Sharpening kerbs between a LiDAR's rings, where one membrane would make a ramp of them.

The pictures show where the road ends. The road and what lies beside it are fitted apart, and joined at that edge.
"""

import cv2
import numpy as np

from roadvggt.geometry.height_field import CELL_M
from roadvggt.geometry.membrane import CellSums, fit_membrane

_EDGE_WINDOW_CELLS = 7
"""A return with the road's edge in this window about it may be on either side, so it counts for neither."""
_RETURN_GAIN = 15
"""Returns pull so many times harder here. Where they are few, the usual stiffness would flatten the road's crown."""

# A road keeps its cross-section, so each return also counts a little for the ground ahead of it and behind.
_STREAK_RADIUS_CELLS = 30
_STREAK_DECAY_M = 1.0
"""Along the road, its weight falls by e over this distance."""
_STREAK_SIGMA_M = 0.12
"""Across the road, it keeps to about its own cell."""
_MIN_STREAK_WEIGHT = 1e-4
"""Less is dropped, as it may be only the filter's rounding error."""

# Where returns are dense, the first fit has the kerb already.
_DENSITY_SIGMA_CELLS = 1.5
_DENSE_SHARE = 0.35
"""Where this share of the cells around holds a return, the first fit is kept."""
_BLEND_SHARE = 0.15
"""The two-sided fit takes over gradually, as the share falls by this much more."""
_MAX_CHANGE_M = 0.15
"""About a kerb's height. A larger change comes from a side with no returns of its own, which is only a guess."""


def sharpen_kerbs(sums: CellSums, heights: np.ndarray, is_road: np.ndarray, ahead: np.ndarray) -> np.ndarray:
    """A first fit's [X,Y] heights, with a step at the edge of an [X,Y] mask. `ahead` is the road's [2] direction."""
    window = np.ones((_EDGE_WINDOW_CELLS, _EDGE_WINDOW_CELLS), np.uint8)
    is_off_edge = cv2.morphologyEx(is_road.astype(np.uint8), cv2.MORPH_GRADIENT, window) == 0
    streak = _streak_kernel(ahead)
    road_heights = _fit_side(sums, is_road, is_off_edge, streak)
    roadside_heights = _fit_side(sums, ~is_road, is_off_edge, streak)
    change = np.where(is_road, road_heights, roadside_heights) - heights

    has_returns = (sums.weights > 0).astype(np.float32)
    density = cv2.GaussianBlur(has_returns, (0, 0), _DENSITY_SIGMA_CELLS)
    sparseness = np.clip((_DENSE_SHARE - density) / _BLEND_SHARE, 0, 1)
    is_plausible = np.abs(change) < _MAX_CHANGE_M
    return heights + sparseness * is_plausible * change


def _streak_kernel(ahead: np.ndarray) -> np.ndarray:
    """A [K,K] filter that sums to 1, long in a [2] direction and thin across it."""
    cells = slice(-_STREAK_RADIUS_CELLS, _STREAK_RADIUS_CELLS + 1)
    x, y = np.mgrid[cells, cells] * CELL_M
    along = x * ahead[0] + y * ahead[1]
    across = x * ahead[1] - y * ahead[0]
    streak = np.exp(-np.abs(along) / _STREAK_DECAY_M - 0.5 * (across / _STREAK_SIGMA_M) ** 2)
    return streak / streak.sum()


def _fit_side(sums: CellSums, is_side: np.ndarray, is_off_edge: np.ndarray, streak: np.ndarray) -> np.ndarray:
    """[X,Y] heights from only the returns that lie in both of two [X,Y] masks."""
    counts = is_side & is_off_edge
    weights = _RETURN_GAIN * sums.weights * counts
    weighted_heights = _RETURN_GAIN * sums.weighted_heights * counts
    streaked_weights = cv2.filter2D(weights, -1, streak) * is_side
    streaked_heights = cv2.filter2D(weighted_heights, -1, streak) * is_side
    is_reached = streaked_weights > _MIN_STREAK_WEIGHT
    return fit_membrane(
        CellSums(
            weights=weights + streaked_weights * is_reached,
            weighted_heights=weighted_heights + streaked_heights * is_reached,
        )
    )
