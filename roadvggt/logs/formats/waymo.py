"""What Waymo's two layouts share: camera conventions, range images, and ids for records inside a larger file."""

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

US_PER_S = 1e6
TOP_LIDAR = 1
"""The number of the LiDAR on the roof, which is the only one that is used."""
_CAMERA_NAMES = {1: "FRONT", 2: "FRONT_LEFT", 3: "FRONT_RIGHT", 4: "SIDE_LEFT", 5: "SIDE_RIGHT"}


def pose_matrix(values: Sequence[float]) -> np.ndarray:
    """[4,4] from its numbers row by row. It is all NaN if any is missing, which costs only what it poses."""
    return np.reshape(values, (4, 4)) if len(values) == 4 * 4 else np.full((4, 4), np.nan)


@dataclass(frozen=True)
class FramePlace:
    """Where one frame's pictures or sweeps are kept, which gives them their ids."""

    root: Path
    file: Path
    stamp_us: int


@dataclass(frozen=True, eq=False, kw_only=True)
class CameraCalibration:
    """One camera's intrinsics, lens and mounting, as Waymo writes them."""

    number: int
    intrinsic: Sequence[float]
    """fx, fy, cx, cy, k1, k2, p1, p2, k3."""
    extrinsic: Sequence[float]
    """The camera in the ego frame. Its axes are x ahead, y left and z up, like the car's."""
    size: tuple[int, int]

    def view(
        self, place: FramePlace, *, time_s: float, world_from_ego: Sequence[float], fetch: Callable[[], bytes]
    ) -> View:
        """This camera's picture in a frame. `fetch` gives its JPEG."""
        fx, fy, cx, cy, *distortion = self.intrinsic
        name = _CAMERA_NAMES.get(self.number, str(self.number))
        return View(
            id=f"{record_id(place.root, place.file)}/{name}/{place.stamp_us}.jpg",
            loader=EmbeddedPicture(place.file, f"{name} at {place.stamp_us}", fetch=fetch),
            camera=name,
            time_s=time_s,
            intrinsics=intrinsic_matrix(fx, fy, cx, cy),
            world_from_camera=pose_matrix(world_from_ego) @ pose_matrix(self.extrinsic) @ rigid(EGO_FROM_OPENCV),
            size=self.size,
            distortion=Distortion(tuple(distortion)),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class LidarCalibration:
    """The top LiDAR's mounting and beams, which turn its range images into points."""

    ego_from_lidar: np.ndarray
    """[4,4]."""
    inclinations: Sequence[float]
    """Radians, of each beam from the lowest up. If there are none, the beams are spread evenly."""
    inclination_range: tuple[float, float]
    """What they are then spread over."""

    def sweep(self, place: FramePlace, *, world_from_ego: np.ndarray, decode: Callable[[], np.ndarray]) -> Sweep:
        """This LiDAR's sweep in a frame with this [4,4] pose. `decode` gives what `points` does."""
        return Sweep(
            id=f"{record_id(place.root, place.file)}/TOP/{place.stamp_us}",
            loader=DecodedPoints(place.file, f"TOP at {place.stamp_us}", decode=decode),
            time_s=place.stamp_us / US_PER_S,
            world_from_lidar=world_from_ego @ self.ego_from_lidar,
        )

    def points(self, image: np.ndarray, pixel_poses: np.ndarray | None, world_from_ego: np.ndarray) -> np.ndarray:
        """[N,3] points of an [H,W,C] range image, in the sensor's frame at the moment of the [4,4] `world_from_ego`.

        `pixel_poses` is [H,W,6]: the car's roll, pitch, yaw, x, y and z as each pixel was measured.
        """
        height, width = image.shape[:2]
        if height * width > MAX_POINTS:
            raise ValueError(f"it is over the limit of {MAX_POINTS:,} points")
        ranges_m = image[..., 0]
        rows, columns = np.nonzero(ranges_m > 0)
        inclination = self._row_inclinations(height)[rows]
        azimuth = self._column_azimuths(width)[columns]
        level = np.cos(inclination)
        directions = np.column_stack([np.cos(azimuth) * level, np.sin(azimuth) * level, np.sin(inclination)])
        points = ranges_m[rows, columns, None] * directions
        if pixel_poses is None:
            return points

        angles, positions = np.split(pixel_poses[rows, columns].astype(float), [3], axis=1)
        world_points = Rotation.from_euler("xyz", angles).apply(transform(self.ego_from_lidar, points)) + positions
        return transform(np.linalg.inv(world_from_ego @ self.ego_from_lidar), world_points)

    def _row_inclinations(self, height: int) -> np.ndarray:
        """[H] radians. The first row is the highest beam."""
        if len(self.inclinations):
            return np.array(self.inclinations)[::-1]
        return np.interp(np.arange(height) + 0.5, (0, height), self.inclination_range)[::-1]

    def _column_azimuths(self, width: int) -> np.ndarray:
        """[W] radians in the sensor's frame. The middle column faces along the car, however the sensor is turned."""
        from_ahead = np.pi * (1 - 2 * (np.arange(width) + 0.5) / width)
        sensor_yaw = np.arctan2(self.ego_from_lidar[1, 0], self.ego_from_lidar[0, 0])
        return from_ahead - sensor_yaw
