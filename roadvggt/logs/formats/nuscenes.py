"""Reading nuScenes, of any split, straight from the tables that a reconstruction needs."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from roadvggt.core.files import read_json
from roadvggt.logs.files import first_file, left_out_warning, path_inside, record_id
from roadvggt.logs.formats.nuscenes_index import Numbers, PoseRow, SampleData, as_array, read_scene_rows, read_table
from roadvggt.logs.grouping import EgoPose, busiest_camera_times, group_into_frames
from roadvggt.logs.loaders import PictureFile, PointFile
from roadvggt.logs.log import Log, Sweep, View
from roadvggt.logs.reader import ReadOptions, Scenes

DESCRIPTION = "nuScenes (v1.0-*/)"
MARK = "*/sample_data.json"
IS_ONE_FILE = False

_LIDAR_COLUMNS = 5
"""x, y, z, intensity and the beam's number."""


class _Scene(msgspec.Struct):
    token: str
    name: str


class _Sensor(msgspec.Struct):
    token: str
    channel: str
    modality: str


class _CalibratedSensor(PoseRow):
    """Its pose is `ego_from_sensor`."""

    sensor_token: str
    camera_intrinsic: list[Numbers] | None


@dataclass(frozen=True, eq=False, kw_only=True)
class _Capture:
    """A picture or a sweep: a row of `sample_data`, joined with the rows that it refers to."""

    row: SampleData
    path: Path
    sensor: _Sensor
    calibration: _CalibratedSensor
    world_from_ego: np.ndarray
    """[4,4]."""

    @property
    def world_from_sensor(self) -> np.ndarray:
        """[4,4]."""
        return self.world_from_ego @ self.calibration.matrix()


def scenes(path: Path) -> Scenes:
    return {
        scene.name: partial(_read_scene, table.parent, scene)
        for table in sorted(path.glob("*/scene.json"))
        if table.with_name("sample_data.json").exists()
        for scene in read_json(table, list[_Scene])
    }


def _read_scene(tables: Path, scene: _Scene, options: ReadOptions) -> Log:
    root = tables.parent
    captures = _read_captures(tables, scene, options)
    untimed = [record_id(root, capture.path) for capture in captures if capture.row.timestamp is None]
    captures = [capture for capture in captures if capture.row.timestamp is not None]
    views = [_view(root, capture) for capture in captures if capture.sensor.modality == "camera"]
    sweeps = [_sweep(root, capture) for capture in captures if capture.sensor.modality == "lidar"]

    posed = [capture for capture in captures if np.isfinite(capture.world_from_ego).all()]
    world_from_ego_at = {capture.row.time_s: capture.world_from_ego for capture in posed}
    frame_times_s = busiest_camera_times(views) if options.sweeps else _keyframe_times(posed)
    ego_poses = [EgoPose(time_s, world_from_ego_at[time_s]) for time_s in frame_times_s & set(world_from_ego_at)]
    frames = group_into_frames(ego_poses, views, sweeps)
    warnings = [left_out_warning("without a time", untimed)] if untimed else []
    return Log(root=root, format="nuscenes", scene=scene.name, frames=frames, warnings=warnings)


def _read_captures(tables: Path, scene: _Scene, options: ReadOptions) -> list[_Capture]:
    """Of every sensor but the radars."""
    calibrations = {row.token: row for row in read_table(tables / "calibrated_sensor.json", _CalibratedSensor)}
    sensors = {row.token: row for row in read_json(tables / "sensor.json", list[_Sensor]) if row.modality != "radar"}
    used_calibrations = {token for token, row in calibrations.items() if row.sensor_token in sensors}
    rows = read_scene_rows(tables, scene.token, used_calibrations, options.cache)
    ego_poses = {row.token: row.matrix() for row in rows.ego_poses}

    captures = []
    for row in rows.sample_data:
        if not row.is_key_frame and not options.sweeps:
            continue
        calibration = calibrations[row.calibrated_sensor_token]
        capture = _Capture(
            row=row,
            path=path_inside(tables.parent, row.filename),
            sensor=sensors[calibration.sensor_token],
            calibration=calibration,
            world_from_ego=ego_poses.get(row.ego_pose_token or "", np.full((4, 4), np.nan)),
        )
        captures.append(capture)
    return captures


def _keyframe_times(captures: list[_Capture]) -> set[float]:
    """The last time in each sample: the cameras fire as the LiDAR passes them, and its sweep is stamped last."""
    in_time_order = sorted((capture.row for capture in captures), key=lambda row: row.time_s)
    last_time_of_sample = {row.sample_token: row.time_s for row in in_time_order}
    return set(last_time_of_sample.values())


def _view(root: Path, capture: _Capture) -> View:
    row = capture.row
    return View(
        id=record_id(root, capture.path),
        loader=PictureFile(capture.path),
        camera=capture.sensor.channel,
        time_s=row.time_s,
        intrinsics=np.array([as_array(numbers, 3) for numbers in capture.calibration.camera_intrinsic or []]),
        world_from_camera=capture.world_from_sensor,
        size=(int(row.width), int(row.height)) if row.width and row.height else None,
        labels=_find_labels(capture.path),
    )


def _sweep(root: Path, capture: _Capture) -> Sweep:
    return Sweep(
        id=record_id(root, capture.path),
        loader=PointFile(capture.path, columns=_LIDAR_COLUMNS),
        time_s=capture.row.time_s,
        world_from_lidar=capture.world_from_sensor,
    )


def _find_labels(picture: Path) -> Path | None:
    """A `+` in the picture's name may be `_` in its label file's."""
    folder = picture.parent.with_name(f"seg_{picture.parent.name}")
    name = f"{picture.stem}.png"
    return first_file(folder / name, folder / name.replace("+", "_"))
