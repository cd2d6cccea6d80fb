"""Previews: small parts of a drive that can be shown in a time that does not depend on the drive's length.

A preview fuses the dense Gaussians in a circle around a point. Circles widen until the whole drive is fused.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from roadvggt.core.poses import local_from_world, rigid
from roadvggt.core.settings import FusionSettings
from roadvggt.fusion.dense import DenseCache
from roadvggt.maps.road import RoadMap
from roadvggt.pipeline.reconstruction import Reconstruction
from roadvggt.runtime.device import CPU

_FIRST_CIRCLE_GAUSSIANS = 4_000_000
"""So many dense Gaussians fuse quickly enough to follow a dragged slider."""
_FULL_CIRCLE_RESOLUTION_M = 0.05
"""A finer grid has more cells to finish, so its circles shrink in proportion."""
_WIDER_CIRCLES = (5, 25)
"""The sizes of the later circles, as multiples of the first. All circles together then cost little beside the last."""
_WHOLE_TO_CIRCLE = 3
"""A circle is worth its time only if the whole drive is at least so many times its size."""
_FIRST_CENTRE_AHEAD_M = 12.0
"""The first view of a drive looks at the road ahead of its start."""
_DENSE_CENTRE_AHEAD_M = 8.0
"""The unfused Gaussians are taken around the road ahead of the car, which is what the driver's view shows."""
_MAX_DENSE_GAUSSIANS = 3_000_000
"""Bounds the memory and rendering time of the unfused Gaussians."""


class FusedCircle(NamedTuple):
    """The road around one point."""

    road: RoadMap
    radius_m: float
    """Within it, no dense Gaussian was left out."""


def circle_sizes(dense_count: int, resolution_m: float) -> list[int]:
    """How many of a drive's dense Gaussians each widening circle takes. There is none where the whole is quick."""
    usual_size = _FIRST_CIRCLE_GAUSSIANS * min(1, resolution_m / _FULL_CIRCLE_RESOLUTION_M)
    if dense_count <= usual_size:
        return []
    max_size = dense_count / _WHOLE_TO_CIRCLE
    first_size = min(usual_size, max_size)
    wider_sizes = [multiple * usual_size for multiple in _WIDER_CIRCLES]
    return [int(size) for size in (first_size, *wider_sizes) if size <= max_size]


def first_centre(reconstruction: Reconstruction) -> np.ndarray:
    """[3] the local point to put circles around before anything has been shown."""
    return _point_ahead(reconstruction, frame=0, ahead_m=_FIRST_CENTRE_AHEAD_M)


def fuse_circle(
    reconstruction: Reconstruction, centre: np.ndarray, size: int, settings: FusionSettings, tick: Callable[[], None]
) -> FusedCircle:
    """Fuse about `size` dense Gaussians around a [3] local point. `tick` may raise to stop the work."""
    part, radius_m = reconstruction.near(centre, size)
    return FusedCircle(part.fuse(settings, tick, CPU), radius_m)


def dense_ahead(reconstruction: Reconstruction, frame: int, cameras_off: tuple[str, ...]) -> DenseCache:
    """The unfused Gaussians on the road ahead of a frame."""
    centre = _point_ahead(reconstruction, frame=frame, ahead_m=_DENSE_CENTRE_AHEAD_M)
    nearby, _ = reconstruction.dense(cameras_off).near(centre, _MAX_DENSE_GAUSSIANS)
    return nearby


def _point_ahead(reconstruction: Reconstruction, *, frame: int, ahead_m: float) -> np.ndarray:
    """[3] the local point straight ahead of the car. A drive that has not grown to this frame gives its last."""
    prediction = reconstruction.prediction
    trajectory = prediction.survey.trajectory
    world_from_ego = np.array(trajectory[min(frame, len(trajectory) - 1)])
    local_from_ego = local_from_world(prediction.dense.origin) @ world_from_ego
    local_from_point = local_from_ego @ rigid(translation=(ahead_m, 0, 0))
    return local_from_point[:3, 3]
