"""Leaving out what cannot be used, so that a fault costs one picture, sweep or frame."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.logs.log import Frame, Log, Sweep, View

_MAX_SPEED_M_S = 100.0
_NAMED_FILES = 3


def _is_pose(pose: np.ndarray) -> bool:
    turn = pose[:3, :3]
    return bool(
        (np.abs(pose) < 1e11).all() and np.allclose(turn @ turn.T, np.eye(3), atol=0.02) and np.linalg.det(turn) > 0
    )


def _fault(record: View | Sweep) -> str | None:
    if not record.loader.file.is_file():
        return "missing"
    if not _is_pose(record.world_from_camera if isinstance(record, View) else record.world_from_lidar):
        return "without a valid pose"
    if isinstance(record, View):
        matrix = record.intrinsics
        if matrix.shape != (3, 3) or not np.isfinite(matrix).all() or min(matrix[0, 0], matrix[1, 1]) < 1:
            return "without valid intrinsics"
        if record.distortion and len(record.distortion.coefficients) not in (4, 5, 8):
            return "without valid intrinsics"
    return None


def _speed(a: Frame, b: Frame) -> float:
    return float((np.linalg.norm(a.position - b.position) - 5) / max(abs(a.time_s - b.time_s), 1e-3))


def without_faults(log: Log) -> Log:
    faulty: dict[str, list[View | Sweep]] = {}

    def usable(record: View | Sweep) -> bool:
        if fault := _fault(record):
            faulty.setdefault(fault, []).append(record)
        return fault is None

    checked = [
        replace(f, views=tuple(filter(usable, f.views)), sweeps=tuple(filter(usable, f.sweeps))) for f in log.frames
    ]
    checked = [frame for frame in checked if frame.views or frame.sweeps]
    # Where every step is too fast the units are wrong, which is for the checks to say.
    speeds = [speed for a, b in pairwise(checked) if np.isfinite(speed := _speed(a, b))]
    limit = max(_MAX_SPEED_M_S, 5 * np.percentile(speeds or [0], 25, method="lower"))
    frames, times = [], set()
    for i, frame in enumerate(checked):
        others = checked[max(i - 2, 0) : i] + checked[i + 1 : i + 3]
        if frame.time_s in times or not np.isfinite(frame.time_s):
            fault = "having the time of an earlier frame, or none"
        elif not _is_pose(frame.world_from_ego) or (
            len(others) > 1 and not any(_speed(frame, other) < limit for other in others)
        ):
            fault = "posed too far from the frames around them"
        else:
            frames.append(frame)
            times.add(frame.time_s)
            continue
        faulty.setdefault(fault, []).extend([*frame.views, *frame.sweeps])

    warnings = list(log.warnings)
    for fault, records in faulty.items():
        names = ", ".join(record.id for record in records[:_NAMED_FILES])
        more = f" and {len(records) - _NAMED_FILES} more" if len(records) > _NAMED_FILES else ""
        warnings.append(f"Files left out as {fault}: {names}{more}.")
    if not any(frame.views for frame in frames):
        raise RoadError(" ".join([f"{log.root}: {log.scene} has no usable picture.", *warnings[:_NAMED_FILES]]))
    return replace(log, frames=frames, warnings=warnings)
