"""Telling whether a plain folder's times are in seconds, milliseconds, microseconds or nanoseconds.

Their size does not tell, as a clock may start anywhere. The steps between them do, and so does the need for files and
trajectory to cover the same while. A unit is given as its *ticks* in a second.
"""

from dataclasses import replace

import numpy as np

from roadvggt.logs.formats.folder_degrees import looks_like_degrees, looks_like_metres
from roadvggt.logs.trajectory import PoseTable

_TICKS = (1.0, 1e3, 1e6, 1e9)
_MIN_ROW_STEP_S = 0.0009
"""No trajectory has more than a thousand rows a second."""
_MIN_FILE_STEP_S = 0.004
"""Nor a camera more than 250 pictures."""
_MAX_STEP_S = 60.0
_USUAL_STEP_PERCENTILE = 75
"""High, because a recorder may stamp several rows at once."""
_MOMENT_S = 0.1
"""Is added to each span of time, so that one of a single file has a length."""
_CLEARLY_BETTER = 2
"""Times the overlap with the pictures. A wrong unit is out by far more, and `_MOMENT_S` moves it by less."""


def trajectory_ticks(table: PoseTable, picture_times: np.ndarray) -> float:
    """Of a table of poses in time order, whose times are still as written. `picture_times` is [N], of one camera."""
    candidates = _plausible_ticks(table.times_s, _MIN_ROW_STEP_S)
    if len(candidates) != 2:
        return candidates[0]

    def is_a_drive(ticks: float) -> bool:
        in_seconds = replace(table, times_s=table.times_s / ticks)
        return looks_like_metres(in_seconds) or looks_like_degrees(in_seconds)

    def overlap(ticks: float) -> float:
        times_s = table.times_s / ticks
        return _overlap(picture_times / file_ticks(picture_times, times_s), times_s)

    # Steps of 10 may be milliseconds or seconds. The first is far more usual, so it is taken unless it fits worse.
    coarse, fine = candidates
    if is_a_drive(coarse) and not is_a_drive(fine):
        return coarse
    return fine if _CLEARLY_BETTER * overlap(fine) > overlap(coarse) else coarse


def file_ticks(times: np.ndarray, trajectory_times_s: np.ndarray) -> float:
    """Of one sensor's [N] times as its files' names give them, beside a trajectory's [M] times."""
    candidates = _plausible_ticks(times, _MIN_FILE_STEP_S)
    return max(candidates, key=lambda ticks: _overlap(times / ticks, trajectory_times_s))


def _usual_step(times: np.ndarray) -> float:
    """Of [N] times. NaN if they are all one."""
    steps = np.diff(np.unique(times))
    return float(np.percentile(steps, _USUAL_STEP_PERCENTILE, method="lower")) if len(steps) else np.nan


def _plausible_ticks(times: np.ndarray, min_step_s: float) -> list[float]:
    """The units, from the coarsest, in which a sensor could record at these [N] times. All, if none would do."""
    step = _usual_step(times)
    return [ticks for ticks in _TICKS if min_step_s <= step / ticks <= _MAX_STEP_S] or list(_TICKS)


def _overlap(times_s: np.ndarray, other_times_s: np.ndarray) -> float:
    """The while that [N] and [M] times both span, as a share of the while that either does."""
    if not len(times_s):
        return 0.0
    starts_s = (times_s.min(), other_times_s.min())
    ends_s = (times_s.max() + _MOMENT_S, other_times_s.max() + _MOMENT_S)
    return float(max(min(ends_s) - max(starts_s), 0) / (max(ends_s) - min(starts_s)))
