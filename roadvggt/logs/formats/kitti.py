"""What KITTI's raw and odometry layouts share: calibration files, tables by frame number, and numbered files."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.core.files import read_text
from roadvggt.core.pictures import SUFFIXES, files_in
from roadvggt.core.poses import rigid
from roadvggt.logs.files import parse_numbers

Value = TypeVar("Value")

GREY_CAMERAS = (0, 1)
COLOR_CAMERAS = (2, 3)
_MIN_DETERMINANT = 1e-9
"""Below this, a projection matrix cannot be solved for its camera's position."""


@dataclass(frozen=True, eq=False)
class RectifiedCamera:
    """One of the four cameras after rectification, which leaves them all facing the same way."""

    intrinsics: np.ndarray
    """[3,3]."""
    rectified_from_camera: np.ndarray
    """[4,4]. The `rectified` frame is camera 0's."""


class Calibration:
    """A calibration file, of `name: numbers` lines."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._text_by_name = {}
        for line in read_text(path).splitlines():
            name, _, text = line.partition(":")
            self._text_by_name[name.strip().lower()] = text

    def has(self, name: str) -> bool:
        return name.lower() in self._text_by_name

    def matrix(self, name: str, rows: int, columns: int) -> np.ndarray:
        """[rows,columns]."""
        if not self.has(name):
            raise RoadError(f"{self._path}: has no line for {name}.")
        numbers = parse_numbers(self._text_by_name[name.lower()], rows * columns, f"{self._path}, {name}")
        if not np.isfinite(numbers).all():
            raise RoadError(f"{self._path}: {name} holds NaN or infinity, where a number is needed.")
        return numbers.reshape(rows, columns)

    def camera(self, name: str) -> RectifiedCamera:
        """From a line that holds a [3,4] projection matrix."""
        projection = self.matrix(name, 3, 4)
        intrinsics = projection[:, :3]
        if not abs(np.linalg.det(intrinsics)) > _MIN_DETERMINANT:
            raise RoadError(f"{self._path}: {name} is not a camera's projection matrix.")
        position = -np.linalg.solve(intrinsics, projection[:, 3])
        return RectifiedCamera(intrinsics, rigid(None, position))


@dataclass(frozen=True)
class FrameTable:
    """A text file with one row for each frame number. A blank row is a dropped frame, so it keeps its place."""

    path: Path
    lines: list[str]

    @classmethod
    def read(cls, path: Path) -> "FrameTable":
        return cls(path, read_text(path).splitlines())

    def get(self, number: int, parse: Callable[[str, str], Value]) -> Value:
        """A frame's row. `parse` takes its text, and where it stands. A `RoadError` should cost only that frame."""
        text = self.lines[number].strip() if number < len(self.lines) else ""
        where = f"{self.path}, line {number + 1}"
        if not text:
            raise RoadError(f"{where}: is missing or blank.")
        return parse(text, where)


def numbered_files(folder: Path, suffixes: tuple[str, ...] = SUFFIXES) -> dict[int, Path]:
    """One sensor's files, by the frame numbers that they are named by."""
    return {int(path.stem): path for path in files_in(folder, suffixes) if path.stem.isdecimal()}
