"""Grouping pictures and sweeps into frames, for the formats whose sensors each keep their own times."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from roadvggt.logs.log import Frame, Sweep, View


@dataclass(frozen=True, eq=False)
class EgoPose:
    """Where the car is at one time."""

    time_s: float
    world_from_ego: np.ndarray
    """[4,4]."""


def group_into_frames(ego_poses: list[EgoPose], views: list[View], sweeps: list[Sweep]) -> list[Frame]:
    """One frame for each pose, in time order, holding the pictures and sweeps that are nearest to it in time."""
    ego_poses = sorted(ego_poses, key=lambda pose: pose.time_s)
    times_s = np.array([pose.time_s for pose in ego_poses])
    borders_s = (times_s[1:] + times_s[:-1]) / 2

    views_of_frame = defaultdict(list)
    for view in views:
        views_of_frame[int(borders_s.searchsorted(view.time_s))].append(view)
    sweeps_of_frame = defaultdict(list)
    for sweep in sweeps:
        sweeps_of_frame[int(borders_s.searchsorted(sweep.time_s))].append(sweep)

    return [
        Frame(pose.time_s, pose.world_from_ego, tuple(views_of_frame[i]), tuple(sweeps_of_frame[i]))
        for i, pose in enumerate(ego_poses)
    ]


def busiest_camera_times(views: list[View]) -> set[float]:
    """The times of the camera that took the most pictures. Frames at these seldom hold two pictures of one camera."""
    counts = Counter(view.camera for view in views)
    busiest = max(counts, key=counts.__getitem__, default=None)
    return {view.time_s for view in views if view.camera == busiest}
