"""Reconstruct a drive in two halves, the second displaced, and merge them.

    python benchmarks/split_merge.py --log PATH --out DIR [--scene NAME] [--shift X Y Z]

It takes the flags of `roadvggt reconstruct`, so that a scorer can run it in that command's place. The second
half is turned by 0.5 degrees and shifted by so many metres in the world, by default 30 cm.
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

SHIFT_M = (0.24, -0.18, 0.0)


def displaced(log: Log, shift: tuple[float, float, float] = SHIFT_M) -> tuple[Log, np.ndarray]:
    motion = nudge(shift, (0, 0, np.radians(0.5)), log.frames[len(log.frames) // 2].position)
    return replace(log, frames=[frame.moved(motion) for frame in log.frames]), motion


def main(log: Path, out: Path, scene: str | None = None, shift: tuple[float, float, float] = SHIFT_M) -> None:
    drive = roadvggt.open_log(log, scene)
    half = len(drive.frames) // 2
    with tempfile.TemporaryDirectory() as work:
        roadvggt.reconstruct(drive, frames=f":{half}").save(f"{work}/first")
        roadvggt.reconstruct(displaced(drive, shift)[0], frames=f"{half}:").save(f"{work}/second")
        command(["merge", "--map", f"{work}/first", f"{work}/second", "--out", str(out)])


if __name__ == "__main__":
    tyro.cli(main)
