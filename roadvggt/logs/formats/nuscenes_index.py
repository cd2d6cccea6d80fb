"""nuScenes' two large tables, split by scene once and kept in the cache.

A full split has 2.6 million rows in each, so their rows are hidden from the garbage collector (`gc=False`).
"""

import mmap
import re
from codecs import BOM_UTF8
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

import msgspec
import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.core.poses import from_wxyz
from roadvggt.runtime.cache import Cache
from roadvggt.runtime.fingerprint import fingerprint

_US_PER_S = 1e6
_NOT_FINITE = re.compile(rb'(?<=[\[:,\s])("?)-?(?:NaN|nan|Infinity)\1(?=\s*[,\]}])')
"""A number that JSON has no form for, as Python and others write it all the same."""

Numbers = list[float | None] | None
"""As a table has them. Those that are missing cost only their row."""


class PoseRow(msgspec.Struct, gc=False):
    """A row of `ego_pose`, or the same fields of `calibrated_sensor`."""

    token: str
    translation: Numbers
    rotation: Numbers
    """wxyz."""

    def matrix(self) -> np.ndarray:
        """[4,4], with NaN if a number is missing."""
        return from_wxyz(as_array(self.rotation, 4), as_array(self.translation, 3))


def as_array(numbers: Numbers, count: int) -> np.ndarray:
    """[count], with NaN for what is missing."""
    return np.array(numbers, float) if numbers and len(numbers) == count else np.full(count, np.nan)


class SampleData(msgspec.Struct, gc=False):
    """A row of `sample_data`: one picture or sweep."""

    sample_token: str
    ego_pose_token: str | None
    calibrated_sensor_token: str
    timestamp: float | None
    """Microseconds."""
    is_key_frame: bool
    filename: str
    width: float | None = None
    height: float | None = None

    @property
    def time_s(self) -> float:
        return np.nan if self.timestamp is None else self.timestamp / _US_PER_S


class SceneRows(NamedTuple):
    """One scene's part of the two large tables."""

    sample_data: list[SampleData]
    ego_poses: list[PoseRow]


class _Sample(msgspec.Struct):
    token: str
    scene_token: str


def read_scene_rows(tables: Path, scene_token: str, calibration_tokens: set[str], cache: Cache) -> SceneRows:
    """A scene's rows for these calibrated sensors. The index is a ZIP archive with a member for each scene."""

    def read(path: Path) -> SceneRows:
        member = fingerprint(scene_token)
        with ZipFile(path) as archive:
            if member not in archive.namelist():
                return SceneRows([], [])
            return msgspec.msgpack.decode(archive.read(member), type=SceneRows)

    def write(path: Path) -> None:
        with ZipFile(path, "w") as archive:
            for token, rows in _split_by_scene(tables, calibration_tokens).items():
                archive.writestr(fingerprint(token), msgspec.msgpack.encode(rows))

    inputs = (sorted(tables.glob("*.json")), sorted(calibration_tokens))
    return cache.cached_file("nuscenes", inputs, read, write)


def _split_by_scene(tables: Path, calibration_tokens: set[str]) -> dict[str, SceneRows]:
    """By each scene's token."""
    scene_of_sample = {sample.token: sample.scene_token for sample in read_table(tables / "sample.json", _Sample)}
    scenes = {token: SceneRows([], []) for token in scene_of_sample.values()}

    scene_of_pose = {}
    for row in read_table(tables / "sample_data.json", SampleData):
        if row.calibrated_sensor_token in calibration_tokens and row.sample_token in scene_of_sample:
            scene = scenes[scene_of_sample[row.sample_token]]
            scene.sample_data.append(row)
            scene_of_pose[row.ego_pose_token] = scene
    for pose in read_table(tables / "ego_pose.json", PoseRow):
        if pose.token in scene_of_pose:
            scene_of_pose[pose.token].ego_poses.append(pose)
    return scenes


def read_table(path: Path, row_type: Any) -> list[Any]:
    """A NaN is read as None. The file is mapped, so that the text of a sound one is never copied into memory."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            try:
                return msgspec.json.decode(content, type=list[row_type])
            except msgspec.DecodeError:
                mended = _NOT_FINITE.sub(b"null", content).removeprefix(BOM_UTF8)
                return msgspec.json.decode(mended, type=list[row_type])
    except (OSError, ValueError) as error:
        raise RoadError(f"{path}: cannot be read ({error}).") from error
