"""How well LiDAR sweeps line up with one another under a log's poses, which tests the poses."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from roadvggt.check.pose_mistakes import Repair
from roadvggt.check.spacing import evenly_spaced
from roadvggt.core.poses import transform
from roadvggt.geometry.sources.lidar import LidarReturns
from roadvggt.logs.log import Frame

_SAMPLED_PAIRS = 5
_MIN_APART_S = 0.4
"""The car must move between two sweeps for a wrong pose to show."""
_MAX_APART_S = 3
"""Sweeps further apart see too little of the same things."""
_CELLS_PER_M = 5
"""One point is kept in each cell, so that a near wall does not outvote everything else."""
_MIN_POINTS = 200
"""With fewer, as in open country, a share says little."""
_MATCH_M = 0.3
"""A little more than a cell's diagonal."""
_SEARCH_M = 1
"""Cuts short the search for the nearest point."""


@dataclass(frozen=True, eq=False, kw_only=True)
class _SweepPair:
    """What stands around the car in two frames, seen from above, each in its own ego frame."""

    earlier: Frame
    later: Frame
    earlier_points: KDTree
    later_points: np.ndarray
    """[N,3] metres, with z = 0."""

    def overlap(self, repair: Repair) -> float:
        earlier_from_later = np.linalg.solve(repair(self.earlier.world_from_ego), repair(self.later.world_from_ego))
        moved = transform(earlier_from_later, self.later_points)
        distances_m, _ = self.earlier_points.query(moved[:, :2], distance_upper_bound=_SEARCH_M)
        return float(np.mean(distances_m < _MATCH_M))


class SweepOverlap:
    """A few pairs of sweeps from all along a drive, by which any repair of its poses can be scored."""

    def __init__(self, frames: list[Frame], lidar: LidarReturns) -> None:
        self._pairs = []
        swept = [index for index, frame in enumerate(frames) if frame.sweeps]
        for earlier in evenly_spaced(swept[:-1], _SAMPLED_PAIRS):
            start_s = frames[earlier].time_s
            late_enough = (i for i in swept if i > earlier and frames[i].time_s > start_s + _MIN_APART_S)
            later = next(late_enough, swept[-1])
            earlier_points = _thin_from_above(lidar.of_frame(earlier).clutter)
            later_points = _thin_from_above(lidar.of_frame(later).clutter)
            has_points = min(len(earlier_points), len(later_points)) >= _MIN_POINTS
            if has_points and frames[later].time_s < start_s + _MAX_APART_S:
                pair = _SweepPair(
                    earlier=frames[earlier],
                    later=frames[later],
                    earlier_points=KDTree(earlier_points),
                    later_points=np.c_[later_points, np.zeros(len(later_points))],
                )
                self._pairs.append(pair)

    def share(self, repair: Repair) -> float:
        """The share of what stands in one sweep that stands there in the one before. NaN without LiDAR."""
        if not self._pairs:
            return np.nan
        return float(np.mean([pair.overlap(repair) for pair in self._pairs]))


def _thin_from_above(points: np.ndarray) -> np.ndarray:
    """[M,2] the centres of the cells that [N,3] points stand in."""
    return np.unique(np.round(points[:, :2] * _CELLS_PER_M), axis=0) / _CELLS_PER_M
