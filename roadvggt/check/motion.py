"""Checking that the poses describe a car that drives, and if not, finding the common mistake that would explain it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from roadvggt.calibrate.poses.noise import FIX_INTERVAL_S, NOISY_M, departures, measure_noise, spread
from roadvggt.calibrate.poses.steady import steady_frames
from roadvggt.check.pose_mistakes import POSE_MISTAKES, PoseMistake, Repair, as_logged, scale_position
from roadvggt.check.spacing import evenly_spaced
from roadvggt.check.sweep_overlap import SweepOverlap
from roadvggt.core.findings import Finding
from roadvggt.geometry.sources.lidar import LidarReturns
from roadvggt.logs.log import Frame

_SAMPLED_FRAMES = 300
"""Enough for a median, and keeps the check quick on a long drive."""
_MIN_SAMPLED_FRAMES = 5
_MIN_UPRIGHT_COSINE = 0.8
"""A tilt of 37 degrees, which is steeper than any street."""
_MAX_SPEED_M_S = 75.0
"""270 km/h."""
_MAX_REVERSE_M_S = 5
"""A car may reverse, but only slowly."""
_MOVING_M_S = 1.5
"""Below walking pace, a step's direction is mostly noise."""
_MIN_STEP_SIGMAS = 8
"""So it is in a step that is under so many times the positions' own noise."""
_MIN_AHEAD_COSINE = 0.85
"""A car moves within 32 degrees of its own axis, even in a bend."""
_MAX_STEP_S = 3
"""In a longer step, the car may have turned a corner."""
_MIN_STEP_S = 1e-3
"""Keeps speeds finite."""

_CONVINCING_OVERLAP = 0.5
"""Most of a sweep lines up, which bears out a repair however slow it leaves the car."""
_MAX_REMAINING_MISFIT = 0.55
"""A repair must cut the share of points that do not line up to this much of what it was."""
_MIN_GAIN_OVER_LOGGED = 0.08
"""Walls along the road overlap however far the car is said to have moved, so only a clear gain counts."""
_MIN_GAIN_OVER_STANDING = 0.05
"""Traffic that keeps pace makes any slower reading look better, so a repair must also beat standing still."""


class _Explanation(NamedTuple):
    """A mistake whose repair gives a drive that a car could make."""

    mistake: PoseMistake
    overlap: float
    """After the repair. NaN without LiDAR."""


def check_motion(frames: list[Frame], lidar: LidarReturns) -> list[Finding]:
    fault = _impossible_motion(frames, as_logged)
    noise = measure_noise(frames)
    if noise.is_large and not fault:  # or any repair that shrinks the noise would line the sweeps up better
        frames = steady_frames(frames, noise)
    sweeps = SweepOverlap(frames, lidar)
    best = _best_explanation(frames, sweeps)
    if best and not fault and _lines_up_clearly_better(best, sweeps):
        fault = "The LiDAR sweeps do not line up."
    if not fault:
        return []
    if not best:
        return [
            Finding(fault, "Poses take points from the car (x ahead, y left, z up) to a world in metres with Z up.")
        ]
    cause = best.mistake.finding
    return [Finding(f"{fault} {cause.problem}", cause.mend)]


def _impossible_motion(frames: list[Frame], repair: Repair) -> str | None:
    """What the car does, after this repair of its poses, that no car would."""
    noise_m = _position_noise_m(frames, repair)
    frames = evenly_spaced(frames, _frames_to_sample(frames, noise_m))
    poses = np.array([repair(frame.world_from_ego) for frame in frames])
    rotations = poses[:, :3, :3]
    positions = poses[:, :3, 3]
    if np.median(rotations[:, 2, 2]) < _MIN_UPRIGHT_COSINE:
        return "The car is not upright in the world."

    steps_s = np.diff([frame.time_s for frame in frames])
    steps_in_car_axes = np.einsum("nij,ni->nj", rotations[:-1], np.diff(positions, axis=0))
    steps_m = np.linalg.norm(steps_in_car_axes, axis=1)
    speeds = steps_m / np.maximum(steps_s, _MIN_STEP_S)
    if len(speeds) and np.median(speeds) > _MAX_SPEED_M_S:
        return f"The car moves at {np.median(speeds):,.0f} m/s."

    is_moving = (speeds > _MOVING_M_S) & (steps_s < _MAX_STEP_S) & (steps_m > _MIN_STEP_SIGMAS * noise_m)
    if is_moving.sum() < 2:
        return None
    ahead_m = steps_in_car_axes[is_moving, 0]
    if np.median(np.abs(ahead_m) / steps_m[is_moving]) < _MIN_AHEAD_COSINE:
        return "The car moves sideways."
    if np.median(ahead_m / steps_s[is_moving]) < -_MAX_REVERSE_M_S:
        return "The car drives backwards at speed."
    return None


def _position_noise_m(frames: list[Frame], repair: Repair) -> float:
    """From the positions alone, as the rotations are in doubt here."""
    middle = max(0, len(frames) - _SAMPLED_FRAMES) // 2
    positions = np.array([repair(frame.world_from_ego)[:3, 3] for frame in frames[middle : middle + _SAMPLED_FRAMES]])
    return spread([departures(positions[:, :2], order=3)])


def _frames_to_sample(frames: list[Frame], noise_m: float) -> int:
    """Fewer where positions are noisy, so that the car gets clear of the noise between two."""
    if noise_m < NOISY_M:
        return _SAMPLED_FRAMES
    duration_s = frames[-1].time_s - frames[0].time_s
    return int(np.clip(duration_s / FIX_INTERVAL_S, _MIN_SAMPLED_FRAMES, _SAMPLED_FRAMES))


def _best_explanation(frames: list[Frame], sweeps: SweepOverlap) -> _Explanation | None:
    """The one that lines the sweeps up best."""
    explanations = []
    for mistake in POSE_MISTAKES:
        if _impossible_motion(frames, mistake.repair):
            continue
        overlap = sweeps.share(mistake.repair)
        # Shrinking a drive to nothing hides any fault, so a repair must leave it moving, or be borne out by LiDAR.
        if overlap > _CONVINCING_OVERLAP or _gets_somewhere(frames, mistake.repair):
            explanations.append(_Explanation(mistake, overlap))
    return max(explanations, key=lambda explanation: np.nan_to_num(explanation.overlap), default=None)


def _gets_somewhere(frames: list[Frame], repair: Repair) -> bool:
    """Whether the drive ends further from its start than walking pace would take it."""
    start = repair(frames[0].world_from_ego)[:3, 3]
    end = repair(frames[-1].world_from_ego)[:3, 3]
    duration_s = frames[-1].time_s - frames[0].time_s
    return bool(np.linalg.norm(end - start) > _MOVING_M_S * duration_s)


def _lines_up_clearly_better(explanation: _Explanation, sweeps: SweepOverlap) -> bool:
    """Whether the LiDAR alone shows the mistake, though the logged poses could be a car's."""
    if not explanation.mistake.overlap_can_prove:
        return False
    repaired = explanation.overlap
    logged = sweeps.share(as_logged)
    beats_logged = 1 - repaired < _MAX_REMAINING_MISFIT * (1 - logged) and repaired > logged + _MIN_GAIN_OVER_LOGGED
    standing_still = partial(scale_position, 0)
    return beats_logged and repaired > sweeps.share(standing_still) + _MIN_GAIN_OVER_STANDING
