"""What Waymo's two layouts share: camera conventions, range images, and ids for records inside a larger file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from roadvggt.core.camera import intrinsic_matrix
from roadvggt.core.poses import EGO_FROM_OPENCV, nudge, rigid, transform
from roadvggt.logs.files import record_id
from roadvggt.logs.lens import Distortion
from roadvggt.logs.loaders import DecodedPoints, EmbeddedPicture
from roadvggt.logs.log import MAX_POINTS, Frame, RollingShutter, Sweep, View, WrittenFix

TOP_LIDAR = 1
"""The number of the LiDAR on the roof, which is the only one that is used."""
_CAMERA_NAMES = {1: "FRONT", 2: "FRONT_LEFT", 3: "FRONT_RIGHT", 4: "SIDE_LEFT", 5: "SIDE_RIGHT"}
_READOUT_DIRECTIONS: dict[int, Literal["down", "up", "right", "left"]] = {1: "down", 2: "right", 3: "up", 4: "left"}
"""By Waymo's numbers. The others stand for an unknown shutter and a global one."""
_US_PER_S = 1e6
_HALF_FRAME_S = 0.05
"""A frame is stamped as its LiDAR starts a turn of 0.1 s, but its pose is that of the turn's middle."""
_MAX_EXPOSURE_OFFSET_S = 0.1
"""A picture's exposure starts and ends within a frame's length of its pose. Other times were not filled in."""


def pose_matrix(values: Sequence[float] | None) -> np.ndarray:
    """[4,4] from its numbers row by row. It is all NaN if any is missing, which costs only what it poses."""
    if values is None or len(values) != 4 * 4:
        return np.full((4, 4), np.nan)
    return np.array(values, float).reshape(4, 4)


def pose_time_s(stamp_us: int) -> float:
    """The time of the pose of the frame with this stamp."""
    return stamp_us / _US_PER_S + _HALF_FRAME_S


def as_written(frames: dict[int, Frame]) -> dict[float, WrittenFix]:
    """For `Log.as_written`, from the frames by their stamps."""
    return {frame.time_s: WrittenFix(stamp_us / _US_PER_S, *frame.position[:2]) for stamp_us, frame in frames.items()}


@dataclass(frozen=True)
class FramePlace:
    """Where one frame's pictures or sweeps are kept, which gives them their ids."""

    root: Path
    file: Path
    stamp_us: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Exposure:
    """When a picture was taken, and how the car was moving. Times are in seconds; one that is missing is 0 or NaN."""

    pose_time_s: float
    world_from_ego: np.ndarray
    """[4,4] at `pose_time_s`, which is a few milliseconds from the picture's middle."""
    velocity: np.ndarray
    """[3] m/s in the world's axes."""
    turn_rate: np.ndarray
    """[3] rad/s about them."""
    line_s: float
    """How long each line is exposed."""
    trigger_s: float
    """When the first line's exposure starts."""
    done_s: float
    """When the last line has been read."""

    @property
    def is_timed(self) -> bool:
        offsets_s = np.array([self.trigger_s, self.done_s]) - self.pose_time_s
        return bool((np.abs(offsets_s) < _MAX_EXPOSURE_OFFSET_S).all())

    @property
    def middle_s(self) -> float:
        """The middle of the middle line's exposure."""
        return (self.trigger_s + self.done_s) / 2 if self.is_timed else self.pose_time_s

    @property
    def readout_s(self) -> float:
        """From the first line to the last. 0 or NaN if it is not known."""
        return self.done_s - self.trigger_s - self.line_s if self.is_timed else 0.0

    def world_from_ego_at_middle(self) -> np.ndarray:
        """[4,4]."""
        elapsed_s = self.middle_s - self.pose_time_s
        shift = np.nan_to_num(self.velocity * elapsed_s, posinf=0, neginf=0)
        rotvec = np.nan_to_num(self.turn_rate * elapsed_s, posinf=0, neginf=0)
        return nudge(shift, rotvec, about=self.world_from_ego[:3, 3]) @ self.world_from_ego


@dataclass(frozen=True, eq=False, kw_only=True)
class CameraCalibration:
    """One camera's intrinsics, lens and mounting, as Waymo writes them."""

    number: int
    intrinsic: Sequence[float]
    """fx, fy, cx, cy, k1, k2, p1, p2, k3."""
    extrinsic: Sequence[float]
    """The camera in the ego frame. Its axes are x ahead, y left and z up, like the car's."""
    size: tuple[int, int]
    readout_direction: int
    """Waymo's number for it."""

    def view(self, place: FramePlace, exposure: Exposure, fetch: Callable[[], bytes]) -> View:
        """This camera's picture in a frame. `fetch` gives its JPEG."""
        fx, fy, cx, cy, *distortion = np.array(self.intrinsic, float).tolist()  # a missing number becomes NaN
        ego_from_camera = pose_matrix(self.extrinsic) @ rigid(EGO_FROM_OPENCV)
        name = _CAMERA_NAMES.get(self.number, str(self.number))
        return View(
            id=f"{record_id(place.root, place.file)}/{name}/{place.stamp_us}.jpg",
            loader=EmbeddedPicture(place.file, f"{name} at {place.stamp_us}", fetch=fetch),
            camera=name,
            time_s=exposure.middle_s,
            intrinsics=intrinsic_matrix(fx, fy, cx, cy),
            world_from_camera=exposure.world_from_ego_at_middle() @ ego_from_camera,
            size=self.size,
            distortion=Distortion(tuple(distortion)),
            shutter=self._shutter(exposure),
        )

    def _shutter(self, exposure: Exposure) -> RollingShutter | None:
        direction = _READOUT_DIRECTIONS.get(self.readout_direction)
        return RollingShutter(exposure.readout_s, direction) if direction and exposure.readout_s > 0 else None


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
            time_s=pose_time_s(place.stamp_us),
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
