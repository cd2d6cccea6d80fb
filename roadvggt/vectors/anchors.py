"""Tying points to the frames nearest them, so that they follow their paint when poses are refined again."""

import msgspec
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from roadvggt.maps.identity import DriveIdentity
from roadvggt.maps.survey import Survey
from roadvggt.vectors.feature import Feature, Points, as_points

_ROUNDING_M = 1e-3
"""Points that would move less than this have only been rounded, and stay exactly where they were stored."""
_NO_FRAME = -1


class Anchored(msgspec.Struct, frozen=True):
    """A feature as it is stored: in the world as it was then, and in the ego frames of the drive."""

    feature: Feature
    times_s: tuple[float, ...]
    """For each point of the outline and then of the holes, the time of its frame."""
    in_ego: Points
    """Each of those points in the ego frame of its own frame."""


class Anchors:
    """The frames of one map's drive, which features are tied to when stored and placed by when read."""

    def __init__(self, times_s: list[float], trajectory: ArrayLike, drive: DriveIdentity | None = None) -> None:
        """`trajectory` is [N,4,4]: each frame's world_from_ego.

        With `drive`, a frame is also found by its time as the log writes it, which an earlier release stored.
        """
        self._times_s = times_s
        self._world_from_ego = np.array(trajectory)
        self._frame_at = {time_s: frame for frame, time_s in enumerate(times_s)}
        for written, time_s in drive.times_by_written().items() if drive else ():
            if time_s in self._frame_at:
                self._frame_at.setdefault(written, self._frame_at[time_s])
        self._tree = KDTree(self._world_from_ego[:, :3, 3])

    @classmethod
    def of(cls, survey: Survey, drive: DriveIdentity | None = None) -> "Anchors":
        return cls(survey.times_s, survey.trajectory, drive)

    def tie(self, feature: Feature) -> Anchored:
        """The feature as it is to be stored."""
        points = np.concatenate(feature.rings)
        _, frames = self._tree.query(points)
        homogeneous = np.c_[points, np.ones(len(points))]
        in_ego = np.linalg.solve(self._world_from_ego[frames], homogeneous[..., None])[:, :3, 0]
        times_s = tuple(self._times_s[frame] for frame in frames)
        return Anchored(feature, times_s, as_points(in_ego))

    def place(self, stored: Anchored) -> Feature:
        """A stored feature in this map's world.

        A point whose frame this map lacks moves as the nearest of the feature's other points does, or else stays.
        """
        feature = stored.feature
        frames = np.array([self._frame_at.get(time_s, _NO_FRAME) for time_s in stored.times_s])
        has_frame = frames != _NO_FRAME
        if not has_frame.any():
            return feature

        points = np.concatenate(feature.rings)
        world_from_ego = self._world_from_ego[frames[has_frame]]
        in_ego = np.array(stored.in_ego)[has_frame]
        in_world = (world_from_ego[:, :3, :3] @ in_ego[..., None])[..., 0] + world_from_ego[:, :3, 3]
        shifts = in_world - points[has_frame]
        if np.abs(shifts).max() < _ROUNDING_M:
            return feature

        _, nearest_with_frame = KDTree(points[has_frame]).query(points)
        moved = points + shifts[nearest_with_frame]
        ring_ends = np.cumsum([len(ring) for ring in feature.rings])
        return feature.with_rings(np.split(moved, ring_ends[:-1]))
