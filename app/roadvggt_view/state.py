"""What the viewer knows. The worker and the panels write it, and each change redraws what depends on it."""

import traceback
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import RLock
from typing import Any, Literal

import numpy as np

from roadvggt.errors import RoadError
from roadvggt.logs.log import Log
from roadvggt.maps.road import RoadMap
from roadvggt.render.camera import Camera
from roadvggt.render.detail import EVERYWHERE_M
from roadvggt.render.painter import Painter, Style
from roadvggt.settings import FusionSettings
from roadvggt.vectors.feature import Feature


@dataclass(frozen=True, eq=False)
class Shown:
    road: RoadMap
    painter: Painter
    """Of the road as it is to be seen: with its class corrections, and in the chosen display."""
    final: bool
    """False while the map is still growing."""


@dataclass(frozen=True, eq=False)
class Blend:
    """A source photo to mix into renders made from its camera."""

    photo: np.ndarray
    camera: Camera
    share: float


Display = Literal["Fused", "Protected cells", "Dense"]
Comparison = Literal["Current", "Pinned", "Difference"]


@dataclass(frozen=True)
class Snapshot:
    title: str = ""
    log: Log | None = None
    shown: Shown | None = None
    preview: Painter | None = None
    """The wanted fusion of what is in view, while the rest is still to come."""
    reach_m: float = EVERYWHERE_M
    """A saved map shows its foreground first, while the coarser levels of a long drive are made."""
    wanted: FusionSettings = field(default_factory=FusionSettings)
    style: Style = field(default_factory=Style)
    display: Display = "Fused"
    frame: int = 0
    pinned: Shown | None = None
    comparison: Comparison = "Current"
    blend: Blend | None = None
    map_views: frozenset[int] = frozenset()
    """The clients that are in the north-up map view."""
    home: Path | None = None
    """The map folder that annotations are written to."""
    features: tuple[Feature, ...] = ()
    corrections: tuple[Feature, ...] = ()
    progress: tuple[str, int, int] | None = None
    """Set while inference runs."""
    stopped: bool = False
    """Inference was cancelled, or failed."""
    fusing: bool = False
    locked: str | None = None
    """Why the map cannot be fused again."""
    error: str | None = None


class State:
    def __init__(self, now: Snapshot) -> None:
        self.now = now
        self._watchers: list[tuple[tuple[str, ...], Callable[[Snapshot], None]]] = []
        self.lock = RLock()
        self.focus: np.ndarray | None = None
        """The point that the last render looked at."""
        self._actions = ThreadPoolExecutor(1)

    def watch(self, names: tuple[str, ...], redraw: Callable[[Snapshot], None]) -> None:
        """Call `redraw` now, and whenever one of these fields changes. It must be quick."""
        with self.lock:
            self._watchers.append((names, redraw))
            redraw(self.now)

    def set(self, **changes: Any) -> None:
        with self.lock:
            changed = {name for name, value in changes.items() if getattr(self.now, name) != value}
            self.now = replace(self.now, **changes)
            for names, redraw in self._watchers:
                if changed.intersection(names):
                    redraw(self.now)

    @contextmanager
    def reporting(self, doing: str) -> Iterator[None]:
        """Show a failure in the page, and carry on."""
        try:
            yield
        except RoadError as error:
            self.set(error=str(error))
        except Exception as error:
            message = f"{doing} failed: {type(error).__name__}: {error}"
            if message != self.now.error:
                traceback.print_exc()
            self.set(error=message)

    def action(self, doing: str, act: Callable[[Any], object]) -> Callable[[Any], Coroutine[Any, Any, None]]:
        """A viser callback.

        Actions run one at a time, in the order that the user made them, and report their errors.
        """

        def run(event: object) -> None:
            with self.reporting(doing):
                act(event)

        async def queue(event: object) -> None:
            self._actions.submit(run, event)

        return queue

    def road(self) -> Shown:
        if self.now.shown is None or not self.now.shown.final:
            raise RoadError("This needs the finished map. Wait for it, or press Resume.")
        return self.now.shown

    def close(self) -> None:
        self._actions.shutdown()
