"""Atomic writing: a file or folder is drafted out of sight, synced to the disk, and only then published.

A file or a new folder is published by one rename. Files that go into an existing folder need several, so their draft
is first renamed to `READY`. From then on the write counts as made, and whoever next opens the folder completes it.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from filelock import FileLock

from roadvggt.core.errors import RoadError, WriteError
from roadvggt.runtime.work_folder import WorkFolder

Result = TypeVar("Result")
HIDDEN = ".roadvggt-"
"""Our locks and drafts have names that start so."""
READY = f"{HIDDEN}ready"
_LOCK = f"{HIDDEN}lock"
_PLAN = f"{HIDDEN}plan.json"


class SetAside(msgspec.Struct, frozen=True):
    """Where the files that a draft replaces in a folder go, and what else goes with them."""

    names: tuple[str, ...] = ()
    into: str = f"{READY}/{HIDDEN}old"
    """Relative to the folder. By default they are deleted once the new files are in place."""


BeforePublishing = Callable[[Path], SetAside | None]
"""Called with the whole draft. It may add to it, or raise to give it up. An existing folder is locked meanwhile."""


@contextmanager
def write_atomically(
    target: Path, before_publishing: BeforePublishing = lambda draft: None, *, work_in: Path | None = None
) -> Iterator[Path]:
    """Yield a path to fill with a file or a folder, which becomes `target` when the block ends without an error.

    If `target` is a folder already, the draft's files replace those of the same names, and the rest stay. `work_in`
    holds the draft, in place of a crowded folder on the same file system.
    """
    with _write_errors(target):
        real = target.resolve()  # a link stays, and what it points to is replaced
        real.parent.mkdir(parents=True, exist_ok=True)
        with WorkFolder(work_in or (real if real.is_dir() else real.parent)) as work:
            draft = work.path / f"draft{real.suffix}"
            yield draft
            publish(draft, real, before_publishing)


def write_bytes_atomically(target: Path, content: bytes, *, work_in: Path | None = None) -> None:
    with write_atomically(target, work_in=work_in) as draft:
        draft.write_bytes(content)


def publish(draft: Path, target: Path, before_publishing: BeforePublishing = lambda draft: None) -> None:
    """Put a whole draft, which is on the same file system, in the place of `target`."""
    if draft.is_dir() and target.is_dir():
        with locked(target):
            _publish_into(draft, target, before_publishing(draft) or SetAside())
        return
    before_publishing(draft)
    sync_to_disk(draft)
    if target.is_file():
        with suppress(OSError):  # some file systems have no permissions
            shutil.copymode(target, draft)
    draft.replace(target)
    _sync_entries(target.parent)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other writers out of a folder, after completing any write that was stopped there."""
    with _write_errors(folder), FileLock(folder / _LOCK):
        if (folder / READY).is_dir():
            _set_aside(folder)
            _move_in(folder)
        yield


def complete_stopped_write(folder: Path) -> None:
    if (folder / READY).is_dir():
        with locked(folder):
            pass


def read_consistently(folder: Path, witness: str, read: Callable[[], Result]) -> Result:
    """Call `read` on files that are all of one write. `witness` names a file that each write replaces.

    The folder is locked only if a write got in the way, so a read-only folder can be read.
    """

    def version() -> tuple[int, int] | None:
        with suppress(OSError):
            status = (folder / witness).stat()
            return status.st_ino, status.st_mtime_ns
        return None

    def undisturbed() -> bool:
        return not (folder / READY).exists() and version() == before

    complete_stopped_write(folder)
    before = version()
    try:
        result = read()
    except RoadError:
        if undisturbed():
            raise
    else:
        if undisturbed():
            return result
    with locked(folder):
        return read()


def sync_to_disk(path: Path) -> None:
    """Wait until a file, or all of a folder, is on the disk. Some file systems report a full disk only now."""
    if path.is_dir():
        for child in path.iterdir():
            sync_to_disk(child)
        _sync_entries(path)
    else:
        with path.open("r+b") as file:
            os.fsync(file.fileno())


def _sync_entries(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot sync a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _write_errors(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = " If another program has it open, close it there." if isinstance(error, PermissionError) else ""
        raise WriteError(f"{target}: cannot be written ({error.strerror or error}).{advice}") from error


def _publish_into(draft: Path, folder: Path, aside: SetAside) -> None:
    plan = SetAside((*aside.names, *_file_names(draft)), aside.into)
    (draft / _PLAN).write_bytes(msgspec.json.encode(plan))
    sync_to_disk(draft)
    draft.rename(folder / READY)
    _sync_entries(folder)
    try:
        _set_aside(folder)
    except RoadError:
        (folder / READY).rename(draft)
        raise
    _move_in(folder)


def _file_names(draft: Path) -> list[str]:
    names = (path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file())
    return sorted(name for name in names if not name.startswith(HIDDEN))


def _move(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    source.replace(destination)


def _set_aside(folder: Path) -> None:
    """Move all the old files out of the way, or none. Windows will not move one that another program has open."""
    plan_file = folder / READY / _PLAN
    if not plan_file.exists():  # this half is done
        return
    plan = msgspec.json.decode(plan_file.read_bytes(), type=SetAside)
    aside = folder / plan.into
    for name in plan.names:
        try:
            if (folder / name).exists():
                with _write_errors(folder / name):
                    _move(folder / name, aside / name)
        except RoadError:
            for moved in plan.names:
                if (aside / moved).exists():
                    _move(aside / moved, folder / moved)
            raise
    _sync_entries(folder)
    plan_file.unlink()
    _sync_entries(plan_file.parent)


def _move_in(folder: Path) -> None:
    names = _file_names(folder / READY)
    for name in names:
        _move(folder / READY / name, folder / name)
    for parent in {(folder / name).parent for name in names}:
        _sync_entries(parent)
    shutil.rmtree(folder / READY)
