"""How noisy a log's poses are, judged by what a car cannot do: slide sideways, hop, or twitch its heading."""

from typing import NamedTuple

import numpy as np

from roadvggt.calibrate.poses.path import headings, unbroken_runs
from roadvggt.logs.log import Frame

NOISY_M = 0.1
"""Up to this, the alignment takes out a position's error by itself. Real surveyed drives measure 1 to 6 cm."""
FIX_INTERVAL_S = 1.0
"""A GPS may give just one fix in this time, and poses that are drawn between two fixes share their errors."""
_MIN_SAMPLES = 4
"""Fewer say too little of a noise."""
_SIGMA_PERCENTILE = 68.3
"""Of errors' sizes, this one is their standard deviation, and a few wild poses do not move it."""
_MIN_HEIGHT_RANGE_M = 1e-3
_MIN_TILT_RANGE = np.radians(0.001)
"""A log whose heights or tilts differ by less stores none."""


class PoseNoise(NamedTuple):
    """Standard deviations of the errors that change from one second to the next. Slower ones cannot be seen."""

    position_m: float
    """Along each horizontal axis."""
    height_m: float
    heading: float
    """Radians."""

    @property
    def is_large(self) -> bool:
        return self.position_m > NOISY_M


def has_heights(frames: list[Frame]) -> bool:
    return bool(np.ptp([frame.position[2] for frame in frames]) > _MIN_HEIGHT_RANGE_M)


def has_tilts(frames: list[Frame]) -> bool:
    """Whether the poses store pitch and roll, and not just a heading."""
    vertical_in_ego = [frame.world_from_ego[2, :2] for frame in frames]
    return bool(np.abs(vertical_in_ego).max() > _MIN_TILT_RANGE)


def step_axes(run: list[Frame]) -> np.ndarray:
    """[steps,3,3] the car's ahead, left and up as columns, halfway through each step from one frame to the next."""
    rotations = np.array([frame.world_from_ego[:3, :3] for frame in run])
    sums = rotations[:-1] + rotations[1:]
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def steps_in_car_axes(run: list[Frame]) -> np.ndarray:
    """[steps,3] metres ahead, to the left and up."""
    positions = np.array([frame.position for frame in run])
    return np.einsum("nij,ni->nj", step_axes(run), np.diff(positions, axis=0))


def measure_noise(frames: list[Frame]) -> PoseNoise:
    """All 0 for a drive that is too short to tell."""
    sideways = []
    upwards = []
    twitches = []
    for run in (frames[indices] for indices in unbroken_runs(frames)):
        if len(run) < _MIN_SAMPLES:
            continue
        # A car's own sum stays near a straight line, whatever its path: only a steady slip or misalignment adds to it.
        _, slid_m, hopped_m = np.cumsum(np.r_[np.zeros((1, 3)), steps_in_car_axes(run)], axis=0).T
        stride = _stride(run)
        sideways.append(departures(slid_m, order=2, stride=stride))
        upwards.append(departures(hopped_m, order=2, stride=stride))
        twitches.append(departures(headings(run), order=3))
    return PoseNoise(position_m=spread(sideways), height_m=spread(upwards), heading=spread(twitches))


def _stride(run: list[Frame]) -> int:
    """The frames in `FIX_INTERVAL_S`, or fewer in a run that would then give too few samples."""
    step_s = np.median(np.diff([frame.time_s for frame in run]))
    return max(1, min(round(FIX_INTERVAL_S / step_s), len(run) // _MIN_SAMPLES))


def departures(values: np.ndarray, *, order: int, stride: int = 1) -> np.ndarray:
    """[M,...] differences of some order along [N,...] values, scaled to the size of any white noise in them."""
    response = np.diff(np.eye(order + 1), order, axis=0)
    for _ in range(order):
        values = values[stride:] - values[:-stride]
    return values / np.linalg.norm(response)


def spread(errors: list[np.ndarray]) -> float:
    """The standard deviation of all these errors but the wild ones, or 0 if they are too few."""
    sizes = np.abs(np.concatenate([np.empty(0), *map(np.ravel, errors)]))
    return float(np.percentile(sizes, _SIGMA_PERCENTILE)) if len(sizes) >= _MIN_SAMPLES else 0.0
