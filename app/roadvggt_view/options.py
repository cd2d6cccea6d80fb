"""The command line of `roadvggt-view`."""

from dataclasses import dataclass, field
from pathlib import Path

from tyro.conf import OmitArgPrefixes

from roadvggt.core.settings import FusionSettings, PredictionSettings


@dataclass(frozen=True)
class Options:
    """Watch a log become a road map, or open a saved map. With neither, show the demo street."""

    log: Path | None = None
    """A nuScenes, KITTI, Waymo, Argoverse 2 or plain-folder log. With --map: where that map's log is now."""
    map: Path | None = None
    """A saved map folder. It brings its own settings."""
    scene: str | None = None
    """Which scene, where the log has several. Without it the page offers a list."""
    sweeps: bool = False
    """Use the pictures between nuScenes' or Argoverse's keyframes too."""
    port: int = 8080
    """If it is busy, the next free one is used."""
    host: str = "127.0.0.1"
    """Any other than loopback opens the viewer to the network, behind a token in its URL."""
    browser: bool = True
    """Open the page in a browser."""
    fusion: OmitArgPrefixes[FusionSettings] = field(default_factory=FusionSettings)
    prediction: OmitArgPrefixes[PredictionSettings] = field(default_factory=PredictionSettings)
