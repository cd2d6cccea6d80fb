"""Waymo Open Dataset v1: a TFRecord file of protocol buffers for each segment, read without TensorFlow."""

import struct
import zlib
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.core.pictures import files_in
from roadvggt.logs.formats.waymo import TOP_LIDAR, CameraCalibration, LidarCalibration, matrix, top_sweep
from roadvggt.logs.log import Frame, Log
from roadvggt.logs.reader import ReadOptions, Scenes

DESCRIPTION = "Waymo v1 (*.tfrecord)"
MARK = "*.tfrecord"
IS_ONE_FILE = True

_MAX_BYTES = 256 << 20
# The fields of dataset.proto that we read: name, number, type, and * where it repeats.
_SCHEMA = {
    "Transform": "transform 1 double*",
    "Shape": "dims 1 int32*",
    "Matrix": "data 1 float*, shape 2 Shape",
    "CameraCalibration": "name 1 int32, intrinsic 2 double*, extrinsic 3 Transform, width 4 int32, height 5 int32",
    "LaserCalibration": "name 1 int32, beams 2 double*, lowest 3 double, highest 4 double, extrinsic 5 Transform",
    "Context": "cameras 2 CameraCalibration*, lasers 3 LaserCalibration*",
    "Image": "name 1 int32, image 2 bytes, pose 3 Transform, pose_timestamp 5 double",
    "RangeImage": "ranges 2 bytes, poses 4 bytes",
    "Laser": "name 1 int32, first_return 2 RangeImage",
    "Frame": "context 1 Context, timestamp_micros 2 int64, pose 3 Transform, images 4 Image*, lasers 5 Laser*",
}


@cache
def _messages() -> dict[str, Any]:
    from google.protobuf import descriptor_pb2, message_factory

    file, kinds = descriptor_pb2.FileDescriptorProto(name="waymo.proto"), descriptor_pb2.FieldDescriptorProto
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for field, number, kind in map(str.split, fields.split(",")):
            label, kind = kinds.LABEL_REPEATED if kind.endswith("*") else kinds.LABEL_OPTIONAL, kind.rstrip("*")
            own = {"type_name": f".{kind}"} if kind in _SCHEMA else {"type": f"TYPE_{kind.upper()}"}
            message.field.add(name=field, number=int(number), label=label, **own)
    return message_factory.GetMessages([file])


def _parsed(name: str, content: bytes) -> Any:
    from google.protobuf.message import DecodeError

    try:
        return _messages()[name].FromString(content)
    except DecodeError as error:
        raise ValueError("it is damaged") from error


def scenes(path: Path) -> Scenes:
    files = [path] if path.suffix.lower() == ".tfrecord" and path.is_file() else files_in(path, (".tfrecord",))
    return {file.stem: partial(_read, file) for file in files}


def _records(path: Path, warnings: list[str]) -> Iterator[tuple[int, int]]:
    """Each record is its length, a checksum, its bytes and another checksum."""
    offset, size = 0, path.stat().st_size
    with path.open("rb") as file:
        while offset < size:
            file.seek(offset)
            (length,) = struct.unpack("<Q", file.read(8).ljust(8, b"\xff"))
            if length > min(size - offset - 16, _MAX_BYTES) or not length:
                warnings.append(f"{path}: is cut short or damaged after byte {offset:,}. The rest is left out.")
                return
            yield offset + 12, length
            offset += 16 + length


def _frame(path: Path, record: tuple[int, int]) -> Any:
    with path.open("rb") as file:
        file.seek(record[0])
        return _parsed("Frame", file.read(record[1]))


def _matrix(compressed: bytes) -> np.ndarray:
    try:
        message = _parsed("Matrix", zlib.decompressobj().decompress(compressed, _MAX_BYTES))
    except zlib.error as error:
        raise ValueError("it is damaged") from error
    return np.array(message.data, np.float32).reshape(*message.shape.dims)


def _jpeg(path: Path, record: tuple[int, int], index: int) -> bytes:
    return _frame(path, record).images[index].image


def _points(path: Path, record: tuple[int, int], index: int, lidar: LidarCalibration) -> np.ndarray:
    frame = _frame(path, record)
    image = frame.lasers[index].first_return
    return lidar.points(
        _matrix(image.ranges), _matrix(image.poses) if image.poses else None, matrix(frame.pose.transform)
    )


def _converted(path: Path, record: tuple[int, int]) -> Frame:
    frame = _frame(path, record)
    stamp, ego = frame.timestamp_micros, matrix(frame.pose.transform)
    cameras = {
        c.name: CameraCalibration(c.name, list(c.intrinsic), list(c.extrinsic.transform), (c.width, c.height))
        for c in frame.context.cameras
    }
    views = [
        cameras[image.name].view(
            path.parent,
            path,
            stamp,
            image.pose_timestamp or stamp / 1e6,
            image.pose.transform or frame.pose.transform,
            partial(_jpeg, path, record, i),
        )
        for i, image in enumerate(frame.images)
    ]
    sweeps = []
    for i, laser in enumerate(frame.lasers):
        if laser.name == TOP_LIDAR and laser.first_return.ranges:
            own = {c.name: c for c in frame.context.lasers}[TOP_LIDAR]
            lidar = LidarCalibration(matrix(own.extrinsic.transform), list(own.beams), (own.lowest, own.highest))
            decode = partial(_points, path, record, i, lidar)
            sweeps.append(top_sweep(path.parent, path, stamp, ego @ lidar.ego_from_lidar, decode))
    return Frame(stamp / 1e6, ego, tuple(views), tuple(sweeps))


def _read(path: Path, _options: ReadOptions) -> Log:
    frames, warnings = [], list[str]()
    try:
        for number, record in enumerate(_records(path, warnings)):
            try:
                frames.append(_converted(path, record))
            except (ValueError, KeyError):
                warnings.append(f"{path}: record {number} is not a whole Waymo frame, and is left out.")
    except OSError as error:
        raise RoadError(f"{path}: cannot be read ({error.strerror}).") from error
    return Log(path.parent, "waymo-v1", path.stem, frames, warnings=warnings)
