"""A drive's dense Gaussians with all that was learned on the way, and their form in the cache."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from roadvggt.fusion.dense import Chunk, DenseCache
from roadvggt.logs.log import Frame
from roadvggt.runtime.work_folder import WorkFolder

_Four = msgspec.Meta(min_length=4, max_length=4)
Matrix = Annotated[list[Annotated[list[float], _Four]], _Four]


class Pose(msgspec.Struct, omit_defaults=True):
    """A picture or sweep as it was used. Only pictures have a camera, intrinsics and a size."""

    file: str
    world_from_sensor: Matrix
    frame: int
    time_s: float
    camera: str | None = None
    intrinsics: list[list[float]] | None = None
    size: tuple[int, int] | None = None


class Survey(msgspec.Struct):
    """What a map keeps of the drive that it was made from."""

    poses: list[Pose]
    trajectory: list[list[list[float]]]
    """Each frame's world_from_ego."""
    times_s: list[float]
    models: dict[str, str]
    warnings: list[str]
    timings: dict[str, float]

    @property
    def pictures(self) -> list[Pose]:
        """In the order of the dense Gaussians' view numbers."""
        return [pose for pose in self.poses if pose.camera is not None]


class _Index(msgspec.Struct):
    survey: Survey
    chunks: int
    origin: tuple[float, float, float]
    gains: list[list[float]]


@dataclass(frozen=True, eq=False)
class Prediction:
    cache: DenseCache
    survey: Survey
    lease: WorkFolder | None = field(default=None, repr=False)
    """The chunks' files stay on the disk for as long as this is kept."""

    def save_index(self, folder: Path) -> None:
        """Complete a folder that holds the chunks at their `chunk_path`."""
        assert self.cache.gains is not None
        index = _Index(self.survey, len(self.cache.chunks), self.cache.origin, self.cache.gains.tolist())
        (folder / "index.json").write_bytes(msgspec.json.encode(index))

    @classmethod
    def open(cls, folder: Path) -> "Prediction":
        index = msgspec.json.decode((folder / "index.json").read_bytes(), type=_Index)
        finished = (folder / "index.json").stat().st_mtime_ns
        if any(path.stat().st_mtime_ns > finished for path in folder.iterdir()):  # the kernels trust what they read
            raise ValueError(f"{folder} was changed after it was written")
        chunks = tuple(Chunk.open(chunk_path(folder, i)) for i in range(index.chunks))
        return cls(DenseCache(chunks, index.origin, np.array(index.gains)), index.survey)


def chunk_path(folder: Path, number: int) -> Path:
    return folder / f"chunk-{number:05}.bin"


def survey_poses(frames: list[Frame], root: Path, sizes: dict[Path, tuple[int, int]], broken: set[Path]) -> list[Pose]:
    poses = []
    for k, frame in enumerate(frames):
        for v in frame.views:
            file, pose = v.path.relative_to(root).as_posix(), v.world_from_camera.tolist()
            poses.append(Pose(file, pose, k, v.time_s, v.camera, v.intrinsics.tolist(), sizes[v.path]))
        sweeps = [sweep for sweep in frame.sweeps if sweep.path not in broken]
        poses += [Pose(s.path.relative_to(root).as_posix(), s.world_from_lidar.tolist(), k, s.time_s) for s in sweeps]
    return poses
