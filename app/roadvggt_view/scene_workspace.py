"""One scene's annotations and source photos, kept in step with what is shown and with the map's folder."""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from threading import RLock
from typing import TypeVar

from roadvggt.core.errors import RoadError
from roadvggt.core.settings import FusionSettings
from roadvggt.maps.road import RoadMap
from roadvggt.pipeline.source_photos import SourcePhotos
from roadvggt.pipeline.workspace import Workspace
from roadvggt.vectors.annotations import Annotations
from roadvggt.vectors.history import steps_in_force
from roadvggt.vectors.undo import UndoStack
from roadvggt_view.latest import Latest
from roadvggt_view.state import State

Result = TypeVar("Result")
_IDLE_S = 0.8
_POLL_S = 1.0  # for edits by other programs
_RECENT_STEPS = 30


def numbered_paths(title: str, ending: str) -> Iterator[Path]:
    """The names that the viewer suggests for a scene's files, in the working folder."""
    name = re.sub(r"[^\w-]+", "-", title).strip("-") or "road"
    return (Path.cwd() / f"{name}{f'-{number}' if number > 1 else ''}{ending}" for number in count(1))


def unused_path(title: str, ending: str) -> Path:
    return next(path for path in numbered_paths(title, ending) if not path.exists())


class SceneWorkspace:
    def __init__(self, state: State, road_at: Callable[[FusionSettings], RoadMap]) -> None:
        self._state = state
        self._road_at = road_at
        self._lock = RLock()
        self._work: Workspace | None = None
        self._nowhere = tempfile.TemporaryDirectory()  # an empty folder, to read from until the map has a home
        self._wants_vectors = False
        self._published: object = None
        self._preparing = Latest(self._prepare, _IDLE_S, every_s=_POLL_S)
        state.watch(("shown",), self._preparing.request)

    def want_vectors(self) -> None:
        """Have the proposals ready before they are asked for."""
        self._wants_vectors = True
        self._preparing.request()

    @contextmanager
    def working(self, settings: FusionSettings | None = None) -> Iterator[Workspace]:
        """The workspace, for one thread at a time: on the road that is shown, or on its fusion at these settings."""
        road = self._road_at(settings) if settings else None
        with self._lock:
            road = road or self._state.road().road
            now = self._state.now
            self._work = self._work or Workspace(now.home or Path(self._nowhere.name), now.log, road)
            if now.home and not self._work.is_in_its_folder():
                self._work = Workspace(self._nowhere.name, now.log, road)
                notice = (
                    f"{now.home} was moved or replaced, with its annotations. Your next change starts a new folder."
                )
                self._state.set(home=None, notice=notice)
            self._work.show(road)
            yield self._work

    def sources(self) -> SourcePhotos:
        if self._state.now.log is None:
            raise RoadError("Source photos need this map's log. Name it with --log.")
        with self.working() as work:
            return work.sources

    def save(self, folder: Path, settings: FusionSettings, overwrite: bool = False) -> Path | None:
        """As `Workspace.save`."""
        with self.working(settings) as work:
            kept_in = work.save(folder, overwrite=overwrite)
            self._state.set(home=folder, notice="")
            return kept_in

    def give_a_home(self, work: Workspace) -> None:
        """Annotations and hand-overs live in a map folder, so a road that has none is saved to a new one."""
        if self._state.now.home is None:
            work.save(unused_path(self._state.now.title, "-map"))
            self._state.set(home=work.folder, notice="")

    def edit(self, change: Callable[[Workspace], Result], undo_stack: UndoStack) -> Result:
        with self.working() as work:
            self.give_a_home(work)
            work.stored.undo_stack = undo_stack
            try:
                return change(work)
            finally:
                self.publish(work.annotations)

    def publish(self, annotations: Annotations) -> None:
        """Show the features as they are now. Call it while `working`."""
        features = annotations.features
        if features is not self._published:
            self._published = features
            recent = steps_in_force(annotations.history)[-_RECENT_STEPS:]
            self._state.set(
                features=tuple(features.values()),
                corrections=tuple(annotations.corrections()),
                recent_steps={step.number: step.description for step in reversed(recent)},
            )

    def _prepare(self) -> None:
        if self._state.now.is_final:
            with self._state.reporting("Finding vectors"), self.working() as work:
                self.publish(work.annotations if self._wants_vectors else work.stored)

    def close(self) -> None:
        self._preparing.close()
        self._nowhere.cleanup()
