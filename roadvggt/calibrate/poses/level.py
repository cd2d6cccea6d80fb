"""Levelling: a height, pitch and roll for each frame, from where their ground returns overlap.

All are solved at once and tied to the log's own attitude, so that a long drive does not curl.
"""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from roadvggt.calibrate.poses.ground_cells import GroundCells, average_in_cells, compare_cells
from roadvggt.calibrate.poses.noise import has_heights, has_tilts, spread, steps_in_car_axes
from roadvggt.calibrate.poses.pairs import pairs_along, revisits
from roadvggt.core.least_squares import solve_normal
from roadvggt.core.poses import nudge, rigid
from roadvggt.geometry.sources.protocol import GroundSource
from roadvggt.logs.log import Frame, View, is_jump, travel_m
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.spill import Spilled

_PAIR_GAPS_M = (2, 5, 9, 14)
"""Near frames share most cells, and further ones keep small errors from adding up."""
_TILT_SIGMA = np.radians(0.3)
"""A log's attitude is measured against gravity, so it is trusted closely."""
_NO_TILT_SIGMA = np.radians(3)
"""For a log that stores only headings. Streets are seldom steeper."""
_MAX_ROCKING = np.radians(0.6)
"""A car's pitch differs from its path's slope by about half of this, as its body rocks."""
_MIN_SLOPE_RUN_M = 0.2
"""A shorter step has no slope to speak of."""
_HEIGHT_SIGMA_M = 1.0
"""GPS heights wander."""
_NO_HEIGHT_SIGMA_M = 1e3
"""For a log that stores no heights, and must not be pulled flat."""
_TINY_STEP_M = 1e-6
"""Keeps the distance driven rising while the car stands, as interpolation needs."""
_MIN_INTERVAL_S = 0.05
"""A rate of climb over a shorter time would be mostly noise."""


class _Corrections(NamedTuple):
    """The plane that is added to each frame's ground."""

    lifts_m: np.ndarray
    """[frames] at the car."""
    slopes_x: np.ndarray
    """[frames] rise per metre of the world's x."""
    slopes_y: np.ndarray
    """[frames]."""


class _StoredGround(NamedTuple):
    """One frame's."""

    cells: list[Spilled]
    """The fields of its `GroundCells`."""
    is_assumed: bool


def level_frames(frames: list[Frame], source: GroundSource, runtime: Runtime) -> list[Frame]:
    """The frames, lifted and tilted so that their ground meets. One without ground follows those around it."""
    grounds = _read_grounds(frames, source, runtime)
    if not grounds:
        return frames
    with_ground = list(grounds)
    measured = [frames[index] for index in with_ground]
    equations = _LevelEquations(measured, [ground.cells for ground in grounds.values()], _prior_sigmas(frames))

    def solve() -> list[Frame]:
        return _apply_corrections(frames, _interpolate(equations.solve(), frames, with_ground))

    # Assumed planes say nothing of the road. Made to meet, they would flatten hills and undo the body's true rocking.
    keeps_tilt = np.array([ground.is_assumed for ground in grounds.values()]) & has_tilts(frames)
    lifts_m = _lifts_from_pitch_m(frames)[with_ground]
    for first, second in pairs_along(measured, _PAIR_GAPS_M):
        both = [first, second]
        equations.add(first, second, lifts_m[both] if keeps_tilt[both].all() else None)
    levelled = solve()

    # Only once heights are known along the drive can a second pass be told from a bridge.
    loops = revisits([levelled[index] for index in with_ground])
    for first, second in loops:
        equations.add(first, second)
    return solve() if loops else levelled


def _read_grounds(frames: list[Frame], source: GroundSource, runtime: Runtime) -> dict[int, _StoredGround]:
    """By each frame's index. A frame without ground is left out."""
    store = runtime.spill_store()

    def read(index: int) -> _StoredGround | None:
        returns = source.returns(index)
        if not len(returns.ground):
            return None
        cells = average_in_cells(frames[index], returns.ground)
        return _StoredGround([store.put(field) for field in cells], is_assumed=not returns.measured)

    per_frame = runtime.map("Reading the ground", read, range(len(frames)))
    return {index: ground for index, ground in enumerate(per_frame) if ground}


def _prior_sigmas(frames: list[Frame]) -> np.ndarray:
    """[3] of a frame's lift and its two slopes."""
    height_sigma_m = _HEIGHT_SIGMA_M if has_heights(frames) else _NO_HEIGHT_SIGMA_M
    tilt_sigma = _TILT_SIGMA if has_tilts(frames) else _NO_TILT_SIGMA
    return np.array([height_sigma_m, tilt_sigma, tilt_sigma])


