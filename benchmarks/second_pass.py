"""How well two passes over one place line up, when the log's poses drift between them.

    python benchmarks/second_pass.py
    python benchmarks/second_pass.py --log PATH --out DIR [--scene NAME]

With no flags it drives round a generated ring and on for 80 m. With those of `roadvggt reconstruct`, it makes every
other frame of a log a later, displaced pass, so that a scorer can run it in that command's place.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import tyro
from street_truth import spoiled

import roadvggt
from roadvggt.calibrate.pairs import revisits
from roadvggt.demo import write_demo
from roadvggt.demo.street import Street
from roadvggt.geometry import nudge
from roadvggt.logs.log import Frame, Log


def drifted(log: Log, shares: np.ndarray) -> Log:
    """Each frame moved by its share of 1.2 m across the ground, 0.5 m up and 0.5 degrees."""
    start = log.frames[0].position
    motions = (nudge(np.multiply(s, (0.96, -0.72, 0.5)), (0, 0, s * np.radians(0.5)), start) for s in shares)
    return replace(log, frames=[frame.moved(motion) for frame, motion in zip(log.frames, motions, strict=True)])


def later(frame: Frame) -> Frame:
    views, sweeps = (
        tuple(replace(s, time_s=s.time_s + 600) for s in sensors) for sensors in (frame.views, frame.sweeps)
    )
    return Frame(frame.time_s + 600, frame.world_from_ego, views, sweeps)


def gaps_m(road: roadvggt.RoadMap, true_log: Log) -> np.ndarray:
    """[N,3]: how far apart the map's two passes put the ground 8 m ahead of each frame of the second."""
    first_views = {picture.frame: np.array(picture.world_from_sensor) for picture in road.survey.pictures[::-1]}
    errors = [first_views[k] @ np.linalg.inv(f.views[0].world_from_camera) for k, f in enumerate(true_log.frames)]
    ahead = [frame.world_from_ego @ (8, 0, 0, 1) for frame in true_log.frames]
    return np.array([(errors[j] - errors[i]) @ ahead[j] for i, j in revisits(true_log.frames)])[:, :3]


def ring() -> None:
    with tempfile.TemporaryDirectory() as work:
        write_demo(Path(work), (Street(330, 40, 0.02, built_up=False, seed=5),), width=480, cameras=("front", "back"))
        log = roadvggt.open_log(work)
        shares = np.linspace(0, 330 / 251, len(log.frames))
        for name, given in (
            ("drifted", drifted(log, shares)),
            ("drifted and spoiled", spoiled(drifted(log, shares), 1)),
        ):
            gaps = 100 * gaps_m(roadvggt.reconstruct(given), log)
            apart, height = np.hypot(*gaps[:, :2].T), np.abs(gaps[:, 2])
            print(
                f"{name}: median {np.median(apart):.1f} cm, worst {apart.max():.1f}, in height {np.median(height):.1f}"
            )


def main(log: Path | None = None, out: Path | None = None, scene: str | None = None) -> None:
    if log is None or out is None:
        return ring()
    drive = roadvggt.open_log(log, scene)
    first, second = drive.frames[::2], list(map(later, drive.frames[1::2]))
    shares = np.repeat([0, 1], [len(first), len(second)])
    roadvggt.reconstruct(drifted(replace(drive, frames=first + second), shares)).save(out)


if __name__ == "__main__":
    tyro.cli(main)
