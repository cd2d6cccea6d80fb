"""What the stages pass to one another: a drive as it was logged, and then what has been solved for it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from roadvggt.calibrate.exposure.consensus import Consensus
from roadvggt.calibrate.poses.noise import PoseNoise
from roadvggt.core.errors import RoadError
from roadvggt.core.poses import Origin, local_from_world
from roadvggt.core.settings import PredictionSettings
from roadvggt.fusion.dense import MAX_VIEWS
from roadvggt.geometry.ground import Ground
from roadvggt.geometry.rim import Rim
from roadvggt.geometry.sources.lidar import LidarGround, LidarReturns
from roadvggt.geometry.sources.omnivggt import OmniVggtGround
from roadvggt.geometry.sources.plane import PlaneGround
from roadvggt.geometry.sources.protocol import GroundSource
from roadvggt.logs.log import Frame, Log
from roadvggt.pipeline.models import Models
from roadvggt.runtime.context import Runtime
from roadvggt.semantics.atlas import LabelAtlas

_ORIGIN_STEP_M = 100
"""The local origin is a round number, which users can add in their heads."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Drive:
    """What every stage is given. Poses and points are relative to `origin`, even where their names say `world`."""

    log: Log
    """Its own poses alone are still in the world, so stages take `logged_frames`."""
    settings: PredictionSettings
    models: Models
    runtime: Runtime
    origin: Origin
    logged_frames: list[Frame]
    """The log's frames, moved to the origin. Noise and the clock may be mended, but nothing is refined."""
    lidar: LidarReturns
    ground_source: GroundSource
    withheld: frozenset[int]
    """The indices of frames that are posed, but add nothing to the ground or the map, so that they can test it."""
    noise: PoseNoise | None = None
    """Of the log's own poses, if it was so large that they were steadied."""

    @property
    def assumes_ground(self) -> bool:
        """Whether nothing measures the ground, so that it is taken to be the plane of the wheels."""
        return not self.models.omnivggt_weights and not any(frame.sweeps for frame in self.logged_frames)

    def with_frames(self, frames: list[Frame]) -> "Drive":
        """As if the log had held these frames, whose sweeps are read afresh."""
        lidar = LidarReturns(frames, self.runtime.report)
        ground_source = _choose_ground_source(frames, lidar, self.models, self.runtime)
        return replace(self, logged_frames=frames, lidar=lidar, ground_source=ground_source)


class UsedView(NamedTuple):
    """A picture that could be read. Stages know it by its number, which is its place among all of them."""

    frame_index: int
    id: str
    camera: str
    size: tuple[int, int]
    """Its width and height."""

    def pose_in(self, frames: list[Frame]) -> np.ndarray:
        """[4,4] its world_from_camera among these frames."""
        return frames[self.frame_index].view(self.id).world_from_camera


class Geometry(NamedTuple):
    """Poses, and the ground that was fitted under them."""

    frames: list[Frame]
    ground: Ground


class Appearance(NamedTuple):
    """What makes the views agree in colour, and where they give out."""

    log_gains: np.ndarray
    """[views,3] to add to each view's log colours."""
    consensus: Consensus
    rim: Rim


Atlases = dict[int, LabelAtlas]
"""The tidied classes of each stretch of ground that has any."""


def open_drive(
    log: Log, settings: PredictionSettings, models: Models, runtime: Runtime, withheld: frozenset[int] = frozenset()
) -> Drive:
    """Move a log to a local origin, and choose where its ground comes from. Nothing is read yet."""
    if len(log.views) > MAX_VIEWS:
        raise RoadError(f"{log.root}: {len(log.views):,} pictures is over the limit of {MAX_VIEWS:,}. Use --frames.")
    rounded = _ORIGIN_STEP_M * np.round(log.frames[0].position / _ORIGIN_STEP_M)
    x, y, z = (rounded + 0.0).tolist()  # adding 0 turns -0 into 0
    origin = (x, y, z)
    frames = [frame.moved(local_from_world(origin)) for frame in log.frames]
    lidar = LidarReturns(frames, runtime.report)
    return Drive(
        log=log,
        settings=settings,
        models=models,
        runtime=runtime,
        origin=origin,
        logged_frames=frames,
        lidar=lidar,
        ground_source=_choose_ground_source(frames, lidar, models, runtime),
        withheld=withheld,
    )


def _choose_ground_source(frames: list[Frame], lidar: LidarReturns, models: Models, runtime: Runtime) -> GroundSource:
    if models.omnivggt_weights:
        return OmniVggtGround(models.omnivggt_weights, lidar, runtime)
    return LidarGround(frames, lidar, otherwise=PlaneGround(len(frames), runtime.report))
