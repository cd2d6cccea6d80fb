"""Edge-preserving interpolation of scattered heights: a membrane, solved by multigrid, that gives way at steps."""

from typing import NamedTuple

import cv2
import numpy as np
from numba import njit

_LEVELS = 6
"""Each has cells twice as wide as the one before. The coarse ones carry heights across the gaps between returns."""
COARSEST_CELLS = 2 ** (_LEVELS - 1)
"""The side of the coarsest level's cell, in cells of the finest. A grid's sides must be multiples of it."""
_STEP_M = 0.012
"""A neighbour this much higher or lower pulls half as hard. It doubles with the cell, so it stands for one slope."""
_STIFFNESS = 3.0
"""The pull of a level neighbour, where a return beside the car pulls with about 1."""
_FINEST_SWEEPS = 8
"""Coarser levels get more, as they have further to move and cost little."""


class CellSums(NamedTuple):
    """The returns in each cell of a grid, summed."""

    weights: np.ndarray
    """[X,Y] float32."""
    weighted_heights: np.ndarray
    """[X,Y] float32: weight times metres."""


def fit_membrane(sums: CellSums) -> np.ndarray:
    """[X,Y] float32 heights that keep near the returns and are smooth between them, but for steps."""
    pyramid = [sums]
    for _ in range(_LEVELS - 1):
        finer = pyramid[-1]
        pyramid.append(CellSums(_sum_2x2(finer.weights), _sum_2x2(finer.weighted_heights)))

    heights = np.zeros_like(pyramid[-1].weights)
    for level in reversed(range(_LEVELS)):
        weights, weighted_heights = pyramid[level]
        heights = cv2.resize(heights, weights.shape[::-1], interpolation=cv2.INTER_LINEAR)
        step_m = _STEP_M * 2**level
        sweeps = _FINEST_SWEEPS * (1 + level) ** 2
        _relax(heights, weights, weighted_heights, step_m, sweeps)
        # The outermost cells lack a neighbour, so they copy those just inside them.
        inner_rows = heights[[1, -2]]
        inner_columns = heights[:, [1, -2]]
        heights[[0, -1]] = inner_rows
        heights[:, [0, -1]] = inner_columns
    return heights


def _sum_2x2(raster: np.ndarray) -> np.ndarray:
    """[X/2,Y/2] sums of an [X,Y] raster."""
    row_pairs = raster[::2] + raster[1::2]
    return row_pairs[:, ::2] + row_pairs[:, 1::2]


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _relax(heights: np.ndarray, weights: np.ndarray, weighted_heights: np.ndarray, step_m: float, sweeps: int) -> None:
    """Red-black Gauss-Seidel on [X,Y] heights, in place: pull each cell to its returns and its neighbours.

    A neighbour's pull has a Cauchy weight, so it is weak across a step and kerbs stay steps.
    """
    step_squared = np.float32(step_m * step_m)
    stiffness = np.float32(_STIFFNESS * step_m * step_m)
    for _ in range(sweeps):
        for parity in range(2):
            for i in range(1, heights.shape[0] - 1):
                for j in range(1 + (i + parity) % 2, heights.shape[1] - 1, 2):
                    here = heights[i, j]
                    total = weighted_heights[i, j]
                    weight = weights[i, j]
                    for neighbour in (heights[i - 1, j], heights[i + 1, j], heights[i, j - 1], heights[i, j + 1]):
                        pull = stiffness / (step_squared + (neighbour - here) * (neighbour - here))
                        total = total + pull * neighbour
                        weight = weight + pull
                    heights[i, j] = total / weight
