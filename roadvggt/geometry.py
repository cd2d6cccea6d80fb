"""Rigid poses. `a_from_b` is a float64 4x4 that takes points in frame b to frame a."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

EGO_FROM_OPENCV = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
"""The rotation of a camera (x right, y down, z ahead) that looks along the car (x ahead, y left, z up)."""


def rigid(rotation: ArrayLike | None = None, translation: ArrayLike = 0.0) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, 3] = translation
    if rotation is not None:
        pose[:3, :3] = rotation
    return pose


def from_wxyz(quaternion: ArrayLike, translation: ArrayLike) -> np.ndarray:
    """A pose, which is all NaN where the quaternion is not a rotation."""
    if not 0.5 < np.linalg.norm(np.asarray(quaternion)) < 2:
        return np.full((4, 4), np.nan)
    return rigid(Rotation.from_quat(np.roll(quaternion, -1)).as_matrix(), translation)


def transform(a_from_b: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Move [N,3] points, keeping their number type."""
    pose = a_from_b.astype(points.dtype)
    return points @ pose[:3, :3].T + pose[:3, 3]


def nudge(shift: ArrayLike, rotvec: ArrayLike, about: ArrayLike = (0, 0, 0)) -> np.ndarray:
    """The motion that turns by a rotation vector about a point, then shifts."""
    turn = Rotation.from_rotvec(rotvec).as_matrix()
    return rigid(turn, np.asarray(about) - turn @ np.asarray(about) + shift)


def cell_keys(xy: np.ndarray, side_m: float) -> np.ndarray:
    """One int64 for each point's square of a grid, ordered by x and then y."""
    return keys_of(*(np.floor(xy[:, k] / side_m).astype(np.int64) for k in (0, 1)))


def keys_of(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The same, of squares' int64 numbers."""
    return (x << 32) + y


def key_cells(keys: np.ndarray) -> np.ndarray:
    """The [N,2] squares that `cell_keys` stand for."""
    x = (keys + (1 << 31)) >> 32
    return np.stack([x, keys - (x << 32)], 1)


def runs_of(keys: np.ndarray) -> list[np.ndarray]:
    """The indices of each distinct key, in the keys' order."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, run_starts(keys[order])[1:]) if len(keys) else []


def run_starts(keys: np.ndarray) -> np.ndarray:
    """Where each run of equal values starts."""
    return np.flatnonzero(np.r_[len(keys) > 0, keys[1:] != keys[:-1]])
