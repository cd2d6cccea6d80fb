"""Tracing steps: a kerb's line and the slope of its face, from all the returns along it.

A membrane decides cell by cell which side of a kerb it is on, so its kerb is a ragged cliff. A real kerb runs
smoothly and keeps its cross-section. So each return near a step is carried along that step, at its own height.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit

from roadvggt.geometry.height_field import CELL_M

_MIN_STEP_M = 0.05
"""Ground that rises by this much from one side of a cell to the other has a step there."""
_BAND_CELLS = 3
"""A window of this side about a step is traced, which takes in the step's ragged edge."""
_SLOPE_SIGMA_CELLS = 1.5
"""Evens out the raggedness before the slope is taken."""
_DIRECTION_SIGMA_M = 0.4
"""A step's direction is its mean over this distance, which is less than the radius of a street corner."""
_ALONG_DECAY_M = 0.6
"""Along a step, a return's weight falls by e over this distance, so that the nearest returns decide."""
_REACH_DECAYS = 4
"""It is carried so many times as far, which spans the gap between a LiDAR's rings."""
_HALF_WIDTH_M = 0.09
"""It counts this far across the step. That spreads a kerb's face over a few cells of a map, which keep its colour."""
_FIT_WEIGHT = 0.15
"""Each cell of the earlier fit is carried along too, as a weak return, which straightens a step that has none."""
_ROUNDS = 2
"""The second has the directions of a step that is already straight."""


class GroundPoints(NamedTuple):
    """Returns on the ground, in the grid of a fit."""

    places: np.ndarray
    """[N,2] in cells from the grid's corner."""
    heights: np.ndarray
    """[N] metres."""
    weights: np.ndarray
    """[N]."""


def trace_steps(heights: np.ndarray, returns: GroundPoints) -> np.ndarray:
    """[X,Y] float32 heights of a fit, with the cells around each step fitted again to the returns along it."""
    rise_m = cv2.morphologyEx(heights, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    is_step = (rise_m > _MIN_STEP_M).astype(np.uint8)
    in_band = cv2.dilate(is_step, np.ones((_BAND_CELLS, _BAND_CELLS), np.uint8)) > 0
    i, j = returns.places.astype(int).T
    is_near = in_band[i, j]
    cell_centres = np.argwhere(in_band) + 0.5
    places = np.concatenate([returns.places[is_near], cell_centres])
    z = np.concatenate([returns.heights[is_near], heights[in_band]])
    return_weights = np.sqrt(returns.weights[is_near])  # a far return's tilt is little beside a step's height
    weights = np.concatenate([return_weights, np.full(len(cell_centres), _FIT_WEIGHT)])

    for _ in range(_ROUNDS):
        total_weights, weighted_heights = _carry_along(
            places, z, weights, _directions(heights), _ALONG_DECAY_M / CELL_M, _HALF_WIDTH_M / CELL_M
        )
        heights = np.divide(weighted_heights, total_weights, out=heights.copy(), where=in_band)
    return heights


def _directions(heights: np.ndarray) -> np.ndarray:
    """[X,Y,2] unit vectors along which [X,Y] heights change least, from their structure tensor."""
    smooth = cv2.GaussianBlur(heights, (0, 0), _SLOPE_SIGMA_CELLS)
    slope_x, slope_y = np.gradient(smooth)
    doubled = cv2.merge([slope_x * slope_x - slope_y * slope_y, 2 * slope_x * slope_y])
    double_cos, double_sin = cv2.split(cv2.GaussianBlur(doubled, (0, 0), _DIRECTION_SIGMA_M / CELL_M))
    uphill = np.arctan2(double_sin, double_cos) / 2
    return cv2.merge([-np.sin(uphill), np.cos(uphill)])


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _carry_along(
    places: np.ndarray,  # [N,2] in cells
    heights: np.ndarray,  # [N]
    weights: np.ndarray,  # [N]
    directions: np.ndarray,  # [X,Y,2]
    along_decay: float,  # in cells
    half_width: float,  # in cells
) -> tuple[np.ndarray, np.ndarray]:
    """Walk each point both ways along the directions. Gives the [X,Y] weights and weighted heights left in cells."""
    cells_x, cells_y = directions.shape[:2]
    total_weights = np.zeros((cells_x, cells_y), np.float32)
    weighted_heights = np.zeros((cells_x, cells_y), np.float32)
    for point in range(len(places)):
        for way in (-1.0, 1.0):
            x, y = places[point]
            ahead_x = way * directions[int(x), int(y), 0]
            ahead_y = way * directions[int(x), int(y), 1]
            for step in range(int(_REACH_DECAYS * along_decay) + 1):
                own_weight = weights[point] * math.exp(-step / along_decay)
                if step == 0:
                    own_weight /= 2  # both ways start here
                for i in range(max(int(x - 0.5), 0), min(int(x + 0.5) + 1, cells_x)):
                    for j in range(max(int(y - 0.5), 0), min(int(y + 0.5) + 1, cells_y)):
                        across = (i + 0.5 - x) * ahead_y - (j + 0.5 - y) * ahead_x
                        weight = own_weight * math.exp(-((across / half_width) ** 4))
                        total_weights[i, j] += weight
                        weighted_heights[i, j] += weight * heights[point]
                x += ahead_x
                y += ahead_y
                if not (0 <= x < cells_x and 0 <= y < cells_y):
                    break
                next_x, next_y = directions[int(x), int(y)]
                sign = math.copysign(1.0, next_x * ahead_x + next_y * ahead_y)  # a direction has no sense of its own
                ahead_x = sign * next_x
                ahead_y = sign * next_y
    return total_weights, weighted_heights
