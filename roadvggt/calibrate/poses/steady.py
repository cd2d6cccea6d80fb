"""Steadying noisy poses: the likeliest path of a car that rolls along its own axis and changes speed gradually.

It needs no picture, and leaves each step within a few decimetres, which is near enough for views to be matched.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from roadvggt.calibrate.poses.noise import (
    FIX_INTERVAL_S,
    PoseNoise,
    has_heights,
    has_tilts,
    step_axes,
    steps_in_car_axes,
)
from roadvggt.calibrate.poses.path import headings, on_new_path, unbroken_runs
from roadvggt.calibrate.poses.unknowns import FRAME_SIGMAS, FrameUnknowns
from roadvggt.core.least_squares import solve_normal
from roadvggt.core.poses import nudge
from roadvggt.logs.log import Frame

# What a car does in one second, as standard deviations. Over other times they go by the square root.
_SPEED_CHANGE_M_S = 1.8
_TURN_RATE_CHANGE = np.radians(5)
"""Per second."""
_SLIP = np.radians(0.5)
"""The angle between its axis and its way, sideways or upwards."""
_UNKNOWN_SLOPE = 0.03
"""The same upwards, where the log stores no pitch."""
_SWAY_M = 0.01
"""Sideways or upwards, even at a standstill."""
_FROM_REAR_AXLE_M = 1.0
"""An origin so far ahead of the axle swings out in a turn."""

_SLOW_PER_QUICK_ERROR = 3
"""A GPS wanders several times further than it jitters, and only the jitter can be measured."""

_MIN_FRAMES = 3
"""Fewer have no change of speed."""
_MIN_HEIGHT_NOISE_M = 0.01

_XY_IN_FRAME_UNKNOWNS = np.eye(2, len(FRAME_SIGMAS))
_YAW_IN_FRAME_UNKNOWNS = np.diag(FrameUnknowns(x=0, y=0, yaw=1))


class _Belief(NamedTuple):
    """What the fixes and a car's ways say together of K values."""

    values: np.ndarray
    """[K] the likeliest."""
    information: sparse.spmatrix
    """[K,K] their inverse covariance."""


def steady_frames(frames: list[Frame], noise: PoseNoise) -> list[Frame]:
    """The frames with their sensors, on the likeliest path."""
    steadied = []
    for run in (frames[indices] for indices in unbroken_runs(frames)):
        if len(run) >= _MIN_FRAMES:
            run = _steady_run(run, noise)
        steadied += run
    return steadied


def track_information(frames: list[Frame], noise: PoseNoise) -> sparse.spmatrix:
    """[3 * frames, 3 * frames] how well steadied frames are known, in their `FrameUnknowns`."""
    blocks = []
    for run in (frames[indices] for indices in unbroken_runs(frames)):
        if len(run) < _MIN_FRAMES:
            sigmas = FrameUnknowns(x=noise.position_m, y=noise.position_m, yaw=_heading_sigma(noise))
            blocks.append(sparse.diags(np.tile(sigmas, len(run)) ** -2))
            continue
        to_xy = sparse.kron(sparse.eye(len(run)), _XY_IN_FRAME_UNKNOWNS)
        of_positions = to_xy.T @ _believe_positions(run, noise).information @ to_xy
        of_headings = sparse.kron(_believe_headings(run, noise).information, _YAW_IN_FRAME_UNKNOWNS)
        blocks.append(of_positions + of_headings)
    return sparse.block_diag(blocks)


def _steady_run(run: list[Frame], noise: PoseNoise) -> list[Frame]:
    """Headings first, as positions are judged by them, and heights last."""
    turns = _believe_headings(run, noise).values - headings(run)
    run = _moved(run, np.zeros((len(run), 3)), turns)

    no_turns = np.zeros(len(run))
    shifts = np.zeros((len(run), 3))
    shifts[:, :2] = _believe_positions(run, noise).values.reshape(-1, 2) - _positions(run)[:, :2]
    run = _moved(run, shifts, no_turns)
    if not has_heights(run):
        return run
    lifts_m = _believe_heights(run, noise).values - _positions(run)[:, 2]
    return _moved(run, np.outer(lifts_m, (0, 0, 1)), no_turns)


def _moved(run: list[Frame], shifts: np.ndarray, turns: np.ndarray) -> list[Frame]:
    """By [frames,3] metres and [frames] radians of heading."""
    poses = [
        nudge(shift, (0, 0, turn), about=frame.position) @ frame.world_from_ego
        for frame, shift, turn in zip(run, shifts, turns, strict=True)
    ]
    return on_new_path(run, poses)


def _believe_headings(run: list[Frame], noise: PoseNoise) -> _Belief:
    """Of [frames] radians."""
    turn_rate_changes = _rate_changes(run) @ _differences(len(run)) / _TURN_RATE_CHANGE
    return _combine(headings(run), _fix_weights(run, _heading_sigma(noise)), turn_rate_changes)


