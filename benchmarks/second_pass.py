"""How well two passes over one place line up, when the log's poses drift between them.

    python benchmarks/second_pass.py [--large] [--shift X Y Z]
    python benchmarks/second_pass.py --log PATH --out DIR [--scene NAME] [--shift X Y Z]

It drives round a generated ring and on: 330 m with two cameras, or with `--large` 2 km with six. With the flags of
`roadvggt reconstruct`, it makes every other frame of a log a later, displaced pass, so that a scorer can run it in
that command's place. `--shift` is the drift in metres of the world, for a lap or for the later pass.
"""

import resource
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import tyro

import roadvggt
from roadvggt.calibrate.poses.pairs import revisits
from roadvggt.core.poses import nudge
from roadvggt.demo import CAMERAS, write_demo
from roadvggt.demo.street import Street
from roadvggt.logs.log import Frame, Log

Shift = tuple[float, float, float]
SHIFT_M = (0.96, -0.72, 0.5)


def drifted(log: Log, shares: np.ndarray, shift: Shift = SHIFT_M, yaw_deg: float = 0.5) -> Log:
    """Each frame moved by its share of a shift, and of a turn about the start."""
    start = log.frames[0].position
    motions = (nudge(np.multiply(s, shift), (0, 0, s * np.radians(yaw_deg)), start) for s in shares)
    return replace(log, frames=[frame.moved(motion) for frame, motion in zip(log.frames, motions, strict=True)])


def later(frame: Frame) -> Frame:
    views, sweeps = (
        tuple(replace(s, time_s=s.time_s + 600) for s in sensors) for sensors in (frame.views, frame.sweeps)
    )
    return Frame(frame.time_s + 600, frame.world_from_ego, views, sweeps)


def in_two_passes(log: Log) -> tuple[Log, np.ndarray]:
    """With every other frame as a later pass, and [frames] 1 for the frames of that pass."""
    first, second = log.frames[::2], list(map(later, log.frames[1::2]))
    return replace(log, frames=first + second), np.repeat([0, 1], [len(first), len(second)])


def gaps_m(road: roadvggt.RoadMap, true_log: Log) -> np.ndarray:
    """[N,3]: how far apart the map's two passes put the ground 8 m ahead of each frame of the second."""
    first_views = {picture.frame: np.array(picture.world_from_sensor) for picture in road.survey.pictures[::-1]}
    errors = [first_views[k] @ np.linalg.inv(f.views[0].world_from_camera) for k, f in enumerate(true_log.frames)]
    ahead = [frame.world_from_ego @ (8, 0, 0, 1) for frame in true_log.frames]
    return np.array([(errors[j] - errors[i]) @ ahead[j] for i, j in revisits(true_log.frames)])[:, :3]


def ring(street: Street, cameras: tuple[str, ...], segmenter: str, shift: Shift) -> None:
    with tempfile.TemporaryDirectory() as work:
        write_demo(Path(work, "log"), (street,), width=480, cameras=cameras)
        log, started = roadvggt.open_log(Path(work, "log")), time.perf_counter()
        laps = np.linspace(0, street.length_m / (2 * np.pi * street.radius_m), len(log.frames))
        road = roadvggt.reconstruct(drifted(log, laps, shift), segmenter=segmenter)
        road.save(Path(work, "map"))
    gaps, memory = 100 * gaps_m(road, log), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    apart = np.hypot(*gaps[:, :2].T)
    print(f"{time.perf_counter() - started:.0f} s, {memory:.1f} GB", road.counts)
    print(f"apart: median {np.median(apart):.1f} cm, worst {apart.max():.1f}; in height {np.abs(gaps[:, 2]).max():.1f}")


def main(
    log: Path | None = None,
    out: Path | None = None,
    scene: str | None = None,
    large: bool = False,
    shift: Shift = SHIFT_M,
) -> None:
    if large:
        return ring(Street(2016, 250, 0.01, built_up=False, seed=21), CAMERAS, "builtin", shift)
    if log is None or out is None:
        return ring(Street(330, 40, 0.02, built_up=False, seed=5), ("front", "back"), "files", shift)
    roadvggt.reconstruct(drifted(*in_two_passes(roadvggt.open_log(log, scene)), shift)).save(out)


if __name__ == "__main__":
    tyro.cli(main)
