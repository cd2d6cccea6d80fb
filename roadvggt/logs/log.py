"""A drive as every reader gives it: a `Log` of `Frame`s, each with its `View`s and `Sweep`s.

The world is in metres with Z up. The ego frame has x ahead, y left and z up, with its origin on the ground.
Cameras have OpenCV axes, and pixel centres at whole numbers.
"""

import math
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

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
"""In one sweep, so that a wrong file cannot use up the memory."""
_MAX_POINT_COORDINATE = 6e4
"""A point this far off is no measurement. Most points in millimetres pass, so that the checks can name the unit."""
_MIN_SIDE_PX = 32
"""The fewest rows that the segmenter is given."""
_ASPECT_TOLERANCE = 0.02
"""A resized picture keeps its ratio of width to height, but for rounding."""

_JUMP_M = 20.0
"""A longer step from frame to frame is a jump in the recording, unless the car could have driven it."""
_MAX_SPEED_M_S = 75.0
"""270 km/h."""
_MIN_AHEAD_COSINE = 0.7
"""A long step that was driven lies within 45 degrees of the way that the car faces."""
_PAUSE_S = 5.0
_JUMP_AFTER_PAUSE_M = 10.0
"""After a pause, the car may have come here by any route."""
_JUMP_TRAVEL_M = 1000
"""What a jump counts as: further than any stage reaches along a drive."""
_MAX_RATE_GAP_S = 1.5
"""A frame further off than this says less of the speed now, and is used only if none is nearer."""


class RollingShutter(NamedTuple):
    """A sensor that is read line by line. Its view's time and pose are those of the picture's middle line."""

    readout_s: float
    """From the first line to the last."""
    direction: Literal["down", "up", "right", "left"]
    """The way that the readout moves over the picture that `View.read` gives."""


@dataclass(frozen=True, eq=False, kw_only=True)
class View:
    """One picture of a drive, with its camera's pose and intrinsics. A `size` is a width and a height in pixels."""

    id: str
    """Its name in `poses.json`, with / between its parts. No two of a log are alike."""
    loader: PictureLoader
    camera: str
    """The name of the camera that took it."""
    time_s: float
    intrinsics: np.ndarray
    """[3,3]."""
    world_from_camera: np.ndarray
    """[4,4]."""
    size: tuple[int, int] | None = None
    """The size that the intrinsics were made for, where the log says."""
    labels: Path | None = None
    """A picture of Mapillary Vistas ids."""
    distortion: Distortion | None = None
    mask: Path | None = None
    """A picture that is bright where the camera sees its own car."""
    shutter: RollingShutter | None = None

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
        if min(width, height) < _MIN_SIDE_PX:
            raise RoadError(f"{found}, which is too small to use.")
        return self._undistort(rgb, cv2.INTER_CUBIC, outside=0)

    def read_ids(self, path: Path, size: tuple[int, int], outside: int) -> np.ndarray:
        """[H,W] uint8 ids that lie over what `read` gives, from a picture of any size but the same shape.

        `size` is that of what `read` gives, and `outside` the id for pixels beyond the lens's picture.
        """
        ids = read_ids(path)
        ids_height, ids_width = ids.shape
        width, height = size
        if abs(ids_width / ids_height * height / width - 1) > _ASPECT_TOLERANCE:
            raise RoadError(f"{path}: is {ids_width} x {ids_height} pixels, not the shape of its picture.")
        ids = cv2.resize(ids, size, interpolation=cv2.INTER_NEAREST_EXACT)
        return self._undistort(ids, cv2.INTER_NEAREST, outside)

    def read_hidden(self, size: tuple[int, int]) -> np.ndarray:
        """[H,W] whether what `read` gives shows the car itself, or lies outside the lens's picture."""
        width, height = size
        if self.mask:
            mask = cv2.resize(read_mask(self.mask), size, interpolation=cv2.INTER_NEAREST)
        else:
            mask = np.zeros((height, width), np.uint8)
        return self._undistort(mask, cv2.INTER_NEAREST, outside=1) > 0

    def _undistort(self, image: np.ndarray, interpolation: int, outside: int) -> np.ndarray:
        """Of an [H,W] or [H,W,3] picture."""
        if self.distortion is None:
            return image
        return self.distortion.undistort(image, self.intrinsics, interpolation, outside)


@dataclass(frozen=True, eq=False)
class SpinMotion:
    """How a spinning LiDAR moves, in its own axes, during one clockwise turn whose middle faces +x."""

    shift: np.ndarray
    """[3] metres."""
    rotvec: np.ndarray
    """[3] radians."""

    def deskew(self, points: np.ndarray) -> np.ndarray:
        """[N,3] points as they would have been measured in the middle of the turn."""
        x, y, _ = points.T
        turns_since_middle = -np.arctan2(y, x) / (2 * np.pi)
        moved_per_turn = self.shift + np.cross(self.rotvec, points)
        return (points + turns_since_middle[:, None] * moved_per_turn).astype(np.float32)


