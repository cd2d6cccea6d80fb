"""The demo street written as nuScenes and as KITTI, from those formats' own definitions.

Each writer takes a plain-folder log, and writes its first camera and its LiDAR.
"""

import json
import shutil
from collections import defaultdict
from datetime import UTC, datetime

import numpy as np
import pyproj
from scipy.spatial.transform import Rotation

from roadvggt.core.poses import rigid

UTM_OFFSET = np.array([458800.0, 5429000.0, 110.0])
"""Puts the street in Karlsruhe, in UTM zone 32."""
EPOCH_S = 1317042651

_RECTIFIED_IN_CAMERA_2 = rigid(None, (0.06, 0, 0))
"""KITTI's camera 0, whose frame is the rectified one, lies 6 cm to the right of camera 2."""
_EGO_FROM_IMU = rigid(None, (0, 0, 0.93))
_OXTS_NUMBERS = 30


def copy_file(source, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, path)


def _write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def _write_lines(path, lines):
    _write_text(path, "".join(f"{line}\n" for line in lines))


def _numbers(values):
    return " ".join(f"{value:.15g}" for value in np.ravel(values))


def write_nuscenes(log, root):
    """Odd frames are not keyframes. There is a second scene, with no data."""
    tables = defaultdict(list)
    tables["log"] = [{"token": "l", "location": "boston-seaport"}]
    tables["scene"] = [
        {"token": "a", "name": "scene-0001", "log_token": "l"},
        {"token": "b", "name": "scene-0002", "log_token": "l"},
    ]
    _add_nuscenes_sensors(tables, log.frames[0])
    for index, frame in enumerate(log.frames):
        _add_nuscenes_frame(tables, root, index, frame)
    for name, rows in tables.items():
        _write_text(root / f"v1.0-trainval/{name}.json", json.dumps(rows))
    return root


def _nuscenes_pose(pose):
    xyzw = Rotation.from_matrix(pose[:3, :3]).as_quat()
    return {"translation": pose[:3, 3].tolist(), "rotation": np.roll(xyzw, 1).tolist()}


def _add_nuscenes_sensors(tables, frame):
    def add(channel, modality, world_from_sensor, intrinsics):
        mounting = _nuscenes_pose(np.linalg.solve(frame.world_from_ego, world_from_sensor))
        calibration = {"token": channel, "sensor_token": channel, "camera_intrinsic": intrinsics, **mounting}
        tables["sensor"].append({"token": channel, "channel": channel, "modality": modality})
        tables["calibrated_sensor"].append(calibration)

    view = frame.views[0]
    add("CAM_FRONT", "camera", view.world_from_camera, view.intrinsics.tolist())
    add("LIDAR_TOP", "lidar", frame.sweeps[0].world_from_lidar, [])


def _add_nuscenes_frame(tables, root, index, frame):
    is_key_frame = index % 2 == 0
    folder = "samples" if is_key_frame else "sweeps"
    picture = f"{folder}/CAM_FRONT/n015+0800__{index}.jpg"
    cloud = f"{folder}/LIDAR_TOP/{index}.pcd.bin"
    copy_file(frame.views[0].loader.file, root / picture)
    copy_file(frame.views[0].labels, root / f"{folder}/seg_CAM_FRONT/n015_0800__{index}.png")
    (root / cloud).parent.mkdir(exist_ok=True)
    np.pad(frame.sweeps[0].points(), ((0, 0), (0, 2))).tofile(root / cloud)  # with an intensity and a beam of 0

    sample_token = f"s{index - index % 2}"
    if is_key_frame:
        tables["sample"].append({"token": sample_token, "scene_token": "a"})
    tables["ego_pose"].append({"token": f"e{index}", **_nuscenes_pose(frame.world_from_ego)})
    for channel, filename in (("CAM_FRONT", picture), ("LIDAR_TOP", cloud)):
        row = {
            "sample_token": sample_token,
            "ego_pose_token": f"e{index}",
            "calibrated_sensor_token": channel,
            "timestamp": round(1e6 * (EPOCH_S + frame.time_s)),
            "is_key_frame": is_key_frame,
            "filename": filename,
        }
        tables["sample_data"].append(row)


def _world_from_rectified(frame):
    return frame.views[0].world_from_camera @ _RECTIFIED_IN_CAMERA_2


def _projection_of_camera_2(frame):
    return frame.views[0].intrinsics @ _RECTIFIED_IN_CAMERA_2[:3]


