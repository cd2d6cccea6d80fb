"""The demo street as Argoverse 2 and as Waymo v1 and v2, from those formats' own definitions."""

import struct
import zlib

import numpy as np
import pyarrow as pa
from pyarrow import feather, parquet
from scipy.spatial.transform import Rotation

from roadvggt.core.poses import rigid
from roadvggt.demo.sensors import Moment

EPOCH_S = 1553735853
WAYMO_FROM_OPENCV = rigid([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
BEAMS = np.radians(np.linspace(-25, 2, 32) + np.linspace(0, 1, 32) ** 2)
TOP = rigid(Rotation.from_euler("z", 148, degrees=True).as_matrix(), (1.43, 0, 2.18))


def _table(path, rows, write):
    path.parent.mkdir(parents=True, exist_ok=True)
    write(pa.Table.from_pylist(rows), path)


def _se3(pose):
    x, y, z, w = Rotation.from_matrix(pose[:3, :3]).as_quat()
    return dict(zip(("qw", "qx", "qy", "qz", "tx_m", "ty_m", "tz_m"), (w, x, y, z, *pose[:3, 3]), strict=True))


def write_argoverse(log, root):
    folder, poses, axle = root / "val/7fab", [], rigid(None, (0, 0, 0.33))
    for frame in log.frames:
        stamp, view = round(1e9 * (315966253 + frame.time_s)), frame.views[0]
        poses.append({"timestamp_ns": stamp, **_se3(frame.world_from_ego @ axle)})
        points = frame.ego_points(frame.sweeps[0])[0] - axle[:3, 3]
        _table(
            folder / f"sensors/lidar/{stamp}.feather",
            [dict(zip("xyz", p, strict=True)) for p in points],
            feather.write_feather,
        )
        for name, source in (
            (f"ring_front_center/{stamp}.jpg", view.loader.file),
            (f"seg_ring_front_center/{stamp}.png", view.labels),
        ):
            (folder / "sensors/cameras" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "sensors/cameras" / name).write_bytes(source.read_bytes())
    (fx, _, cx), (_, fy, cy), _ = view.intrinsics
    lens = {
        "fx_px": fx,
        "fy_px": fy,
        "cx_px": cx,
        "cy_px": cy,
        "k1": -0.24,
        "width_px": view.size[0],
        "height_px": view.size[1],
    }
    mounting = _se3(np.linalg.solve(frame.world_from_ego @ axle, view.world_from_camera))
    _table(folder / "city_SE3_egovehicle.feather", poses, feather.write_feather)
    for name, row in (("intrinsics", lens), ("egovehicle_SE3_sensor", mounting)):
        _table(
            folder / f"calibration/{name}.feather", [{"sensor_name": "ring_front_center", **row}], feather.write_feather
        )
    return root


def _range_images(frame, street):
    """Ranges, and the pose of each pixel: the car moves a metre while the columns are measured."""
    width = 900
    ranges, poses = np.full((len(BEAMS), width, 4), -1, np.float32), np.zeros((len(BEAMS), width, 6), np.float32)
    for part in np.split(np.arange(width), 4):
        ego = frame.world_from_ego @ rigid(None, (part[0] / width - 0.4, 0, 0.0))
        azimuth, rise = np.meshgrid(
            np.pi - (part + 0.5) * 2 * np.pi / width, BEAMS[::-1]
        )  # from the rear, clockwise, in the car's axes
        rays = np.tensordot(
            ego[:3, :3], [np.cos(azimuth) * np.cos(rise), np.sin(azimuth) * np.cos(rise), np.sin(rise)], 1
        )
        distances = Moment((street,), [], (street, 0, 0)).cast((ego @ TOP)[:3, 3], rays.astype(np.float32))[0]
        ranges[:, part, 0] = np.where(distances < 60, distances, -1)
        poses[:, part] = (*Rotation.from_matrix(ego[:3, :3]).as_euler("xyz"), *ego[:3, 3])
    return ranges, poses


def _camera(frame):
    view = frame.views[0]
    (fx, _, cx), (_, fy, cy), _ = view.intrinsics
    return [fx, fy, cx, cy, 0.0, 0.0, 0.0, 0.0, 0.0], np.linalg.solve(
        frame.world_from_ego, view.world_from_camera @ WAYMO_FROM_OPENCV.T
    )


def _varint(n):
    return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + _varint(n >> 7)


def _message(*fields):
    def encoded(number, value):
        if isinstance(value, bytes):
            return _varint(number << 3 | 2) + _varint(len(value)) + value
        if isinstance(value, int):
            return _varint(number << 3) + _varint(value)
        return b"".join(_varint(number << 3 | 1) + struct.pack("<d", x) for x in np.ravel(value))

    return b"".join(encoded(*field) for field in fields)


def write_waymo_v1(log, root, street):
    def compressed(array):
        return zlib.compress(_message((1, array.tobytes()), (2, _message(*((1, n) for n in array.shape)))))

    with (root / "segment-1.tfrecord").open("wb") as file:
        for frame in log.frames:
            view, (intrinsic, extrinsic), pose = frame.views[0], _camera(frame), _message((1, frame.world_from_ego))
            camera = _message(
                (1, 1), (2, intrinsic), (3, _message((1, extrinsic))), (4, view.size[0]), (5, view.size[1])
            )
            context = _message((1, b"name"), (2, camera), (3, _message((1, 1), (2, BEAMS), (5, _message((1, TOP))))))
            image = _message((1, 1), (2, view.loader.file.read_bytes()), (3, pose), (5, EPOCH_S + frame.time_s))
            ranges, poses = map(compressed, _range_images(frame, street))
            laser = _message((1, 1), (2, _message((2, ranges), (4, poses))))
            record = _message(
                (1, context), (2, round(1e6 * (EPOCH_S + frame.time_s))), (3, pose), (4, image), (5, laser)
            )
            file.write(struct.pack("<QI", len(record), 0) + record + bytes(4))
    return root / "segment-1.tfrecord"


def write_waymo_v2(log, root, street):
    tables = {}

    def add(name, component, keys, fields):
        row = {f"key.{k}": v for k, v in keys.items()} | {f"[{component}Component].{k}": v for k, v in fields.items()}
        tables.setdefault(name, []).append(row)

    for frame in log.frames:
        stamp, pose = {"frame_timestamp_micros": round(1e6 * (EPOCH_S + frame.time_s))}, frame.world_from_ego.ravel()
        add("vehicle_pose", "VehiclePose", stamp, {"world_from_vehicle.transform": pose})
        shot = {
            "image": frame.views[0].loader.file.read_bytes(),
            "pose.transform": pose,
            "pose_timestamp": EPOCH_S + frame.time_s,
        }
        add("camera_image", "CameraImage", stamp | {"camera_name": 1}, shot)
        for name, component, image in zip(
            ("lidar", "lidar_pose"), ("LiDAR", "LiDARPose"), _range_images(frame, street), strict=True
        ):
            add(
                name,
                component,
                stamp | {"laser_name": 1},
                {"range_image_return1.values": image.ravel(), "range_image_return1.shape": image.shape},
            )
    (intrinsic, extrinsic), (width, height) = _camera(frame), frame.views[0].size
    lens = {
        f"intrinsic.{k}": v
        for k, v in zip(("f_u", "f_v", "c_u", "c_v", "k1", "k2", "p1", "p2", "k3"), intrinsic, strict=True)
    }
    add(
        "camera_calibration",
        "CameraCalibration",
        {"camera_name": 1},
        {"extrinsic.transform": extrinsic.ravel(), "width": width, "height": height, **lens},
    )
    beams = {"beam_inclination.values": BEAMS, "beam_inclination.min": -0.3, "beam_inclination.max": 0.04}
    add("lidar_calibration", "LiDARCalibration", {"laser_name": 1}, {"extrinsic.transform": TOP.ravel(), **beams})
    for name, rows in tables.items():
        _table(
            root / "training" / name / "123.parquet",
            rows,
            lambda table, path: parquet.write_table(table, path, row_group_size=3),
        )
    return root
