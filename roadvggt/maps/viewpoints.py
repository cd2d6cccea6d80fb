"""Places to look at a drive from. Each is given in the frame that its poses or its point are in."""

from typing import NamedTuple

import numpy as np

from roadvggt.core.camera import Camera, intrinsic_matrix
from roadvggt.core.poses import rigid, transform

FIELD_OF_VIEW = np.radians(50)
"""From top to bottom."""

_UP = (0, 0, 1)
_NORTH = (0, 1, 0)

# In the car's frame: metres ahead, to the left and up.
_DRIVER_EYE_M = (1.5, 0.0, 1.7)
"""About at the windscreen."""
_DRIVER_TARGET_M = (11.0, 0.0, 0.0)
"""Near enough for the road to fill most of the picture."""
_CHASE_EYE_M = (-6.0, 0.0, 15.0)
"""High enough to see the road's whole width."""
_CHASE_TARGET_M = (16.0, 0.0, 0.0)
_PLAN_CENTRE_M = (10.0, 0.0, 0.0)
"""On the road that the front camera sees."""
_PLAN_SPAN_M = 30.0
"""Of ground, from top to bottom: a junction fits."""

_SOUTH_PER_HEIGHT = 1e-3
"""A view from above stands a hair to the south, so that "up" has a meaning in it."""
_ROADSIDE_M = 22
"""Room on each side of a trajectory, for the ground that was seen from it."""


class Viewpoint(NamedTuple):
    """An eye, and the point that it looks at."""

    eye: np.ndarray
    """[3]."""
    target: np.ndarray
    """[3]."""

    def camera(self, width: int, height: int) -> Camera:
        """With a level horizon, or north up if it looks straight down."""
        ahead = self.target - self.eye
        up = _UP if ahead[:2].any() else _NORTH
        right = np.cross(ahead, up)
        down = np.cross(ahead, right)
        axes = np.stack([right, down, ahead], 1)
        world_from_camera = rigid(axes / np.linalg.norm(axes, axis=0), self.eye)
        focal_px = _distance_to_fit(height)
        intrinsics = intrinsic_matrix(focal_px, focal_px, (width - 1) / 2, (height - 1) / 2)
        return Camera(world_from_camera, intrinsics, width, height)


def driver(pose: np.ndarray, height: float = 0) -> Viewpoint:
    """From the driver's seat at a [4,4] world_from_ego. An eye raised by `height` metres looks as much further."""
    eye = np.add(_DRIVER_EYE_M, (0, 0, height))
    target = np.add(_DRIVER_TARGET_M, (max(height, 0), 0, 0))
    return Viewpoint(*transform(pose, np.array([eye, target])))


def chase(pose: np.ndarray) -> Viewpoint:
    """From behind and above the car at a [4,4] world_from_ego."""
    return Viewpoint(*transform(pose, np.array([_CHASE_EYE_M, _CHASE_TARGET_M])))


def above(point: np.ndarray, span_m: float) -> Viewpoint:
    """Down onto a [3] point, north up, with so much ground from top to bottom."""
    height_m = _distance_to_fit(span_m)
    eye = point + np.array([0, -_SOUTH_PER_HEIGHT, 1]) * height_m
    return Viewpoint(eye, target=point)


def plan(pose: np.ndarray) -> Viewpoint:
    """Down onto the road just ahead of the car at a [4,4] world_from_ego, north up."""
    (centre,) = transform(pose, np.array([_PLAN_CENTRE_M]))
    return above(centre, _PLAN_SPAN_M)


def top(poses: np.ndarray, aspect: float) -> Viewpoint:
    """Down onto a whole drive of [N,4,4] world_from_ego, north up. `aspect` is the picture's width over its height."""
    positions = poses[:, :3, 3]
    low = positions.min(0)
    high = positions.max(0)
    east_m, north_m, _ = high - low + 2 * _ROADSIDE_M
    return above((low + high) / 2, span_m=max(north_m, east_m / aspect))


def _distance_to_fit(span: float) -> float:
    """From how far a span fills the field of view, in the span's own unit."""
    return span / 2 / np.tan(FIELD_OF_VIEW / 2)
