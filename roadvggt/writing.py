"""Writing files so that an interruption, another process or a wrong path loses nothing."""

import mmap
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from roadvggt.errors import RoadError

ANNOTATIONS = "annotations.json"
MAKER = "Made by RoadVGGT"
"""Every export holds these words, so that a later one knows that it may take its place."""


def folder_lock(folder: Path) -> FileLock:
    return FileLock(folder / ".roadvggt-lock")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` once it is whole."""
    with tempfile.TemporaryDirectory(prefix=".roadvggt-part-", dir=path.parent) as work:
        yield (draft := Path(work) / path.name)
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


@contextmanager
def exporting(path: Path) -> Iterator[Path]:
    """As `replacing`, where a file that is already there must be one of our exports."""
    if path.is_dir():
        raise RoadError(f"{path}: is a folder. Name a file.")
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if content.find(MAKER.encode()) < 0:
                raise RoadError(f"{path}: already exists, and is not one of our exports. Choose another name.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            yield draft
    except OSError as error:
        raise RoadError(f"{path}: cannot be written ({error.strerror or error}).") from error


def refuse_taken(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise RoadError(f"{path}: already exists. Name a new or empty folder.")


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which appears at `path` once it is whole. Nothing may be there but an empty folder."""
    refuse_taken(path)
    try:
        path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".roadvggt-part-", dir=path) as draft:
            yield Path(draft)
            for part in sorted(Path(draft).iterdir()):
                part.rename(path / part.name)
    except OSError as error:
        raise RoadError(f"{path}: cannot be written ({error.strerror or error}).") from error
