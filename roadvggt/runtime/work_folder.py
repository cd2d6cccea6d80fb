"""Temporary folders that other processes can tell from the leavings of a killed one."""

import secrets
import shutil
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Self

from filelock import FileLock

_PREFIX = ".roadvggt-part-"
_NAME_BYTES = 6


class WorkFolder:
    """A hidden folder that lasts until it is closed or no longer referred to.

    Its owner holds a file lock, which the system lets go if the process is killed. The next work folder beside it then
    removes it.
    """

    def __init__(self, parent: Path) -> None:
        remove_abandoned(parent)
        self.path = parent / f"{_PREFIX}{secrets.token_hex(_NAME_BYTES)}"
        lock = _lock_of(self.path)
        lock.acquire()
        self.close = weakref.finalize(self, _remove, self.path, lock)
        self.path.mkdir()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def remove_abandoned(parent: Path) -> int:
    """Remove the work folders in `parent` whose owners have gone. Returns how many are still in use."""
    in_use = 0
    for folder in list(parent.glob(f"{_PREFIX}*/")):
        lock = _lock_of(folder)
        try:
            lock.acquire(blocking=False)
        except OSError:  # it is held, or is another user's
            in_use += 1
        else:
            _remove(folder, lock)
    return in_use


def _lock_of(folder: Path) -> FileLock:
    return FileLock(f"{folder}.lock", thread_local=False)  # any thread may be the last to use the folder


def _remove(folder: Path, lock: FileLock) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()
