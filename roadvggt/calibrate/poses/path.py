"""The car's path between its frames, and moving each sensor as the path moves at that sensor's own time."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from pathlib import PurePosixPath

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.spatial.transform import Rotation

from roadvggt.core.poses import rigid
from roadvggt.logs.grouping import EgoPose, group_into_frames
from roadvggt.logs.log import Frame, Sweep, View, is_jump

_MAX_STEP_S = 3.0
"""In a longer step, the car may have turned a corner."""


def unbroken_runs(frames: list[Frame]) -> list[slice]:
    """The runs of frames between the recording's pauses and jumps. Within one, times rise."""
    starts = [0]
    for index, (earlier, later) in enumerate(pairwise(frames), 1):
        if not 0 < later.time_s - earlier.time_s < _MAX_STEP_S or is_jump(earlier, later):
            starts.append(index)
    return list(map(slice, starts, [*starts[1:], len(frames)]))


def headings(frames: list[Frame]) -> np.ndarray:
    """[frames] radians from the world's x axis, with no jump at a full turn."""
    ahead_x, ahead_y = np.array([frame.world_from_ego[:2, 0] for frame in frames]).T
    return np.unwrap(np.arctan2(ahead_y, ahead_x))


class CarPath:
    """A smooth path through the poses of an unbroken run of frames, which carries on a little beyond its ends."""

    def __init__(self, run: list[Frame], *, degree: int = 2) -> None:
        """A `degree` of 2 follows bends and braking, and 1 is the straight line that a log's reader draws."""
        poses = np.array([frame.world_from_ego for frame in run])
        _, pitch, roll = Rotation.from_matrix(poses[:, :3, :3]).as_euler("ZYX").T
        times_s = np.array([frame.time_s for frame in run])
        values = np.c_[poses[:, :3, 3], headings(run), pitch, roll]
        self._start_s = times_s[0]
        self._end_s = times_s[-1]
        self._spline = make_interp_spline(times_s - self._start_s, values, k=min(degree, len(run) - 1))

    def covers(self, time_s: float) -> bool:
        return bool(self._start_s <= time_s <= self._end_s)

    def at(self, time_s: float) -> np.ndarray:
        """[4,4] world_from_ego."""
        position, angles = np.split(self._spline(time_s - self._start_s), 2)
        return rigid(Rotation.from_euler("ZYX", angles).as_matrix(), position)

    def motion(self, time_s: float, later_s: float) -> np.ndarray:
        """[4,4] what the car does in the world, from one time until so much later."""
        return self.at(time_s + later_s) @ np.linalg.inv(self.at(time_s))


def on_new_path(run: list[Frame], world_from_egos: list[np.ndarray]) -> list[Frame]:
    """An unbroken run at new [4,4] poses, with each sensor mounted on the new path at its own time."""
    bare = [Frame(frame.time_s, pose, (), ()) for frame, pose in zip(run, world_from_egos, strict=True)]
    old_path = CarPath(run, degree=1)
    new_path = CarPath(bare, degree=1)
    records: list[View | Sweep] = [view for frame in run for view in frame.views]
    records += [sweep for frame in run for sweep in frame.sweeps]
    poses = {each: new_path.at(each.time_s) @ mounting for each, mounting in _mountings(records, old_path).items()}

    moved = []
    for old, new in zip(run, bare, strict=True):
        views = tuple(replace(view, world_from_camera=poses[view]) for view in old.views)
        sweeps = tuple(replace(sweep, world_from_lidar=poses[sweep]) for sweep in old.sweeps)
        moved.append(replace(new, views=views, sweeps=sweeps))
    return moved


def _mountings(records: list[View | Sweep], path: CarPath) -> dict[View | Sweep, np.ndarray]:
    """[4,4] ego_from_sensor of each, at its sensor's mean place on the car.

    One that was taken between two frames may have been posed by another fix than theirs, with an error of its own.
    """
    mountings = {}
    by_sensor = defaultdict(list)
    for record in records:
        pose = record.world_from_camera if isinstance(record, View) else record.world_from_lidar
        sensor = record.camera if isinstance(record, View) else PurePosixPath(record.id).parent  # a sweep names none
        mountings[record] = np.linalg.solve(path.at(record.time_s), pose)
        by_sensor[sensor].append(record)
    for of_sensor in by_sensor.values():
        # Beyond its ends, a noisy path is a wild guess.
        on_path = [record for record in of_sensor if path.covers(record.time_s)] or of_sensor
        mean_place = np.mean([mountings[record][:3, 3] for record in on_path], axis=0)
        for record in of_sensor:
            mountings[record][:3, 3] = mean_place
    return mountings


def with_later_pictures(frames: list[Frame], later_s: float) -> list[Frame]:
    """The frames, had their pictures been taken so much later. Each keeps its pictures and gets the nearest sweeps."""
    retimed = []
    for run in (frames[indices] for indices in unbroken_runs(frames)):
        path = CarPath(run)
        ego_poses = [EgoPose(frame.time_s + later_s, path.at(frame.time_s + later_s)) for frame in run]
        sweeps = [sweep for frame in run for sweep in frame.sweeps]
        for old, new in zip(run, group_into_frames(ego_poses, [], sweeps), strict=True):
            views = [
                replace(
                    view,
                    time_s=view.time_s + later_s,
                    world_from_camera=path.motion(view.time_s, later_s) @ view.world_from_camera,
                )
                for view in old.views
            ]
            retimed.append(replace(new, views=tuple(views)))
    return retimed
