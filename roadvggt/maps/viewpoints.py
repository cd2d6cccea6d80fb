"""Places to look at a drive from. Each is an eye and the point that it looks at; poses are [N,4,4] world_from_ego."""

from typing import NamedTuple

import numpy as np

from roadvggt.core.camera import Camera, intrinsic_matrix
from roadvggt.core.poses import rigid, transform

FIELD_OF_VIEW = np.radians(50)
"""From top to bottom."""


class Viewpoint(NamedTuple):
    eye: np.ndarray
    target: np.ndarray

    def camera(self, width: int, height: int) -> Camera:
        ahead = self.target - self.eye
        right = np.cross(ahead, (0, 0, 1) if ahead[:2].any() else (0, 1, 0))
        axes = np.stack([right, np.cross(ahead, right), ahead], 1)
        focal = height / 2 / np.tan(FIELD_OF_VIEW / 2)
        intrinsics = intrinsic_matrix(focal, focal, (width - 1) / 2, (height - 1) / 2)
        return Camera(rigid(axes / np.linalg.norm(axes, axis=0), self.eye), intrinsics, width, height)


def driver(pose: np.ndarray, height: float = 0) -> Viewpoint:
    """`height` raises the eye."""
    return Viewpoint(*transform(pose, np.array([[1.5, 0, 1.7 + height], [11 + max(height, 0), 0, 0]])))


def above(point: np.ndarray, span_m: float) -> Viewpoint:
    """North up, with so much ground from top to bottom. It stands a hair to the south, so that "up" has a meaning."""
    height = span_m / 2 / np.tan(FIELD_OF_VIEW / 2)
    return Viewpoint(point + np.array([0, -1e-3, 1]) * height, point)


def chase(pose: np.ndarray) -> Viewpoint:
    return Viewpoint(*transform(pose, np.array([[-6.0, 0, 15], [16, 0, 0]])))


def top(poses: np.ndarray, aspect: float) -> Viewpoint:
    """North up, with the whole drive in view."""
    low, high = poses[:, :3, 3].min(0), poses[:, :3, 3].max(0)
    east, north, _ = high - low + 44
    return above((low + high) / 2, max(north, east / aspect))
