"""The car's trajectory, interpolated to the time of each picture and sweep."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from roadvggt.core.errors import RoadError
from roadvggt.core.poses import rigid
from roadvggt.logs.files import first_few, left_out_warning
from roadvggt.logs.reach import MAX_COORDINATE, Track

QUATERNION_TOLERANCE = 0.1
"""A quaternion that was written with few digits still has a length this near to 1."""
_MAX_GAP_S = 2.0
"""Across a longer gap, a straight line says too little of where the car was."""
_SAME_TIME_S = 1e-3
"""A file is often named by its time rounded to milliseconds, which may be just beside its row."""
_MAX_CARRIED_S = 0.15
"""The car's motion is carried on this far beyond a row: a LiDAR's turn and a half, in which braking moves it 3 cm."""
_SAME_POSITION_M = 0.01
_SAME_QUATERNION = 1e-3
"""Rows of one time that agree this well are one pose written twice, and nothing is lost with either."""


@dataclass(frozen=True, eq=False, kw_only=True)
class PoseTable:
    """The rows of a trajectory as its file has them: in any order, and not yet checked."""

    path: Path
    line_numbers: np.ndarray
    """[N] where each row stands in the file."""
    times_s: np.ndarray
    """[N]. In a plain folder these and the positions start in the file's own units."""
    positions: np.ndarray
    """[N,3] metres."""
    wxyz: np.ndarray
    """[N,4] quaternions."""
    faults: dict[int, str] = field(default_factory=dict)
    """By line number, why a row could not be read."""

    def holds_pose(self) -> np.ndarray:
        """[N] whether each row has a time, a position and a unit quaternion."""
        is_finite = np.isfinite(self.times_s) & (np.abs(self.positions) < MAX_COORDINATE).all(1)
        is_unit = np.abs(np.linalg.norm(self.wxyz, axis=1) - 1) < QUATERNION_TOLERANCE
        return is_finite & is_unit

    def take(self, rows: np.ndarray) -> "PoseTable":
        """With only these rows, given as [M] indices or an [N] mask."""
        return replace(
            self,
            line_numbers=self.line_numbers[rows],
            times_s=self.times_s[rows],
            positions=self.positions[rows],
            wxyz=self.wxyz[rows],
        )

    def rotations(self) -> Rotation:
        """[N], of a table that holds only poses."""
        return Rotation.from_quat(np.roll(self.wxyz, -1, axis=1))

    def strays(self) -> np.ndarray:
        """[N] whether the car could not have been at each row's position, in a table of poses in time order."""
        return Track(self.times_s, self.positions).strays()

    def poses_in_order(self, warnings: list[str]) -> "PoseTable":
        """The rows that hold a pose, one for each time. What is left out is added to `warnings`."""
        holds_pose = self.holds_pose()
        if not holds_pose.any():
            first_fault = "".join(f" Line {line}: {self.faults[line]}." for line in sorted(self.faults)[:1])
            raise RoadError(f"{self.path}: holds no row with a time, a position and a unit quaternion.{first_fault}")
        warnings += self.left_out(~holds_pose, "is not a pose")

        poses = self.take(holds_pose)
        _, firsts, time_of_row = np.unique(poses.times_s, return_index=True, return_inverse=True)
        kept = poses.take(firsts[time_of_row])
        is_elsewhere = np.linalg.norm(poses.positions - kept.positions, axis=1) > _SAME_POSITION_M
        is_turned = np.linalg.norm(poses.wxyz - kept.wxyz, axis=1) > _SAME_QUATERNION
        warnings += poses.left_out(is_elsewhere | is_turned, "repeats a time with another pose")
        return poses.take(firsts)

    def left_out(self, is_left_out: np.ndarray, fault: str) -> list[str]:
        """One warning for all the rows of an [N] mask, or none if it has none."""
        if not is_left_out.any():
            return []
        first, *others = sorted(self.line_numbers[is_left_out].tolist())
        cause = f" ({self.faults[first]})" if first in self.faults else ""
        likewise = f" So {'is line' if len(others) == 1 else 'are lines'} {first_few(others)}." if others else ""
        return [f"{self.path}, line {first}: {fault}{cause}, and is left out.{likewise}"]


