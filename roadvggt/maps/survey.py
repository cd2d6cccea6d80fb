"""What a map keeps of the drive that it was made from: the rows of `poses.json` and `trajectory.json`."""

from typing import Annotated

import msgspec

from roadvggt.core.agreement import Agreement

_Four = msgspec.Meta(min_length=4, max_length=4)
Matrix = Annotated[list[Annotated[list[float], _Four]], _Four]
"""A [4,4] pose."""

RETURN_CELLS = 52
"""Along each side of the raster that says where a frame's returns met the ground."""
_RETURN_BYTES = RETURN_CELLS**2 // 8
ReturnCells = Annotated[bytes, msgspec.Meta(min_length=_RETURN_BYTES, max_length=_RETURN_BYTES)]
"""That raster, as `measured_ground` packs it."""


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
    return_cells: ReturnCells | None = None
    """Of a sweep: where its frame's returns met the ground."""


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
    agreement: Agreement = msgspec.field(default_factory=Agreement)

    def without_left_out(self) -> "Survey":
        """With only the pictures and sweeps that are in the map. The trajectory stays whole."""
        left_out = self.agreement.left_out_frames
        return msgspec.structs.replace(self, poses=[pose for pose in self.poses if pose.frame not in left_out])

    @property
    def pictures(self) -> list[SensorPose]:
        """The poses of the pictures alone. A prediction's are in the order of its dense Gaussians' view numbers."""
        return [pose for pose in self.poses if pose.camera is not None]
