"""Remembering results in memory, for several threads at once."""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple, TypeVar

from roadvggt.runtime.fingerprint import file_stamp

Key = TypeVar("Key")
Result = TypeVar("Result")

_MAX_NETWORKS = 6


def shared_cache(make: Callable[[Key], Result], size: int | None) -> Callable[[Key], Result]:
    """An LRU cache for threads: one that asks for what another is making waits for it, and the others go on."""
    cached = lru_cache(size)(make)
    locks = defaultdict[Key, Lock](Lock)

    def get(key: Key) -> Result:
        with locks[key]:
            return cached(key)

    return get


class _Loading(NamedTuple):
    load: Callable[..., Any]
    arguments: tuple[object, ...]
    file_stamps: tuple[object, ...]


class LoadedNetworks:
    """The networks that were used last, so that each is loaded once for all pictures and all drives."""

    def __init__(self) -> None:
        self._get: Callable[[_Loading], Any] = shared_cache(lambda job: job.load(*job.arguments), _MAX_NETWORKS)

    def get(self, load: Callable[..., Result], *arguments: object) -> Result:
        """`load(*arguments)`, which is called again only if a file among the arguments has changed."""
        file_stamps = tuple(file_stamp(argument) for argument in arguments if isinstance(argument, Path))
        return self._get(_Loading(load, arguments, file_stamps))
