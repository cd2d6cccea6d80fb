"""The snapshot: all that the viewer knows of one scene at one moment, and the records that it is made of."""

from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from threading import Event, Thread
from typing import Literal, NamedTuple

import numpy as np

from roadvggt.core.camera import Camera
from roadvggt.core.settings import FusionSettings
from roadvggt.evaluate.trials import Score
from roadvggt.logs.log import Log
from roadvggt.maps.camera_path import Keyframe
from roadvggt.maps.road import RoadMap
from roadvggt.render.detail import EVERYWHERE_M
from roadvggt.render.painter import Painter, Style
from roadvggt.vectors.feature import Feature, Points

Display = Literal["Fused", "Protected cells", "Dense"]
"""Which Gaussians are drawn."""
Comparison = Literal["Current", "Pinned", "Difference"]
"""What is drawn once a result is pinned."""


class Inference(Enum):
    """Where a scene's inference stands. Only `InferenceRunner` changes it, and only like this:

    IDLE, STOPPED        -> RUNNING     a log is opened, a saved map needs its predictions, or Resume is pressed
    RUNNING              -> CANCELLING  Cancel is pressed
    RUNNING, CANCELLING  -> DONE        the final predictions are there
    RUNNING, CANCELLING  -> STOPPED     it has noticed the cancelling, or failed
    any                  -> CLOSED      the scene is left, which stops fusion too
    CLOSED               -> IDLE        the scene is opened again, with a new runner
    """

    IDLE = auto()
    RUNNING = auto()
    CANCELLING = auto()
    STOPPED = auto()
    DONE = auto()
    CLOSED = auto()

    @property
    def is_under_way(self) -> bool:
        return self in (Inference.RUNNING, Inference.CANCELLING)


class StageProgress(NamedTuple):
    """How many steps of one stage of inference are done."""

    stage: str
    done: int
    total: int

    @property
    def percent(self) -> float:
        return 100 * self.done / max(self.total, 1)


@dataclass(frozen=True, eq=False)
class ShownRoad:
    """A road that is ready to be rendered."""

    road: RoadMap
    painter: Painter
    """Of the road as it is to be seen: with its class corrections, and in its display."""
    is_final: bool
    """False while the map is still growing."""
    display: Display


@dataclass(frozen=True, eq=False)
class PhotoBlend:
    """A source photo to mix into renders made from its camera."""

    photo: np.ndarray
    """[H,W,3] uint8."""
    camera: Camera
    """In local coordinates."""
    share: float
    """The photo's part of the mix, from 0 to 1."""


class Trial(NamedTuple):
    """A fusion that was tried. Its size and score follow later."""

    gaussians: int
    seconds: float
    megabytes: float | None = None
    score: Score | None = None


class Measurement(NamedTuple):
    """World points that a user has clicked and kept."""

    name: str
    points: Points


class VideoJob(NamedTuple):
    """A video that is being rendered. It carries on when its scene is left, or its browser closed."""

    thread: Thread
    cancel: Event


@dataclass(frozen=True)
class Snapshot:
    """What all browsers share of one scene. It never changes, so any thread may read it."""

    title: str = ""
    """Empty until a scene is chosen."""
    log: Log | None = None
    browser_count: int = 0
    locked_reason: str | None = None
    """Why the map cannot be fused again. It is settled before the scene opens, so it need not be watched."""

    # The road, and how it is shown.
    shown: ShownRoad | None = None
    preview: Painter | None = None
    """The wanted fusion of what is in view, while the rest is still to come."""
    reach_m: float = EVERYWHERE_M
    """A saved map shows its foreground first, while the coarser levels of a long drive are made."""
    wanted: FusionSettings = field(default_factory=FusionSettings)
    """What the controls say. The shown road follows once it has been fused."""
    style: Style = field(default_factory=Style)
    display: Display = "Fused"
    frame: int = 0
    pinned: ShownRoad | None = None
    comparison: Comparison = "Current"
    blends: dict[int, PhotoBlend] = field(default_factory=dict)
    """By client id."""
    map_views: frozenset[int] = frozenset()
    """The ids of the clients that are in the north-up map view."""

    # Users' work.
    map_folder: Path | None = None
    """Where annotations are written. None until the map is saved."""
    features: tuple[Feature, ...] = ()
    corrections: tuple[Feature, ...] = ()
    """The features that give the ground another class."""
    recent_steps: dict[int, str] = field(default_factory=dict)
    """The last edits that are in force, newest first: their descriptions by their numbers."""
    measurements: tuple[Measurement, ...] = ()
    keyframes: tuple[Keyframe, ...] = ()
    overlay_lines: tuple[Points, ...] = ()
    """Imported vectors, in the world."""
    trials: dict[FusionSettings, Trial] = field(default_factory=dict)

    # Work in the background.
    inference: Inference = Inference.IDLE
    progress: StageProgress = field(default_factory=lambda: StageProgress("", done=0, total=0))
    """The last that inference reported."""
    is_fusing: bool = False
    video: VideoJob | None = None
    video_percent: float = 0.0
    video_outcome: str = ""
    notice: str = ""
    errors: dict[str, str] = field(default_factory=dict)
    """By the job that failed. Each goes when that job next succeeds."""

    @property
    def is_final(self) -> bool:
        """Whether the finished map is shown."""
        return self.shown is not None and self.shown.is_final

    @property
    def shows_wanted(self) -> bool:
        """Whether the shown road was fused at the wanted settings."""
        return self.shown is not None and self.shown.road.fusion_settings == self.wanted
