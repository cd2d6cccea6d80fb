"""Levelling: a height, pitch and roll for each frame, from where their ground returns overlap.

All are solved at once and tied to the log's own attitude, so that a long drive does not curl.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from roadvggt.calibrate.poses.ground_cells import GroundCells, average_in_cells, compare_cells
from roadvggt.calibrate.poses.pairs import Pair, pairs_along, revisits
from roadvggt.core.least_squares import solve_normal
from roadvggt.core.poses import nudge, rigid
from roadvggt.geometry.sources.protocol import GroundSource
from roadvggt.logs.log import Frame, View, travel_m
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.spill import Spilled

_PAIR_GAPS_M = (2, 5, 9, 14)
"""Near frames share most cells, and further ones keep small errors from adding up."""
_TILT_SIGMA = np.radians(0.3)
"""A log's attitude is measured against gravity, so it is trusted closely."""
_HEIGHT_SIGMA_M = 1.0
"""GPS heights wander."""
_NO_HEIGHT_SIGMA_M = 1e3
"""For a log that stores no heights, and must not be pulled flat."""
_MIN_HEIGHT_RANGE_M = 1e-3
"""A log whose heights differ by less stores none."""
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


def level_frames(frames: list[Frame], source: GroundSource, runtime: Runtime) -> list[Frame]:
    """The frames, lifted and tilted so that their ground meets. One without ground follows those around it."""
    cells = _read_cells(frames, source, runtime)
    if not cells:
        return frames
    with_ground = list(cells)
    measured = [frames[index] for index in with_ground]
    equations = _LevelEquations(measured, list(cells.values()), _height_sigma_m(frames))

    def level_with(more_pairs: list[Pair]) -> list[Frame]:
        equations.add(more_pairs)
        return _apply_corrections(frames, _interpolate(equations.solve(), frames, with_ground))

    levelled = level_with(pairs_along(measured, _PAIR_GAPS_M))
    # Only once heights are known along the drive can a second pass be told from a bridge.
    loops = revisits([levelled[index] for index in with_ground])
    return level_with(loops) if loops else levelled


def _read_cells(frames: list[Frame], source: GroundSource, runtime: Runtime) -> dict[int, list[Spilled]]:
    """The fields of each frame's `GroundCells`, by its index. A frame without ground is left out."""
    store = runtime.spill_store()

    def read(index: int) -> list[Spilled]:
        ground = source.returns(index).ground
        if not len(ground):
            return []
        return [store.put(field) for field in average_in_cells(frames[index], ground)]

    per_frame = runtime.map("Reading the ground", read, range(len(frames)))
    return {index: fields for index, fields in enumerate(per_frame) if fields}


def _height_sigma_m(frames: list[Frame]) -> float:
    has_heights = np.ptp([frame.position[2] for frame in frames]) > _MIN_HEIGHT_RANGE_M
    return _HEIGHT_SIGMA_M if has_heights else _NO_HEIGHT_SIGMA_M


class _LevelEquations:
    """Sparse normal equations in each frame's lift and two slopes. They start as the prior at no change."""

    def __init__(self, frames: list[Frame], cells: list[list[Spilled]], height_sigma_m: float) -> None:
        self._frames = frames
        self._cells = cells
        prior = np.tile([height_sigma_m, _TILT_SIGMA, _TILT_SIGMA], len(frames)) ** -2.0
        diagonal = np.arange(len(prior))
        self._indices = diagonal.reshape(-1, 3)  # of each frame's unknowns
        self._rows = [diagonal]
        self._columns = [diagonal]
        self._entries = [prior]
        self._target = np.zeros(len(prior))

    def add(self, pairs: list[Pair]) -> None:
        """Take in what these pairs of its frames say."""
        for first, second in pairs:
            pair = compare_cells(self._frames[first], self._load(first), self._frames[second], self._load(second))
            if pair is None:
                continue
            indices = self._indices[[first, second]].ravel()
            self._rows.append(np.repeat(indices, len(indices)))
            self._columns.append(np.tile(indices, len(indices)))
            self._entries.append(pair.normal.ravel())
            self._target[indices] += pair.target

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
