"""A drive as every reader gives it.

The world is in metres with Z up. The ego frame has x ahead, y left and z up, with its origin on the ground.
Cameras have OpenCV axes, and pixel centres at whole numbers.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from roadvggt.core.camera import Camera
from roadvggt.core.errors import RoadError
from roadvggt.core.pictures import read_ids, read_mask
from roadvggt.core.poses import transform
from roadvggt.logs.lens import Distortion
from roadvggt.logs.loaders import PictureLoader, PointLoader

MAX_POINTS = 5_000_000
_MIN_PX = 32
_BREAK_M, _BREAK_S = 20.0, 5.0
_RATE_S = 1.5  # a frame further off than this says little of the speed now


@dataclass(frozen=True, eq=False, kw_only=True)
class View:
    """One picture of a drive."""

    id: str
    """Its name in `poses.json`, with / between its parts. No two of a log are alike."""
    loader: PictureLoader
    camera: str
    time_s: float
    intrinsics: np.ndarray
    """[3,3]."""
    world_from_camera: np.ndarray
    """[4,4]."""
    size: tuple[int, int] | None = None
    """The width and height that the intrinsics were made for, where the log says."""
    labels: Path | None = None
    """A picture of Mapillary Vistas ids."""
    distortion: Distortion | None = None
    mask: Path | None = None
    """A picture that is bright where the camera sees its own car."""

    def pinhole(self, size: tuple[int, int] | None = None) -> Camera:
        """The camera of what `read` gives. Its width and height are needed where the log does not say."""
        size = size or self.size
        assert size is not None
        return Camera(self.world_from_camera, self.intrinsics, *size)

    def read(self) -> np.ndarray:
        """[H,W,3] uint8, without lens distortion."""
        rgb = self.loader.read_rgb()
        height, width = rgb.shape[:2]
        found = f"{self.loader.location}: is {width} x {height} pixels"
        if self.size and self.size != (width, height):
            raise RoadError(f"{found}, but its intrinsics are for {self.size[0]} x {self.size[1]}.")
        if min(width, height) < _MIN_PX:
            raise RoadError(f"{found}, which is too small to use.")
        return self.distortion.undone(rgb, self.intrinsics, cv2.INTER_CUBIC, 0) if self.distortion else rgb

    def read_ids(self, path: Path, size: tuple[int, int], outside: int) -> np.ndarray:
        """A picture of ids for this view, of any size but the same shape, made to lie over what `read` gives."""
        ids = read_ids(path)
        if abs(ids.shape[1] / ids.shape[0] * size[1] / size[0] - 1) > 0.02:
            raise RoadError(f"{path}: is {ids.shape[1]} x {ids.shape[0]} pixels, not the shape of its picture.")
        ids = cv2.resize(ids, size, interpolation=cv2.INTER_NEAREST_EXACT)
        return self.distortion.undone(ids, self.intrinsics, cv2.INTER_NEAREST, outside) if self.distortion else ids

    def hidden(self, size: tuple[int, int]) -> np.ndarray:
        """Where what `read` gives shows the car itself, or lies outside the lens's picture."""
        mask = (
            cv2.resize(read_mask(self.mask), size, interpolation=cv2.INTER_NEAREST)
            if self.mask
            else np.zeros(size[::-1], np.uint8)
        )
        return (self.distortion.undone(mask, self.intrinsics, cv2.INTER_NEAREST, 1) if self.distortion else mask) > 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Sweep:
    """One LiDAR sweep or depth map."""

    id: str
    """As a view's."""
    loader: PointLoader
    time_s: float
    world_from_lidar: np.ndarray
    """[4,4]."""
    motion: np.ndarray | None = None
    """Shift and rotation vector, in its own axes, of a sensor during one clockwise turn whose middle faces +x at
    `time_s`. None where the log has already corrected its points for motion."""

    def points(self) -> np.ndarray:
        """[N,3] float32 in the sensor's frame at `time_s`."""
        points = self.loader.read_points()
        if len(points) > MAX_POINTS:
            raise RoadError(f"{self.loader.location}: is over the limit of {MAX_POINTS:,} points for a sweep.")
        if points.shape[1:] == (3,) and points.dtype.kind in "fiu":
            points = np.asarray(points[(np.abs(points) < 6e4).all(1)], np.float32)
        if not len(points) or points.shape[1:] != (3,) or points.dtype != np.float32:
            raise RoadError(f"{self.loader.location}: holds no points.")
        if self.motion is not None:
            turns = -np.arctan2(points[:, 1:2], points[:, :1]) / (2 * np.pi)
            points = (points + turns * (self.motion[:3] + np.cross(self.motion[3:], points))).astype(np.float32)
        return points