def _believe_positions(run: list[Frame], noise: PoseNoise) -> _Belief:
    """Of [2 * frames] metres: the x and y of each in turn."""
    weights = _fix_weights(run, _SLOW_PER_QUICK_ERROR * noise.position_m)
    axes = step_axes(run) @ nudge(0, (0, 0, _steady_slip(run, weights)))[:3, :3]
    steps = sparse.kron(_differences(len(run)), np.eye(2))
    ahead = sparse.block_diag(axes[:, None, :2, 0]) @ steps
    sideways = sparse.block_diag(axes[:, None, :2, 1]) @ steps
    logged = _positions(run)[:, :2].ravel()

    swing_m = _FROM_REAR_AXLE_M * np.diff(headings(run))
    sideways_sigmas_m = np.hypot(_slip_sigmas_m(run, np.hypot(_SLIP, noise.heading)), swing_m)
    speed_changes = _rate_changes(run) @ ahead / _SPEED_CHANGE_M_S
    unlikely = sparse.vstack([speed_changes, sparse.diags(1 / sideways_sigmas_m) @ sideways])
    return _combine(logged, weights.repeat(2), unlikely)


def _steady_slip(run: list[Frame], weights: np.ndarray) -> float:
    """Radians by which the car's way lies left of its logged headings, given the fixes' [frames] weights.

    It is 0 for a run too short to show a slip of the usual size.
    """
    ahead_m, aside_m, _ = np.pad(np.cumsum(steps_in_car_axes(run), axis=0), ((1, 0), (0, 0))).T
    levers_m = ahead_m - np.average(ahead_m, weights=weights)
    information = weights @ levers_m**2
    if information < _SLIP**-2:
        return 0.0
    return float(np.arctan(weights @ (levers_m * aside_m) / information))


def _believe_heights(run: list[Frame], noise: PoseNoise) -> _Belief:
    """Of [frames] metres."""
    up = step_axes(run)[:, :, 2]
    positions = _positions(run)
    climbs_m = -(np.diff(positions[:, :2], axis=0) * up[:, :2]).sum(1) / up[:, 2]
    rolled_m = np.r_[0, np.cumsum(climbs_m)]  # where the car's pitch alone would take it
    sigmas_m = _slip_sigmas_m(run, _SLIP if has_tilts(run) else _UNKNOWN_SLOPE)
    hops = sparse.diags(1 / sigmas_m) @ _differences(len(run))
    weights = _fix_weights(run, _SLOW_PER_QUICK_ERROR * max(noise.height_m, _MIN_HEIGHT_NOISE_M))
    beyond_rolled = _combine(positions[:, 2] - rolled_m, weights, hops)
    return beyond_rolled._replace(values=beyond_rolled.values + rolled_m)


def _combine(logged: np.ndarray, weights: np.ndarray, unlikely: sparse.spmatrix) -> _Belief:
    """Of [K] logged values with [K] inverse variances, and [E,K] rows that give standard deviations about 0."""
    stiffness = unlikely.T @ unlikely
    information = sparse.diags(weights) + stiffness
    return _Belief(logged - solve_normal(information, stiffness @ logged), information)


def _positions(run: list[Frame]) -> np.ndarray:
    """[frames,3]."""
    return np.array([frame.position for frame in run])


def _steps_s(run: list[Frame]) -> np.ndarray:
    """[steps]."""
    return np.diff([frame.time_s for frame in run])


def _heading_sigma(noise: PoseNoise) -> float:
    return max(noise.heading, FRAME_SIGMAS.yaw)


def _fix_weights(run: list[Frame], sigma: float) -> np.ndarray:
    """[frames] inverse variances. Frames that are nearer together than a GPS's fixes share one's weight."""
    intervals_s = np.gradient([frame.time_s for frame in run])
    return np.minimum(intervals_s / FIX_INTERVAL_S, 1) / sigma**2


def _slip_sigmas_m(run: list[Frame], slip: float) -> np.ndarray:
    """[steps] how far the car may move across its own axis, at some radians of slip."""
    times_s = np.array([frame.time_s for frame in run])
    ahead_m = steps_in_car_axes(run)[:, 0]
    usual_speed = np.abs(ahead_m.sum()) / np.ptp(times_s)  # a single step's is too noisy
    return np.hypot(_SWAY_M, slip * usual_speed) * np.sqrt(_steps_s(run))


def _differences(count: int) -> sparse.spmatrix:
    """[count - 1, count] takes values to each one's step from the last."""
    return sparse.eye(count - 1, count, k=1) - sparse.eye(count - 1, count)


def _rate_changes(run: list[Frame]) -> sparse.spmatrix:
    """[steps - 1, steps] takes a value's steps to the changes in its rate, each scaled to what a second would give."""
    steps_s = _steps_s(run)
    between_s = (steps_s[:-1] + steps_s[1:]) / 2
    return sparse.diags(between_s**-0.5) @ _differences(len(steps_s)) @ sparse.diags(1 / steps_s)
