"""Leaving out the pictures, sweeps and frames that cannot be used, so that a fault costs no more than itself."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from statistics import median_low

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.logs.files import left_out_warning
from roadvggt.logs.lens import COEFFICIENT_COUNTS
from roadvggt.logs.log import Frame, Log, Sweep, View
from roadvggt.logs.reach import MAX_COORDINATE, Track

_ROTATION_TOLERANCE = 0.02
"""A rotation matrix that was written with few digits is still orthonormal to within this."""
_MAX_MOUNTING = 10_000
"""A sensor is within this of its car's origin, even in millimetres."""
_MAX_WARNINGS = 3
"""In an error, so that it stays short."""
_TOO_FAR = "posed too far from the rest of the drive"

_LeftOut = defaultdict[str, list[str]]
"""For each fault, in words that follow "left out as", the ids of what has it."""


def without_faults(log: Log) -> Log:
    """The log without what cannot be used, and with a warning for each kind of fault."""
    left_out: _LeftOut = defaultdict(list)
    frames = _drop_records(log.frames, lambda _, record: _record_fault(record), left_out)
    frames = _drop_faulty_frames(frames, left_out)
    frames = _drop_strays(frames, left_out)
    warnings = log.warnings + [left_out_warning(fault, ids) for fault, ids in left_out.items()]
    if not any(frame.views for frame in frames):
        raise RoadError(" ".join([f"{log.root}: {log.scene} has no usable picture.", *warnings[:_MAX_WARNINGS]]))
    return replace(log, frames=frames, warnings=warnings)


def _drop_records(
    frames: list[Frame], find_fault: Callable[[Frame, View | Sweep], str | None], left_out: _LeftOut
) -> list[Frame]:
    """The frames with only the pictures and sweeps in which no fault is found. A frame with none left is dropped."""

    def is_usable(frame: Frame, record: View | Sweep) -> bool:
        fault = find_fault(frame, record)
        if fault:
            left_out[fault].append(record.id)
        return fault is None

    kept = []
    for frame in frames:
        views = tuple(view for view in frame.views if is_usable(frame, view))
        sweeps = tuple(sweep for sweep in frame.sweeps if is_usable(frame, sweep))
        if views or sweeps:
            kept.append(replace(frame, views=views, sweeps=sweeps))
    return kept


def _records(frame: Frame) -> list[View | Sweep]:
    return [*frame.views, *frame.sweeps]


def _world_from_sensor(record: View | Sweep) -> np.ndarray:
    """[4,4]."""
    return record.world_from_camera if isinstance(record, View) else record.world_from_lidar


def _record_fault(record: View | Sweep) -> str | None:
    if not record.loader.file.is_file():
        return "missing"
    if not np.isfinite(record.time_s):
        return "without a time"
    if not _is_pose(_world_from_sensor(record)):
        return "without a valid pose"
    if isinstance(record, View) and not _has_valid_intrinsics(record):
        return "without valid intrinsics"
    return None


def _is_pose(matrix: np.ndarray) -> bool:
    """Whether a [4,4] is a rigid motion. One with a NaN is not."""
    if not (np.abs(matrix) < MAX_COORDINATE).all():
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
    if view.distortion is None:
        return True
    coefficients = view.distortion.coefficients
    return len(coefficients) in COEFFICIENT_COUNTS and bool(np.isfinite(coefficients).all())


def _drop_faulty_frames(frames: list[Frame], left_out: _LeftOut) -> list[Frame]:
    """The frames that have a time of their own, and a pose."""
    kept = []
    kept_times = set()
    for frame in frames:
        ids = [record.id for record in _records(frame)]
        if frame.time_s in kept_times or not np.isfinite(frame.time_s):
            left_out["having the time of an earlier frame, or none"] += ids
        elif not _is_pose(frame.world_from_ego):
            left_out["without a valid pose"] += ids
        else:
            kept.append(frame)
            kept_times.add(frame.time_s)
    return kept


def _drop_strays(frames: list[Frame], left_out: _LeftOut) -> list[Frame]:
    """Without the frames that the car could not have reached, and the pictures and sweeps that are far from theirs."""
    if not frames:
        return []
    track = Track(np.array([frame.time_s for frame in frames]), np.array([frame.position for frame in frames]))
    stray_frames = {frame for frame, is_stray in zip(frames, track.strays(), strict=True) if is_stray}
    mountings_m = _usual_distances_m(frames)

    def find_fault(frame: Frame, record: View | Sweep) -> str | None:
        allowed_m = mountings_m[_sensor(record)] + track.reach_m(record.time_s - frame.time_s)
        return _TOO_FAR if frame in stray_frames or _distance_m(frame, record) > allowed_m else None

    return _drop_records(frames, find_fault, left_out)


def _sensor(record: View | Sweep) -> str:
    """A name for what took it. Each LiDAR's sweeps have a folder of their own in their ids."""
    return record.camera if isinstance(record, View) else record.id.rpartition("/")[0]


def _distance_m(frame: Frame, record: View | Sweep) -> float:
    return float(np.linalg.norm(_world_from_sensor(record)[:3, 3] - frame.position))


def _usual_distances_m(frames: list[Frame]) -> dict[str, float]:
    """How far each sensor is from the car's origin. A mounting in the wrong unit is for the checks to name."""
    distances_m = defaultdict(list)
    for frame in frames:
        for record in _records(frame):
            distances_m[_sensor(record)].append(_distance_m(frame, record))
    return {sensor: min(median_low(values), _MAX_MOUNTING) for sensor, values in distances_m.items()}
