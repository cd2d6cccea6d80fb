"""Keeping arrays whose total grows with a drive's length, in memory that does not."""

import tempfile
import weakref
from collections.abc import Callable
from functools import cached_property, partial
from threading import Lock
from typing import IO

import numpy as np

from roadvggt.errors import RoadError
from roadvggt.runtime import cache

Shelved = Callable[[], np.ndarray]
"""Gives the array back. Do not change it."""
OWN_BYTES, ALL_BYTES = 64 << 20, 512 << 20
"""The memory that one shelf may take, and that all may."""
_taken: dict[int, int] = {}


class Shelf:
    """The first arrays stay in memory. The rest go to an unnamed file, which lives as long as any of them is wanted."""

    def __init__(self) -> None:
        self._lock, _taken[id(self)] = Lock(), 0
        weakref.finalize(self, _taken.pop, id(self))

    @cached_property
    def _file(self) -> IO[bytes]:
        # In the cache's folder, as the system's temporary folder is often memory.
        file = tempfile.TemporaryFile(dir=cache.folder("scratch"))  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def put(self, array: np.ndarray) -> Shelved:
        """A view keeps all of its base in memory, so pass a copy of a small part."""
        with self._lock:
            if array.nbytes <= min(OWN_BYTES - _taken[id(self)], ALL_BYTES - sum(_taken.copy().values())):
                _taken[id(self)] += array.nbytes
                return partial(self._held, array)
            try:
                start = self._file.seek(0, 2)
                self._file.write(array.ravel().data)
                self._file.flush()
            except OSError as error:
                raise RoadError(f"The cache folder cannot be written to ({error.strerror or error}).") from error
        return partial(self._read, start, array.shape, array.dtype)

    def _held(self, array: np.ndarray) -> np.ndarray:
        return array

    def _read(self, start: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        array = np.empty(shape, dtype)
        with self._lock:
            self._file.seek(start)
            self._file.readinto(array.ravel().data)  # type: ignore[attr-defined]
        return array
