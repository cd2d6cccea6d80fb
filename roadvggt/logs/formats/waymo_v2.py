"""Reading the Waymo Open Dataset v2: a folder for each component, with a Parquet file in it for each segment."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from roadvggt.core.pictures import files_in
from roadvggt.logs.files import left_out_warning
from roadvggt.logs.formats.waymo import (
    TOP_LIDAR,
    CameraCalibration,
    Exposure,
    FramePlace,
    LidarCalibration,
    as_written,
    pose_matrix,
    pose_time_s,
)
from roadvggt.logs.log import Frame, Log, Sweep, View
from roadvggt.logs.reader import ReadOptions, Scenes
from roadvggt.logs.tables import LargeColumn, read_parquet
from roadvggt.runtime.cache import Cache

DESCRIPTION = "Waymo v2 (vehicle_pose/)"
MARK = "vehicle_pose"
IS_ONE_FILE = False

_STAMP = "key.frame_timestamp_micros"
_CAMERA = "key.camera_name"
_LASER = "key.laser_name"
_INTRINSIC = [f"intrinsic.{name}" for name in ("f_u", "f_v", "c_u", "c_v", "k1", "k2", "p1", "p2", "k3")]
_VELOCITIES = [f"velocity.{kind}_velocity.{axis}" for kind in ("linear", "angular") for axis in "xyz"]
_TIMING = [f"rolling_shutter_params.{name}" for name in ("shutter", "camera_trigger_time", "camera_readout_done_time")]


@dataclass(frozen=True, eq=False)
class _RangeImage:
    """A row's first return, of ranges or of each pixel's pose."""

    values: LargeColumn
    row: int
    shape: list[int]

    def read(self) -> np.ndarray:
        """[H,W,C]."""
        return np.frombuffer(self.values.cell(self.row), np.float32).reshape(self.shape)


def scenes(path: Path) -> Scenes:
    return {file.stem: partial(_read_scene, path, file.name) for file in files_in(path / MARK, (".parquet",))}


def _read_scene(root: Path, file_name: str, options: ReadOptions) -> Log:
    ego_poses = _read_ego_poses(root / MARK / file_name)
    views = _read_views(root, file_name, options.cache)
    sweeps = _read_sweeps(root, file_name, ego_poses, options.cache)
    frames = {
        stamp_us: Frame(pose_time_s(stamp_us), world_from_ego, tuple(views.pop(stamp_us, ())), sweeps.get(stamp_us, ()))
        for stamp_us, world_from_ego in ego_poses.items()
    }
    unposed = [view.id for frame_views in views.values() for view in frame_views]
    return Log(
        root=root,
        format="waymo-v2",
        scene=Path(file_name).stem,
        frames=list(frames.values()),
        warnings=[left_out_warning(f"in no frame of {MARK}", unposed)] if unposed else [],
        as_written=as_written(frames),
    )


def _column(component: str, field: str) -> str:
    return f"[{component}Component].{field}"


def _read_rows(
    path: Path, keys: list[str], component: str, fields: list[str], optional: Sequence[str] = ()
) -> list[tuple[Any, ...]]:
    """Each row's keys, and then these fields of its component."""
    columns = keys + [_column(component, field) for field in fields]
    return read_parquet(path, columns, [_column(component, field) for field in optional])


def _read_ego_poses(path: Path) -> dict[int, np.ndarray]:
    """Each frame's [4,4] `world_from_ego` by its stamp, in time order."""
    rows = _read_rows(path, [_STAMP], "VehiclePose", ["world_from_vehicle.transform"])
    poses = {stamp_us: pose_matrix(values) for stamp_us, values in rows if stamp_us is not None}
    return dict(sorted(poses.items()))


def _read_views(root: Path, file_name: str, cache: Cache) -> dict[int, list[View]]:
    """By their frames' stamps."""
    path = root / "camera_image" / file_name
    fields = ["pose.transform", "pose_timestamp"]
    rows = _read_rows(path, [_STAMP, _CAMERA], "CameraImage", fields, optional=_TIMING + _VELOCITIES)
    jpegs = LargeColumn(path, _column("CameraImage", "image"), cache)
    cameras = _read_cameras(root / "camera_calibration" / file_name)
    views = defaultdict(list)
    for row, (stamp_us, camera_number, pose, *numbers) in enumerate(rows):
        if camera := cameras.get(camera_number):
            place = FramePlace(root=root, file=path, stamp_us=stamp_us)
            fetch = partial(LargeColumn.cell, jpegs, row)
            views[stamp_us].append(camera.view(place, _exposure(pose, numbers), fetch))
    return views


