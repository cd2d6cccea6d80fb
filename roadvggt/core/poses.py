"""Rigid poses. `a_from_b` is a float64 [4,4] that takes points in frame b to frame a."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

EGO_FROM_OPENCV = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
"""[3,3] the rotation of a camera (x right, y down, z ahead) that looks along the car (x ahead, y left, z up)."""

Origin = tuple[float, float, float]
"""The world position that a map's bulk geometry is relative to, so that float32 keeps its millimetres."""

_MAX_QUATERNION_ERROR = 2
"""A quaternion whose length is this many times too long or short was not just rounded."""


def rigid(rotation: ArrayLike | None = None, translation: ArrayLike = 0.0) -> np.ndarray:
    """The [4,4] pose of a [3,3] rotation and a [3] translation."""
    pose = np.eye(4)
    pose[:3, 3] = translation
    if rotation is not None:
        pose[:3, :3] = rotation
    return pose


def from_wxyz(quaternion: ArrayLike, translation: ArrayLike) -> np.ndarray:
    """The [4,4] pose of a [4] quaternion and a [3] translation. It is all NaN if the quaternion is not a rotation."""
    length = np.linalg.norm(np.asarray(quaternion))
    if not 1 / _MAX_QUATERNION_ERROR < length < _MAX_QUATERNION_ERROR:
        return np.full((4, 4), np.nan)
    xyzw = np.roll(quaternion, -1)
    return rigid(Rotation.from_quat(xyzw).as_matrix(), translation)


def transform(a_from_b: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Move [N,3] points, keeping their number type."""
    pose = a_from_b.astype(points.dtype)
    return points @ pose[:3, :3].T + pose[:3, 3]


def nudge(shift: ArrayLike, rotvec: ArrayLike, about: ArrayLike = (0, 0, 0)) -> np.ndarray:
    """The [4,4] motion that turns by a [3] rotation vector about a [3] point, and then shifts by [3] metres."""
    turn = Rotation.from_rotvec(rotvec).as_matrix()
    return rigid(turn, np.asarray(about) - turn @ np.asarray(about) + shift)


def world_from_local(origin: Origin) -> np.ndarray:
    """[4,4] from coordinates about a local origin to the world's."""
    return rigid(None, origin)


def local_from_world(origin: Origin) -> np.ndarray:
    """[4,4] from the world's coordinates to those about a local origin."""
    return rigid(None, np.negative(origin))
