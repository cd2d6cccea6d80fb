"""Reading text and JSON files, with errors that name them."""

from pathlib import Path
from typing import TypeVar

import msgspec

from roadvggt.core.errors import RoadError

Shape = TypeVar("Shape")


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise RoadError(f"{path}: cannot be read ({error.strerror}).") from error
    except UnicodeDecodeError as error:
        raise RoadError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from error


def read_json(path: Path, shape: type[Shape]) -> Shape:
    try:
        return msgspec.json.decode(read_text(path), type=shape)
    except msgspec.DecodeError as error:
        raise RoadError(f"{path}: {error}.") from error
