"""Whether pictures show what stands beside the road where the LiDAR finds it, and what change would make them.

On a steady drive, views agree on the ground under a clock that is seconds out, or under a wrong focal length that the
alignment has traded for the camera's height. Posts, walls and cars then land on open road.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from roadvggt.check.overlay import project_visible
from roadvggt.check.spacing import evenly_spaced
from roadvggt.core import classes
from roadvggt.core.camera import Camera
from roadvggt.core.poses import nudge
from roadvggt.geometry.sources.lidar import LidarReturns
from roadvggt.logs.log import Frame, View, motion_rates
from roadvggt.segment.labeller import Labeller, PictureError

_MAX_RETURNS = 10_000
"""Of each kind in a frame."""
_MIN_RETURNS = 40
"""Of each kind, for a picture to tell anything."""
_CHANCE_SCORE = 0.005
"""Added to every score, so that a few returns at an outline decide nothing."""
_MIN_PICTURES = 3
_MIN_KEPT_SHARE = 0.5
"""A trial must keep this many of the standing returns in view, or it may only have looked away from the wrong ones."""
_SWEEP_SPACING_S = 0.4
"""A search for a delay reads sweeps this far apart, however many the log has."""
_MAX_SWEEP_AGE_S = 0.6
"""A sweep that is further in time from a picture saw other traffic."""
_DOUBT_PER_S = 0.03
"""Lamp posts repeat, so of two delays that fit about as well, the shorter is named."""
_PAVED = (*classes.CARRIAGEWAY, classes.SIDEWALK)


class Misfit(NamedTuple):
    """Counts of the returns that land in a picture, and of those that land on the wrong labels."""

    standing: int = 0
    standing_on_paving: int = 0
    ground: int = 0
    ground_on_structures: int = 0

    @property
    def can_tell(self) -> bool:
        return min(self.standing, self.ground) >= _MIN_RETURNS

    @property
    def standing_share(self) -> float:
        return self.standing_on_paving / max(self.standing, 1)

    @property
    def score(self) -> float:
        """Each kind has its own share, so that turning the camera away from one of them gains nothing."""
        return self.standing_share + self.ground_on_structures / max(self.ground, 1) + _CHANCE_SCORE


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
    """The share of the misfit that it leaves, against the better of the logged and the solved camera."""


class Sightings:
    """A few pictures of a drive, to lay its returns over."""

    def __init__(self, sightings: list[Sighting], solved: list[Frame], lidar: LidarReturns) -> None:
        self._sightings = sightings
        self._frames = solved
        self._lidar = lidar
        self._as_solved = [self._count(each.labels, each.solved, each.frame_index) for each in sightings]
        self._as_logged = [self._count(each.labels, each.logged, each.frame_index) for each in sightings]

        swept = np.flatnonzero([bool(frame.sweeps) for frame in solved])
        times_s = np.array([solved[index].time_s for index in swept])
        _, spaced = np.unique(times_s // _SWEEP_SPACING_S, return_index=True)
        self._swept = swept[spaced].tolist()
        self._swept_times_s = times_s[spaced]

    def standing_shares(self) -> list[float]:
        """Under the solved poses, for each picture that can tell: how much of what stands lands on paving."""
        return [misfit.standing_share for misfit in self._as_solved if misfit.can_tell]

    def remaining_as_logged(self) -> float:
        """The share of the solved cameras' misfit that the logged ones leave."""
        scores = [
            (as_solved.score, as_logged.score)
            for as_solved, as_logged in zip(self._as_solved, self._as_logged, strict=True)
            if as_solved.can_tell and as_logged.can_tell
        ]
        return _remaining_share(np.array(scores)) if len(scores) >= _MIN_PICTURES else np.inf

    def best_camera(self, change: Callable[[Sighting, float], Camera], values: np.ndarray) -> Trial:
        """Try the camera that a change gives each picture at [K] values. It must keep most returns in view."""

        def count(sighting: Sighting, value: float) -> Misfit | None:
            tried = self._count(sighting.labels, change(sighting, value), sighting.frame_index)
            unchanged = self._count(sighting.labels, sighting.logged, sighting.frame_index)
            return tried if tried.standing > _MIN_KEPT_SHARE * unchanged.standing else None

        return min(self._try(count, values), key=lambda trial: trial.remaining)

    def best_delay(self, delays_s: np.ndarray) -> Trial:
        """Try the pictures as if they had been taken later by each of [K] seconds."""
        trials = self._try(self._count_later, delays_s)
        return min(trials, key=lambda trial: trial.remaining + _DOUBT_PER_S * abs(trial.value))

    def _try(self, count: Callable[[Sighting, float], Misfit | None], values: np.ndarray) -> list[Trial]:
        """Those of [K] values that can be judged, after a stand-in that explains nothing."""
        scores: dict[float, list[tuple[float, float]]] = {value: [] for value in values.tolist()}
        for sighting, as_solved, as_logged in zip(self._sightings, self._as_solved, self._as_logged, strict=True):
            for value in scores:
                tried = count(sighting, value)
                if tried is not None and tried.can_tell and as_solved.can_tell:
                    scores[value].append((min(as_solved.score, as_logged.score), tried.score))
        needed = max(_MIN_PICTURES, len(self._sightings) // 2)
        judged = [
            Trial(value, _remaining_share(np.array(rows))) for value, rows in scores.items() if len(rows) >= needed
        ]
        return [Trial(value=0, remaining=np.inf), *judged]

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


def _remaining_share(scores: np.ndarray) -> float:
    """Of [P,2] scores before and after a change. The picture that gains most is not counted: a car may have passed."""
    before, after = scores.T
    others = np.delete(scores, (before - after).argmax(), axis=0)
    before_sum, after_sum = others.sum(0)
    return float(after_sum / before_sum)


def sample_sightings(
    logged: list[Frame], solved: list[Frame], labeller: Labeller, *, count: int, camera: str | None = None
) -> list[Sighting]:
    """Up to so many pictures with sweeps from all along a drive, of one camera or of any."""
    views = [(index, view) for index, frame in enumerate(solved) if frame.sweeps for view in frame.views]
    sightings = []
    for index, view in evenly_spaced([(index, view) for index, view in views if camera in (None, view.camera)], count):
        with suppress(PictureError):  # a broken picture costs only itself
            sightings.append(_sight(index, view, logged[index], solved[index], labeller))
    return sightings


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
    thinned = points[:: len(points) // _MAX_RETURNS + 1]
    return labels[project_visible(camera, thinned).nearest_pixels()]