@dataclass(frozen=True, eq=False)
class PosedFile:
    """A picture's or a sweep's file, with where the car was when it was taken."""

    path: Path
    time_s: float
    world_from_vehicle: np.ndarray
    """[4,4]. The vehicle's frame is the one that the trajectory follows, which need not be our ego frame."""


class Trajectory:
    """The car's pose at any time that a table of poses covers. What it leaves out is added to `warnings`."""

    def __init__(self, table: PoseTable, warnings: list[str]) -> None:
        self._warnings = warnings
        table = table.poses_in_order(warnings)
        is_stray = table.strays()
        warnings += table.left_out(is_stray, "is too far from the rest of the drive")
        self.table = table.take(~is_stray)
        """The rows that are used, in time order."""
        self._rotations = self.table.rotations()

    def pose_files(self, times_s: dict[Path, float]) -> list[PosedFile]:
        """Give each of one folder's files the pose at its time. Those that get none are left out, with one warning."""
        posed = []
        left_out = []
        for path, time_s in times_s.items():
            world_from_vehicle = self.at(time_s) if np.isfinite(time_s) else None
            if world_from_vehicle is None:
                left_out.append(path)
            else:
                posed.append(PosedFile(path, time_s, world_from_vehicle))
        if left_out:
            start_s, end_s = self.table.times_s[[0, -1]]
            span = f"{start_s:.3f} to {end_s:.3f} s, with no gap over {_MAX_GAP_S:g} s"
            fault = f"not named by a time that {self.table.path.name} covers ({span})"
            self._warnings.append(f"{left_out[0].parent}: {left_out_warning(fault, [path.name for path in left_out])}")
        return posed

    def at(self, time_s: float) -> np.ndarray | None:
        """[4,4] `world_from_vehicle`, or None well beyond the ends or inside a gap."""
        times_s = self.table.times_s
        next_row = int(times_s.searchsorted(time_s))
        around = [row for row in (next_row - 1, next_row) if 0 <= row < len(times_s)]
        nearest = min(around, key=lambda row: abs(times_s[row] - time_s))
        elapsed_s = time_s - times_s[nearest]
        if abs(elapsed_s) <= _SAME_TIME_S:
            return rigid(self._rotations[nearest].as_matrix(), self.table.positions[nearest])
        if len(around) == 2 and np.ptp(times_s[around]) <= _MAX_GAP_S:
            return self._in_line_with(*around, time_s=time_s)
        if abs(elapsed_s) > _MAX_CARRIED_S:
            return None

        # The motion is taken over as long as it may be carried on, so that noise in the rows is not multiplied.
        if elapsed_s < 0:
            other = min(int(times_s.searchsorted(times_s[nearest] + _MAX_CARRIED_S)), len(times_s) - 1)
        else:
            other = max(int(times_s.searchsorted(times_s[nearest] - _MAX_CARRIED_S)) - 1, 0)
        baseline_s = abs(times_s[other] - times_s[nearest])
        shows_motion = abs(elapsed_s) <= baseline_s <= _MAX_CARRIED_S + _MAX_GAP_S
        return self._in_line_with(nearest, other, time_s=time_s) if shows_motion else None

    def _in_line_with(self, first: int, second: int, *, time_s: float) -> np.ndarray:
        """[4,4] of a car that moves and turns steadily through the poses of two rows."""
        first_s, second_s = self.table.times_s[[first, second]]
        share = (time_s - first_s) / (second_s - first_s)
        start, end = self.table.positions[[first, second]]
        turn = self._rotations[second] * self._rotations[first].inv()
        rotation = Rotation.from_rotvec(share * turn.as_rotvec()) * self._rotations[first]
        return rigid(rotation.as_matrix(), start + share * (end - start))
