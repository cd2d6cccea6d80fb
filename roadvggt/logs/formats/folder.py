"""The plain folder: a rig, a trajectory, and files named by their times. See docs/own-rig.md."""

from collections import Counter
from functools import partial
from pathlib import Path
from threading import Lock

import cv2
import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.core.pictures import SUFFIXES, files_in, read_depth
from roadvggt.logs.files import first_file, inside, record_id
from roadvggt.logs.formats.rig import RigCamera, read_rig
from roadvggt.logs.loaders import DecodedPoints, PictureFile, PointFile
from roadvggt.logs.log import MAX_POINTS, Log, Sweep, View, frames_by_time
from roadvggt.logs.reader import ReadOptions, Scenes
from roadvggt.logs.trajectory import read_trajectory

DESCRIPTION = "a plain folder (rig.json)"
MARK = "rig.json"
IS_ONE_FILE = False

_TRAJECTORIES = ("trajectory.csv", "trajectory.tum", "trajectory.txt")
_DEPTH_POINTS = 100_000
_NPY = Lock()  # NumPy reads its headers with Python's parser, which fails when two threads use it at once


def scenes(path: Path) -> Scenes:
    rigs = [path / "rig.json"] if (path / "rig.json").exists() else sorted(path.glob("*/rig.json"))
    return {rig.parent.name: partial(_read, path, rig.parent) for rig in rigs}


def _cloud(path: Path) -> np.ndarray:
    if path.suffix.lower() == ".npy":
        with _NPY:
            return np.load(path, mmap_mode="r", allow_pickle=False)[: MAX_POINTS + 1, :3]
    from trimesh.exchange.ply import load_ply

    if path.stat().st_size > 100 * MAX_POINTS:
        raise ValueError(f"it is over the limit of {100 * MAX_POINTS:,} bytes")
    with path.open("rb") as file:
        return load_ply(file, skip_materials=True)["vertices"]


def _depth_points(path: Path, camera: RigCamera) -> np.ndarray:
    depth = read_depth(path).astype(np.float32) * camera.depth_unit_m
    depth = cv2.resize(depth, (camera.width, camera.height), interpolation=cv2.INTER_NEAREST_EXACT)
    if lens := camera.lens():
        depth = lens.undone(depth, camera.intrinsics(), cv2.INTER_NEAREST, 0)
    v, u = (axis[:: 1 + np.count_nonzero(depth) // _DEPTH_POINTS] for axis in np.nonzero(depth))
    return np.c_[u, v, np.ones(len(u))] * depth[v, u, None] @ np.linalg.inv(camera.intrinsics()).T


def _read(root: Path, folder: Path, _options: ReadOptions) -> Log:
    rig, found = read_rig(folder / "rig.json"), [p for p in folder.iterdir() if p.name.lower() in _TRAJECTORIES]
    if len(found) != 1:
        raise RoadError(f"{folder}: needs exactly one of {', '.join(_TRAJECTORIES)}, and has {len(found)}.")
    trajectory = read_trajectory(found[0])
    warnings = trajectory.warnings

    def posed(kind: str, name: str, suffixes: tuple[str, ...]) -> list[tuple[Path, float, np.ndarray]]:
        paths = files_in(files := inside(folder, f"{kind}/{name}"), suffixes)
        if not paths and kind != "depth":
            warnings.append(f"{files}: is named in rig.json, but holds no {' or '.join(suffixes)} file.")
        return trajectory.posed(
            [(p, float(p.stem) if p.stem.replace(".", "", 1).isdecimal() else np.nan) for p in paths]
        )

    views, sweeps, ego_at = [], [], {}
    for name, camera in rig.cameras.items():
        mask, size = first_file(inside(folder, f"masks/{name}.png")), (camera.width, camera.height)
        labels = {path.stem: path for path in files_in(inside(folder, f"labels/{name}"), (".png",))}
        for path, time, ego in posed("cameras", name, SUFFIXES):
            pose, ego_at[time] = ego @ camera.ego_from_sensor(), ego
            views.append(
                View(
                    id=record_id(root, path),
                    loader=PictureFile(path),
                    camera=name,
                    time_s=time,
                    intrinsics=camera.intrinsics(),
                    world_from_camera=pose,
                    size=size,
                    labels=labels.get(path.stem),
                    distortion=camera.lens(),
                    mask=mask,
                )
            )
        for path, time, ego in posed("depth", name, (".png",)):
            sweeps.append(
                Sweep(
                    id=record_id(root, path),
                    loader=DecodedPoints(path, decode=partial(_depth_points, path, camera)),
                    time_s=time,
                    world_from_lidar=ego @ camera.ego_from_sensor(),
                )
            )
    for name, lidar in rig.lidars.items():
        for path, time, ego in posed("lidar", name, (".bin", ".npy", ".ply")):
            is_raw = path.suffix.lower() == ".bin"
            loader = (
                PointFile(path, columns=lidar.columns) if is_raw else DecodedPoints(path, decode=partial(_cloud, path))
            )
            sweeps.append(
                Sweep(
                    id=record_id(root, path), loader=loader, time_s=time, world_from_lidar=ego @ lidar.ego_from_sensor()
                )
            )
    busiest = [name for name, _ in Counter(view.camera for view in views).most_common(1)]
    anchors = [(time, ego_at[time]) for time in {view.time_s for view in views if view.camera in busiest}]
    return Log(
        root,
        "folder",
        folder.name,
        frames_by_time(anchors, views, sweeps) if anchors else [],
        rig.crs,
        warnings=warnings,
    )
