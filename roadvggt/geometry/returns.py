"""Telling a frame's LiDAR returns on the ground from those on things that stand on it."""

from dataclasses import dataclass

import cv2
import numpy as np

REACH_M = 26.0
"""Ground further than this from a sensor is too coarse to use."""
_STANDING_M = 0.28
_KNOTS_M = np.arange(-27.0, 28, 6)
_CELL_M, _CLEARANCE_CELL_M = 0.75, 0.1
NO_POINTS = np.empty((0, 3), np.float32)


@dataclass(frozen=True, eq=False)
class Returns:
    """Points in the ego frame, as [N,3] float32."""

    ground: np.ndarray
    clutter: np.ndarray
    """Points off the ground."""
    clutter_heights: np.ndarray
    measured: bool = True

    @classmethod
    def of_ground(cls, ground: np.ndarray, *, measured: bool = True) -> "Returns":
        """With these [N,3] points and no clutter."""
        return cls(ground, NO_POINTS, NO_POINTS[:, 0], measured)


def _bumps(along: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * ((along[:, None] - _KNOTS_M) / 6) ** 2)


def _heights_above_ground(points: np.ndarray) -> np.ndarray | None:
    """Grow a smooth sheet outwards from the car through the lowest return of each cell."""
    side = int(2 * REACH_M / _CELL_M) + 1
    cells = np.ravel_multi_index(tuple(((points[:, :2] + REACH_M) / _CELL_M).astype(int).T), (side, side), mode="clip")
    lowest = np.full(side * side, np.inf, np.float32)
    np.minimum.at(lowest, cells, points[:, 2])
    x, y, z = points[points[:, 2] == lowest[cells]][:20_000].T.astype(float)
    distance = np.hypot(x, y)
    near = z[distance < np.percentile(distance, 15) + 2]
    counts, edges = np.histogram(near, np.arange(-3.5, 1.5, 0.1))
    if counts.max() < 10:
        return None
    level = edges[np.convolve(counts, [1, 2, 1], "same").argmax()] + 0.05
    basis = (_bumps(x)[:, :, None] * _bumps(y)[:, None]).reshape(len(x), -1)
    basis = np.c_[basis, x / 5, y / 5].astype(np.float32)
    error = z - level
    for reach, band in ((8, 0.25), (12, 0.2), (16, 0.2), (21, 0.2), (99, 0.2), (99, 0.15)):
        fits = (distance < reach) & (error < band) & (error > -1.5 * band)
        used = basis[fits]
        weights = np.linalg.solve(used.T @ used + 1.5 * np.eye(basis.shape[1]), used.T @ (z[fits] - level))
        error = z - level - basis @ weights
    axis = np.arange(-REACH_M, REACH_M, 0.25) + 0.125
    sheet = _bumps(axis) @ weights[:-2].reshape(len(_KNOTS_M), -1) @ _bumps(axis).T
    sheet += level + (weights[-2] * axis[:, None] + weights[-1] * axis) / 5
    i, j = np.minimum((points[:, :2] + REACH_M) / 0.25, len(axis) - 1).astype(int).T
    return (points[:, 2] - sheet[i, j]).astype(np.float32)


def split_returns(points: np.ndarray) -> Returns:
    heights = _heights_above_ground(points) if len(points) >= 100 else None
    if heights is None:
        return Returns.of_ground(NO_POINTS)
    # The foot of a wall or a tyre is as low as a kerb, so ground must be clear of what stands above it.
    side = int(2 * REACH_M / _CLEARANCE_CELL_M) + 1
    i, j = ((points[:, :2] + REACH_M) / _CLEARANCE_CELL_M).astype(int).T
    standing = (heights > _STANDING_M) & (heights < 2)
    blocked = np.zeros((side, side), np.uint8)
    blocked[i[standing], j[standing]] = 1
    blocked = cv2.dilate(blocked, np.ones((5, 5), np.uint8))
    ground = (np.abs(heights) < _STANDING_M) & (blocked[i, j] == 0)
    clutter = standing | (heights < -1)
    return Returns(points[ground], points[clutter], heights[clutter])