def write_kitti_odometry(log, root):
    sequence = root / "sequences/07"
    first = log.frames[0]
    world_from_first = _world_from_rectified(first)
    rectified_from_lidar = np.linalg.solve(world_from_first, first.sweeps[0].world_from_lidar)
    calibration = [f"P2: {_numbers(_projection_of_camera_2(first))}", f"Tr: {_numbers(rectified_from_lidar[:3])}"]
    poses = [np.linalg.solve(world_from_first, _world_from_rectified(frame)) for frame in log.frames]

    _write_lines(sequence / "calib.txt", calibration)
    _write_lines(sequence / "times.txt", [f"{frame.time_s:e}" for frame in log.frames])
    _write_lines(root / "poses/07.txt", [_numbers(pose[:3]) for pose in poses])
    for index, frame in enumerate(log.frames):
        copy_file(frame.views[0].loader.file, sequence / f"image_2/{index:06}.jpg")
        copy_file(frame.views[0].labels, root / f"seg_sequences/07/image_2/{index:06}.png")
        copy_file(frame.sweeps[0].loader.file, sequence / f"velodyne/{index:06}.bin")
    return root


def write_kitti_raw(log, root):
    day = root / "2011_09_26"
    drive = day / "2011_09_26_drive_0001_sync"
    _write_kitti_raw_calibration(day, log.frames[0])
    times = [datetime.fromtimestamp(EPOCH_S + frame.time_s, UTC) for frame in log.frames]
    for sensor in ("oxts", "image_02", "velodyne_points"):
        _write_lines(drive / sensor / "timestamps.txt", [f"{time:%Y-%m-%d %H:%M:%S.%f}000" for time in times])
    for index, frame in enumerate(log.frames):
        _write_text(drive / f"oxts/data/{index:010}.txt", _numbers(_oxts_record(frame)))
        copy_file(frame.views[0].loader.file, drive / f"image_02/data/{index:010}.jpg")
        copy_file(frame.views[0].labels, drive / f"seg_image_02/data/{index:010}.png")
        copy_file(frame.sweeps[0].loader.file, drive / f"velodyne_points/data/{index:010}.bin")
    return drive


def _write_kitti_raw_calibration(day, frame):
    rectified_from_camera_0 = rigid(Rotation.from_rotvec([0.01, -0.02, 0.005]).as_matrix())
    cameras = [
        "calib_time: 09-Jan-2012 13:57:47",
        f"R_rect_00: {_numbers(rectified_from_camera_0[:3, :3])}",
        f"P_rect_02: {_numbers(_projection_of_camera_2(frame))}",
        f"S_rect_02: {_numbers(frame.views[0].size)}",
    ]
    _write_lines(day / "calib_cam_to_cam.txt", cameras)

    world_from_lidar = frame.sweeps[0].world_from_lidar
    mountings = {
        "velo_to_cam": np.linalg.solve(_world_from_rectified(frame) @ rectified_from_camera_0, world_from_lidar),
        "imu_to_velo": np.linalg.solve(world_from_lidar, frame.world_from_ego @ _EGO_FROM_IMU),
    }
    for name, pose in mountings.items():
        _write_lines(day / f"calib_{name}.txt", [f"R: {_numbers(pose[:3, :3])}", f"T: {_numbers(pose[:3, 3])}"])


def _oxts_record(frame):
    """Its yaw is from true east, and is found along the ellipsoid, not by the reader's formula. Its rates are all 0."""
    utm = pyproj.Proj("EPSG:32632")
    world_from_imu = frame.world_from_ego @ _EGO_FROM_IMU
    east, north, altitude = world_from_imu[:3, 3] + UTM_OFFSET
    ahead_east, ahead_north, _ = world_from_imu[:3, 0]
    longitude, latitude = utm(east, north, inverse=True)
    a_metre_ahead = utm(east + ahead_east, north + ahead_north, inverse=True)
    bearing_degrees, _, _ = pyproj.Geod(ellps="WGS84").inv(longitude, latitude, *a_metre_ahead)
    roll, pitch, _ = Rotation.from_matrix(world_from_imu[:3, :3]).as_euler("xyz")
    pose = [latitude, longitude, altitude, roll, pitch, np.radians(90 - bearing_degrees)]
    return pose + [0] * (_OXTS_NUMBERS - len(pose))
