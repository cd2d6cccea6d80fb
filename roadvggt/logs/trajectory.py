"""A trajectory in a CSV or TUM file, as programs, spreadsheets and people write it."""

import csv
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from roadvggt.core.errors import RoadError
from roadvggt.core.files import read_text
from roadvggt.core.poses import rigid

COLUMNS = ("time", "x", "y", "z", "qw", "qx", "qy", "qz")
_MAX_GAP_S = 2.0
_MAX_LINE = 100_000
_SLACK_S = 1e-3


class Trajectory:
    def __init__(self, table: np.ndarray, lines: np.ndarray, path: Path) -> None:
        """`table` has COLUMNS, and `lines` says where each row stands in the file."""
        self.warnings: list[str] = []
        self._path = path
        sound = np.isfinite(table).all(1) & (np.abs(np.linalg.norm(table[:, 4:], axis=1) - 1) < 0.1)
        self.warnings += [f"{path}, line {n}: is not a pose, and is left out." for n in lines[~sound]]
        table, lines = table[sound], lines[sound]
        if not len(table):
            raise RoadError(f"{path}: holds no row with a position and a unit quaternion.")
        self._times, first = np.unique(table[:, 0], return_index=True)
        self.warnings += [f"{path}, line {n}: repeats a time, and is left out." for n in np.delete(lines, first)]
        self._positions, self._rotations = table[first, 1:4], Rotation.from_quat(table[first][:, [5, 6, 7, 4]])

    def posed(self, files: list[tuple[Path, float]]) -> list[tuple[Path, float, np.ndarray]]:
        """Each file and time with its pose. Those that have none are left out, with one warning."""
        found = [(path, time, self.at(time) if np.isfinite(time) else None) for path, time in files]
        if lost := [path for path, _, pose in found if pose is None]:
            span = f"{self._times[0]:.3f} to {self._times[-1]:.3f} s, with no gap over {_MAX_GAP_S:g} s"
            self.warnings.append(
                f"{lost[0]} and {len(lost) - 1} more are left out: "
                f"their names are not times that {self._path.name} covers ({span})."
            )
        return [(path, time, pose) for path, time, pose in found if pose is not None]

    def at(self, time_s: float) -> np.ndarray | None:
        """The interpolated pose, or None beyond the ends and inside a gap."""
        nearest = min(int(self._times.searchsorted(time_s - _SLACK_S)), len(self._times) - 1)
        if abs(self._times[nearest] - time_s) <= _SLACK_S:
            return rigid(self._rotations[nearest].as_matrix(), self._positions[nearest])
        pair = slice(nearest - 1, nearest + 1)
        if nearest == 0 or time_s > self._times[nearest] or np.ptp(self._times[pair]) > _MAX_GAP_S:
            return None
        position = [np.interp(time_s, self._times[pair], axis) for axis in self._positions[pair].T]
        return rigid(Slerp(self._times[pair], self._rotations[pair])(time_s).as_matrix(), position)


def read_trajectory(path: Path) -> Trajectory:
    lines = read_text(path).splitlines()
    if path.suffix.lower() == ".csv":
        header, delimiter, order = _header(path, lines)
        width = len(_cells(lines[header], delimiter))
    else:  # TUM: time x y z qx qy qz qw, and no header
        lines, header, delimiter, order, width = (
            [" ".join(line.split()) for line in lines],
            -1,
            " ",
            [0, 1, 2, 3, 7, 4, 5, 6],
            8,
        )
    rows, numbers = [], []
    for number, line in enumerate(lines[header + 1 :], header + 2):
        cells = _cells(line, delimiter)
        if not any(cells) or (cells[0].startswith("#") and not cells[0].endswith(("!", "?", "N/A"))):  # not #VALUE!
            continue
        if len(cells) <= max(order) or any(cells[width:]):
            raise RoadError(f"{path}, line {number}: has {len(cells)} cells, where {width} are expected.")
        rows.append([_number(cells[i], f"{path}, line {number}") for i in order])
        numbers.append(number)
    return Trajectory(np.array(rows).reshape(-1, len(COLUMNS)), np.array(numbers), path)


def _cells(line: str, delimiter: str) -> list[str]:
    return [
        cell.strip() for cell in next(csv.reader([line[:_MAX_LINE]], delimiter=delimiter, skipinitialspace=True), [])
    ]


def _header(path: Path, lines: list[str]) -> tuple[int, str, list[int]]:
    for index, line in enumerate(lines[:100]):
        for delimiter in ",;\t|":
            names = _cells(line.lower().lstrip("# "), delimiter)
            if all(names.count(name) == 1 for name in COLUMNS):
                return index, delimiter, [names.index(name) for name in COLUMNS]
    raise RoadError(f"{path}: no header line names each of the columns {', '.join(COLUMNS)} once.")


def _number(cell: str, where: str) -> float:
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-") or "nan")
    except ValueError:
        raise RoadError(f"{where}: {cell!r} is not a plain number. Leave out units and thousands marks.") from None
