"""What a log format must provide. docs/development.md shows how to add one."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from roadvggt.logs.log import Log
from roadvggt.runtime.cache import Cache


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What a reader is told when it opens a scene."""

    sweeps: bool
    """Take the pictures between keyframes too, which nuScenes calls sweeps. A `Sweep` is LiDAR's, and unrelated."""
    cache: Cache
    """For an index that is slow to make."""


Scenes = dict[str, Callable[[ReadOptions], Log]]
"""For each scene's name, what reads its poses and lists its pictures and sweeps."""


class Reader(Protocol):
    """One log format. Each is a module of `formats/` with these names."""

    DESCRIPTION: str
    """How a user would know it, for the message about a folder that is no log."""
    MARK: str
    """A glob that matches in the folder of one such log."""
    IS_ONE_FILE: bool
    """A file is a whole log, so the folders beside it are no part of it."""

    def scenes(self, path: Path) -> Scenes:
        """The scenes at this path or just below it, without reading them. Empty, if it is of another format."""
