"""Reading the Waymo Open Dataset v2: a folder for each component, with a Parquet file in it for each segment."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from roadvggt.core.pictures import files_in
from roadvggt.logs.formats.waymo import (
    TOP_LIDAR,
    US_PER_S,
    CameraCalibration,
    FramePlace,
    LidarCalibration,
    pose_matrix,
)
from roadvggt.logs.log import Frame, Log, Sweep, View
from roadvggt.logs.reader import ReadOptions, Scenes
from roadvggt.logs.tables import Parquet

DESCRIPTION = "Waymo v2 (vehicle_pose/)"
MARK = "vehicle_pose"
IS_ONE_FILE = False

_STAMP = "key.frame_timestamp_micros"
_CAMERA = "key.camera_name"
_LASER = "key.laser_name"
_INTRINSIC = [f"intrinsic.{name}" for name in ("f_u", "f_v", "c_u", "c_v", "k1", "k2", "p1", "p2", "k3")]


@dataclass(frozen=True, eq=False)
class _RangeImage:
    """A row's first return, of ranges or of each pixel's pose."""

    table: Parquet
    component: str
    row: int

    def read(self) -> np.ndarray:
        """[H,W,C]."""
        values = self.table.cell(_column(self.component, "range_image_return1.values"), self.row).values.to_numpy()
        shape = self.table.cell(_column(self.component, "range_image_return1.shape"), self.row).values.to_numpy()
        return values.reshape(shape)


def scenes(path: Path) -> Scenes:
    return {file.stem: partial(_read_scene, path, file.name) for file in files_in(path / MARK, (".parquet",))}


def _read_scene(root: Path, file_name: str, _options: ReadOptions) -> Log:
    ego_poses = _read_ego_poses(Parquet(root / MARK / file_name))
    views = _read_views(root, file_name)
    sweeps = _read_sweeps(root, file_name, ego_poses)
    frames = [
        Frame(stamp_us / US_PER_S, world_from_ego, tuple(views.get(stamp_us, ())), sweeps.get(stamp_us, ()))
        for stamp_us, world_from_ego in ego_poses.items()
    ]
    return Log(root=root, format="waymo-v2", scene=Path(file_name).stem, frames=frames)


def _column(component: str, field: str) -> str:
    return f"[{component}Component].{field}"


def _read_rows(table: Parquet, keys: list[str], component: str, fields: list[str]) -> list[tuple[Any, ...]]:
    """Each row's keys, and then these fields of its component."""
    return table.rows(keys + [_column(component, field) for field in fields])


def _read_ego_poses(table: Parquet) -> dict[int, np.ndarray]:
    """Each frame's [4,4] `world_from_ego` by its stamp, in time order."""
    rows = _read_rows(table, [_STAMP], "VehiclePose", ["world_from_vehicle.transform"])
    return {stamp_us: pose_matrix(values) for stamp_us, values in sorted(rows)}


def _read_views(root: Path, file_name: str) -> dict[int, list[View]]:
    """By their frames' stamps."""
    pictures = Parquet(root / "camera_image" / file_name)
    rows = _read_rows(pictures, [_STAMP, _CAMERA], "CameraImage", ["pose_timestamp", "pose.transform"])
    cameras = _read_cameras(Parquet(root / "camera_calibration" / file_name))
    views = defaultdict(list)
    for row, (stamp_us, camera_number, time_s, world_from_ego) in enumerate(rows):
        if camera := cameras.get(camera_number):
            place = FramePlace(root=root, file=pictures.path, stamp_us=stamp_us)
            fetch = partial(_read_jpeg, pictures, row)
            views[stamp_us].append(camera.view(place, time_s=time_s, world_from_ego=world_from_ego, fetch=fetch))
    return views


def _read_cameras(table: Parquet) -> dict[int, CameraCalibration]:
    """By their numbers."""
    rows = _read_rows(table, [_CAMERA], "CameraCalibration", ["extrinsic.transform", "width", "height", *_INTRINSIC])
    return {
        number: CameraCalibration(number=number, intrinsic=intrinsic, extrinsic=extrinsic, size=(width, height))
        for number, extrinsic, width, height, *intrinsic in rows
    }


def _read_sweeps(root: Path, file_name: str, ego_poses: dict[int, np.ndarray]) -> dict[int, tuple[Sweep, ...]]:
    """By the stamps of the frames that have these [4,4] poses. A segment may come without LiDAR."""
    ranges_table = Parquet(root / "lidar" / file_name)
    if not ranges_table.path.exists():
        return {}
    lidar = _read_lidars(Parquet(root / "lidar_calibration" / file_name)).get(TOP_LIDAR)
    poses_table = Parquet(root / "lidar_pose" / file_name)
    pixel_poses = _top_range_images(poses_table, "LiDARPose") if poses_table.path.exists() else {}

    sweeps: dict[int, tuple[Sweep, ...]] = {}
    for stamp_us, ranges in _top_range_images(ranges_table, "LiDAR").items():
        if lidar and stamp_us in ego_poses:
            place = FramePlace(root=root, file=ranges_table.path, stamp_us=stamp_us)
            decode = partial(_read_points, lidar, ranges, pixel_poses.get(stamp_us), ego_poses[stamp_us])
            sweeps[stamp_us] = (lidar.sweep(place, world_from_ego=ego_poses[stamp_us], decode=decode),)
    return sweeps


def _read_lidars(table: Parquet) -> dict[int, LidarCalibration]:
    """By their numbers."""
    fields = ["extrinsic.transform", "beam_inclination.values", "beam_inclination.min", "beam_inclination.max"]
    return {
        number: LidarCalibration(
            ego_from_lidar=pose_matrix(extrinsic), inclinations=inclinations or [], inclination_range=(lowest, highest)
        )
        for number, extrinsic, inclinations, lowest, highest in _read_rows(table, [_LASER], "LiDARCalibration", fields)
    }


def _top_range_images(table: Parquet, component: str) -> dict[int, _RangeImage]:
    """The top LiDAR's, by their frames' stamps."""
    return {
        stamp_us: _RangeImage(table, component, row)
        for row, (stamp_us, laser) in enumerate(table.rows([_STAMP, _LASER]))
        if laser == TOP_LIDAR
    }


def _read_jpeg(pictures: Parquet, row: int) -> bytes:
    return pictures.cell(_column("CameraImage", "image"), row).as_py()


def _read_points(
    lidar: LidarCalibration, ranges: _RangeImage, pixel_poses: _RangeImage | None, world_from_ego: np.ndarray
) -> np.ndarray:
    """[N,3] metres in the sensor's frame."""
    poses = pixel_poses.read() if pixel_poses else None
    return lidar.points(ranges.read(), poses, world_from_ego)
