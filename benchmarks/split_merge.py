"""Reconstruct a drive in two halves, the second displaced by 30 cm and 0.5 degrees, and merge them.

    python benchmarks/split_merge.py --log PATH --out DIR [--scene NAME]

It takes the flags of `roadvggt reconstruct`, so that a scorer can run it in that command's place.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import tyro

import roadvggt
from roadvggt.cli.main import main as command
from roadvggt.core.poses import nudge
from roadvggt.logs.log import Log


def displaced(log: Log) -> tuple[Log, np.ndarray]:
    motion = nudge((0.24, -0.18, 0), (0, 0, np.radians(0.5)), log.frames[len(log.frames) // 2].position)
    return replace(log, frames=[frame.moved(motion) for frame in log.frames]), motion


def main(log: Path, out: Path, scene: str | None = None) -> None:
    drive = roadvggt.open_log(log, scene)
    half = len(drive.frames) // 2
    with tempfile.TemporaryDirectory() as work:
        roadvggt.reconstruct(drive, frames=f":{half}").save(f"{work}/first")
        roadvggt.reconstruct(displaced(drive)[0], frames=f"{half}:").save(f"{work}/second")
        command(["merge", "--map", f"{work}/first", f"{work}/second", "--out", str(out)])


if __name__ == "__main__":
    tyro.cli(main)
