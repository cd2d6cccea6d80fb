"""Finding a log's files, and taking numbers and paths from files that nobody has checked."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from roadvggt.core.errors import RoadError

_MAX_LEVELS_BELOW = 2
"""A data set keeps its scenes this deep, as KITTI does in `sequences/07`."""
_MAX_NAMED = 3
"""Files or lines in a warning, so that it stays short."""


def record_id(root: Path, file: Path) -> str:
    """The id of a picture or sweep that has a file to itself: that file's path inside the log."""
    return file.relative_to(root).as_posix()


def first_few(names: Sequence[object]) -> str:
    """Such as "a", "a, b" or "a, b, c and 4 more"."""
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(map(str, names[:_MAX_NAMED])) + more


def left_out_warning(fault: str, names: Sequence[str]) -> str:
    """Of the files with these names. `fault` is in words that follow "left out as"."""
    return f"Files left out as {fault}: {first_few(names)}."


def parse_numbers(text: str, count: int, where: str) -> np.ndarray:
    """[count] the first numbers of a line. `where` names the line in errors."""
    try:
        values = np.array(text.split()[:count], float)
    except ValueError as error:
        raise RoadError(f"{where}: {error}.") from error
    if len(values) < count:
        raise RoadError(f"{where}: holds {len(values)} numbers, where {count} are expected.")
    return values


def path_inside(root: Path, name: str) -> Path:
    """A path named by a log's own table. Links that the user has made are followed; `..` and absolute paths are not."""
    relative = Path(os.path.normpath(name))
    if relative.anchor or relative.parts[:1] == ("..",):
        raise RoadError(f"{root}: the log names a file outside its folder: {name}")
    return root / relative


def first_file(*paths: Path) -> Path | None:
    """The first of these that exists."""
    return next((path for path in paths if path.is_file()), None)


def folders_holding(path: Path, name: str) -> list[Path]:
    """The folders that hold `name`: this one, or those a little below it."""
    patterns = ["*/" * depth + name for depth in range(_MAX_LEVELS_BELOW + 1)]
    return sorted(found.parent for pattern in patterns for found in path.glob(pattern))
