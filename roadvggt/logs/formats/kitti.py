"""What KITTI's raw and odometry layouts share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.core.files import read_text
from roadvggt.core.pictures import SUFFIXES, files_in
from roadvggt.core.poses import rigid
from roadvggt.logs.files import numbers

Value = TypeVar("Value")


class Calibration:
    """A file of `name: numbers` lines."""

    def __init__(self, path: Path) -> None:
        self._path = path
        pairs = (line.partition(":") for line in read_text(path).splitlines())
        self._lines = {name.strip().lower(): text for name, _, text in pairs}

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._lines

    def matrix(self, name: str, rows: int, columns: int) -> np.ndarray:
        if name not in self:
            raise RoadError(f"{self._path}: has no line for {name}.")
        return numbers(self._lines[name.lower()], rows * columns, f"{self._path}, {name}").reshape(rows, columns)

    def camera(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Intrinsics, and the camera's pose in the frame of rectified camera 0."""
        projection = self.matrix(name, 3, 4)
        if not abs(np.linalg.det(projection[:, :3])) > 1e-9:
            raise RoadError(f"{self._path}: {name} is not a camera's projection matrix.")
        return projection[:, :3], rigid(None, -np.linalg.solve(projection[:, :3], projection[:, 3]))


@dataclass(frozen=True)
class FrameTable:
    """A text file with one row for each frame number. A blank row is a dropped frame, so it keeps its place."""

    path: Path
    lines: list[str]

    @classmethod
    def read(cls, path: Path) -> "FrameTable":
        return cls(path, read_text(path).splitlines())

    def get(self, number: int, parse: Callable[[str, str], Value]) -> Value | None:
        if number >= len(self.lines) or not self.lines[number].strip():
            return None
        return parse(self.lines[number].strip(), f"{self.path}, line {number + 1}")


def numbered(folder: Path, suffixes: tuple[str, ...] = SUFFIXES) -> dict[int, Path]:
    return {int(path.stem): path for path in files_in(folder, suffixes) if path.stem.isdecimal()}
