"""One scene's annotations and source photos, kept in step with what is shown and with the map's folder."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
from roadvggt_view.coalescing import CoalescingThread
from roadvggt_view.file_names import MAP_ENDING, unused_path
from roadvggt_view.state import State

Result = TypeVar("Result")

_IDLE_S = 0.8
"""Features are refreshed once the road has stood this long, so not for each step of a dragged slider."""
_POLL_S = 1.0
"""They are also refreshed this often, to show edits by other programs."""
_RECENT_STEPS = 30
"""So many edits are offered for undoing in the list of everyone's steps."""


class SceneWorkspace:
    """The library's `Workspace` for one scene, which it lends to one thread at a time."""

    def __init__(self, state: State, road_at: Callable[[FusionSettings], RoadMap]) -> None:
        self._state = state
        self._road_at = road_at
        self._lock = RLock()
        self._work: Workspace | None = None
        self._empty_folder = tempfile.TemporaryDirectory()
        """Stands in for the map's folder until there is one. It is only read."""
        self._wants_proposals = False
        self._published_features: object = None
        """Compared by identity, to tell whether anything has changed."""
        self._refresh_thread = CoalescingThread(self._refresh_features, idle_s=_IDLE_S, every_s=_POLL_S)
        state.watch(("shown",), self._refresh_thread.request)

    def request_proposals(self) -> None:
        """From now on, find the proposed vectors of each road in the background."""
        self._wants_proposals = True
        self._refresh_thread.request()

    @contextmanager
    def working(self, settings: FusionSettings | None = None) -> Iterator[Workspace]:
        """The workspace, for one thread at a time: on the road that is shown, or on its fusion at these settings."""
        road = self._road_at(settings) if settings else None  # this may wait, so it comes before the lock
        with self._lock:
            road = road or self._state.finished().road
            work = self._current_workspace(road)
            work.show(road)
            yield work

    def sources(self) -> SourcePhotos:
        if self._state.now.log is None:
            raise RoadError("Source photos need this map's log. Name it with --log.")
        with self.working() as work:
            return work.sources

    def save(self, folder: Path, settings: FusionSettings, *, overwrite: bool) -> Path | None:
        """Save the map at these settings, and annotate there from now on. Returns what `Workspace.save` does."""
        with self.working(settings) as work:
            kept_in = work.save(folder, overwrite=overwrite)
            self._state.set(map_folder=folder, notice="")
            return kept_in

    def ensure_map_folder(self, work: Workspace) -> None:
        """Annotations and hand-overs live in a map folder, so a road that has none is saved to a new one."""
        if self._state.now.map_folder is None:
            work.save(unused_path(self._state.now.title, MAP_ENDING))
            self._state.set(map_folder=work.folder, notice="")

    def edit(self, change: Callable[[Workspace], Result], undo_stack: UndoStack) -> Result:
        """Change the annotations as a step of this undo stack, and show the result."""
        with self.working() as work:
            self.ensure_map_folder(work)
            work.stored.undo_stack = undo_stack
            try:
                return change(work)
            finally:
                self.publish(work.annotations)

    def publish(self, annotations: Annotations) -> None:
        """Put the features, as they are now, in the state. Call it while `working`."""
        features = annotations.features
        if features is self._published_features:
            return
        self._published_features = features
        recent_steps = steps_in_force(annotations.history)[-_RECENT_STEPS:]
        self._state.set(
            features=tuple(features.values()),
            corrections=tuple(annotations.corrections()),
            recent_steps={step.number: step.description for step in reversed(recent_steps)},
        )

    def close(self) -> None:
        self._refresh_thread.close()
        self._empty_folder.cleanup()

    def _current_workspace(self, road: RoadMap) -> Workspace:
        """It is made on first use, and again without a folder if the map's folder has gone."""
        now = self._state.now
        no_folder = Path(self._empty_folder.name)
        if self._work is None:
            self._work = Workspace(now.map_folder or no_folder, now.log, road)
        if now.map_folder and not self._work.is_in_its_folder():
            self._work = Workspace(no_folder, now.log, road)
            problem = f"{now.map_folder} was moved or replaced, with its annotations."
            self._state.set(map_folder=None, notice=f"{problem} Your next change starts a new folder.")
        return self._work

    def _refresh_features(self) -> None:
        if self._state.now.is_final:
            with self._state.reporting_errors("Finding vectors"), self.working() as work:
                self.publish(work.annotations if self._wants_proposals else work.stored)
