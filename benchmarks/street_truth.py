"""A map of the demo street, made from a spoiled log, against the street's exact truth.

python benchmarks/street_truth.py [SEED ...]
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import rasterio
from scipy.spatial import KDTree

import roadvggt
from roadvggt.core import classes
from roadvggt.core.pictures import read_ids
from roadvggt.core.poses import nudge, rigid, transform
from roadvggt.demo import write_demo
from roadvggt.demo.paving import EDGE_LINE_M, LINE_M, ROAD_M
from roadvggt.demo.street import KERB_HEIGHT_M, Street
from roadvggt.logs.log import Log


def spoiled(log: Log, seed: int) -> Log:
    """Each camera mounted 0.5 degrees off about a random axis, each frame off by 5 cm RMS, and every height 0."""
    rng = np.random.default_rng(seed)
    axes = {camera: rng.normal(size=3) for camera in sorted({view.camera for view in log.views})}
    errors = {camera: nudge(0, np.radians(0.5) * axis / np.linalg.norm(axis)) for camera, axis in axes.items()}
    frames = []
    for frame in log.frames:
        frame = frame.moved(rigid(None, (*rng.normal(0, 0.05 / 2**0.5, 2), -frame.position[2])))
        views = tuple(replace(v, world_from_camera=v.world_from_camera @ errors[v.camera]) for v in frame.views)
        frames.append(replace(frame, views=views))
    return replace(log, frames=frames)


def raster_cells(folder: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The world point, class and colour of each cell that a saved map covers."""
    layers = {}
    for name in ("elevation", "semantic", "rgb"):
        with rasterio.open(folder / f"bev/{name}.tif") as file:
            layers[name], grid = file.read(), file.transform
    rows, columns = np.nonzero(layers["semantic"][0])
    x, y = grid.c + grid.a * (columns + 0.5), grid.f + grid.e * (rows + 0.5)
    heights, labels, colors = (layer[:, rows, columns] for layer in layers.values())
    return np.c_[x, y, heights[0]], labels[0], colors[:3].T


def _seen(points: np.ndarray, log: Log) -> np.ndarray:
    seen = np.zeros(len(points), bool)
    for view in log.views:
        ground = np.isin(classes.FROM_VISTAS[read_ids(view.labels)], range(1, len(classes.NAMES)))
        u, v, depth = (transform(np.linalg.inv(view.world_from_camera), points) @ view.intrinsics.T).T
        u, v = np.rint(u / depth).astype(int), np.rint(v / depth).astype(int)
        inside = (depth > 0) & (u >= 0) & (v >= 0) & (u < view.size[0]) & (v < view.size[1])
        seen[inside] |= ground[v[inside], u[inside]]
    return seen


def figures(folder: Path, street: Street, true_log: Log) -> dict[str, float]:
    points, labels, _ = raster_cells(folder)
    heights, truth, _ = street.truth(points)
    along, across = street.coordinates(points)
    found, painted = labels == classes.MARKING, truth == classes.MARKING
    by_line = np.abs(np.abs(across) - EDGE_LINE_M - LINE_M / 2) < 0.25
    driven = (along > 0) & (along < street.length_m)

    def height_error(offset: float) -> float:
        return np.median((points[:, 2] - heights)[driven & (np.abs(np.abs(across) - ROAD_M - offset) < 0.05)])

    tilt = np.linalg.lstsq(np.c_[points[:, :2], np.ones(len(points))], points[:, 2] - heights, rcond=None)[0][:2]
    return {
        "marking_iou": (found & painted).sum() / (found | painted).sum(),
        "marking_iou_where_driven": (found & painted & driven).sum() / ((found | painted) & driven).sum(),
        "line_width_error_cm": 100 * LINE_M * ((found & by_line).sum() / (painted & by_line).sum() - 1),
        "kerb_height_error_cm": 100 * (height_error(0.15) - height_error(-0.15)),
        "slope_error_deg": np.degrees(np.linalg.norm(tilt)),
        "unseen_percent": 100 * (1 - _seen(np.c_[points[::7, :2], heights[::7]], true_log).mean()),
    }


def line_figures(work: roadvggt.Workspace, street: Street) -> dict[str, float]:
    """The share of extracted centreline within 10 cm of a true one, and of painted centreline that was found."""
    along, across = np.arange(-30, street.length_m + 30, 0.02), np.arange(0.3, 3.2, 0.02)
    lanes = [
        street.point(along, np.full_like(along, t)) for t in (0, EDGE_LINE_M + LINE_M / 2, -EDGE_LINE_M - LINE_M / 2)
    ]
    stops = [street.point(np.full_like(across, s), side * across) for side, s in ((-1, 27.8), (1, 36.2))]
    true = np.concatenate(lanes + stops)
    painted = true[(street.truth(true)[1] == classes.MARKING) & (work.rasters.labels.at(true - work.road.origin) > 0)]
    ours = np.concatenate([f.shape.segmentize(0.02).coords for f in work.annotations.kept() if f.kind == "line"])
    return {
        "line_precision": (KDTree(true).query(ours)[0] < 0.1).mean(),
        "line_recall": (KDTree(ours).query(painted)[0] < 0.1).mean(),
    }


def main() -> None:
    print(f"Lines are {100 * LINE_M:g} cm wide and kerbs {100 * KERB_HEIGHT_M:g} cm high.")
    for seed in map(int, sys.argv[1:] or (1, 2, 3)):
        with tempfile.TemporaryDirectory() as work:
            street, log_folder, map_folder = Street(seed=seed), Path(work, "log"), Path(work, "map")
            write_demo(log_folder, (street,))
            log = roadvggt.open_log(log_folder)
            for name, given in (("exact", log), ("spoiled", spoiled(log, seed))):
                roadvggt.reconstruct(given).save(map_folder)
                found = figures(map_folder, street, log)
                found |= line_figures(roadvggt.Workspace(map_folder), street) if given is log else {}
                print(f"seed {seed}, {name} log:", *(f"{figure} {value:.3f}" for figure, value in found.items()))


if __name__ == "__main__":
    main()
