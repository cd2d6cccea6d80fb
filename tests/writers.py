"""The demo street written in each public format, from those formats' own definitions."""

import json
import shutil
from datetime import UTC, datetime

import numpy as np
import pyproj
from scipy.spatial.transform import Rotation

from roadvggt.core.poses import rigid

UTM_OFFSET = np.array([458800.0, 5429000.0, 110.0])
EPOCH_S = 1317042651


def _put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content)
    else:
        shutil.copyfile(content, path)


def _line(values):
    return " ".join(f"{v:.15g}" for v in np.ravel(values))


def _pose(matrix):
    return {
        "translation": matrix[:3, 3].tolist(),
        "rotation": np.roll(Rotation.from_matrix(matrix[:3, :3]).as_quat(), 1).tolist(),
    }


def write_nuscenes(log, root):
    """Odd frames are not keyframes. There is a second scene, with no data."""
    tables = {name: [] for name in ("sample", "sample_data", "ego_pose", "calibrated_sensor", "sensor")}
    tables["scene"] = [{"token": t, "name": f"scene-000{i}", "log_token": "l"} for i, t in ((1, "a"), (2, "b"))]
    tables["log"] = [{"token": "l", "location": "boston-seaport"}]
    for k, frame in enumerate(log.frames):
        tables["ego_pose"].append({"token": f"e{k}", **_pose(frame.world_from_ego)})
        if k % 2 == 0:
            tables["sample"].append({"token": f"s{k}", "scene_token": "a"})
        view, sweep, folder = frame.views[0], frame.sweeps[0], "sweeps" if k % 2 else "samples"
        picture, cloud = f"{folder}/CAM_FRONT/n015+0800__{k}.jpg", f"{folder}/LIDAR_TOP/{k}.pcd.bin"
        _put(root / picture, view.loader.file)
        _put(root / f"{folder}/seg_CAM_FRONT/n015_0800__{k}.png", view.labels)
        (root / cloud).parent.mkdir(exist_ok=True)
        np.pad(sweep.points(), ((0, 0), (0, 2))).tofile(root / cloud)
        for channel, modality, name, pose, intrinsics in (
            ("CAM_FRONT", "camera", picture, view.world_from_camera, view.intrinsics.tolist()),
            ("LIDAR_TOP", "lidar", cloud, sweep.world_from_lidar, []),
        ):
            links = {"sample_token": f"s{k - k % 2}", "ego_pose_token": f"e{k}", "calibrated_sensor_token": channel}
            stamp = round(1e6 * (EPOCH_S + frame.time_s))
            tables["sample_data"].append({**links, "timestamp": stamp, "is_key_frame": k % 2 == 0, "filename": name})
            if k == 0:
                mounting = _pose(np.linalg.solve(frame.world_from_ego, pose))
                tables["sensor"].append({"token": channel, "channel": channel, "modality": modality})
                tables["calibrated_sensor"].append(
                    {"token": channel, "sensor_token": channel, "camera_intrinsic": intrinsics, **mounting}
                )
    for name, rows in tables.items():
        _put(root / f"v1.0-trainval/{name}.json", json.dumps(rows))
    return root


def _rectified(frame):
    """Camera 0 lies 6 cm to the right of camera 2. Returns its pose and camera 2's projection matrix."""
    view = frame.views[0]
    return view.world_from_camera @ rigid(None, (0.06, 0, 0)), view.intrinsics @ rigid(None, (0.06, 0, 0))[:3]


def write_kitti_odometry(log, root):
    sequence, (first, projection) = root / "sequences/07", _rectified(log.frames[0])
    velodyne = np.linalg.solve(first, log.frames[0].sweeps[0].world_from_lidar)
    _put(sequence / "calib.txt", f"P2: {_line(projection)}\nTr: {_line(velodyne[:3])}\n")
    _put(sequence / "times.txt", "".join(f"{frame.time_s:e}\n" for frame in log.frames))
    _put(root / "poses/07.txt", "".join(_line(np.linalg.solve(first, _rectified(f)[0])[:3]) + "\n" for f in log.frames))
    for k, frame in enumerate(log.frames):
        _put(sequence / f"image_2/{k:06}.jpg", frame.views[0].loader.file)
        _put(root / f"seg_sequences/07/image_2/{k:06}.png", frame.views[0].labels)
        _put(sequence / f"velodyne/{k:06}.bin", frame.sweeps[0].loader.file)
    return root


def write_kitti_raw(log, root):
    day, first = root / "2011_09_26", log.frames[0]
    drive, (camera, projection), imu_in_ego = (
        day / "2011_09_26_drive_0001_sync",
        _rectified(first),
        rigid(None, (0, 0, 0.93)),
    )
    rectify, lidar = rigid(Rotation.from_rotvec([0.01, -0.02, 0.005]).as_matrix()), first.sweeps[0].world_from_lidar
    optics = f"calib_time: 09-Jan-2012 13:57:47\nR_rect_00: {_line(rectify[:3, :3])}\nP_rect_02: {_line(projection)}\n"
    _put(day / "calib_cam_to_cam.txt", optics + f"S_rect_02: {_line(first.views[0].size)}\n")
    for name, pose in (
        ("velo_to_cam", np.linalg.solve(camera @ rectify, lidar)),
        ("imu_to_velo", np.linalg.solve(lidar, first.world_from_ego @ imu_in_ego)),
    ):
        _put(day / f"calib_{name}.txt", f"R: {_line(pose[:3, :3])}\nT: {_line(pose[:3, 3])}\n")
    times = "".join(f"{datetime.fromtimestamp(EPOCH_S + f.time_s, UTC):%Y-%m-%d %H:%M:%S.%f}000\n" for f in log.frames)
    for sensor in ("oxts", "image_02", "velodyne_points"):
        _put(drive / sensor / "timestamps.txt", times)
    utm = pyproj.Proj("EPSG:32632")
    for k, frame in enumerate(log.frames):
        imu = frame.world_from_ego @ imu_in_ego
        here = imu[:3, 3] + UTM_OFFSET
        start, ahead = (utm(*point[:2], inverse=True) for point in (here, here + imu[:3, 0]))
        roll, pitch, _ = Rotation.from_matrix(imu[:3, :3]).as_euler("xyz")
        yaw = np.radians(90 - pyproj.Geod(ellps="WGS84").inv(*start, *ahead)[0])
        _put(drive / f"oxts/data/{k:010}.txt", _line([start[1], start[0], here[2], roll, pitch, yaw, *[0] * 24]))
        _put(drive / f"image_02/data/{k:010}.jpg", frame.views[0].loader.file)
        _put(drive / f"seg_image_02/data/{k:010}.png", frame.views[0].labels)
        _put(drive / f"velodyne_points/data/{k:010}.bin", frame.sweeps[0].loader.file)
    return drive
