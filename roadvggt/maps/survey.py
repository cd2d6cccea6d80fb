"""What a map keeps of the drive that it was made from: the rows of `poses.json` and `trajectory.json`."""

from typing import Annotated

import msgspec

_Four = msgspec.Meta(min_length=4, max_length=4)
Matrix = Annotated[list[Annotated[list[float], _Four]], _Four]
"""A [4,4] pose."""


class SensorPose(msgspec.Struct, omit_defaults=True):
    """A row of `poses.json`: a picture or sweep as it was used. Only pictures have a camera, intrinsics and a size."""

    file: str
    """The id that the log gives it."""
    world_from_sensor: Matrix
    frame: int
    """Its index in the trajectory."""
    time_s: float
    camera: str | None = None
    intrinsics: list[list[float]] | None = None
    """[3,3]."""
    size: tuple[int, int] | None = None
    """Width and height in pixels."""


class TrajectoryRow(msgspec.Struct):
    """A row of `trajectory.json`: the car at one frame."""

    time_s: float
    world_from_ego: Matrix


class Survey(msgspec.Struct, kw_only=True):
    """The refined drive, in the world, and what was used and noticed in making its map."""

    poses: list[SensorPose]
    trajectory: list[Matrix]
    """Each frame's world_from_ego."""
    times_s: list[float]
    """Each frame's time."""
    models: dict[str, str]
    warnings: list[str]
    timings: dict[str, float]
    """Seconds, by stage."""

    @property
    def pictures(self) -> list[SensorPose]:
        """The poses of the pictures alone, in the order of the dense Gaussians' view numbers."""
        return [pose for pose in self.poses if pose.camera is not None]