def _exposure(pose: list[float] | None, numbers: list[float | None]) -> Exposure:
    """From a picture's `pose.transform`, and its `pose_timestamp`, `_TIMING` and `_VELOCITIES`."""
    time_s, line_s, trigger_s, done_s, *velocities = np.array(numbers, float).tolist()  # an empty cell becomes NaN
    velocity, turn_rate = np.reshape(velocities, (2, 3))
    return Exposure(
        pose_time_s=time_s,
        world_from_ego=pose_matrix(pose),
        velocity=velocity,
        turn_rate=turn_rate,
        line_s=line_s,
        trigger_s=trigger_s,
        done_s=done_s,
    )


def _read_cameras(path: Path) -> dict[int, CameraCalibration]:
    """By their numbers."""
    fields = ["extrinsic.transform", "width", "height", *_INTRINSIC]
    rows = _read_rows(path, [_CAMERA], "CameraCalibration", fields, optional=["rolling_shutter_direction"])
    return {
        number: CameraCalibration(
            number=number, intrinsic=intrinsic, extrinsic=extrinsic, size=(width, height), readout_direction=direction
        )
        for number, extrinsic, width, height, *intrinsic, direction in rows
    }


def _read_sweeps(
    root: Path, file_name: str, ego_poses: dict[int, np.ndarray], cache: Cache
) -> dict[int, tuple[Sweep, ...]]:
    """By the stamps of the frames that have these [4,4] poses. A segment may come without LiDAR."""
    ranges_path = root / "lidar" / file_name
    if not ranges_path.exists():
        return {}
    lidar = _read_lidars(root / "lidar_calibration" / file_name).get(TOP_LIDAR)
    poses_path = root / "lidar_pose" / file_name
    pixel_poses = _top_range_images(poses_path, "LiDARPose", cache) if poses_path.exists() else {}

    sweeps: dict[int, tuple[Sweep, ...]] = {}
    for stamp_us, ranges in _top_range_images(ranges_path, "LiDAR", cache).items():
        if lidar and stamp_us in ego_poses:
            place = FramePlace(root=root, file=ranges_path, stamp_us=stamp_us)
            decode = partial(_read_points, lidar, ranges, pixel_poses.get(stamp_us), ego_poses[stamp_us])
            sweeps[stamp_us] = (lidar.sweep(place, world_from_ego=ego_poses[stamp_us], decode=decode),)
    return sweeps


def _read_lidars(path: Path) -> dict[int, LidarCalibration]:
    """By their numbers."""
    fields = ["extrinsic.transform", "beam_inclination.values", "beam_inclination.min", "beam_inclination.max"]
    return {
        number: LidarCalibration(
            ego_from_lidar=pose_matrix(extrinsic), inclinations=inclinations or [], inclination_range=(lowest, highest)
        )
        for number, extrinsic, inclinations, lowest, highest in _read_rows(path, [_LASER], "LiDARCalibration", fields)
    }


def _top_range_images(path: Path, component: str, cache: Cache) -> dict[int, _RangeImage]:
    """The top LiDAR's, by their frames' stamps."""
    rows = _read_rows(path, [_STAMP, _LASER], component, ["range_image_return1.shape"])
    top_rows = frozenset(row for row, (_, laser, _) in enumerate(rows) if laser == TOP_LIDAR)
    values = LargeColumn(path, _column(component, "range_image_return1.values"), cache, used_rows=top_rows)
    return {
        stamp_us: _RangeImage(values, row, shape) for row, (stamp_us, _, shape) in enumerate(rows) if row in top_rows
    }


def _read_points(
    lidar: LidarCalibration, ranges: _RangeImage, pixel_poses: _RangeImage | None, world_from_ego: np.ndarray
) -> np.ndarray:
    """[N,3] metres in the sensor's frame."""
    poses = pixel_poses.read() if pixel_poses else None
    return lidar.points(ranges.read(), poses, world_from_ego)
