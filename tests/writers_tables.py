"""The demo street written as Argoverse 2 and as Waymo v1 and v2, from those formats' own definitions.

Each writer takes a plain-folder log, and writes its first camera. Waymo's LiDAR is cast anew, as range images.
"""

import struct
import zlib
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import feather, parquet
from scipy.spatial.transform import Rotation
from writers import copy_file

from roadvggt.core.poses import rigid
from roadvggt.demo.scene import Scene

_ARGOVERSE_EPOCH_S = 315966253
_ARGOVERSE_CAMERA = "ring_front_center"
_EGO_FROM_AXLE = rigid(None, (0, 0, 0.33))

WAYMO_EPOCH_S = 1553735853
_WAYMO_FROM_OPENCV = rigid([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
_FRAME_S = 0.1
_LEFT_TO_RIGHT = 2
_LINE_EXPOSURE_S = 0.003
_POSE_BEFORE_PICTURE_S = 0.004
_VELOCITY = np.array([12.0, -9, 0.5])
_TURN_RATE = np.array([0.1, 0.2, -0.5])
"""In the world's axes, as Waymo gives them. They are not the demo's, as they only carry a pose to its picture."""
_FRONT_CAMERA = 1
_TOP_LIDAR = 1
_EGO_FROM_TOP = rigid(Rotation.from_euler("z", 148, degrees=True).as_matrix(), (1.43, 0, 2.18))
_BEAMS = np.radians(np.linspace(-25, 2, 32) + np.linspace(0, 1, 32) ** 2)
"""Unevenly spaced, so that a reader must use the list and not only its ends."""
_COLUMNS = 900
_REACH_M = 60
_NO_RETURN = -1
_ROW_GROUP_SIZE = 3
"""Fewer than the frames, so that a reader must find the right group."""

# How a protocol buffer's field is encoded.
_VARINT = 0
_EIGHT_BYTES = 1
_WITH_LENGTH = 2
_FOUR_BYTES = 5


def _write_feather(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    feather.write_feather(pa.Table.from_pylist(rows), path)


def _argoverse_pose(pose):
    qx, qy, qz, qw = Rotation.from_matrix(pose[:3, :3]).as_quat()
    x, y, z = pose[:3, 3]
    return {"qw": qw, "qx": qx, "qy": qy, "qz": qz, "tx_m": x, "ty_m": y, "tz_m": z}


def write_argoverse(log, root):
    folder = root / "val/7fab"
    poses = []
    for frame in log.frames:
        stamp_ns = round(1e9 * (_ARGOVERSE_EPOCH_S + frame.time_s))
        poses.append({"timestamp_ns": stamp_ns, **_argoverse_pose(frame.world_from_ego @ _EGO_FROM_AXLE)})
        ego_points, _ = frame.ego_points(frame.sweeps[0])
        points = [{"x": x, "y": y, "z": z} for x, y, z in ego_points - _EGO_FROM_AXLE[:3, 3]]
        _write_feather(folder / f"sensors/lidar/{stamp_ns}.feather", points)
        copy_file(frame.views[0].loader.file, folder / f"sensors/cameras/{_ARGOVERSE_CAMERA}/{stamp_ns}.jpg")
        copy_file(frame.views[0].labels, folder / f"sensors/cameras/seg_{_ARGOVERSE_CAMERA}/{stamp_ns}.png")
    _write_feather(folder / "city_SE3_egovehicle.feather", poses)
    _write_argoverse_calibration(folder / "calibration", log.frames[-1])
    return root


def _write_argoverse_calibration(folder, frame):
    view = frame.views[0]
    (fx, _, cx), (_, fy, cy), _ = view.intrinsics
    width, height = view.size
    intrinsics = {
        "sensor_name": _ARGOVERSE_CAMERA,
        "fx_px": fx,
        "fy_px": fy,
        "cx_px": cx,
        "cy_px": cy,
        "k1": -0.24,  # to be ignored, as the pictures are already undistorted
        "width_px": width,
        "height_px": height,
    }
    axle_from_camera = np.linalg.solve(frame.world_from_ego @ _EGO_FROM_AXLE, view.world_from_camera)
    mounting = {"sensor_name": _ARGOVERSE_CAMERA, **_argoverse_pose(axle_from_camera)}
    _write_feather(folder / "intrinsics.feather", [intrinsics])
    _write_feather(folder / "egovehicle_SE3_sensor.feather", [mounting])


class _RangeImages(NamedTuple):
    ranges: np.ndarray
    """[beams,columns,4], with metres in the first channel."""
    pixel_poses: np.ndarray
    """[beams,columns,6] the car's roll, pitch, yaw, x, y and z."""


def _cast_range_images(frame, street):
    """The car moves on after each quarter of the columns, so a reader must use each pixel's own pose."""
    ranges = np.full((len(_BEAMS), _COLUMNS, 4), _NO_RETURN, np.float32)
    pixel_poses = np.zeros((len(_BEAMS), _COLUMNS, 6), np.float32)
    for columns in np.split(np.arange(_COLUMNS), 4):
        ahead_m = columns[0] / _COLUMNS - 0.4
        world_from_ego = frame.world_from_ego @ rigid(None, (ahead_m, 0, 0.0))
        clockwise_from_rear = np.pi - (columns + 0.5) * 2 * np.pi / _COLUMNS
        azimuth, inclination = np.meshgrid(clockwise_from_rear, _BEAMS[::-1])
        level = np.cos(inclination)
        ego_rays = [np.cos(azimuth) * level, np.sin(azimuth) * level, np.sin(inclination)]
        rays = np.tensordot(world_from_ego[:3, :3], ego_rays, 1).astype(np.float32)
        eye = (world_from_ego @ _EGO_FROM_TOP)[:3, 3]
        distances = Scene((street,)).cast(eye, rays).distances
        angles = Rotation.from_matrix(world_from_ego[:3, :3]).as_euler("xyz")
        ranges[:, columns, 0] = np.where(distances < _REACH_M, distances, _NO_RETURN)
        pixel_poses[:, columns] = (*angles, *world_from_ego[:3, 3])
    return _RangeImages(ranges, pixel_poses)


def _waymo_intrinsic(view):
    """By Waymo's names, in its order."""
    (fx, _, cx), (_, fy, cy), _ = view.intrinsics
    return {"f_u": fx, "f_v": fy, "c_u": cx, "c_v": cy, "k1": 0.0, "k2": 0.0, "p1": 0.0, "p2": 0.0, "k3": 0.0}


def _waymo_extrinsic(frame):
    return np.linalg.solve(frame.world_from_ego, frame.views[0].world_from_camera @ _WAYMO_FROM_OPENCV.T)


def _waymo_stamp_us(frame):
    """A frame is stamped at its start, and posed at its middle."""
    return round(1e6 * (WAYMO_EPOCH_S + frame.time_s)) - round(1e6 * _FRAME_S / 2)


class _Exposure(NamedTuple):
    pose: np.ndarray
    pose_timestamp: float
    trigger_time: float
    readout_done_time: float


def _waymo_exposure(frame, readout_s):
    """The picture's middle is at the frame's time, and its pose is given for a moment earlier."""
    middle_s = WAYMO_EPOCH_S + frame.time_s
    half_s = (readout_s + _LINE_EXPOSURE_S) / 2
    turn_back = Rotation.from_rotvec(-_POSE_BEFORE_PICTURE_S * _TURN_RATE).as_matrix()
    pose = rigid(turn_back @ frame.world_from_ego[:3, :3], frame.position - _POSE_BEFORE_PICTURE_S * _VELOCITY)
    return _Exposure(pose, middle_s - _POSE_BEFORE_PICTURE_S, middle_s - half_s, middle_s + half_s)


def _varint(number):
    """Seven bits a byte, with the top bit set where another follows."""
    if number < 128:
        return bytes([number])
    return bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, value):
    """A protocol buffer's field: bytes or a message, an integer, or any number of doubles. A message is their sum."""
    if isinstance(value, bytes):
        return _varint(number << 3 | _WITH_LENGTH) + _varint(len(value)) + value
    if isinstance(value, int):
        return _varint(number << 3 | _VARINT) + _varint(value)
    return b"".join(_varint(number << 3 | _EIGHT_BYTES) + struct.pack("<d", x) for x in np.ravel(value))


def _transform_message(pose):
    return _field(1, pose)


def _compressed_matrix(array):
    shape = b"".join(_field(1, count) for count in array.shape)
    return zlib.compress(_field(1, array.tobytes()) + _field(2, shape))


def _velocity_message():
    """The linear part is in floats, and the angular in doubles."""
    linear = [_varint(number << 3 | _FOUR_BYTES) + struct.pack("<f", x) for number, x in enumerate(_VELOCITY, 1)]
    angular = [_field(number, x) for number, x in enumerate(_TURN_RATE, 4)]
    return b"".join(linear + angular)


def _image_message(frame, readout_s):
    exposure = _waymo_exposure(frame, readout_s)
    return (
        _field(1, _FRONT_CAMERA)
        + _field(2, frame.views[0].loader.file.read_bytes())
        + _field(3, _transform_message(exposure.pose))
        + _field(4, _velocity_message())
        + _field(5, exposure.pose_timestamp)
        + _field(6, _LINE_EXPOSURE_S)
        + _field(7, exposure.trigger_time)
        + _field(8, exposure.readout_done_time)
    )


def _context_message(frame):
    view = frame.views[0]
    width, height = view.size
    camera = (
        _field(1, _FRONT_CAMERA)
        + _field(2, list(_waymo_intrinsic(view).values()))
        + _field(3, _transform_message(_waymo_extrinsic(frame)))
        + _field(4, width)
        + _field(5, height)
        + _field(6, _LEFT_TO_RIGHT)
    )
    laser = _field(1, _TOP_LIDAR) + _field(2, _BEAMS) + _field(5, _transform_message(_EGO_FROM_TOP))
    return _field(1, b"name") + _field(2, camera) + _field(3, laser)


def _frame_message(frame, street, readout_s):
    pose = _transform_message(frame.world_from_ego)
    ranges, pixel_poses = _cast_range_images(frame, street)
    first_return = _field(2, _compressed_matrix(ranges)) + _field(4, _compressed_matrix(pixel_poses))
    laser = _field(1, _TOP_LIDAR) + _field(2, first_return)
    return (
        _field(1, _context_message(frame))
        + _field(2, _waymo_stamp_us(frame))
        + _field(3, pose)
        + _field(4, _image_message(frame, readout_s))
        + _field(5, laser)
    )


def write_waymo_v1(log, root, street, readout_s=0):
    path = root / "segment-1.tfrecord"
    checksum = bytes(4)  # the reader does not check them
    with path.open("wb") as file:
        for frame in log.frames:
            record = _frame_message(frame, street, readout_s)
            file.write(struct.pack("<Q", len(record)) + checksum + record + checksum)
    return path


def _waymo_row(component, keys, fields):
    key_columns = {f"key.{name}": value for name, value in keys.items()}
    return key_columns | {f"[{component}Component].{name}": value for name, value in fields.items()}


def _waymo_frame_rows(frame, street, readout_s):
    """By their tables' names."""
    frame_key = {"frame_timestamp_micros": _waymo_stamp_us(frame)}
    pose = frame.world_from_ego.ravel()
    exposure = _waymo_exposure(frame, readout_s)
    picture = {
        "image": frame.views[0].loader.file.read_bytes(),
        "pose.transform": exposure.pose.ravel(),
        "pose_timestamp": exposure.pose_timestamp,
        "rolling_shutter_params.shutter": _LINE_EXPOSURE_S,
        "rolling_shutter_params.camera_trigger_time": exposure.trigger_time,
        "rolling_shutter_params.camera_readout_done_time": exposure.readout_done_time,
    }
    for axis, linear, angular in zip("xyz", _VELOCITY, _TURN_RATE, strict=True):
        picture[f"velocity.linear_velocity.{axis}"] = linear
        picture[f"velocity.angular_velocity.{axis}"] = angular

    def range_image_row(component, image):
        fields = {"range_image_return1.values": image.ravel(), "range_image_return1.shape": image.shape}
        return _waymo_row(component, frame_key | {"laser_name": _TOP_LIDAR}, fields)

    ranges, pixel_poses = _cast_range_images(frame, street)
    return {
        "vehicle_pose": _waymo_row("VehiclePose", frame_key, {"world_from_vehicle.transform": pose}),
        "camera_image": _waymo_row("CameraImage", frame_key | {"camera_name": _FRONT_CAMERA}, picture),
        "lidar": range_image_row("LiDAR", ranges),
        "lidar_pose": range_image_row("LiDARPose", pixel_poses),
    }


def _waymo_calibration_rows(frame):
    """By their tables' names."""
    view = frame.views[0]
    width, height = view.size
    camera = {"extrinsic.transform": _waymo_extrinsic(frame).ravel(), "width": width, "height": height}
    camera |= {f"intrinsic.{name}": value for name, value in _waymo_intrinsic(view).items()}
    camera["rolling_shutter_direction"] = _LEFT_TO_RIGHT
    lidar = {
        "extrinsic.transform": _EGO_FROM_TOP.ravel(),
        "beam_inclination.values": _BEAMS,
        "beam_inclination.min": -0.3,
        "beam_inclination.max": 0.04,
    }
    return {
        "camera_calibration": _waymo_row("CameraCalibration", {"camera_name": _FRONT_CAMERA}, camera),
        "lidar_calibration": _waymo_row("LiDARCalibration", {"laser_name": _TOP_LIDAR}, lidar),
    }


def write_waymo_v2(log, root, street, readout_s=0):
    tables = defaultdict(list)
    for frame in log.frames:
        for name, row in _waymo_frame_rows(frame, street, readout_s).items():
            tables[name].append(row)
    for name, row in _waymo_calibration_rows(log.frames[-1]).items():
        tables[name].append(row)
    for name, rows in tables.items():
        path = root / "training" / name / "123.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        parquet.write_table(pa.Table.from_pylist(rows), path, row_group_size=_ROW_GROUP_SIZE)
    return root
