"""Finding the positions in a track that the car could not have reached, such as a receiver's first fixes."""

from bisect import bisect
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

MAX_COORDINATE = 1e11
"""Beyond any place on Earth, even in millimetres. Wrong units pass here, so that the checks can name them."""

_MAX_SPEED_M_S = 100.0
"""No car is this fast, so a position that would need it is wrong."""
_POSITION_NOISE_M = 5.0
"""A jump this short is not counted as speed, however little time it takes."""
_MIN_ELAPSED_S = 1e-3
"""Keeps the speed between two positions of one time finite."""
_USUAL_SPEED_PERCENTILE = 25
"""Low, because each wrong position makes two steps look fast."""
_MAX_TIMES_USUAL_SPEED = 5
"""Raises the limit where every step is too fast. The units are wrong then, which is for the checks to say."""
_MAX_SPEED_IN_ANY_UNIT = 1000 * _MAX_SPEED_M_S
"""A car's, even in millimetres."""

_OWN_DRIVE_M = 100.0
_MAX_RESTART_M = 2000.0
"""A run that goes as far as `_OWN_DRIVE_M`, and starts or ends this near the rest, is a recording that jumped."""


@dataclass(frozen=True, eq=False)
class Track:
    """Where a car is said to have been, in the order of its recording. All its numbers are finite."""

    times_s: np.ndarray
    """[N]."""
    positions: np.ndarray
    """[N,3] metres."""

    @cached_property
    def _speed_limit_m_s(self) -> float:
        if len(self.times_s) < 2:
            return _MAX_SPEED_M_S
        steps_m = np.linalg.norm(np.diff(self.positions, axis=0), axis=1)
        speeds = steps_m / np.maximum(np.abs(np.diff(self.times_s)), _MIN_ELAPSED_S)
        usual_speed = np.percentile(speeds, _USUAL_SPEED_PERCENTILE, method="lower")
        return float(np.clip(_MAX_TIMES_USUAL_SPEED * usual_speed, _MAX_SPEED_M_S, _MAX_SPEED_IN_ANY_UNIT))

    def reach_m(self, elapsed_s: np.ndarray | float) -> np.ndarray:
        """How far the car may seem to go in each of these times."""
        return _POSITION_NOISE_M + self._speed_limit_m_s * np.abs(elapsed_s)

    def strays(self) -> np.ndarray:
        """[N] whether each position is wrong.

        The track is cut into runs at each step that no car could take. The run that covers the most ground is right,
        and so in turn is each other that fits between those before and after it.
        """
        runs = self._runs()
        if len(runs) > 1:
            runs.sort(key=self._worth, reverse=True)
        is_stray = np.ones(len(self.times_s), bool)
        kept: list[range] = []  # in the track's order
        for run in runs:
            place = bisect(kept, run.start, key=lambda other: other.start)
            steps = [(before[-1], run[0]) for before in kept[max(place - 1, 0) : place]]
            steps += [(run[-1], after[0]) for after in kept[place : place + 1]]
            if self._fits(run, steps):
                kept.insert(place, run)
                is_stray[run.start : run.stop] = False
        return is_stray

    def _runs(self) -> list[range]:
        steps_m = np.linalg.norm(np.diff(self.positions, axis=0), axis=1)
        cuts = np.flatnonzero(steps_m > self.reach_m(np.diff(self.times_s))) + 1
        return [range(start, stop) for start, stop in pairwise([0, *cuts.tolist(), len(self.times_s)]) if stop > start]

    def _worth(self, run: range) -> tuple[int, int, int]:
        """A receiver without a fix repeats one place, and its first fixes are its worst."""
        positions = self.positions[run.start : run.stop]
        places_a_metre_apart = np.unique(np.round(positions - positions[0]), axis=0)
        return len(places_a_metre_apart), len(run), run.start

    def _fits(self, run: range, steps: list[tuple[int, int]]) -> bool:
        """`steps` are the pairs of indices that would join the run to its neighbours."""
        jumps_m = []
        for start, end in steps:
            step_m = np.linalg.norm(self.positions[end] - self.positions[start])
            if step_m > self.reach_m(self.times_s[end] - self.times_s[start]):
                jumps_m.append(step_m)
        if len(jumps_m) != 1:  # with two, it leaves the drive and comes back
            return not jumps_m
        extent_m = np.linalg.norm(np.ptp(self.positions[run.start : run.stop], axis=0))
        return bool(extent_m > _OWN_DRIVE_M and jumps_m[0] < _MAX_RESTART_M)
