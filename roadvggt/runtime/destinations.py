"""What an export may replace: an earlier export of ours in the same format, and nothing else."""

import mmap
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from roadvggt.core.errors import RoadError
from roadvggt.runtime.atomic import HIDDEN, complete_stopped_write, write_atomically

MAKER = "Made by RoadVGGT"
"""Every exported file holds these words."""


@dataclass(frozen=True)
class FileFormat:
    """A kind of file that we export, and how to know one of ours."""

    name: str
    endings: tuple[str, ...]
    """The first is the usual one."""
    signature: bytes
    """A regular expression for the first bytes of a file as we write it."""

    def is_our_export(self, path: Path) -> bool:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return bool(re.match(self.signature, content, re.DOTALL)) and content.find(MAKER.encode()) >= 0


FILE_FORMATS = {
    "ply": FileFormat("PLY", (".ply",), rb"ply\n"),
    "glb": FileFormat("GLB", (".glb",), rb"glTF"),
    "gpkg": FileFormat("GeoPackage", (".gpkg",), rb"SQLite format 3"),
    "geojson": FileFormat("GeoJSON", (".geojson", ".json"), rb'\{"type": "FeatureCollection", "generator"'),
    "video": FileFormat("MP4", (".mp4",), rb".{4}ftyp"),
    "path": FileFormat("camera path", (".json",), rb'\{\s*"format_version": \d+,\s*"keyframes"'),
    "measurements": FileFormat("CSV", (".csv",), rb"\xef\xbb\xbfname,quantity,value,x,y,z,class,source\r"),
}


def check_export(path: Path, kind: str) -> None:
    """Refuse a name that belongs to another format, or a file that is not an export of this kind."""
    own = FILE_FORMATS[kind]
    ending = path.suffix.lower()
    if ending not in own.endings and any(ending in other.endings for other in FILE_FORMATS.values()):
        raise RoadError(f"{path}: a {own.name} file cannot have a name that ends in {ending}. Use {own.endings[0]}.")
    if not path.exists():
        return
    if not path.is_file():
        raise RoadError(f"{path}: is {'a folder' if path.is_dir() else 'not an ordinary file'}. Name a file.")
    if not os.access(path, os.R_OK | os.W_OK):
        raise RoadError(f"{path}: already exists, and is protected from writing. Choose another name.")
    if path.stat().st_size and not own.is_our_export(path):
        raise RoadError(f"{path}: already exists, and is not one of our exports as {own.name}. Choose another name.")


@contextmanager
def export_file(path: Path, kind: str) -> Iterator[Path]:
    """Yield a path to write a file of one of `FILE_FORMATS` to, which appears at `path` once it is whole."""

    def file_there() -> int | None:
        return path.stat().st_ino if path.exists() else None

    def refuse_newcomer(_: Path) -> None:
        if file_there() not in (earlier, None):
            raise RoadError(f"{path}: was written by something else meanwhile, and is left as it is.")
        check_export(path, kind)

    check_export(path, kind)
    earlier = file_there()
    with write_atomically(path, refuse_newcomer) as draft:
        yield draft


def check_new_folder(path: Path) -> None:
    """Refuse anything but a new or empty folder. What a killed write left there does not count."""
    complete_stopped_write(path)
    if path.exists() and not (path.is_dir() and all(child.name.startswith(HIDDEN) for child in path.iterdir())):
        raise RoadError(f"{path}: already exists. Name a new or empty folder.")


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill, which appears at `path` once it is whole."""
    check_new_folder(path)
    with write_atomically(path, lambda _: check_new_folder(path)) as draft:
        draft.mkdir()
        yield draft
