"""Leaving out the pictures, sweeps and frames that cannot be used, so that a fault costs no more than itself."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.logs.lens import COEFFICIENT_COUNTS
from roadvggt.logs.log import Frame, Log, Sweep, View

_MAX_COORDINATE = 1e11
"""Beyond any place on Earth, even in millimetres. Wrong units pass here, so that the checks can name them."""
_ROTATION_TOLERANCE = 0.02
"""A rotation matrix that was written with few digits is still orthonormal to within this."""

_MAX_SPEED_M_S = 100.0
"""No car is this fast, so a frame that would need it has a wrong pose."""
_POSITION_NOISE_M = 5.0
"""A jump this short is not counted as speed, however little time it takes."""
_MIN_ELAPSED_S = 1e-3
"""Keeps the speed between two frames of one time finite."""
_USUAL_SPEED_PERCENTILE = 25
"""Low, because each wrong pose makes two steps look fast."""
_MAX_TIMES_USUAL_SPEED = 5
"""Raises the limit where every step is too fast. The units are wrong then, which is for the checks to say."""
_NEIGHBOURS = 2
"""Frames on each side that a frame is compared with, so that one wrong neighbour does not condemn it."""

_MAX_NAMED = 3
"""Files in a warning, and warnings in an error, so that either stays short."""

_LeftOut = defaultdict[str, list[View | Sweep]]
"""For each fault, in words that follow "left out as", what has it."""


def without_faults(log: Log) -> Log:
    """The log without what cannot be used, and with a warning for each kind of fault."""
    left_out: _LeftOut = defaultdict(list)
    frames = _drop_faulty_records(log.frames, left_out)
    frames = _drop_faulty_frames(frames, left_out)
    warnings = log.warnings + [_warning(fault, records) for fault, records in left_out.items()]
    if not any(frame.views for frame in frames):
        raise RoadError(" ".join([f"{log.root}: {log.scene} has no usable picture.", *warnings[:_MAX_NAMED]]))
    return replace(log, frames=frames, warnings=warnings)


def _drop_faulty_records(frames: list[Frame], left_out: _LeftOut) -> list[Frame]:
    """The frames with only their usable pictures and sweeps. A frame with none left is dropped."""

    def is_usable(record: View | Sweep) -> bool:
        fault = _record_fault(record)
        if fault:
            left_out[fault].append(record)
        return fault is None

    kept = []
    for frame in frames:
        views = tuple(filter(is_usable, frame.views))
        sweeps = tuple(filter(is_usable, frame.sweeps))
        if views or sweeps:
            kept.append(replace(frame, views=views, sweeps=sweeps))
    return kept


def _record_fault(record: View | Sweep) -> str | None:
    if not record.loader.file.is_file():
        return "missing"
    world_from_sensor = record.world_from_camera if isinstance(record, View) else record.world_from_lidar
    if not _is_pose(world_from_sensor):
        return "without a valid pose"
    if isinstance(record, View) and not _has_valid_intrinsics(record):
        return "without valid intrinsics"
    return None


def _is_pose(matrix: np.ndarray) -> bool:
    """Whether a [4,4] is a rigid motion. One with a NaN is not."""
    if not (np.abs(matrix) < _MAX_COORDINATE).all():
        return False
    rotation = matrix[:3, :3]
    is_orthonormal = np.allclose(rotation @ rotation.T, np.eye(3), atol=_ROTATION_TOLERANCE)
    return bool(is_orthonormal and np.linalg.det(rotation) > 0)


def _has_valid_intrinsics(view: View) -> bool:
    if view.intrinsics.shape != (3, 3) or not np.isfinite(view.intrinsics).all():
        return False
    fx, fy, _ = view.intrinsics.diagonal()
    if min(fx, fy) < 1:
        return False
    return view.distortion is None or len(view.distortion.coefficients) in COEFFICIENT_COUNTS


def _drop_faulty_frames(frames: list[Frame], left_out: _LeftOut) -> list[Frame]:
    """The frames that have a time of their own, and a pose that the car could have reached."""
    speed_limit = _speed_limit_m_s(frames)
    kept = []
    kept_times = set()
    for i, frame in enumerate(frames):
        neighbours = frames[max(i - _NEIGHBOURS, 0) : i] + frames[i + 1 : i + 1 + _NEIGHBOURS]
        if frame.time_s in kept_times or not np.isfinite(frame.time_s):
            left_out["having the time of an earlier frame, or none"] += [*frame.views, *frame.sweeps]
        elif not _is_pose(frame.world_from_ego) or _is_out_of_reach(frame, neighbours, speed_limit):
            left_out["posed too far from the frames around them"] += [*frame.views, *frame.sweeps]
        else:
            kept.append(frame)
            kept_times.add(frame.time_s)
    return kept


def _speed_m_s(first: Frame, second: Frame) -> float:
    distance_m = np.linalg.norm(first.position - second.position) - _POSITION_NOISE_M
    elapsed_s = max(abs(first.time_s - second.time_s), _MIN_ELAPSED_S)
    return float(distance_m / elapsed_s)


def _speed_limit_m_s(frames: list[Frame]) -> float:
    speeds = [_speed_m_s(first, second) for first, second in pairwise(frames)]
    finite_speeds = [speed for speed in speeds if np.isfinite(speed)]
    usual_speed = np.percentile(finite_speeds or [0], _USUAL_SPEED_PERCENTILE, method="lower")
    return max(_MAX_SPEED_M_S, _MAX_TIMES_USUAL_SPEED * float(usual_speed))


def _is_out_of_reach(frame: Frame, neighbours: list[Frame], speed_limit_m_s: float) -> bool:
    if len(neighbours) < 2:  # of two frames that disagree, either could be the wrong one
        return False
    return not any(_speed_m_s(frame, neighbour) < speed_limit_m_s for neighbour in neighbours)


def _warning(fault: str, records: list[View | Sweep]) -> str:
    names = ", ".join(record.id for record in records[:_MAX_NAMED])
    more = f" and {len(records) - _MAX_NAMED} more" if len(records) > _MAX_NAMED else ""
    return f"Files left out as {fault}: {names}{more}."