@dataclass(frozen=True, eq=False)
class Frame:
    """What the sensors took at about one time."""

    time_s: float
    world_from_ego: np.ndarray
    views: tuple[View, ...]
    sweeps: tuple[Sweep, ...]

    @property
    def position(self) -> np.ndarray:
        return self.world_from_ego[:3, 3]

    def view(self, view_id: str) -> View:
        return next(view for view in self.views if view.id == view_id)

    def moved(self, motion: np.ndarray) -> "Frame":
        """The car and all its sensors after one rigid motion in the world."""
        return Frame(
            self.time_s,
            motion @ self.world_from_ego,
            tuple(replace(v, world_from_camera=motion @ v.world_from_camera) for v in self.views),
            tuple(replace(s, world_from_lidar=motion @ s.world_from_lidar) for s in self.sweeps),
        )

    def ego_points(self, sweep: Sweep) -> tuple[np.ndarray, np.ndarray]:
        """A sweep's points and its sensor's position, in the ego frame."""
        ego_from_lidar = np.linalg.solve(self.world_from_ego, sweep.world_from_lidar)
        return transform(ego_from_lidar, sweep.points()), ego_from_lidar[:3, 3]


@dataclass(frozen=True, eq=False)
class Log:
    root: Path
    format: str
    scene: str
    frames: list[Frame]
    crs: str | None = None
    options: dict[str, bool] = field(default_factory=dict)
    """The keyword arguments of `open_log` that give this log again."""
    warnings: list[str] = field(default_factory=list)

    @property
    def views(self) -> list[View]:
        return [view for frame in self.frames for view in frame.views]


def travel_m(frames: list[Frame]) -> np.ndarray:
    """Distance driven up to each frame. A jump in the recording counts as a kilometre, so nothing reaches across it."""
    steps = np.linalg.norm(np.diff([f.position for f in frames], axis=0), axis=1)
    paused = np.diff([f.time_s for f in frames]) > _BREAK_S
    return np.r_[0, np.cumsum(np.where(steps > np.where(paused, _BREAK_M / 2, _BREAK_M), 1000, steps))]


def motion_rates(frames: list[Frame], k: int) -> np.ndarray:
    """The car's velocity and turn rate at a frame."""
    near = [frame for frame in frames[max(k - 1, 0) : k + 2] if abs(frame.time_s - frames[k].time_s) < _RATE_S]
    a, b = near[0], near[-1]
    turn = Rotation.from_matrix(b.world_from_ego[:3, :3] @ a.world_from_ego[:3, :3].T).as_rotvec()
    elapsed = b.time_s - a.time_s
    return np.r_[b.position - a.position, 0, 0, turn[2]] / elapsed if elapsed > 0 else np.zeros(6)


def frames_by_time(anchors: list[tuple[float, np.ndarray]], views: list[View], sweeps: list[Sweep]) -> list[Frame]:
    """One frame for each (time, world_from_ego), in time order, holding the pictures and sweeps nearest to it."""
    anchors = sorted(anchors, key=lambda anchor: anchor[0])
    times = np.array([time for time, _ in anchors])
    borders = (times[1:] + times[:-1]) / 2
    held: list[tuple[list[View], list[Sweep]]] = [([], []) for _ in anchors]
    for view in views:
        held[borders.searchsorted(view.time_s)][0].append(view)
    for sweep in sweeps:
        held[borders.searchsorted(sweep.time_s)][1].append(sweep)
    return [Frame(*anchor, tuple(v), tuple(s)) for anchor, (v, s) in zip(anchors, held, strict=True)]
