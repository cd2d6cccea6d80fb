"""Every feature on one drive: through the command line, through Python and in a browser, from an empty cache.

    python benchmarks/drive_speed.py scene|long|FLAGS OF roadvggt reconstruct

`scene` is a generated drive of 240 pictures at 1600 x 900, labelled by the built-in segmenter. `long` is a generated,
diagonal drive of 2 km with one small camera and label files.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from speed_commands import commands
from speed_library import library
from speed_viewer import viewer


def generated(kind: str, folder: Path) -> list[object]:
    from roadvggt.demo import write_demo
    from roadvggt.demo.street import Street

    if kind == "scene":
        write_demo(folder, (Street(length_m=140, radius_m=190, heading=1.1, seed=31),), width=1600)
        return ["--log", folder, "--segmenter", "builtin"]
    write_demo(
        folder, (Street(2016, 5000, 0.01, heading=2.15, built_up=False, seed=32),), width=480, cameras=("front",)
    )
    return ["--log", folder]


def apart(work: Callable, *arguments: object):
    """In another process, as a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        work, flags = Path(folder), sys.argv[1:] or ["scene"]
        os.environ["ROADVGGT_CACHE"] = str(work / "cache")
        if len(flags) == 1:
            flags = apart(generated, flags[0], work / "log")
        commands(flags, work)
        apart(library, work)
        viewer(flags, work)


if __name__ == "__main__":
    main()
