"""Keeping arrays whose total grows with a drive's length, in memory that does not."""

import os
import tempfile
import weakref
from collections.abc import Callable
from functools import cached_property, partial
from threading import Lock
from typing import IO

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.runtime.cache import Cache

Spilled = Callable[[], np.ndarray]
"""Gives a stored array back. Do not change it."""


class SpillBudget:
    """The memory that spill stores may take: each by itself, and all of them together."""

    def __init__(self, store_bytes: int = 64 << 20, total_bytes: int = 512 << 20) -> None:
        self._store_bytes = store_bytes
        self._total_bytes = total_bytes
        self._taken: dict[object, int] = {}
        self._lock = Lock()

    def take(self, account: object, size_bytes: int) -> bool:
        """Grant so many more bytes to one store's account, if there is room."""
        with self._lock:
            own_bytes = self._taken.get(account, 0) + size_bytes
            total_bytes = sum(self._taken.copy().values()) + size_bytes  # a copy, as `release` takes no lock
            if own_bytes > self._store_bytes or total_bytes > self._total_bytes:
                return False
            self._taken[account] = own_bytes
            return True

    def release(self, account: object) -> None:
        """Take back all that an account was granted. The garbage collector may call this at any moment."""
        self._taken.pop(account, None)


class SpillStore:
    """A store of arrays. The first stay in memory; the rest go to an unnamed file that lasts while any is wanted."""

    def __init__(self, budget: SpillBudget, cache: Cache) -> None:
        self._budget = budget
        self._cache = cache
        self._account = object()
        self._lock = Lock()
        weakref.finalize(self, budget.release, self._account)

    @cached_property
    def _file(self) -> IO[bytes]:
        # In the cache's folder, as the system's temporary folder is often memory.
        file = tempfile.TemporaryFile(dir=self._cache.folder("scratch"))  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def put(self, array: np.ndarray) -> Spilled:
        """Store an array of any shape. A view keeps all of its base in memory, so pass a copy of a small part."""
        if self._budget.take(self._account, array.nbytes):
            return partial(self._held, array)
        with self._lock:
            try:
                start = self._file.seek(0, os.SEEK_END)
                self._file.write(array.ravel().data)
                self._file.flush()
            except OSError as error:
                raise RoadError(f"The cache folder cannot be written to ({error.strerror or error}).") from error
        return partial(self._read, start, array.shape, array.dtype)

    def _held(self, array: np.ndarray) -> np.ndarray:
        """Of any shape. A method, so that the store keeps its share of the budget while the array is wanted."""
        return array

    def _read(self, start: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """An array of any shape, from its place in the file."""
        array = np.empty(shape, dtype)
        with self._lock:
            self._file.seek(start)
            self._file.readinto(array.ravel().data)  # type: ignore[attr-defined]
        return array