@dataclass(frozen=True, eq=False, kw_only=True)
class Sweep:
    """One LiDAR sweep or depth map, with its sensor's pose."""

    id: str
    """As a view's."""
    loader: PointLoader
    time_s: float
    world_from_lidar: np.ndarray
    """[4,4]."""
    motion: SpinMotion | None = None
    """Of the turn whose middle is at `time_s`. None where the log has already corrected its points for motion."""

    def points(self) -> np.ndarray:
        """[N,3] float32 metres in the sensor's frame at `time_s`."""
        points = self.loader.read_points()
        if len(points) > MAX_POINTS:
            raise RoadError(f"{self.loader.location}: is over the limit of {MAX_POINTS:,} points for a sweep.")
        is_cloud = points.shape[1:] == (3,) and points.dtype.kind in "fiu"
        if is_cloud:
            is_return = (np.abs(points) < _MAX_POINT_COORDINATE).all(1)  # false for NaN too
            points = np.asarray(points[is_return], np.float32)
        if not is_cloud or not len(points):
            raise RoadError(f"{self.loader.location}: holds no points.")
        return points if self.motion is None else self.motion.deskew(points)


@dataclass(frozen=True, eq=False)
class Frame:
    """The car's pose at one time, with the pictures and sweeps that were taken at about that time."""

    time_s: float
    world_from_ego: np.ndarray
    """[4,4]."""
    views: tuple[View, ...]
    sweeps: tuple[Sweep, ...]

    @property
    def position(self) -> np.ndarray:
        """[3] the car's, in the world."""
        return self.world_from_ego[:3, 3]

    def view(self, view_id: str) -> View:
        return next(view for view in self.views if view.id == view_id)

    def moved(self, motion: np.ndarray) -> "Frame":
        """The car and all its sensors after one [4,4] rigid motion in the world."""
        views = tuple(replace(view, world_from_camera=motion @ view.world_from_camera) for view in self.views)
        sweeps = tuple(replace(sweep, world_from_lidar=motion @ sweep.world_from_lidar) for sweep in self.sweeps)
        return Frame(self.time_s, motion @ self.world_from_ego, views, sweeps)

    def ego_points(self, sweep: Sweep) -> tuple[np.ndarray, np.ndarray]:
        """A sweep's [N,3] points and its sensor's [3] position, in the ego frame."""
        ego_from_lidar = np.linalg.solve(self.world_from_ego, sweep.world_from_lidar)
        return transform(ego_from_lidar, sweep.points()), ego_from_lidar[:3, 3]


class WrittenFix(NamedTuple):
    """A frame's time and place as the log's own files have them, before they are corrected or converted."""

    time: float
    x: float
    y: float


@dataclass(frozen=True, eq=False)
class Log:
    """One scene of a driving log: its poses, and loaders for its pictures and sweeps, which are not read yet."""

    root: Path
    """The folder that ids are relative to."""
    format: str
    scene: str
    frames: list[Frame]
    """In time order."""
    crs: str | None = None
    """The world's coordinate system, such as "EPSG:32632", where it is tied to the Earth."""
    options: dict[str, bool] = field(default_factory=dict)
    """The keyword arguments of `open_log` that give this log again."""
    warnings: list[str] = field(default_factory=list)
    """What was left out, and why."""
    as_written: dict[float, WrittenFix] = field(default_factory=dict)
    """By each frame's `time_s`, where a reader changes times or places. Earlier maps know their drive by these."""

    @property
    def views(self) -> list[View]:
        return [view for frame in self.frames for view in frame.views]


def is_jump(earlier: Frame, later: Frame) -> bool:
    """Whether the recording breaks between two frames that follow one another, so that the car's way is unknown."""
    step = later.position - earlier.position
    step_m = math.hypot(*step)
    elapsed_s = later.time_s - earlier.time_s
    if elapsed_s > _PAUSE_S:
        return step_m > _JUMP_AFTER_PAUSE_M
    if step_m <= _JUMP_M:
        return False
    ahead = (earlier.world_from_ego[:3, 0] + later.world_from_ego[:3, 0]) / 2
    return bool(step_m > _MAX_SPEED_M_S * elapsed_s or step @ ahead < _MIN_AHEAD_COSINE * step_m)


def travel_m(frames: list[Frame]) -> np.ndarray:
    """[N] distance driven up to each frame. A jump in the recording counts as so far that nothing reaches across it."""
    steps_m = np.linalg.norm(np.diff([frame.position for frame in frames], axis=0), axis=1)
    jumps = [is_jump(earlier, later) for earlier, later in pairwise(frames)]
    return np.r_[0, np.cumsum(np.where(jumps, _JUMP_TRAVEL_M, steps_m))]


class MotionRates(NamedTuple):
    """How fast the car moves and turns, in the world's axes."""

    velocity: np.ndarray
    """[3] m/s."""
    turn_rate: np.ndarray
    """[3] rad/s, as a rotation vector along Z."""


def motion_rates(frames: list[Frame], index: int) -> MotionRates:
    """At one frame, from its neighbours. With a pause or a jump on both sides, the car counts as standing."""
    here = frames[index]
    earlier = [frame for frame in frames[max(index - 1, 0) : index] if not is_jump(frame, here)]
    later = [frame for frame in frames[index + 1 : index + 2] if not is_jump(here, frame)]
    for max_gap_s in (_MAX_RATE_GAP_S, _PAUSE_S):
        near = [frame for frame in (*earlier, here, *later) if abs(frame.time_s - here.time_s) < max_gap_s]
        if len(near) > 1:
            break
    before = near[0]
    after = near[-1]
    elapsed_s = after.time_s - before.time_s
    if elapsed_s <= 0:
        return MotionRates(velocity=np.zeros(3), turn_rate=np.zeros(3))
    turn = Rotation.from_matrix(after.world_from_ego[:3, :3] @ before.world_from_ego[:3, :3].T)
    _, _, yaw = turn.as_rotvec()
    return MotionRates(
        velocity=(after.position - before.position) / elapsed_s,
        turn_rate=np.array([0, 0, yaw]) / elapsed_s,
    )
