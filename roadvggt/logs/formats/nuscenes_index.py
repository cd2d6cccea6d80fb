"""nuScenes' two large tables, split by scene once and kept in the cache. A full split has 2.6 million rows in each."""

import mmap
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import msgspec

from roadvggt.core.errors import RoadError
from roadvggt.core.files import read_json
from roadvggt.runtime.cache import Cache
from roadvggt.runtime.fingerprint import fingerprint


class Pose(msgspec.Struct, gc=False):
    token: str
    translation: tuple[float, float, float]
    rotation: tuple[float, float, float, float]


class Data(msgspec.Struct, gc=False):
    sample_token: str
    ego_pose_token: str
    calibrated_sensor_token: str
    timestamp: int
    is_key_frame: bool
    filename: str
    width: int = 0
    height: int = 0


class _Sample(msgspec.Struct):
    token: str
    scene_token: str


def _large(path: Path, row: Any) -> list[Any]:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return msgspec.json.decode(content, type=list[row])
    except (OSError, ValueError) as error:
        raise RoadError(f"{path}: cannot be read ({error}).") from error


def _split(tables: Path, mountings: set[str]) -> dict[str, tuple[list[Data], list[Pose]]]:
    scene_of = {sample.token: sample.scene_token for sample in read_json(tables / "sample.json", list[_Sample])}
    scenes = {token: (list[Data](), list[Pose]()) for token in scene_of.values()}
    wanted = {}
    for row in _large(tables / "sample_data.json", Data):
        if row.calibrated_sensor_token in mountings and row.sample_token in scene_of:
            rows, wanted[row.ego_pose_token] = scenes[scene_of[row.sample_token]]
            rows.append(row)
    for pose in _large(tables / "ego_pose.json", Pose):
        if (poses := wanted.get(pose.token)) is not None:
            poses.append(pose)
    return scenes


def rows_of(tables: Path, scene_token: str, mountings: set[str], cache: Cache) -> tuple[list[Data], list[Pose]]:
    """A scene's rows of `sample_data` for these mountings, and their rows of `ego_pose`."""

    def read(path: Path) -> tuple[list[Data], list[Pose]]:
        with ZipFile(path) as archive:
            if fingerprint(scene_token) not in archive.namelist():
                return [], []
            content = archive.read(fingerprint(scene_token))
        return msgspec.msgpack.decode(content, type=tuple[list[Data], list[Pose]])

    def write(path: Path) -> None:
        with ZipFile(path, "w") as archive:
            for token, rows in _split(tables, mountings).items():
                archive.writestr(fingerprint(token), msgspec.msgpack.encode(rows))

    return cache.cached_file("nuscenes", (sorted(tables.glob("*.json")), sorted(mountings)), read, write)
