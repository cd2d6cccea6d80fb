"""The cache folder, which processes may share.

An entry is named by a fingerprint of our code and of all its inputs, and appears whole or not at all. A file is read
in one go. A folder is read for as long as its user likes, so it is leased, and nobody discards it meanwhile.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from zipfile import BadZipFile

from platformdirs import user_cache_path
from safetensors import SafetensorError

from roadvggt.errors import RoadError
from roadvggt.runtime.atomic import HIDDEN, locked, publish, sync_to_disk, write_atomically
from roadvggt.runtime.fingerprint import code_version, fingerprint
from roadvggt.runtime.work_folder import WorkFolder, remove_abandoned

Content = TypeVar("Content")
_DEFAULT_CAP_GB = 20.0
_RECENT_S = 3600
_UNREADABLE = (OSError, ValueError, EOFError, KeyError, BadZipFile, SafetensorError, RoadError)
"""An entry is not there yet, or is damaged."""


def folder(kind: str = "") -> Path:
    # Entries get a folder of their own, as $ROADVGGT_CACHE may name one that holds the user's files too.
    path = Path(os.environ.get("ROADVGGT_CACHE") or user_cache_path("roadvggt")) / "roadvggt-entries" / kind
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RoadError(f"{path}: the cache cannot be written ({error.strerror}).") from error
    return path


def scratch() -> WorkFolder:
    return WorkFolder(folder("scratch"))


def entry(kind: str, inputs: object) -> Path:
    """The place for what these inputs give. If it exists, it now counts as just used."""
    path = folder(kind) / fingerprint(code_version(), inputs)
    with suppress(FileNotFoundError):
        os.utime(path)
    return path


def cached_file(kind: str, inputs: object, read: Callable[[Path], Content], write: Callable[[Path], object]) -> Content:
    """Read the file that these inputs give, after writing it if it is not there."""
    path = entry(kind, inputs)
    with suppress(*_UNREADABLE):
        return read(path)
    with write_atomically(path, work_in=folder("scratch")) as draft:
        write(draft)
        return read(draft)


def cached_folder(
    kind: str, inputs: object, read: Callable[[Path], Content], write: Callable[[Path], object]
) -> tuple[Content, WorkFolder]:
    """As `cached_file`, where `write` fills an empty folder. The folder stays for as long as the lease is kept."""
    path = entry(kind, inputs)
    with locked(folder()):
        lease = WorkFolder(_leases_of(path))
    with suppress(*_UNREADABLE):
        return read(path), lease

    trim()
    work = scratch()
    draft = work.path / "draft"
    try:
        draft.mkdir()
        write(draft)
        sync_to_disk(draft)  # it may take seconds, so it comes before the lock
    except BaseException:
        work.close()  # at once: a traceback that is kept would keep these gigabytes too
        raise
    with locked(folder()):
        with suppress(*_UNREADABLE):  # another process was quicker
            return read(path), lease
        if path.exists():
            if remove_abandoned(_leases_of(path)) > 1:  # it is damaged, but another process has it open
                return read(draft), work
            path.rename(work.path / "damaged")
        publish(draft, path)
    return read(path), lease


def trim() -> None:
    """Drop the entries unused for longest until the cache is under its cap, sparing the leased and the recent."""
    try:
        room = 1e9 * float(os.environ.get("ROADVGGT_CACHE_GB") or _DEFAULT_CAP_GB)
    except ValueError:
        raise RoadError("ROADVGGT_CACHE_GB must be a number of gigabytes, such as 20.") from None
    entries = []
    for path in folder().glob("[!.]*/[!.]*"):
        with suppress(FileNotFoundError):  # another process may be trimming too
            stats = [file.stat() for file in (path, *path.rglob("*"))]
            entries.append((max(s.st_mtime for s in stats), sum(s.st_size for s in stats), path))
    with scratch() as trash:
        for used_at, size, path in sorted(entries, reverse=True):
            room -= size
            if room < 0 and time.time() - used_at > _RECENT_S:
                _discard_unless_leased(path, trash.path)


def _leases_of(path: Path) -> Path:
    """The folder that holds a work folder for each user of an entry."""
    return folder(f"{HIDDEN}leases/{path.parent.name}-{path.name}")


def _discard_unless_leased(path: Path, trash: Path) -> None:
    with locked(folder()), suppress(OSError):  # it may be gone already, or open on Windows
        leases = _leases_of(path)
        if not remove_abandoned(leases):
            path.rename(trash / leases.name)
            leases.rmdir()
