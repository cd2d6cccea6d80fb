"""Argoverse 2 sensor logs. Their pictures are already undistorted, and their sweeps corrected for motion."""

from functools import partial
from pathlib import Path

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.core.pictures import SUFFIXES, files_in
from roadvggt.core.poses import from_wxyz, rigid
from roadvggt.logs.files import first_file, folders_holding, inside, record_id
from roadvggt.logs.loaders import DecodedPoints, PictureFile
from roadvggt.logs.log import Log, Sweep, View, frames_by_time
from roadvggt.logs.reader import ReadOptions, Scenes
from roadvggt.logs.tables import read_feather
from roadvggt.logs.trajectory import Trajectory

DESCRIPTION = "Argoverse 2 (city_SE3_egovehicle.feather)"
MARK = "city_SE3_egovehicle.feather"
IS_ONE_FILE = False

POSES = MARK
_AXLE_FROM_EGO = rigid(None, (0, 0, -0.33))  # their origin is the centre of the rear axle
_POSITION, _ROTATION = ["tx_m", "ty_m", "tz_m"], ["qw", "qx", "qy", "qz"]


def scenes(path: Path) -> Scenes:
    return {folder.name: partial(_read, path, folder) for folder in folders_holding(path, POSES)}


def _points(path: Path) -> np.ndarray:
    return np.column_stack(read_feather(path, ["x", "y", "z"]))


def _read(root: Path, folder: Path, options: ReadOptions) -> Log:
    stamps, *columns = read_feather(folder / POSES, ["timestamp_ns", *_POSITION, *_ROTATION])
    trajectory = Trajectory(np.column_stack([stamps / 1e9, *columns]), np.arange(len(stamps)) + 1, folder / POSES)

    def posed(files: Path, suffixes: tuple[str, ...]) -> list[tuple[Path, float, np.ndarray]]:
        timed = [(path, int(path.stem) / 1e9) for path in files_in(files, suffixes) if path.stem.isdecimal()]
        return trajectory.posed(timed)

    sweeps = [
        Sweep(
            id=record_id(root, path),
            loader=DecodedPoints(path, decode=partial(_points, path)),
            time_s=time,
            world_from_lidar=pose,
        )
        for path, time, pose in posed(folder / "sensors/lidar", (".feather",))
    ]
    names, *columns = read_feather(
        folder / "calibration/egovehicle_SE3_sensor.feather", ["sensor_name", *_ROTATION, *_POSITION]
    )
    mountings = {name: from_wxyz(row[:4], row[4:]) for name, row in zip(names, np.column_stack(columns), strict=True)}
    lens = ["sensor_name", "fx_px", "fy_px", "cx_px", "cy_px", "width_px", "height_px"]
    views, anchors = [], [(s.time_s, s.world_from_lidar @ _AXLE_FROM_EGO) for s in sweeps]
    for name, fx, fy, cx, cy, width, height in zip(
        *read_feather(folder / "calibration/intrinsics.feather", lens), strict=True
    ):
        shots = posed(inside(folder, f"sensors/cameras/{name}"), SUFFIXES) if name.startswith("ring") else []
        if shots and name not in mountings:
            raise RoadError(f"{folder / 'calibration'}: has no mounting for {name}.")
        if shots and sweeps and not options.sweeps:  # the cameras run at twice the LiDAR's rate
            times = np.array([time for _, time, _ in shots])
            shots = [shots[i] for i in sorted({int(np.abs(times - sweep.time_s).argmin()) for sweep in sweeps})]
        anchors = anchors or [(time, pose @ _AXLE_FROM_EGO) for _, time, pose in shots]
        intrinsics, size = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), (int(width), int(height))
        for path, time, pose in shots:
            labels = first_file(path.parent.with_name(f"seg_{name}") / f"{path.stem}.png")
            views.append(
                View(
                    id=record_id(root, path),
                    loader=PictureFile(path),
                    camera=name,
                    time_s=time,
                    intrinsics=intrinsics,
                    world_from_camera=pose @ mountings[name],
                    size=size,
                    labels=labels,
                )
            )
    frames = frames_by_time(anchors, views, sweeps) if anchors else []
    return Log(root, "argoverse2", folder.name, frames, warnings=trajectory.warnings)
