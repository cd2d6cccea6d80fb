"""Checking a log: what is wrong with it, and the likely mend."""

from collections import Counter
from pathlib import Path

import numpy as np

from roadvggt.calibrate.poses.noise import PoseNoise, measure_noise
from roadvggt.calibrate.poses.steady import steady_frames
from roadvggt.check.clock import measure_clock
from roadvggt.check.motion import check_motion
from roadvggt.check.overlay import sample_overlays
from roadvggt.check.sensors import check_sensors
from roadvggt.core.errors import RoadError
from roadvggt.core.findings import Finding
from roadvggt.core.pictures import write_picture
from roadvggt.core.settings import PredictionSettings
from roadvggt.geometry.sources.lidar import LidarReturns
from roadvggt.logs.log import Frame, Log
from roadvggt.runtime.context import Runtime, default_runtime
from roadvggt.runtime.progress import Report
from roadvggt.segment.labeller import Labeller


def quick_findings(log: Log, settings: PredictionSettings) -> list[Finding]:
    """The checks that need no network. Any of these findings would make nonsense of a map."""
    lidar = LidarReturns(log.frames, Report())  # the reconstruction reports a broken sweep itself
    uses_label_files = settings.segmenter in ("auto", "files")
    return check_motion(log.frames, lidar) + check_sensors(log.frames, lidar, uses_label_files=uses_label_files)


def refuse_nonsense(log: Log, settings: PredictionSettings) -> None:
    """Raise `RoadError` if a quick check finds a fault, unless the settings turn checks off."""
    findings = quick_findings(log, settings) if settings.check else []
    if findings:
        lines = "".join(f"\n  {finding}" for finding in findings)
        raise RoadError(
            f"{log.root}: {log.scene} would not give a sound map.{lines}\nIf the log is right, use --no-check."
        )


def check_log(log: Log, pictures: str | Path | None = None, *, runtime: Runtime | None = None) -> list[Finding]:
    """All checks. `pictures` is a folder for photos with the LiDAR drawn over them."""
    settings = PredictionSettings()
    findings = quick_findings(log, settings)
    runtime = runtime or default_runtime()
    labeller = Labeller(settings, log.views, runtime)
    if pictures:
        for number, overlay in enumerate(sample_overlays(log.frames, labeller)):
            write_picture(Path(pictures) / f"lidar-{number:02}.jpg", overlay.draw())
    # These are measured with the poses, mountings and labels, so they mean nothing while one of those is wrong.
    return findings or _mendable_findings(log.frames, labeller, runtime)


def _mendable_findings(frames: list[Frame], labeller: Labeller, runtime: Runtime) -> list[Finding]:
    """What a reconstruction would mend by itself."""
    findings = []
    noise = measure_noise(frames)
    if noise.is_large:
        findings.append(Finding(noise_problem(noise), "A reconstruction takes each step from the pictures instead."))
        frames = steady_frames(frames, noise)
    offset_s = measure_clock(frames, LidarReturns(frames, Report()), labeller, runtime.threads)
    if offset_s is not None:
        findings.append(Finding(clock_problem(offset_s), "Add that to the pictures' times, as a reconstruction will."))
    return findings


def noise_problem(noise: PoseNoise) -> str:
    return f"The positions are noisy: they stray by about {noise.position_m:.1f} m from any path that a car could take."


def clock_problem(offset_s: float, witness: str = "the LiDAR") -> str:
    return f"The cameras' clock seems to be off: pictures fit {witness} best {offset_s:+.2f} s from their times."


def contents(log: Log) -> list[str]:
    """Lines that say what a log holds."""
    frames = log.frames
    duration_s = frames[-1].time_s - frames[0].time_s
    length_m = np.linalg.norm(np.diff([frame.position for frame in frames], axis=0), axis=1).sum()
    pictures_by_camera = Counter(view.camera for view in log.views)
    return [
        f"{log.scene}: {log.format}, in {log.crs or 'its own coordinates'}",
        f"{len(frames)} frames over {duration_s:.1f} s and {length_m:.1f} m",
        *(f"camera {name}: {count} pictures" for name, count in pictures_by_camera.items()),
        f"{sum(view.labels is not None for view in log.views)} label files",
        f"{sum(len(frame.sweeps) for frame in frames)} LiDAR sweeps or depth maps",
    ]
