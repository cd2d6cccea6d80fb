"""The state of one scene, for all browsers. Each change redraws what depends on it."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from threading import RLock
from typing import Any, NamedTuple

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt_view.errors import describe_error
from roadvggt_view.snapshot import ShownRoad, Snapshot

Redraw = Callable[[Snapshot], object]


class _Watcher(NamedTuple):
    fields: tuple[str, ...]
    redraw: Redraw


class State:
    """A scene's newest `Snapshot`, and the watchers that redraw when its fields change."""

    def __init__(self, now: Snapshot) -> None:
        self.now = now
        self.lock = RLock()
        """Held during each change and its redraws. Hold it too where a change depends on what was read."""
        self.focus: np.ndarray | None = None
        """[3] the local point that the last render looked at. It changes too often to be watched."""
        self._watchers: dict[object, _Watcher] = {}

    def watch(self, fields: tuple[str, ...], redraw: Redraw) -> Callable[[], object]:
        """Call `redraw` now, and whenever one of these fields changes. It must be quick. Returns what stops that."""
        assert all(hasattr(self.now, name) for name in fields), f"a snapshot lacks one of {fields}"
        key = object()
        with self.lock:
            self._watchers[key] = _Watcher(fields, redraw)
            redraw(self.now)

        def stop() -> None:
            with self.lock:
                self._watchers.pop(key, None)

        return stop

    def stop_watchers(self) -> None:
        with self.lock:
            self._watchers.clear()

    def set(self, **changes: Any) -> None:
        """Change fields of the snapshot, and redraw on this thread."""
        with self.lock:
            changed = {name for name, value in changes.items() if getattr(self.now, name) != value}
            self.now = replace(self.now, **changes)
            for watcher in list(self._watchers.values()):
                if changed.intersection(watcher.fields):
                    watcher.redraw(self.now)

    def set_wanted(self, **settings: Any) -> None:
        """Change some of the wanted fusion settings."""
        with self.lock:
            self.set(wanted=replace(self.now.wanted, **settings))

    def set_item(self, field: str, key: object, value: object | None) -> None:
        """Change one item of a field that is a dict. None removes it."""
        with self.lock:
            items = getattr(self.now, field) | {key: value}
            if value is None:
                del items[key]
            self.set(**{field: items})

    @contextmanager
    def reporting_errors(self, job: str) -> Iterator[None]:
        """Show a background job's failure in the page until it next succeeds, and carry on."""
        try:
            yield
        except Exception as error:
            message = describe_error(job, error)
            is_new = message != self.now.errors.get(job)
            if is_new and not isinstance(error, RoadError):
                traceback.print_exc()
            self.set_item("errors", job, message)
        else:
            if job in self.now.errors:
                self.set_item("errors", job, None)

    def finished(self) -> ShownRoad:
        """The finished map that is shown. Until there is one, this raises an error for the user."""
        shown = self.now.shown
        if shown is None or not shown.is_final:
            raise RoadError("This needs the finished map. Wait for it, or press Resume.")
        return shown
