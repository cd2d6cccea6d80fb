"""Loaders for a plain folder's point clouds and depth maps."""

from functools import partial
from pathlib import Path
from threading import Lock

import cv2
import numpy as np

from roadvggt.core.pictures import read_depth
from roadvggt.logs.formats.rig import RigCamera, RigLidar
from roadvggt.logs.loaders import DecodedPoints, PointFile, PointLoader
from roadvggt.logs.log import MAX_POINTS

CLOUD_SUFFIXES = (".bin", ".npy", ".ply")

_MAX_PLY_BYTES = 100 * MAX_POINTS
"""A PLY file is read whole before its points can be counted. This allows each point a long line of text."""
_MAX_DEPTH_POINTS = 100_000
"""A depth map is thinned to about as many points as a LiDAR sweep has."""
_NPY_LOCK = Lock()
"""NumPy reads its headers with Python's parser, which fails when two threads of a process use it at once."""


def cloud_loader(path: Path, lidar: RigLidar) -> PointLoader:
    """For a file with one of `CLOUD_SUFFIXES`."""
    suffix = path.suffix.lower()
    if suffix == ".bin":
        return PointFile(path, columns=lidar.columns)
    read = _read_npy if suffix == ".npy" else _read_ply
    return DecodedPoints(path, decode=partial(read, path))


def depth_loader(path: Path, camera: RigCamera) -> PointLoader:
    """For a 16-bit PNG of depths along the camera's axis."""
    return DecodedPoints(path, decode=partial(_read_depth_points, path, camera))


def _read_npy(path: Path) -> np.ndarray:
    """[N,3], mapped and not yet read. One point more than the limit is enough for the sweep to be refused."""
    with _NPY_LOCK:
        return np.load(path, mmap_mode="r", allow_pickle=False)[: MAX_POINTS + 1, :3]


def _read_ply(path: Path) -> np.ndarray:
    """[N,3]."""
    from trimesh.exchange.ply import load_ply  # slow to import, and few logs need it

    if path.stat().st_size > _MAX_PLY_BYTES:
        raise ValueError(f"it is over the limit of {_MAX_PLY_BYTES:,} bytes")
    with path.open("rb") as file:
        return load_ply(file, skip_materials=True)["vertices"]


def _read_depth_points(path: Path, camera: RigCamera) -> np.ndarray:
    """[N,3] metres in the camera's frame."""
    depth_m = read_depth(path).astype(np.float32) * camera.depth_unit_m
    depth_m = cv2.resize(depth_m, (camera.width, camera.height), interpolation=cv2.INTER_NEAREST_EXACT)
    if lens := camera.lens():
        depth_m = lens.undistort(depth_m, camera.intrinsics(), cv2.INTER_NEAREST, outside=0)
    rows, columns = np.nonzero(depth_m)
    stride = 1 + len(rows) // _MAX_DEPTH_POINTS
    u = columns[::stride]
    v = rows[::stride]
    return camera.pinhole_at_origin().unproject(u, v, depth_m[v, u])
