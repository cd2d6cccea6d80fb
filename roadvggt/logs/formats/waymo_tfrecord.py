"""Waymo v1's container, read without TensorFlow: TFRecord files, and the protocol buffers in them."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

_LENGTH = struct.Struct("<Q")
_CHECKSUM_BYTES = 4
_MAX_BYTES = 256 << 20
"""Of a record or an unpacked matrix: far more than a frame needs, but a damaged length cannot use up the memory."""

_SCHEMA = {
    "Transform": "transform 1 double*",
    "Shape": "dims 1 int32*",
    "Matrix": "data 1 float*, shape 2 Shape",
    "Velocity": "x 1 float, y 2 float, z 3 float, about_x 4 double, about_y 5 double, about_z 6 double",
    "CameraCalibration": (
        "name 1 int32, intrinsic 2 double*, extrinsic 3 Transform, width 4 int32, height 5 int32, readout 6 int32"
    ),
    "LaserCalibration": "name 1 int32, beams 2 double*, lowest 3 double, highest 4 double, extrinsic 5 Transform",
    "Context": "cameras 2 CameraCalibration*, lasers 3 LaserCalibration*",
    "Image": (
        "name 1 int32, image 2 bytes, pose 3 Transform, velocity 4 Velocity, pose_timestamp 5 double,"
        "shutter 6 double, trigger_time 7 double, readout_done_time 8 double"
    ),
    "RangeImage": "ranges 2 bytes, poses 4 bytes",
    "Laser": "name 1 int32, first_return 2 RangeImage",
    "Frame": "context 1 Context, timestamp_micros 2 int64, pose 3 Transform, images 4 Image*, lasers 5 Laser*",
}
"""The fields of Waymo's dataset.proto that we read: name, number, type, and * where it repeats."""


@dataclass(frozen=True)
class Record:
    """The bytes of one frame in a TFRecord file."""

    path: Path
    offset: int
    length: int

    def read_frame(self) -> Any:
        """Its `Frame` message. A damaged one raises ValueError."""
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return _parse("Frame", file.read(self.length))


def find_records(path: Path, warnings: list[str]) -> Iterator[Record]:
    """Those before any damage. Each is stored as its length, a checksum, its bytes and another checksum."""
    file_bytes = path.stat().st_size
    start = 0
    with path.open("rb") as file:
        while start < file_bytes:
            file.seek(start)
            (length,) = _LENGTH.unpack(file.read(_LENGTH.size).ljust(_LENGTH.size, b"\xff"))  # cut short: too long
            offset = start + _LENGTH.size + _CHECKSUM_BYTES
            end = offset + length + _CHECKSUM_BYTES
            if not 0 < length <= _MAX_BYTES or end > file_bytes:
                warnings.append(f"{path}: is cut short or damaged after byte {start:,}. The rest is left out.")
                return
            yield Record(path, offset, length)
            start = end


def unpack_matrix(compressed: bytes) -> np.ndarray:
    """[H,W,C] float32, from a compressed `Matrix` message. A damaged one raises ValueError."""
    try:
        content = zlib.decompressobj().decompress(compressed, _MAX_BYTES)
    except zlib.error as error:
        raise ValueError("it is damaged") from error
    message = _parse("Matrix", content)
    return np.array(message.data, np.float32).reshape(*message.shape.dims)


def _parse(name: str, content: bytes) -> Any:
    from google.protobuf.message import DecodeError

    try:
        return _message_classes()[name].FromString(content)
    except DecodeError as error:
        raise ValueError("it is damaged") from error


@cache
def _message_classes() -> dict[str, Any]:
    """A class for each message of `_SCHEMA`. protobuf is imported on first use, as only this format needs it."""
    from google.protobuf import descriptor_pb2, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="waymo.proto")
    for message_name, fields in _SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for field in fields.split(","):
            name, number, kind = field.split()
            label = "LABEL_REPEATED" if kind.endswith("*") else "LABEL_OPTIONAL"
            kind = kind.rstrip("*")
            if kind in _SCHEMA:
                message.field.add(name=name, number=int(number), label=label, type_name=f".{kind}")
            else:
                message.field.add(name=name, number=int(number), label=label, type=f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([file])
