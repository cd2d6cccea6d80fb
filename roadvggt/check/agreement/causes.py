"""Faults of a whole drive: finding those under which its views still agree, and naming the likeliest cause."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from roadvggt.check.agreement.lens import fit_lens
from roadvggt.check.agreement.links import Link
from roadvggt.check.agreement.standing import Sighting, Sightings, sample_sightings
from roadvggt.check.agreement.steps import Comparisons, Outcome, typical_gap_m
from roadvggt.check.agreement.tiles import TileCounts
from roadvggt.check.pose_mistakes import as_logged
from roadvggt.check.sweep_overlap import SweepOverlap
from roadvggt.core.camera import Camera
from roadvggt.core.findings import Finding
from roadvggt.core.poses import nudge, rigid
from roadvggt.geometry.sources.lidar import LidarReturns
from roadvggt.logs.log import Frame
from roadvggt.segment.labeller import Labeller

_FIRST_LOOK_PICTURES = 5
"""Each is read again, which a sound drive pays for too."""
_SEARCH_PICTURES = 9
_USUAL_STANDING_SHARE = 0.04
"""Of the returns that stand, sound drives' pictures have up to 3% on paving. Only more than this brings on a search."""
_MIN_PICTURES = 3
_MAX_STANDING_SHARE = 0.2
"""With more, the pictures and the LiDAR cannot be of one place, whatever the reason."""
_MAX_REMAINING = 0.75
"""A change explains the misfit with the LiDAR if it leaves at most this share of it. On sound drives none helps."""
_DELAYS_S = np.r_[-200:-30:2, -30:-3, 4:30, 30:201:2] / 10
"""Up to the 18 s between GPS time and UTC. Smaller ones than these are the alignment's to mend."""
_FOCAL_FACTORS = 1.04 ** np.r_[-18:-1, 2:19]
"""From half to twice, as when pictures were resized."""
_TURNS_DEG = np.r_[-15:-2, 3:16]

_MAX_HEIGHT_CHANGE = 0.06
"""The alignment changes a sound camera's height over measured ground by under 3%."""
_HEIGHT_TO_FOCAL_POWERS = np.array([1, 1.25, 1.5, 2, 2.5])
"""A lone camera's height changes by the focal length's own factor, and one that others hold in place by less."""
_MAX_REMAINING_FORESEEN = 0.9
"""Less is asked of a change that the camera's height has foretold, since there are so few to try."""
_MAX_HEIGHT_GAP_M = 0.1
"""Between where views put the ground and the LiDAR's. Sound drives have 1 to 3 cm."""
_MIN_HEIGHT_GAPS = 50
"""Over fewer matches, one parked car's shadow could decide."""
_MAX_TURN_DEG = 2.5
"""The alignment turns a sound camera by under 2 degrees."""
_MIN_SWEEP_OVERLAP = 0.4
"""Under right poses, most of what stands in one sweep stands in the next."""
_MIN_LINKS = 2
"""A single pair of views may fail for one place's sake, as where a road crosses another."""
_MIN_TEXTURED_TILES = 12
_MIN_TEXTURED_SHARE = 0.1
_MIN_ALIKE_SHARE = 0.1
"""A camera is wrong by itself if it shows this much texture, and yet fewer of its tiles than this are alike."""
_CM_PER_M = 100

_BAD_POSES = Finding("The poses are wrong.", "Check the trajectory, and that it has the sensors' clock.")
_ANY_CAMERA_FAULT = "Check its intrinsics, distortion, mounting and clock."


class _MountingChange(NamedTuple):
    """What the alignment did to a camera on the car."""

    height_factor: float
    turn_deg: float

    @property
    def is_raised_or_lowered(self) -> bool:
        return abs(self.height_factor - 1) > _MAX_HEIGHT_CHANGE


