"""The cache folder, which processes may share.

An entry is named by a fingerprint of our code and of all its inputs, and appears whole or not at all. A file is read
in one go. A folder is read for as long as its user likes, so it is leased, and nobody discards it meanwhile.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar
from zipfile import BadZipFile

from platformdirs import user_cache_path
from safetensors import SafetensorError

from roadvggt.core.errors import RoadError
from roadvggt.runtime.atomic import HIDDEN, locked, publish, sync_to_disk, write_atomically
from roadvggt.runtime.fingerprint import code_version, fingerprint
from roadvggt.runtime.work_folder import WorkFolder, remove_abandoned

Content = TypeVar("Content")

_DEFAULT_CAP_GB = 20.0
_BYTES_PER_GB = 1e9
_RECENT_S = 3600
"""An entry that was used this lately may belong to a job that is still running."""
_UNREADABLE = (OSError, ValueError, EOFError, KeyError, BadZipFile, SafetensorError, RoadError)
"""An entry is not there yet, or is damaged."""


class _Usage(NamedTuple):
    used_at: float
    size_bytes: int
    entry: Path


@dataclass(frozen=True)
class Cache:
    """Results on the disk, by their kind and their inputs. No folder is made until one is needed."""

    root: Path
    cap_gb: float = _DEFAULT_CAP_GB

    @classmethod
    def from_environment(cls) -> "Cache":
        """As `$ROADVGGT_CACHE` and `$ROADVGGT_CACHE_GB` say, or else in the user's cache folder."""
        try:
            cap_gb = float(os.environ.get("ROADVGGT_CACHE_GB") or _DEFAULT_CAP_GB)
        except ValueError:
            raise RoadError("ROADVGGT_CACHE_GB must be a number of gigabytes, such as 20.") from None
        named = Path(os.environ.get("ROADVGGT_CACHE") or user_cache_path("roadvggt"))
        return cls(named / "roadvggt-entries", cap_gb)  # the named folder may hold the user's files too

    def folder(self, kind: str = "") -> Path:
        """The folder for one kind of entry, which now exists."""
        path = self.root / kind
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise RoadError(f"{path}: the cache cannot be written ({error.strerror}).") from error
        return path

    def scratch(self) -> WorkFolder:
        """A temporary folder on the cache's disk."""
        return WorkFolder(self.folder("scratch"))

    def entry(self, kind: str, inputs: object) -> Path:
        """The place for what these inputs give. If it exists, it now counts as just used."""
        path = self.folder(kind) / fingerprint(code_version(), inputs)
        with suppress(FileNotFoundError):
            os.utime(path)
        return path

    def cached_file(
        self, kind: str, inputs: object, read: Callable[[Path], Content], write: Callable[[Path], object]
    ) -> Content:
        """Read the file that these inputs give, after writing it if it is not there."""
        path = self.entry(kind, inputs)
        with suppress(*_UNREADABLE):
            return read(path)
        with write_atomically(path, work_in=self.folder("scratch")) as draft:
            write(draft)
            return read(draft)

    def cached_folder(
        self, kind: str, inputs: object, read: Callable[[Path], Content], write: Callable[[Path], object]
    ) -> tuple[Content, WorkFolder]:
        """As `cached_file`, where `write` fills an empty folder. The folder stays for as long as the lease is kept."""
        path = self.entry(kind, inputs)
        with locked(self.folder()):
            lease = WorkFolder(self._leases_of(path))
        with suppress(*_UNREADABLE):
            return read(path), lease

        self.trim()
        work = self.scratch()
        draft = work.path / "draft"
        try:
            draft.mkdir()
            write(draft)
            sync_to_disk(draft)  # it may take seconds, so it comes before the lock
        except BaseException:
            work.close()  # at once: a traceback that is kept would keep these gigabytes too
            raise

        with locked(self.folder()):
            with suppress(*_UNREADABLE):  # another process was quicker
                return read(path), lease
            if path.exists():  # and is damaged
                is_open_elsewhere = remove_abandoned(self._leases_of(path)) > 1
                if is_open_elsewhere:
                    return read(draft), work
                path.rename(work.path / "damaged")
            publish(draft, path)
        return read(path), lease

    def trim(self) -> None:
        """Drop the entries unused for longest until the cache is under its cap, sparing the leased and the recent."""
        room_bytes = self.cap_gb * _BYTES_PER_GB
        newest_first = sorted(self._usages(), reverse=True)
        with self.scratch() as trash:
            for usage in newest_first:
                room_bytes -= usage.size_bytes
                if room_bytes < 0 and time.time() - usage.used_at > _RECENT_S:
                    self._discard_unless_leased(usage.entry, trash.path)

    def _usages(self) -> list[_Usage]:
        usages = []
        for entry in self.folder().glob("[!.]*/[!.]*"):
            with suppress(FileNotFoundError):  # another process may be trimming too
                statuses = [file.stat() for file in (entry, *entry.rglob("*"))]
                used_at = max(status.st_mtime for status in statuses)
                size_bytes = sum(status.st_size for status in statuses)
                usages.append(_Usage(used_at, size_bytes, entry))
        return usages

    def _leases_of(self, entry: Path) -> Path:
        """The folder that holds a work folder for each user of an entry."""
        return self.folder(f"{HIDDEN}leases/{entry.parent.name}-{entry.name}")

    def _discard_unless_leased(self, entry: Path, trash: Path) -> None:
        with locked(self.folder()), suppress(OSError):  # it may be gone already, or open on Windows
            leases = self._leases_of(entry)
            if not remove_abandoned(leases):
                entry.rename(trash / leases.name)
                leases.rmdir()
