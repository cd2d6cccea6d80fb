"""Waymo Open Dataset v2: a Parquet file for each segment and component."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from roadvggt.core.pictures import files_in
from roadvggt.logs.formats.waymo import TOP_LIDAR, CameraCalibration, LidarCalibration, matrix, top_sweep
from roadvggt.logs.log import Frame, Log, Sweep
from roadvggt.logs.reader import ReadOptions, Scenes
from roadvggt.logs.tables import Parquet

DESCRIPTION = "Waymo v2 (vehicle_pose/)"
MARK = "vehicle_pose"
IS_ONE_FILE = False

_STAMP, _CAMERA, _LASER = "key.frame_timestamp_micros", "key.camera_name", "key.laser_name"
_INTRINSIC = [f"intrinsic.{name}" for name in ("f_u", "f_v", "c_u", "c_v", "k1", "k2", "p1", "p2", "k3")]


def scenes(path: Path) -> Scenes:
    return {file.stem: partial(_read, path, file.name) for file in files_in(path / "vehicle_pose", (".parquet",))}


def _rows(table: Parquet, keys: list[str], component: str, fields: list[str]) -> list[tuple[Any, ...]]:
    return table.rows([*keys, *(f"[{component}Component].{field}" for field in fields)])


def _range_image(table: Parquet, component: str, row: int) -> np.ndarray:
    values, shape = (
        table.cell(f"[{component}Component].range_image_return1.{part}", row).values.to_numpy()
        for part in ("values", "shape")
    )
    return values.reshape(shape)


def _jpeg(pictures: Parquet, row: int) -> bytes:
    return pictures.cell("[CameraImageComponent].image", row).as_py()


def _points(
    lidar: LidarCalibration,
    ranges: Parquet,
    row: int,
    motion: Parquet,
    motion_row: int | None,
    world_from_ego: np.ndarray,
) -> np.ndarray:
    pixel_poses = None if motion_row is None else _range_image(motion, "LiDARPose", motion_row)
    return lidar.points(_range_image(ranges, "LiDAR", row), pixel_poses, world_from_ego)


def _sweeps(root: Path, name: str, poses: dict[int, np.ndarray]) -> dict[int, tuple[Sweep, ...]]:
    if not (root / "lidar" / name).exists():
        return {}
    fields = ["extrinsic.transform", *(f"beam_inclination.{part}" for part in ("values", "min", "max"))]
    rows = _rows(Parquet(root / "lidar_calibration" / name), [_LASER], "LiDARCalibration", fields)
    lidars = {
        number: LidarCalibration(matrix(pose), beams or [], (low, high)) for number, pose, beams, low, high in rows
    }
    ranges, motion = Parquet(root / "lidar" / name), Parquet(root / "lidar_pose" / name)
    moving = {key: row for row, key in enumerate(motion.rows([_STAMP, _LASER]))} if motion.path.exists() else {}

    sweeps: dict[int, tuple[Sweep, ...]] = {}
    for row, (stamp, laser) in enumerate(ranges.rows([_STAMP, _LASER])):
        if laser == TOP_LIDAR and laser in lidars and stamp in poses:
            read = partial(_points, lidars[laser], ranges, row, motion, moving.get((stamp, laser)), poses[stamp])
            world_from_lidar = poses[stamp] @ lidars[laser].ego_from_lidar
            sweeps[stamp] = (top_sweep(root, ranges.path, stamp, world_from_lidar, read),)
    return sweeps


def _read(root: Path, name: str, _options: ReadOptions) -> Log:
    rows = _rows(Parquet(root / "vehicle_pose" / name), [_STAMP], "VehiclePose", ["world_from_vehicle.transform"])
    poses = {stamp: matrix(pose) for stamp, pose in sorted(rows)}
    pictures, views = Parquet(root / "camera_image" / name), defaultdict(list)
    shots = _rows(pictures, [_STAMP, _CAMERA], "CameraImage", ["pose_timestamp", "pose.transform"])
    rows = _rows(
        Parquet(root / "camera_calibration" / name),
        [_CAMERA],
        "CameraCalibration",
        ["extrinsic.transform", "width", "height", *_INTRINSIC],
    )
    cameras = {
        number: CameraCalibration(number, intrinsic, pose, (width, height))
        for number, pose, width, height, *intrinsic in rows
    }
    for row, (stamp, camera, time, pose) in enumerate(shots):
        if camera in cameras:
            views[stamp].append(
                cameras[camera].view(root, pictures.path, stamp, time, pose, partial(_jpeg, pictures, row))
            )
    sweeps = _sweeps(root, name, poses)
    frames = [Frame(stamp / 1e6, pose, tuple(views[stamp]), sweeps.get(stamp, ())) for stamp, pose in poses.items()]
    return Log(root, "waymo-v2", Path(name).stem, frames)
