"""What Waymo's two layouts share: camera conventions, and range images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from roadvggt.core.camera import intrinsic_matrix
from roadvggt.core.poses import EGO_FROM_OPENCV, rigid, transform
from roadvggt.logs.files import record_id
from roadvggt.logs.lens import Distortion
from roadvggt.logs.loaders import DecodedPoints, EmbeddedPicture
from roadvggt.logs.log import MAX_POINTS, Sweep, View

TOP_LIDAR = 1
_CAMERAS = {1: "FRONT", 2: "FRONT_LEFT", 3: "FRONT_RIGHT", 4: "SIDE_LEFT", 5: "SIDE_RIGHT"}


def matrix(values: Sequence[float]) -> np.ndarray:
    return np.reshape(values, (4, 4)) if len(values) == 16 else np.full((4, 4), np.nan)


@dataclass(frozen=True, eq=False)
class CameraCalibration:
    number: int
    intrinsic: Sequence[float]
    """fx, fy, cx, cy, k1, k2, p1, p2, k3."""
    extrinsic: Sequence[float]
    """Of axes x ahead, y left and z up."""
    size: tuple[int, int]

    def view(
        self, root: Path, file: Path, stamp_us: int, time_s: float, pose: Sequence[float], fetch: Callable[[], bytes]
    ) -> View:
        fx, fy, cx, cy, *distortion = self.intrinsic
        name = _CAMERAS.get(self.number, str(self.number))
        return View(
            id=f"{record_id(root, file)}/{name}/{stamp_us}.jpg",
            loader=EmbeddedPicture(file, f"{name} at {stamp_us}", fetch=fetch),
            camera=name,
            time_s=time_s,
            intrinsics=intrinsic_matrix(fx, fy, cx, cy),
            world_from_camera=matrix(pose) @ matrix(self.extrinsic) @ rigid(EGO_FROM_OPENCV),
            size=self.size,
            distortion=Distortion(tuple(distortion)),
        )


def top_sweep(
    root: Path, file: Path, stamp_us: int, world_from_lidar: np.ndarray, decode: Callable[[], np.ndarray]
) -> Sweep:
    return Sweep(
        id=f"{record_id(root, file)}/TOP/{stamp_us}",
        loader=DecodedPoints(file, f"TOP at {stamp_us}", decode=decode),
        time_s=stamp_us / 1e6,
        world_from_lidar=world_from_lidar,
    )


@dataclass(frozen=True, eq=False)
class LidarCalibration:
    ego_from_lidar: np.ndarray
    inclinations: Sequence[float]
    """Of each beam from the lowest up. If there are none, the beams are evenly spread over `span`."""
    span: tuple[float, float]

    def points(self, image: np.ndarray, pixel_poses: np.ndarray | None, world_from_ego: np.ndarray) -> np.ndarray:
        """An [H,W,C] range image as points in the sensor's frame, at the moment of `world_from_ego`.

        `pixel_poses` is [H,W,6]: the car's roll, pitch, yaw, x, y and z as each pixel was measured.
        """
        height, width = image.shape[:2]
        if height * width > MAX_POINTS:
            raise ValueError(f"it is over the limit of {MAX_POINTS:,} points")
        beams = (
            np.array(self.inclinations)
            if len(self.inclinations)
            else np.interp(np.arange(height) + 0.5, (0, height), self.span)
        )
        rows, columns = np.nonzero(image[..., 0] > 0)
        # The middle column faces along the car, however the sensor is turned.
        azimuth = np.pi * (1 - 2 * (columns + 0.5) / width) - np.arctan2(
            self.ego_from_lidar[1, 0], self.ego_from_lidar[0, 0]
        )
        rise = beams[::-1][rows]
        points = (
            image[rows, columns, :1]
            * np.c_[np.cos(azimuth) * np.cos(rise), np.sin(azimuth) * np.cos(rise), np.sin(rise)]
        )
        if pixel_poses is None:
            return points
        poses = pixel_poses[rows, columns].astype(float)
        world = Rotation.from_euler("xyz", poses[:, :3]).apply(transform(self.ego_from_lidar, points)) + poses[:, 3:]
        return transform(np.linalg.inv(world_from_ego @ self.ego_from_lidar), world)
