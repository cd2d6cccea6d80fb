"""Whether pictures show what stands beside the road where the LiDAR finds it, and what change would make them.

On a steady drive, views agree on the ground under a clock that is seconds out, or under a wrong focal length that the
alignment has traded for the camera's height. Posts, walls and cars then land on open road.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from roadvggt.check.spacing import evenly_spaced
from roadvggt.core import classes
from roadvggt.core.camera import Camera
from roadvggt.core.poses import nudge
from roadvggt.geometry.sources.lidar import LidarReturns
from roadvggt.logs.log import Frame, View, motion_rates
from roadvggt.segment.labeller import Labeller, PictureError

_PICTURES = 5
"""From all along the drive. Each is read again, which a sound drive pays for too."""
_MAX_RETURNS = 10_000
"""Of each kind in a frame."""
_NEAREST_M = 1
_MIN_RETURNS = 200
"""Of each kind, in all the pictures together. With fewer, one passer-by could decide."""
_MIN_PICTURES = 3
_MIN_KEPT_SHARE = 0.5
"""A trial must keep this many of the standing returns in view, or it may only have looked away from the wrong ones."""
_MAX_SWEEP_AGE_S = 0.6
"""A sweep that is further in time from a picture saw other traffic."""
_DOUBT_PER_S = 0.03
"""Lamp posts repeat, so of two delays that fit about as well, the shorter is named."""
_PAVED = (*classes.CARRIAGEWAY, classes.SIDEWALK)


class Misfit(NamedTuple):
    """Counts of the returns that land in pictures, and of those that land on the wrong labels."""

    standing: int = 0
    standing_on_paving: int = 0
    ground: int = 0
    ground_on_structures: int = 0

    @classmethod
    def total(cls, misfits: "list[Misfit]") -> "Misfit":
        return cls(*map(sum, zip(*misfits, strict=True)))

    @property
    def can_tell(self) -> bool:
        return min(self.standing, self.ground) >= _MIN_RETURNS

    @property
    def standing_share(self) -> float:
        return self.standing_on_paving / max(self.standing, 1)

    @property
    def score(self) -> float:
        """Each kind has its own share, so that turning the camera away from one of them gains nothing."""
        return self.standing_share + self.ground_on_structures / max(self.ground, 1)


class Sighting(NamedTuple):
    """A picture's labels, with its camera in the ego frame."""

    frame_index: int
    labels: np.ndarray
    """[H,W] picture classes."""
    logged: Camera
    solved: Camera


class Trial(NamedTuple):
    """One value that was tried for a change."""

    value: float
    remaining: float
    """The share of the solved drive's misfit that it leaves."""


class Sightings:
    """A few pictures of a drive, to lay its returns over."""

    def __init__(
        self, logged: list[Frame], solved: list[Frame], lidar: LidarReturns, labeller: Labeller, camera: str | None
    ) -> None:
        """Of one camera, or of any."""
        self._frames = solved
        self._lidar = lidar
        self._swept = [index for index, frame in enumerate(solved) if frame.sweeps]
        self._swept_times_s = np.array([solved[index].time_s for index in self._swept])
        self._sightings = []
        views = [(index, view) for index in self._swept for view in solved[index].views]
        for index, view in evenly_spaced([each for each in views if camera in (None, each[1].camera)], _PICTURES):
            with suppress(PictureError):  # a broken picture costs only itself
                self._sightings.append(_sight(index, view, logged[index], solved[index], labeller))
        self._as_solved = [self._count(each.labels, each.solved, each.frame_index) for each in self._sightings]
        self.misfit = Misfit.total(self._as_solved)
        """Under the solved poses."""

    def best_camera(self, change: Callable[[Camera, float], Camera], values: np.ndarray) -> Trial:
        """Try a change to the logged cameras with each of [K] values."""

        def count(sighting: Sighting, value: float) -> Misfit:
            return self._count(sighting.labels, change(sighting.logged, value), sighting.frame_index)

        return min(self._try(count, values), key=lambda trial: trial.remaining)

    def best_delay(self, delays_s: np.ndarray) -> Trial:
        """Try the pictures as if they had been taken later by each of [K] seconds."""
        trials = self._try(self._count_later, delays_s)
        return min(trials, key=lambda trial: trial.remaining + _DOUBT_PER_S * abs(trial.value))

    def _try(self, count: Callable[[Sighting, float], Misfit | None], values: np.ndarray) -> list[Trial]:
        """Those of [K] values that can be judged, after a stand-in that explains nothing."""
        by_picture = [[count(sighting, value) for value in values] for sighting in self._sightings]
        trials = [Trial(value=0, remaining=np.inf)]
        for value, *misfits in zip(values.tolist(), *by_picture, strict=True):
            usable = [number for number, misfit in enumerate(misfits) if misfit is not None]
            tried = Misfit.total([misfits[number] for number in usable])
            as_solved = Misfit.total([self._as_solved[number] for number in usable])
            keeps_returns = tried.can_tell and tried.standing > _MIN_KEPT_SHARE * as_solved.standing
            if len(usable) >= _MIN_PICTURES and keeps_returns and as_solved.can_tell and as_solved.score:
                trials.append(Trial(value, tried.score / as_solved.score))
        return trials

    def _count_later(self, sighting: Sighting, delay_s: float) -> Misfit | None:
        """Against the sweep that is nearest to that time, if any is near."""
        time_s = self._frames[sighting.frame_index].time_s + delay_s
        index = self._swept[np.abs(self._swept_times_s - time_s).argmin()]
        frame = self._frames[index]
        elapsed_s = time_s - frame.time_s
        if abs(elapsed_s) > _MAX_SWEEP_AGE_S:
            return None
        rates = motion_rates(self._frames, index)
        ego_from_world = frame.world_from_ego[:3, :3].T
        motion = nudge(ego_from_world @ rates.velocity * elapsed_s, rates.turn_rate * elapsed_s)
        return self._count(sighting.labels, sighting.logged.moved(motion), index)

    def _count(self, labels: np.ndarray, camera: Camera, frame_index: int) -> Misfit:
        """Lay a frame's returns over [H,W] labels, through a camera in its ego frame."""
        returns = self._lidar.of_frame(frame_index)
        under_standing = _labels_under(returns.clutter[returns.clutter_heights > 0], labels, camera)
        under_ground = _labels_under(returns.ground, labels, camera)
        return Misfit(
            standing=len(under_standing),
            standing_on_paving=int(np.isin(under_standing, _PAVED).sum()),
            ground=len(under_ground),
            ground_on_structures=int(np.count_nonzero(under_ground == classes.NONE)),
        )


def _sight(frame_index: int, solved_view: View, logged: Frame, solved: Frame, labeller: Labeller) -> Sighting:
    logged_view = logged.view(solved_view.id)
    picture = labeller.label(logged_view, logged)
    height, width = picture.labels.shape
    logged_pose = np.linalg.solve(logged.world_from_ego, logged_view.world_from_camera)
    solved_pose = np.linalg.solve(solved.world_from_ego, solved_view.world_from_camera)
    camera = Camera(logged_pose, picture.intrinsics, width, height)
    return Sighting(frame_index, picture.labels, logged=camera, solved=replace(camera, world_from_camera=solved_pose))


def _labels_under(points: np.ndarray, labels: np.ndarray, camera: Camera) -> np.ndarray:
    """[M] of [H,W] labels, under some of those [N,3] points that the camera sees."""
    projection = camera.project(points[:: len(points) // _MAX_RETURNS + 1])
    is_seen = camera.contains(projection) & (projection.depth > _NEAREST_M)
    return labels[projection.where(is_seen).nearest_pixels()]
