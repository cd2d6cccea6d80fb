"""nuScenes, of any split, read straight from the tables that a reconstruction needs."""

from collections import Counter
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.core.files import read_json
from roadvggt.core.poses import from_wxyz
from roadvggt.logs.files import first_file, inside, record_id
from roadvggt.logs.formats.nuscenes_index import Pose, rows_of
from roadvggt.logs.loaders import PictureFile, PointFile
from roadvggt.logs.log import Log, Sweep, View, frames_by_time
from roadvggt.logs.reader import ReadOptions, Scenes

DESCRIPTION = "nuScenes (v1.0-*/)"
MARK = "*/sample_data.json"
IS_ONE_FILE = False


class _Scene(msgspec.Struct):
    token: str
    name: str


class _Sensor(msgspec.Struct):
    token: str
    channel: str
    modality: str


class _Mounting(Pose):
    sensor_token: str
    camera_intrinsic: list[tuple[float, float, float]]


def _matrix(pose: Pose) -> np.ndarray:
    return from_wxyz(pose.rotation, pose.translation)


def scenes(path: Path) -> Scenes:
    return {
        scene.name: partial(_read, table.parent, scene)
        for table in sorted(path.glob("*/scene.json"))
        if table.with_name("sample_data.json").exists()
        for scene in read_json(table, list[_Scene])
    }


def _read(tables: Path, scene: _Scene, options: ReadOptions) -> Log:
    root = tables.parent
    mountings = {m.token: m for m in read_json(tables / "calibrated_sensor.json", list[_Mounting])}
    sensors = {s.token: s for s in read_json(tables / "sensor.json", list[_Sensor]) if s.modality != "radar"}
    rows, ego_poses = rows_of(
        tables, scene.token, {m.token for m in mountings.values() if m.sensor_token in sensors}, options.cache
    )
    rows, poses = [row for row in rows if options.sweeps or row.is_key_frame], {pose.token: pose for pose in ego_poses}

    views, scans, ego_at = [], [], {}
    for row in rows:
        try:
            mounting, ego = mountings[row.calibrated_sensor_token], _matrix(poses[row.ego_pose_token])
            sensor = sensors[mounting.sensor_token]
        except KeyError as error:
            raise RoadError(f"{tables}: {row.filename} refers to the token {error}, which no table holds.") from None
        path, time, pose = inside(root, row.filename), row.timestamp / 1e6, ego @ _matrix(mounting)
        ego_at[time] = ego
        if sensor.modality == "camera":
            size = (row.width, row.height) if row.width else None
            views.append(
                View(
                    id=record_id(root, path),
                    loader=PictureFile(path),
                    camera=sensor.channel,
                    time_s=time,
                    intrinsics=np.array(mounting.camera_intrinsic),
                    world_from_camera=pose,
                    size=size,
                    labels=_labels(path),
                )
            )
        elif sensor.modality == "lidar":
            scans.append(
                Sweep(id=record_id(root, path), loader=PointFile(path, columns=5), time_s=time, world_from_lidar=pose)
            )

    if options.sweeps:
        busiest = [camera for camera, _ in Counter(view.camera for view in views).most_common(1)]
        times = {view.time_s for view in views if view.camera in busiest}
    else:  # the cameras fire as the LiDAR passes them, and its sweep is stamped last
        times = set({row.sample_token: row.timestamp / 1e6 for row in sorted(rows, key=lambda r: r.timestamp)}.values())
    frames = frames_by_time([(time, ego_at[time]) for time in times], views, scans) if times else []
    return Log(root, "nuscenes", scene.name, frames)


def _labels(picture: Path) -> Path | None:
    folder = picture.parent.with_name(f"seg_{picture.parent.name}")
    return first_file(*(folder / f"{stem}.png" for stem in (picture.stem, picture.stem.replace("+", "_"))))
