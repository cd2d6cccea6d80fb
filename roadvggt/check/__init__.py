"""What is wrong with a log, and the likely mend."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np

from roadvggt.check.clock import Pairing, check_clock
from roadvggt.check.motion import check_motion
from roadvggt.check.sensors import check_sensors
from roadvggt.check.spacing import evenly_spaced
from roadvggt.core.errors import RoadError
from roadvggt.core.findings import Finding
from roadvggt.core.pictures import write_picture
from roadvggt.core.settings import PredictionSettings
from roadvggt.geometry.sources.lidar import LidarReturns
from roadvggt.logs.log import Log, motion_rates
from roadvggt.runtime.context import Runtime, default_runtime
from roadvggt.runtime.progress import Report
from roadvggt.segment.labeller import Labeller, PictureError

_FRAMES, _PICTURES = 6, 18


def quick_findings(log: Log, settings: PredictionSettings) -> list[Finding]:
    """The checks that need no network. Any of these findings would make nonsense of a map."""
    lidar = LidarReturns(log.frames, Report())  # the reconstruction reports a broken sweep itself
    return check_motion(log.frames, lidar) + check_sensors(log.frames, lidar, settings.segmenter in ("auto", "files"))


def refuse_nonsense(log: Log, settings: PredictionSettings) -> None:
    if settings.check and (findings := quick_findings(log, settings)):
        lines = "".join(f"\n  {finding}" for finding in findings)
        raise RoadError(
            f"{log.root}: {log.scene} would not give a sound map.{lines}\nIf the log is right, use --no-check."
        )


def check_log(log: Log, pictures: str | Path | None = None, *, runtime: Runtime | None = None) -> list[Finding]:
    """All checks. `pictures` is a folder for photos with the LiDAR drawn over them."""
    settings, lidar, pairings = PredictionSettings(), LidarReturns(log.frames, Report()), []
    findings, labeller = quick_findings(log, settings), Labeller(settings, log.views, runtime or default_runtime())
    swept = evenly_spaced([k for k, frame in enumerate(log.frames) if frame.sweeps and frame.views], _FRAMES)
    shots = [(k, view) for k in swept for view in log.frames[k].views]
    for k, view in evenly_spaced(shots, _PICTURES):
        with suppress(PictureError):
            pairings.append(
                Pairing(
                    log.frames[k],
                    view,
                    labeller.label(view, log.frames[k]),
                    lidar.measured(k),
                    motion_rates(log.frames, k),
                )
            )
    for number, pairing in enumerate(pairings if pictures else ()):
        write_picture(Path(pictures or "") / f"lidar-{number:02}.jpg", pairing.drawn())
    return findings or check_clock(pairings)


def contents(log: Log) -> list[str]:
    frames, cameras = log.frames, Counter(view.camera for view in log.views)
    metres = np.linalg.norm(np.diff([frame.position for frame in frames], axis=0), axis=1).sum()
    return [
        f"{log.scene}: {log.format}, in {log.crs or 'its own coordinates'}",
        f"{len(frames)} frames over {frames[-1].time_s - frames[0].time_s:.1f} s and {metres:.1f} m",
        *(f"camera {name}: {count} pictures" for name, count in cameras.items()),
        f"{sum(view.labels is not None for view in log.views)} label files",
        f"{sum(len(frame.sweeps) for frame in frames)} LiDAR sweeps or depth maps",
    ]
