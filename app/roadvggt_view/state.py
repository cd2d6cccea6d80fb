"""What the viewer knows of one scene, for all browsers. Each change redraws what depends on it."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Event, RLock, Thread
from typing import Any, Literal, NamedTuple

import numpy as np

from roadvggt.core.camera import Camera
from roadvggt.core.errors import RoadError
from roadvggt.core.settings import FusionSettings
from roadvggt.evaluate.trials import Score
from roadvggt.logs.log import Log
from roadvggt.maps.camera_path import Keyframe
from roadvggt.maps.road import RoadMap
from roadvggt.render.detail import EVERYWHERE_M
from roadvggt.render.painter import Painter, Style
from roadvggt.vectors.feature import Feature, Points

Display = Literal["Fused", "Protected cells", "Dense"]
Comparison = Literal["Current", "Pinned", "Difference"]


@dataclass(frozen=True, eq=False)
class Shown:
    road: RoadMap
    painter: Painter
    """Of the road as it is to be seen: with its class corrections, and in its display."""
    final: bool
    """False while the map is still growing."""
    display: Display = "Fused"


@dataclass(frozen=True, eq=False)
class Blend:
    """A source photo to mix into renders made from its camera."""

    photo: np.ndarray
    camera: Camera
    share: float


class Trial(NamedTuple):
    """A fusion that was tried. Its size and score follow later."""

    gaussians: int
    seconds: float
    megabytes: float | None = None
    score: Score | None = None


class Measurement(NamedTuple):
    name: str
    points: Points


class VideoJob(NamedTuple):
    """It carries on when its scene is left, or its browser closed."""

    thread: Thread
    cancel: Event


@dataclass(frozen=True)
class Snapshot:
    title: str = ""
    log: Log | None = None
    browsers: int = 0

    # The road, and how it is shown.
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
    blends: dict[int, Blend] = field(default_factory=dict)
    """By client id."""
    map_views: frozenset[int] = frozenset()
    """The clients that are in the north-up map view."""

    # Users' work.
    home: Path | None = None
    """The map folder that annotations are written to."""
    features: tuple[Feature, ...] = ()
    corrections: tuple[Feature, ...] = ()
    recent_steps: dict[int, str] = field(default_factory=dict)
    """The last edits that are in force, newest first: their descriptions by their numbers."""
    measurements: tuple[Measurement, ...] = ()
    keyframes: tuple[Keyframe, ...] = ()
    overlay: tuple[Points, ...] = ()
    trials: dict[FusionSettings, Trial] = field(default_factory=dict)

    # Work in the background.
    progress: tuple[str, int, int] | None = None
    """Set while inference runs."""
    stopped: bool = False
    """Inference was cancelled, or failed."""
    fusing: bool = False
    video: VideoJob | None = None
    video_percent: float = 0.0
    video_outcome: str = ""
    locked: str | None = None
    """Why the map cannot be fused again."""
    notice: str = ""
    errors: dict[str, str] = field(default_factory=dict)
    """By the job that failed. Each goes when that job next succeeds."""

    @property
    def is_final(self) -> bool:
        return self.shown is not None and self.shown.final


Redraw = Callable[[Snapshot], object]


def describe(doing: str, error: Exception) -> str:
    if isinstance(error, RoadError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return f"{doing} failed: {type(error).__name__}: {error}"


class State:
    def __init__(self, now: Snapshot) -> None:
        self.now = now
        self.lock = RLock()
        self.focus: np.ndarray | None = None
        """The point that the last render looked at."""
        self._watchers: dict[object, tuple[tuple[str, ...], Redraw]] = {}

    def watch(self, names: tuple[str, ...], redraw: Redraw) -> Callable[[], object]:
        """Call `redraw` now, and whenever one of these fields changes. It must be quick. Returns what stops that."""
        key = object()
        with self.lock:
            self._watchers[key] = names, redraw
            redraw(self.now)

        def stop() -> None:
            with self.lock:
                self._watchers.pop(key, None)

        return stop

    def stop_watchers(self) -> None:
        with self.lock:
            self._watchers.clear()

    def set(self, **changes: Any) -> None:
        with self.lock:
            changed = {name for name, value in changes.items() if getattr(self.now, name) != value}
            self.now = replace(self.now, **changes)
            for names, redraw in list(self._watchers.values()):
                if changed.intersection(names):
                    redraw(self.now)

    def want(self, **settings: Any) -> None:
        """Change some of the fusion settings."""
        with self.lock:
            self.set(wanted=replace(self.now.wanted, **settings))

    def set_item(self, name: str, key: object, value: object | None) -> None:
        """Change one item of a field that is a dict. None removes it."""
        with self.lock:
            items = getattr(self.now, name) | {key: value}
            self.set(**{name: {key: value for key, value in items.items() if value is not None}})

    @contextmanager
    def reporting(self, doing: str) -> Iterator[None]:
        """Show a background job's failure in the page until it next succeeds, and carry on."""
        try:
            yield
        except Exception as error:
            message = describe(doing, error)
            if not isinstance(error, RoadError) and message != self.now.errors.get(doing):
                traceback.print_exc()
            self.set_item("errors", doing, message)
        else:
            if doing in self.now.errors:
                self.set_item("errors", doing, None)

    def road(self) -> Shown:
        shown = self.now.shown
        if shown is None or not shown.final:
            raise RoadError("This needs the finished map. Wait for it, or press Resume.")
        return shown
