"""`roadvggt reconstruct`: open a log, predict, fuse and save. `pipeline/method.py` has the stages."""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from tyro.conf import OmitArgPrefixes

from roadvggt.cli.console import command_runtime
from roadvggt.core.settings import FusionSettings, PredictionSettings

if TYPE_CHECKING:
    from roadvggt.logs.log import Log


@dataclass(frozen=True, kw_only=True)
class LogOptions:
    """The options that all commands on one scene of a log share."""

    log: Path
    """A nuScenes, KITTI, Waymo, Argoverse 2 or plain-folder log."""
    scene: str | None = None
    """Which scene, where the log has several."""
    sweeps: bool = False
    """Use the pictures between nuScenes' or Argoverse's keyframes too."""
    fusion: OmitArgPrefixes[FusionSettings] = field(default_factory=FusionSettings)
    prediction: OmitArgPrefixes[PredictionSettings] = field(default_factory=PredictionSettings)

    def open(self) -> "Log":
        from roadvggt.logs import open_log

        return open_log(self.log, self.scene, sweeps=self.sweeps)


@dataclass(frozen=True, kw_only=True)
class Reconstruct(LogOptions):
    """Turn a log into a map folder."""

    out: Path
    """The map folder to write."""
    overwrite: bool = False
    """Replace the map of another drive. If it was annotated, it is kept in a folder inside the new one."""

    def run(self) -> None:
        log = self.open()

        from roadvggt.maps.destination import check_destination
        from roadvggt.pipeline.identify import identify_drive
        from roadvggt.pipeline.reconstruction import predict

        set_aside = check_destination(self.out, identify_drive(log), self.overwrite)
        with command_runtime() as runtime:
            reconstruction = predict(log, self.prediction, runtime)
            runtime.progress("Fusing and saving", 0, 2)
            road = reconstruction.fuse(self.fusion)
            runtime.progress("Fusing and saving", 1, 2)
            road.save(self.out, overwrite=self.overwrite)
            runtime.progress("Fusing and saving", 2, 2)
        for warning in road.warnings:
            print(f"Warning: {warning}", file=sys.stderr)
        if set_aside:
            print(f"{self.out / set_aside.into}: the other drive's map and annotations.")
        print(f"{self.out}: {road.surface.size:,} Gaussians from {len(road.survey.pictures):,} pictures.")
        print(road.agreement.describe())
