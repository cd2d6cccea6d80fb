"""Fitting a grid of heights to points on the ground, with kerbs kept as steps."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit

from roadvggt.geometry.returns import REACH_M

CELL_M = 0.1
_LEVELS = 6
_STEP_M = 0.012
_STIFFNESS = 3.0
_SPARSE_WEIGHT = 15  # where returns are few, the same stiffness would flatten the road's crown
_SUPPORT_CELLS = 4


@dataclass(frozen=True, eq=False)
class HeightField:
    corner: np.ndarray
    heights: np.ndarray
    """[x cells, y cells] float32. NaN where no return is near enough to vouch for the ground."""


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _relax(heights: np.ndarray, weights: np.ndarray, sums: np.ndarray, step: float, rounds: int) -> None:
    """Pull each cell to its returns and its neighbours. A neighbour across a step pulls weakly, so kerbs stay steps."""
    square, stiffness = np.float32(step * step), np.float32(_STIFFNESS * step * step)
    for _ in range(rounds):
        for parity in range(2):
            for i in range(1, heights.shape[0] - 1):
                for j in range(1 + (i + parity) % 2, heights.shape[1] - 1, 2):
                    here, total, weight = heights[i, j], sums[i, j], weights[i, j]
                    for other in (heights[i - 1, j], heights[i + 1, j], heights[i, j - 1], heights[i, j + 1]):
                        pull = stiffness / (square + (other - here) * (other - here))
                        total, weight = total + pull * other, weight + pull
                    heights[i, j] = total / weight


def _support(seen: np.ndarray, relief: np.ndarray) -> np.ndarray:
    """Cells just beside returns, or between returns of about one height. A gap across a drop is a LiDAR's shadow."""
    size, cell = seen.shape[::-1], _SUPPORT_CELLS * CELL_M
    coarse = seen.reshape(size[1] // _SUPPORT_CELLS, _SUPPORT_CELLS, -1, _SUPPORT_CELLS).any((1, 3))
    away = cv2.distanceTransform((~coarse).astype(np.uint8), cv2.DIST_L2, 5) * cell
    between = cv2.distanceTransform((away < 3.5).astype(np.uint8), cv2.DIST_L2, 5) * cell - 2.7
    drop = cv2.morphologyEx(relief[::_SUPPORT_CELLS, ::_SUPPORT_CELLS], cv2.MORPH_GRADIENT, np.ones((9, 9), np.uint8))
    return cv2.resize(np.where(drop > 0.35, 0.5 - away, between), size, interpolation=cv2.INTER_LINEAR) > 0


def _membrane(totals: np.ndarray) -> np.ndarray:
    """Heights through [2, x, y] summed weights and weighted heights, solved from coarse to fine."""
    pyramid = [totals]
    for _ in range(_LEVELS - 1):
        rows = pyramid[-1][:, ::2] + pyramid[-1][:, 1::2]
        pyramid.append(rows[..., ::2] + rows[..., 1::2])
    heights = np.zeros_like(pyramid[-1][0])
    for level in reversed(range(_LEVELS)):
        weight, total = pyramid[level]
        heights = np.asarray(cv2.resize(heights, weight.shape[::-1], interpolation=cv2.INTER_LINEAR), np.float32)
        _relax(heights, weight, total, _STEP_M * 2**level, 8 * (1 + level) ** 2)
        heights[[0, -1]], heights[:, [0, -1]] = heights[[1, -2]], heights[:, [1, -2]]
    return heights


def _two_sided(totals: np.ndarray, heights: np.ndarray, road: np.ndarray, ahead: np.ndarray) -> np.ndarray:
    """Between a LiDAR's rings a kerb would be a ramp. There, the road and what lies beside it are fitted apart."""
    clear = cv2.morphologyEx(road.astype(np.uint8), cv2.MORPH_GRADIENT, np.ones((7, 7), np.uint8)) == 0
    # A road keeps its cross-section, so each return also counts a little for the ground ahead of it and behind.
    x, y = np.mgrid[-30:31, -30:31] * CELL_M
    streak = np.exp(-np.abs(x * ahead[0] + y * ahead[1]) - 0.5 * ((x * ahead[1] - y * ahead[0]) / 0.12) ** 2)

    def fitted(side: np.ndarray) -> np.ndarray:
        own = _SPARSE_WEIGHT * totals * (side & clear)
        weight, total = (cv2.filter2D(part, -1, streak / streak.sum()) * side for part in own)
        return _membrane(own + np.array([weight, total]) * (weight > 1e-4))

    sides = np.where(road, fitted(road), fitted(~road))
    density = cv2.GaussianBlur((totals[0] > 0).astype(np.float32), (0, 0), 1.5)
    # A side with no returns of its own is only a guess.
    trusted = np.clip((0.35 - density) / 0.15, 0, 1) * (np.abs(sides - heights) < 0.15)
    return heights + trusted * (sides - heights)


def fit_heights(
    points: np.ndarray,
    weights: np.ndarray,
    poses: np.ndarray,
    find_road: Callable[[HeightField], np.ndarray | None] | None,
) -> HeightField:
    """A field that covers all that a car at these [N,4,4] poses can see."""
    low, high = poses[:, :2, 3].min(0) - REACH_M - 4, poses[:, :2, 3].max(0) + REACH_M + 4
    ahead = poses[len(poses) // 2, :2, 0]
    block = CELL_M * 2 ** (_LEVELS - 1)
    corner = np.floor(low / block) * block
    shape = tuple((np.ceil((high - corner) / block).astype(int) * 2 ** (_LEVELS - 1)).tolist())
    at = (points[:, :2] - corner) / CELL_M
    inside = ((at >= 0) & (at < shape)).all(1)
    at, z, weights = at[inside], points[inside, 2], weights[inside]
    if not len(z):
        return HeightField(corner, np.full(shape, np.nan, np.float32))
    design = np.c_[np.ones(len(z)), at]
    plane = np.linalg.lstsq(design[::7], z[::7], rcond=None)[0]
    cells = np.ravel_multi_index(tuple(at.astype(int).T), shape)
    sums = [np.bincount(cells, w, shape[0] * shape[1]) for w in (weights, weights * (z - design @ plane))]
    totals = np.array(sums, np.float32).reshape(2, *shape)
    relief = _membrane(totals)
    x, y = (np.arange(n) + 0.5 for n in shape)
    base = np.where(_support(totals[0] > 0, relief), plane[0] + plane[1] * x[:, None] + plane[2] * y, np.nan).astype(
        np.float32
    )
    if find_road and (road := find_road(HeightField(corner, base + relief))) is not None:
        relief = _two_sided(totals, relief, road, ahead)
    return HeightField(corner, base + relief)