def _lifts_from_pitch_m(frames: list[Frame]) -> np.ndarray:
    """[frames] what the heights need where no ground is measured: nothing, unless they contradict the car's pitch."""
    ahead_m, _, hops_m = steps_in_car_axes(frames).T
    is_step = ~np.array([is_jump(*step) for step in pairwise(frames)], bool)
    is_driven = is_step & (np.abs(ahead_m) > _MIN_SLOPE_RUN_M)
    slopes = hops_m[is_driven] / ahead_m[is_driven]
    rocking = spread([slopes - np.median(slopes)]) if len(slopes) else 0
    if has_heights(frames) and rocking < _MAX_ROCKING:
        return np.zeros(len(frames))
    return -np.r_[0, np.cumsum(hops_m * is_step)]


class _LevelEquations:
    """Sparse normal equations in each frame's lift and two slopes. They start as the prior at no change."""

    def __init__(self, frames: list[Frame], cells: list[list[Spilled]], prior_sigmas: np.ndarray) -> None:
        self._frames = frames
        self._cells = cells
        prior = np.tile(prior_sigmas, len(frames)) ** -2.0
        diagonal = np.arange(len(prior))
        self._indices = diagonal.reshape(-1, 3)  # of each frame's unknowns
        self._rows = [diagonal]
        self._columns = [diagonal]
        self._entries = [prior]
        self._target = np.zeros(len(prior))

    def add(self, first: int, second: int, lifts_m: np.ndarray | None = None) -> None:
        """Take in what the ground of two of its frames says, or else that they are to differ by [2] lifts alone."""
        pair = compare_cells(self._frames[first], self._load(first), self._frames[second], self._load(second))
        if pair is None:
            return
        indices = self._indices[[first, second]].ravel()
        self._rows.append(np.repeat(indices, len(indices)))
        self._columns.append(np.tile(indices, len(indices)))
        self._entries.append(pair.normal.ravel())
        self._target[indices] += pair.target if lifts_m is None else pair.normal @ np.kron(lifts_m, (1, 0, 0))

    def solve(self) -> _Corrections:
        rows = np.concatenate(self._rows)
        columns = np.concatenate(self._columns)
        normal = sparse.csc_matrix((np.concatenate(self._entries), (rows, columns)))
        per_frame = solve_normal(normal, self._target).reshape(-1, 3)
        return _Corrections(*per_frame.T)

    def _load(self, index: int) -> GroundCells:
        return GroundCells._make(field() for field in self._cells[index])


def _interpolate(corrections: _Corrections, frames: list[Frame], solved_indices: list[int]) -> _Corrections:
    """For all frames, along the drive, from the corrections of some of them."""
    travel = travel_m(frames) + _TINY_STEP_M * np.arange(len(frames))
    return _Corrections._make(np.interp(travel, travel[solved_indices], field) for field in corrections)


def _apply_corrections(frames: list[Frame], corrections: _Corrections) -> list[Frame]:
    times_s = np.array([_sweep_time_s(frame) for frame in frames])
    climb_rates = _climb_rates(corrections.lifts_m, times_s)
    levelled = []
    for index, frame in enumerate(frames):
        lift = (0, 0, corrections.lifts_m[index])
        tilt = (corrections.slopes_y[index], -corrections.slopes_x[index], 0)
        moved = frame.moved(nudge(lift, tilt, about=frame.position))
        # A picture taken before its sweep was taken further down the hill.
        views = tuple(_lift_view(view, climb_rates[index] * (view.time_s - times_s[index])) for view in moved.views)
        levelled.append(replace(moved, views=views))
    return levelled


def _sweep_time_s(frame: Frame) -> float:
    """When a frame's ground was measured."""
    if not frame.sweeps:
        return frame.time_s
    return float(np.mean([sweep.time_s for sweep in frame.sweeps]))


def _climb_rates(lifts_m: np.ndarray, times_s: np.ndarray) -> np.ndarray:
    """[frames] metres a second by which [frames] lifts change, between the frames on either side."""
    indices = np.arange(len(lifts_m))
    before = np.maximum(indices - 1, 0)
    after = np.minimum(indices + 1, len(indices) - 1)
    intervals_s = np.maximum(times_s[after] - times_s[before], _MIN_INTERVAL_S)
    return (lifts_m[after] - lifts_m[before]) / intervals_s


def _lift_view(view: View, lift_m: float) -> View:
    return replace(view, world_from_camera=rigid(translation=(0, 0, lift_m)) @ view.world_from_camera)