@dataclass(frozen=True, eq=False, kw_only=True)
class Inquiry:
    """A drive before and after its solves, with what comparing its views gave."""

    logged: list[Frame]
    solved: list[Frame]
    lidar: LidarReturns
    labeller: Labeller
    comparisons: Comparisons
    poses_were_noisy: bool

    def hidden_fault(self) -> Finding | None:
        """What is wrong with a drive although its views do not disagree."""
        fault = self._of_any_camera(self._height_for_focal_length) or self._wrong_clock()
        if all(step.outcome is Outcome.BLANK for step in self.comparisons.steps):  # only the LiDAR can tell
            fault = fault or self._of_any_camera(self._wrong_camera)
        fault = fault or self._of_any_camera(self._wrong_lens) or self._of_any_camera(self._height_for_scale)
        return fault or self._of_any_camera(self._odd_camera) or self._misfit_with_lidar() or self._ground_apart()

    def likeliest_cause(self) -> Finding:
        """Of a drive whose views disagree."""
        if self.poses_were_noisy or SweepOverlap(self.logged, self.lidar).share(as_logged) < _MIN_SWEEP_OVERLAP:
            return _BAD_POSES
        cause = self._wrong_clock()
        for check in (self._wrong_camera, self._height_for_scale, self._wrong_lens, self._turned_camera):
            cause = cause or self._of_any_camera(check)
        cause = cause or self._of_any_camera(self._odd_camera)
        if cause:
            return cause
        if self._has_lidar:
            return Finding("A camera's calibration or clock is wrong.", _ANY_CAMERA_FAULT)
        return Finding(
            "The poses do not belong to the pictures.", "Check the trajectory, the clock and the intrinsics."
        )

    @cached_property
    def _cameras(self) -> list[str]:
        return sorted({view.camera for frame in self.solved for view in frame.views})

    @cached_property
    def _has_lidar(self) -> bool:
        return any(frame.sweeps for frame in self.solved)

    @cached_property
    def _standing_shares(self) -> list[float]:
        return self._sightings(count=_FIRST_LOOK_PICTURES).standing_shares()

    def _sightings(self, camera: str | None = None, count: int = _SEARCH_PICTURES) -> Sightings:
        sampled = sample_sightings(self.logged, self.solved, self.labeller, count=count, camera=camera)
        return Sightings(sampled, self.solved, self.lidar)

    def _wrong_clock(self) -> Finding | None:
        if not self._standing_shares or np.mean(self._standing_shares) < _USUAL_STANDING_SHARE:
            return None
        delay = self._sightings().best_delay(_DELAYS_S)
        if delay.remaining > _MAX_REMAINING:
            return None
        problem = (
            f"The cameras' clock is far out: pictures fit the LiDAR best about {delay.value:+.1f} s from their times."
        )
        return Finding(problem, "Check the pictures' times against the trajectory's.")

    def _misfit_with_lidar(self) -> Finding | None:
        shares = self._standing_shares
        if len(shares) < _MIN_PICTURES or np.median(shares) < _MAX_STANDING_SHARE:
            return None
        if wrong_camera := self._of_any_camera(self._wrong_camera):
            return wrong_camera
        problem = f"The pictures show open road at {np.median(shares):.0%} of what the LiDAR finds standing."
        mend = "Check the labels, the clocks and the LiDAR's mounting: `roadvggt check` draws returns on pictures."
        return Finding(problem, mend)

    def _ground_apart(self) -> Finding | None:
        measured = [link for link in self.comparisons.links if not link.heights_assumed]
        gap_m = typical_gap_m([link.height_gaps_m() for link in measured], _MIN_HEIGHT_GAPS)
        if gap_m is None or gap_m < _MAX_HEIGHT_GAP_M:
            return None
        problem = f"The pictures put the ground {_CM_PER_M * gap_m:.0f} cm from where the LiDAR finds it."
        return Finding(problem, "Check the cameras' intrinsics, their mountings and the LiDAR's.")

    def _of_any_camera(self, check: Callable[[str], Finding | None]) -> Finding | None:
        """The first that a check finds."""
        return next(filter(None, map(check, self._cameras)), None)

    def _height_for_focal_length(self, camera: str) -> Finding | None:
        """The alignment raises or lowers a camera that was measured badly, but also one with a wrong focal length."""
        change = self._mounting_change(camera)
        if not change.is_raised_or_lowered:
            return None
        sightings = self._sightings(camera)
        factors = change.height_factor**_HEIGHT_TO_FOCAL_POWERS
        for as_turned in (False, True):
            focal = sightings.best_camera(partial(_scale_focal_length, as_turned=as_turned), factors)
            if focal.remaining < _MAX_REMAINING_FORESEEN:
                return _wrong_focal_length(camera, focal.value)
        return None

    def _height_for_scale(self, camera: str) -> Finding | None:
        """So it does if the car's steps are too long or too short. The logged camera then fits the LiDAR better."""
        change = self._mounting_change(camera)
        if not change.is_raised_or_lowered or self._sightings(camera).remaining_as_logged() > _MAX_REMAINING:
            return None
        longer_or_shorter = "longer" if change.height_factor > 1 else "shorter"
        problem = f"The distances driven are {longer_or_shorter} than camera {camera} shows."
        return Finding(problem, "Check the trajectory's scale, and the camera's focal length.")

    def _wrong_camera(self, camera: str) -> Finding | None:
        """The focal length or the direction under which a camera's pictures fit the LiDAR clearly better, if any."""
        sightings = self._sightings(camera)
        focal = sightings.best_camera(_scale_focal_length, _FOCAL_FACTORS)
        pitch = sightings.best_camera(partial(_turn_about, axis=(1, 0, 0)), _TURNS_DEG)
        yaw = sightings.best_camera(partial(_turn_about, axis=(0, 1, 0)), _TURNS_DEG)
        best = min(focal, pitch, yaw, key=lambda trial: trial.remaining)
        if best.remaining > _MAX_REMAINING:
            return None
        if best is focal:
            return _wrong_focal_length(camera, focal.value)
        return _wrong_mounting(camera, best.value)

    def _wrong_lens(self, camera: str) -> Finding | None:
        fit = fit_lens([link for link in self.comparisons.links if _cameras_of(link) == {camera}])
        if fit is None or not fit.is_wrong:
            return None
        bend_cm = _CM_PER_M * fit.bend_m
        problem = f"The distortion model of camera {camera} is wrong: it bends the road by {bend_cm:.0f} cm."
        return Finding(problem, f"Calibrate its lens. Its k1 would have to change by about {fit.k1:+.2f}.")

    def _turned_camera(self, camera: str) -> Finding | None:
        turn_deg = self._mounting_change(camera).turn_deg
        return _wrong_mounting(camera, turn_deg) if turn_deg > _MAX_TURN_DEG else None

    def _odd_camera(self, camera: str) -> Finding | None:
        """One of several whose views hardly ever match one another, or its neighbours', over the whole drive."""
        if len(self._cameras) < 2:
            return None
        links = [link for link in self.comparisons.links if camera in _cameras_of(link) and not link.heights_assumed]
        for camera_count, others in ((1, "one another"), (2, "the other cameras'")):
            counts = [link.tiles for link in links if len(_cameras_of(link)) == camera_count]
            if len(counts) < _MIN_LINKS:
                continue
            tiles = TileCounts.total(counts)
            is_textured = tiles.textured >= max(_MIN_TEXTURED_TILES, _MIN_TEXTURED_SHARE * tiles.shown)
            if is_textured and tiles.alike_share < _MIN_ALIKE_SHARE:
                return Finding(f"The views of camera {camera} do not agree with {others}.", _ANY_CAMERA_FAULT)
        return None

    def _mounting_change(self, camera: str) -> _MountingChange:
        """At the middle of the drive."""
        views = [(index, view) for index, frame in enumerate(self.solved) for view in frame.views]
        own_views = [(index, view) for index, view in views if view.camera == camera]
        index, view = own_views[len(own_views) // 2]
        logged_frame = self.logged[index]
        logged = np.linalg.solve(logged_frame.world_from_ego, logged_frame.view(view.id).world_from_camera)
        solved = np.linalg.solve(self.solved[index].world_from_ego, view.world_from_camera)
        turn = Rotation.from_matrix(logged[:3, :3].T @ solved[:3, :3])
        return _MountingChange(height_factor=solved[2, 3] / logged[2, 3], turn_deg=np.degrees(turn.magnitude()))


def _wrong_focal_length(camera: str, factor: float) -> Finding:
    mend = f"Check fx and fy: its pictures fit the LiDAR best at {factor:.2f} times their values."
    return Finding(f"The intrinsics of camera {camera} are wrong.", mend)


def _wrong_mounting(camera: str, turn_deg: float) -> Finding:
    problem = f"The mounting of camera {camera} is wrong: it seems to be turned by about {abs(turn_deg):.0f} degrees."
    return Finding(problem, "Check its rotation on the car.")


def _cameras_of(link: Link) -> set[str]:
    return {link.first.camera, link.second.camera}


def _scale_focal_length(sighting: Sighting, factor: float, *, as_turned: bool = False) -> Camera:
    """The logged camera. `as_turned` gives it the rotation that the alignment found, which may be the truer one."""
    pose = rigid((sighting.solved if as_turned else sighting.logged).world_from_camera[:3, :3], sighting.logged.eye)
    intrinsics = sighting.logged.intrinsics @ np.diag([factor, factor, 1])
    return replace(sighting.logged, world_from_camera=pose, intrinsics=intrinsics)


def _turn_about(sighting: Sighting, degrees: float, *, axis: tuple[int, int, int]) -> Camera:
    """The logged camera, turned about one of its own axes."""
    turn = nudge(0, np.radians(degrees) * np.array(axis))
    return replace(sighting.logged, world_from_camera=sighting.logged.world_from_camera @ turn)
