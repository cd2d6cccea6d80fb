"""Telling a frame's LiDAR returns on the ground from those on things that stand on it."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from roadvggt.device import shared_cache
from roadvggt.errors import RoadError
from roadvggt.logs.log import Frame, travel_m
from roadvggt.shelf import Shelf, Shelved

REACH_M = 26.0
"""Ground further than this from a sensor is too coarse to use."""
_OWN_CAR_M = 2.6
_STANDING_M = 0.28
_KNOTS_M = np.arange(-27.0, 28, 6)
_CELL_M, _CLEARANCE_CELL_M = 0.75, 0.1
_LIDAR_GAP_M = 12.0


@dataclass(frozen=True, eq=False)
class Returns:
    """Points in the ego frame, as [N,3] float32."""

    ground: np.ndarray
    clutter: np.ndarray
    """Points off the ground."""
    clutter_heights: np.ndarray
    measured: bool = True


_NO_POINTS = np.empty((0, 3), np.float32)


def _assumed() -> Returns:
    """The plane that the wheels stand on, sampled as a LiDAR would."""
    radius, angle = np.meshgrid(np.geomspace(0.5, REACH_M, 70), np.linspace(0, 2 * np.pi, 240, endpoint=False))
    points = np.stack([radius * np.cos(angle), radius * np.sin(angle), 0 * radius], 2)
    return Returns(points.reshape(-1, 3).astype(np.float32), _NO_POINTS, _NO_POINTS[:, 0], measured=False)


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


def _split(points: np.ndarray) -> Returns:
    heights = _heights_above_ground(points) if len(points) >= 100 else None
    if heights is None:
        return Returns(_NO_POINTS, _NO_POINTS, _NO_POINTS[:, 0])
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


class DriveReturns:
    """Each frame's returns, read when asked for. A stretch without LiDAR gets the plane under the car instead."""

    def __init__(self, frames: list[Frame]) -> None:
        self._frames, self._assumed = frames, _assumed()
        self.faults: dict[Path, str] = {}
        """The reason for each sweep that was left out, by its path."""
        self.assumed: set[int] = set()
        """The frames that were given the plane."""
        self.measured = shared_cache(self._measured, 96)
        self._travel = travel_m(frames)

    def _measured(self, index: int) -> Returns:
        frame, clouds = self._frames[index], [_NO_POINTS]
        for sweep in frame.sweeps:
            try:
                points, sensor = frame.ego_points(sweep)
            except RoadError as error:
                self.faults[sweep.path] = str(error)
                continue
            apart = np.hypot(*(points[:, :2] - sensor[:2].astype(np.float32)).T)
            clouds.append(points[(apart > _OWN_CAR_M) & (np.hypot(*points[:, :2].T) < REACH_M)])
        return _split(np.concatenate(clouds))

    def __getitem__(self, index: int) -> Returns:
        if len((own := self.measured(index)).ground):
            return own
        around = np.flatnonzero(np.abs(self._travel - self._travel[index]) < _LIDAR_GAP_M)
        covered = any(self._frames[i].sweeps and len(self.measured(i).ground) for i in around.tolist())
        if covered:
            return own
        self.assumed.add(index)
        return self._assumed


class PredictedReturns:
    """Ground points from a network's depth, standing in for a LiDAR's."""

    def __init__(self) -> None:
        self._ground, self._shelf = dict[int, list[Shelved]](), Shelf()

    def add(self, frame: int, points: np.ndarray) -> None:
        self._ground.setdefault(frame, []).append(self._shelf.put(points))

    def __getitem__(self, index: int) -> Returns:
        ground = np.concatenate([_NO_POINTS, *(points() for points in self._ground.get(index, ()))])
        return Returns(ground, _NO_POINTS, _NO_POINTS[:, 0])


AnyReturns = DriveReturns | PredictedReturns
