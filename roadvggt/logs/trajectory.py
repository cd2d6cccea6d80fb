"""The car's trajectory, interpolated to the time of each picture and sweep."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from roadvggt.core.errors import RoadError
from roadvggt.core.poses import rigid

QUATERNION_TOLERANCE = 0.1
"""A quaternion that was written with few digits still has a length this near to 1."""
_MAX_GAP_S = 2.0
"""Across a longer gap, a straight line says too little of where the car was."""
_SAME_TIME_S = 1e-3
"""A file is often named by its time rounded to milliseconds, which may be just beyond the first or the last row."""


@dataclass(frozen=True, eq=False, kw_only=True)
class PoseTable:
    """The rows of a trajectory as its file has them: in any order, and not yet checked."""

    path: Path
    line_numbers: np.ndarray
    """[N] where each row stands in the file."""
    times_s: np.ndarray
    """[N]."""
    positions: np.ndarray
    """[N,3] metres."""
    wxyz: np.ndarray
    """[N,4] quaternions."""

    def holds_pose(self) -> np.ndarray:
        """[N] whether each row has a time, a position and a unit quaternion."""
        is_finite = np.isfinite(self.times_s) & np.isfinite(self.positions).all(1)
        is_unit = np.abs(np.linalg.norm(self.wxyz, axis=1) - 1) < QUATERNION_TOLERANCE
        return is_finite & is_unit


@dataclass(frozen=True, eq=False)
class PosedFile:
    """A picture's or a sweep's file, with where the car was when it was taken."""

    path: Path
    time_s: float
    world_from_vehicle: np.ndarray
    """[4,4]. The vehicle's frame is the one that the trajectory follows, which need not be our ego frame."""


class Trajectory:
    """The car's pose at any time that a table of poses covers. What it leaves out is told in `warnings`."""

    def __init__(self, table: PoseTable) -> None:
        self._path = table.path
        self.warnings: list[str] = []

        holds_pose = table.holds_pose()
        if not holds_pose.any():
            raise RoadError(f"{table.path}: holds no row with a position and a unit quaternion.")
        for line in table.line_numbers[~holds_pose]:
            self.warnings.append(f"{table.path}, line {line}: is not a pose, and is left out.")

        pose_rows = np.flatnonzero(holds_pose)
        self._times_s, first_at_each_time = np.unique(table.times_s[pose_rows], return_index=True)
        for line in table.line_numbers[np.delete(pose_rows, first_at_each_time)]:
            self.warnings.append(f"{table.path}, line {line}: repeats a time, and is left out.")

        rows = pose_rows[first_at_each_time]
        self._positions = table.positions[rows]
        self._rotations = Rotation.from_quat(np.roll(table.wxyz[rows], -1, axis=1))

    def pose_files(self, times_s: dict[Path, float]) -> list[PosedFile]:
        """Give each file the pose at its time. Those that get none are left out, with one warning."""
        posed = []
        left_out = []
        for path, time_s in times_s.items():
            world_from_vehicle = self.at(time_s) if np.isfinite(time_s) else None
            if world_from_vehicle is None:
                left_out.append(path)
            else:
                posed.append(PosedFile(path, time_s, world_from_vehicle))
        if left_out:
            span = f"{self._times_s[0]:.3f} to {self._times_s[-1]:.3f} s, with no gap over {_MAX_GAP_S:g} s"
            self.warnings.append(
                f"{left_out[0]} and {len(left_out) - 1} more are left out: "
                f"their names are not times that {self._path.name} covers ({span})."
            )
        return posed

    def at(self, time_s: float) -> np.ndarray | None:
        """[4,4] `world_from_vehicle`, or None beyond the ends and inside a gap."""
        last_row = len(self._times_s) - 1
        next_row = min(int(self._times_s.searchsorted(time_s - _SAME_TIME_S)), last_row)
        if abs(self._times_s[next_row] - time_s) <= _SAME_TIME_S:
            return rigid(self._rotations[next_row].as_matrix(), self._positions[next_row])

        is_beyond_the_ends = next_row == 0 or time_s > self._times_s[next_row]
        pair = slice(next_row - 1, next_row + 1)
        if is_beyond_the_ends or np.ptp(self._times_s[pair]) > _MAX_GAP_S:
            return None
        position = [np.interp(time_s, self._times_s[pair], axis) for axis in self._positions[pair].T]
        rotation = Slerp(self._times_s[pair], self._rotations[pair])(time_s)
        return rigid(rotation.as_matrix(), position)
