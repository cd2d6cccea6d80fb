"""How much of the demo street's paint stays in place when its log has an ordinary flaw.

    python benchmarks/flaws.py [--seeds 1 2 3] [--flaws late early]

Each flaw is made in the files of a log with the front camera. Its map is compared with that of the clean log.
"""

import json
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import tyro
from scipy.signal import correlate
from scipy.spatial.transform import Rotation
from street_truth import raster_cells

import roadvggt
from roadvggt.core import classes
from roadvggt.demo import write_demo
from roadvggt.demo.street import Street

_CELL_M = 0.05
_TOLERANCE_M = 0.11


class PaintInPlace(NamedTuple):
    """A map's markings against those of the clean log's map, after the shift of the whole map that suits it best."""

    placed: float
    """The share of its paint that is within the tolerance of the clean map's."""
    found: float
    """The share of the clean map's paint that has some of its own that near."""
    shift_m: float


def paint_in_place(map_folder: Path, clean_folder: Path) -> PaintInPlace:
    cells = _paint_cells(map_folder)
    clean_cells = _paint_cells(clean_folder)
    paint = _raster_of(cells)
    clean = _raster_of(clean_cells)
    # Each is a count of cells for every shift at which the two rasters overlap.
    placed = correlate(_near(clean), paint, method="fft")
    found = correlate(clean, _near(paint), method="fft")
    exact = correlate(clean, paint, method="fft")
    best = np.unravel_index((np.rint(placed) + exact / len(cells)).argmax(), placed.shape)
    shift_cells = np.add(best, 1) - paint.shape + clean_cells.min(0) - cells.min(0)
    return PaintInPlace(
        placed=placed[best] / len(cells),
        found=found[best] / len(clean_cells),
        shift_m=float(_CELL_M * np.linalg.norm(shift_cells)),
    )


def _paint_cells(map_folder: Path) -> np.ndarray:
    """[N,2] the numbers of a saved map's marking cells in the world's grid."""
    points, labels, _ = raster_cells(map_folder)
    return np.floor(points[labels == classes.MARKING, :2] / _CELL_M).astype(int)


def _raster_of(cells: np.ndarray) -> np.ndarray:
    """[X,Y] 1 at [N,2] cells, with a margin as wide as the tolerance."""
    margin = int(_TOLERANCE_M / _CELL_M)
    raster = np.zeros(np.ptp(cells, axis=0) + 1)
    raster[tuple((cells - cells.min(0)).T)] = 1
    return np.pad(raster, margin)


def _near(raster: np.ndarray) -> np.ndarray:
    """[X,Y] 1 within the tolerance of a raster's cells."""
    distances = cv2.distanceTransform(np.uint8(raster == 0), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return (_CELL_M * distances <= _TOLERANCE_M).astype(float)


def change_trajectory(log: Path, change: Callable[[np.ndarray], np.ndarray]) -> None:
    """`change` takes and gives [N,8] rows of a time, a position and a quaternion."""
    path = log / "trajectory.csv"
    header = path.read_text().splitlines()[0]
    rows = np.loadtxt(path, delimiter=",", skiprows=1)
    np.savetxt(path, change(rows), "%.7f", ",", header=header, comments="")


def add_position_noise(log: Path, seed: int, *, sigma_m: float, wander_s: float = 0) -> None:
    """Along each of x, y and z. With `wander_s`, an error takes about that long to be forgotten."""

    def change(rows: np.ndarray) -> np.ndarray:
        errors = np.random.default_rng(seed).normal(0, sigma_m, (len(rows), 3))
        for index, step_s in enumerate(np.diff(rows[:, 0]), 1):
            kept = np.exp(-step_s / wander_s) if wander_s else 0
            errors[index] = kept * errors[index - 1] + np.sqrt(1 - kept**2) * errors[index]
        rows[:, 1:4] += errors
        return rows

    change_trajectory(log, change)


def stamp_pictures(log: Path, _seed: int = 0, *, late_s: float) -> None:
    """Name each picture and label file by a time so much after it was taken."""
    start_s = 10  # for all the log's times, so that none becomes negative
    change_trajectory(log, lambda rows: rows + start_s * np.eye(8)[0])
    for pattern, later_s in (("cameras/*/*", late_s), ("labels/*/*", late_s), ("lidar/*/*", 0)):
        for path in sorted(log.glob(pattern), reverse=True):
            path.rename(path.with_stem(f"{start_s + float(path.stem) + later_s:08.3f}"))


def raise_origin(log: Path, _seed: int = 0, *, height_m: float) -> None:
    """Give the trajectory and the mountings for a point so far above the ground."""

    def change(rows: np.ndarray) -> np.ndarray:
        xyzw = np.roll(rows[:, 4:], -1, axis=1)
        rows[:, 1:4] += Rotation.from_quat(xyzw).apply((0, 0, height_m))
        return rows

    change_trajectory(log, change)
    rig = json.loads((log / "rig.json").read_text())
    for sensor in [*rig["cameras"].values(), *rig["lidars"].values()]:
        sensor["position"][2] -= height_m
    (log / "rig.json").write_text(json.dumps(rig))


def remove_lidar(log: Path) -> None:
    shutil.rmtree(log / "lidar")
    rig = json.loads((log / "rig.json").read_text())
    (log / "rig.json").write_text(json.dumps(rig | {"lidars": {}}))


class Flaw(NamedTuple):
    make: Callable[[Path, int], None]
    """Changes the files in a log's folder, given a seed."""
    has_lidar: bool = True


FLAWS = {
    "noise-0.5": Flaw(partial(add_position_noise, sigma_m=0.5)),
    "noise-1": Flaw(partial(add_position_noise, sigma_m=1.0)),
    "wander-1": Flaw(partial(add_position_noise, sigma_m=1.0, wander_s=5)),
    "late": Flaw(partial(stamp_pictures, late_s=0.3)),
    "early": Flaw(partial(stamp_pictures, late_s=-0.3)),
    "camera-noise-0.5": Flaw(partial(add_position_noise, sigma_m=0.5), has_lidar=False),
    "camera-noise-1": Flaw(partial(add_position_noise, sigma_m=1.0), has_lidar=False),
    "camera-origin": Flaw(partial(raise_origin, height_m=0.35), has_lidar=False),
}


def map_of(log: Path) -> Path:
    """Reconstruct a log, and save its map beside it."""
    folder = log.with_name(f"{log.name}-map")
    if not folder.exists():
        roadvggt.reconstruct(roadvggt.open_log(log)).save(folder)
    return folder


def main(seeds: tuple[int, ...] = (1, 2, 3), flaws: tuple[str, ...] = tuple(FLAWS)) -> None:
    for seed in seeds:
        with tempfile.TemporaryDirectory() as work:
            with_lidar = Path(work, "lidar")
            write_demo(with_lidar, (Street(seed=seed),), cameras=("front",))
            without_lidar = shutil.copytree(with_lidar, Path(work, "camera"))
            remove_lidar(without_lidar)
            for name in flaws:
                clean = with_lidar if FLAWS[name].has_lidar else without_lidar
                flawed = shutil.copytree(clean, Path(work, name))
                FLAWS[name].make(flawed, seed)
                try:
                    paint = paint_in_place(map_of(flawed), map_of(clean))
                    outcome = f"{paint.placed:.1%} placed, {paint.found:.1%} found, shifted {paint.shift_m:.2f} m"
                except roadvggt.RoadError as error:
                    outcome = f"refused: {error}"
                print(f"seed {seed}, {name}: {outcome}", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
