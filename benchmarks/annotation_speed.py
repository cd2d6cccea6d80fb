"""Editing, undoing and importing on a copy of a map, as its annotations grow.

python benchmarks/annotation_speed.py MAP
"""

import shutil
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from timing import seconds

import roadvggt

STORED = (10, 1000)
NEW_SHAPES = 500
SPREAD_M = 40


def time_import(work: roadvggt.Workspace, task: Path, rng: np.random.Generator) -> float:
    roadvggt.export_map(work, "cvat", task)
    tree = ElementTree.parse(task / "annotations.xml")
    images = list(tree.iter("image"))
    for number in range(NEW_SHAPES):
        u, v = rng.uniform(0, 980, 2)
        points = f"{u:.2f},{v:.2f};{u + 40:.2f},{v + 20:.2f}"
        ElementTree.SubElement(images[number % len(images)], "polyline", label="kerb", points=points)
    tree.write(task / "annotations.xml")
    return seconds(lambda: roadvggt.import_cvat(work, task))


def main() -> None:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        work = roadvggt.Workspace(shutil.copytree(sys.argv[1], Path(folder, "map")))
        notes = work.annotations
        path = np.array(work.road.survey.trajectory)[:, :3, 3]

        def draw() -> None:
            start = rng.choice(path) + np.r_[rng.uniform(-SPREAD_M, SPREAD_M, 2), 0]
            notes.add("kerb", start + np.array([[0, 0, 0], [2, 1, 0]]))

        for stored in STORED:
            while len(notes.claims) < stored:
                draw()
            print(f"{stored} stored: an edit {seconds(draw, 5):.3f} s, an undo {seconds(notes.undo, 5):.3f} s")
            print(f"  importing {NEW_SHAPES} new shapes {time_import(work, Path(folder, str(stored)), rng):.1f} s")


if __name__ == "__main__":
    main()
