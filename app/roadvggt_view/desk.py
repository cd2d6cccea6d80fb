"""The map's annotations and source photos, kept in step with what is shown."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from threading import RLock
from typing import TypeVar

from roadvggt.errors import RoadError
from roadvggt.maps.sources import Sources
from roadvggt.maps.workspace import Workspace
from roadvggt.vectors.annotations import Annotations
from roadvggt_view.latest import Latest
from roadvggt_view.state import State

Result = TypeVar("Result")
_IDLE_S = 0.8


def unused_path(title: str, ending: str, folder: Path | None = None) -> Path:
    name = re.sub(r"[^\w-]+", "-", title).strip("-") or "road"
    paths = ((folder or Path.cwd()) / f"{name}{f'-{n}' * (n > 1)}{ending}" for n in range(1, 10**6))
    return next(path for path in paths if not path.exists())


class Desk:
    def __init__(self, state: State) -> None:
        self._state, self._lock = state, RLock()
        self._work: Workspace | None = None
        self._nowhere = tempfile.TemporaryDirectory()  # an empty folder, to read from until the map has a home
        self.wanted = False
        """Whether to have the vectors ready before they are asked for."""
        self._preparing = Latest(self._prepare, _IDLE_S)
        state.watch(("shown", "home"), self._preparing.request)

    def wake(self, *_: object) -> None:
        self.wanted = True
        self._preparing.request()

    def _prepare(self) -> None:
        now = self._state.now
        if now.shown and now.shown.final:
            with self._state.reporting("Finding vectors"), self._lock:
                work = self.workspace()
                self._publish(work.annotations if self.wanted else work.stored)

    def workspace(self) -> Workspace:
        with self._lock:
            road, now = self._state.road().road, self._state.now
            folder = now.home or Path(self._nowhere.name)
            if self._work is None or self._work.folder != folder:
                self._work = Workspace(folder, now.log, road)
            self._work.show(road)
            return self._work

    def sources(self) -> Sources:
        if self._state.now.log is None:
            raise RoadError("Source photos need this map's log. Name it with --log.")
        return self.workspace().sources

    def _publish(self, annotations: Annotations) -> None:
        features = tuple(annotations.features.values())
        self._state.set(features=features, corrections=tuple(f for f in annotations.kept() if f.kind == "correction"))

    def save(self, folder: Path) -> None:
        """Write the map and its annotations there, and carry on there."""
        with self._lock:
            work = self.workspace()
            work.save(folder)
            self._state.set(home=folder)

    def edit(self, change: Callable[[Workspace], Result]) -> Result:
        """Annotations live in a map folder, so a road that has none is first saved to a new one."""
        with self._lock:
            if self._state.now.home is None:
                self.save(unused_path(self._state.now.title, "-map"))
            work = self.workspace()
            result = change(work)
            self._publish(work.annotations)
            return result

    def close(self) -> None:
        self._preparing.close()
        self._nowhere.cleanup()
