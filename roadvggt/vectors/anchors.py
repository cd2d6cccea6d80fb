"""Tying points to the frames nearest them, so that they follow their paint when poses are refined again."""

import msgspec
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from roadvggt.maps.survey import Survey
from roadvggt.vectors.feature import Feature, Points, as_points


class Anchored(msgspec.Struct, frozen=True):
    """A feature as it is stored: in the world as it was then, and in the ego frames of the drive."""

    feature: Feature
    times_s: tuple[float, ...]
    """For each point of the outline and then of the holes, the time of its frame."""
    in_ego: Points


def _all_points(feature: Feature) -> np.ndarray:
    return np.concatenate([feature.points, *feature.holes])


class Anchors:
    def __init__(self, times_s: list[float], trajectory: ArrayLike) -> None:
        """`trajectory` is [N,4,4]: each frame's world_from_ego."""
        self._times = times_s
        self._poses = np.array(trajectory)
        self._frames = {time: k for k, time in enumerate(self._times)}
        self._tree = KDTree(self._poses[:, :3, 3])

    @classmethod
    def of(cls, survey: Survey) -> "Anchors":
        return cls(survey.times_s, survey.trajectory)

    def tie(self, feature: Feature) -> Anchored:
        points = _all_points(feature)
        frames = self._tree.query(points)[1]
        local = np.linalg.solve(self._poses[frames], np.c_[points, np.ones(len(points))][..., None])[:, :3, 0]
        return Anchored(feature, tuple(self._times[k] for k in frames), as_points(local))

    def place(self, stored: Anchored) -> Feature:
        """A point whose frame this map lacks moves as the feature's other points do, or else stays."""
        feature, frames = stored.feature, np.array([self._frames.get(time, -1) for time in stored.times_s])
        points, known = _all_points(feature), frames >= 0
        if not known.any():
            return feature
        poses = self._poses[frames[known]]
        moves = (poses[:, :3, :3] @ np.array(stored.in_ego)[known, :, None])[..., 0] + poses[:, :3, 3] - points[known]
        if np.abs(moves).max() < 1e-3:  # only rounding
            return feature
        points += moves[KDTree(points[known]).query(points)[1]]
        outline, *holes = map(
            as_points, np.split(points, np.cumsum([len(feature.points), *map(len, feature.holes)])[:-1])
        )
        return feature.changed(points=outline, holes=tuple(holes))
