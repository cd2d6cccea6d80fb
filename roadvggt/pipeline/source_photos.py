"""The photos that a map was made from, and finding those that show a point best."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from roadvggt.core.classes import MOVABLE, NONE, VEGETATION
from roadvggt.core.errors import RoadError
from roadvggt.geometry.photo import Photo, ground_photo
from roadvggt.geometry.sources.lidar import LidarReturns
from roadvggt.logs.log import Log, View, motion_rates
from roadvggt.maps.road import RoadMap
from roadvggt.runtime.progress import Report
from roadvggt.segment.labeller import LabelledPicture, Labeller, PictureError

_MAX_DEPTH_M = 40.0
"""Ground that is further ahead of a camera covers too few pixels to be worth showing."""
_MAX_CAMERA_HEIGHT_M = 4.5
"""A camera that is higher above a point is on another deck."""
_EDGE_MARGIN_PX = 8
"""A point nearer the picture's edge has too little around it to be recognised."""
_CANDIDATES_PER_PHOTO = 5
"""At most this many pictures are tried for each photo that is asked for, as each may cost a run of the segmenter."""

_CROP_WIDTH_PX = 400
_CROP_HEIGHT_PX = 240
_CROSSHAIR_INNER_PX = 6
"""The crosshair is open in the middle, so that the point itself shows."""
_CROSSHAIR_OUTER_PX = 22
HIGHLIGHT_RGB = (255, 40, 200)
"""Marks what the user picked, in a photo and in the viewer. Magenta stands out on asphalt and on paint."""


@dataclass(frozen=True, eq=False)
class SourcePhoto:
    """The part of one photo that shows a point of the map."""

    view: View
    """With its refined pose."""
    seconds: float
    """Since the drive began."""
    crop: np.ndarray
    """[H,W,3] uint8: full-resolution pixels around the point, with a crosshair on it."""
    is_checked: bool
    """False if the picture's labels could not be had, so that something may hide the point."""


class _Picture(NamedTuple):
    """Where one of the map's pictures is in the log, which may have frames that the map lacks."""

    logged_view: View
    """With the pose that the log gives it."""
    log_frame: int
    map_frame: int


class _Viewpoints(NamedTuple):
    """Every picture's camera, as arrays, so that a long drive is searched without a loop."""

    eyes: np.ndarray
    """[N,3] in the world."""
    aheads: np.ndarray
    """[N,3] unit vectors."""
    focals_px: np.ndarray
    """[N]."""


class _Candidate(NamedTuple):
    """A picture that has a point in its field of view, at the pixel `u`, `v`."""

    number: int
    u: float
    v: float


class _Visibility(Enum):
    VISIBLE = auto()
    HIDDEN = auto()
    UNKNOWN = auto()
    """The picture's labels cannot be had, as when the segmenter's weights are gone."""


class SourcePhotos:
    """The pictures of a map that its log still has. A picture's `number` is its index in `views`."""

    def __init__(self, road: RoadMap, log: Log) -> None:
        self.log = log
        self.views: list[View] = []
        """With their refined poses."""
        self._road = road
        self._pictures: list[_Picture] = []
        self._can_label = True

        in_log = [(log_frame, view) for log_frame, frame in enumerate(log.frames) for view in frame.views]
        by_id = {view.id: (log_frame, view) for log_frame, view in in_log}
        by_time = {(view.camera, view.time_s): (log_frame, view) for log_frame, view in in_log}
        for pose in road.survey.pictures:
            # An id changes with the folder that a log is opened at, and a time with the release that reads it.
            if found := by_id.get(pose.file) or by_time.get((pose.camera or "", pose.time_s)):
                log_frame, view = found
                self._pictures.append(_Picture(view, log_frame=log_frame, map_frame=pose.frame))
                self.views.append(replace(view, world_from_camera=np.array(pose.world_from_sensor), size=pose.size))

    def photo(self, number: int) -> Photo:
        """Masked to the ground, as the reconstruction saw it."""
        picture = self._pictures[number]
        frame = self.log.frames[picture.log_frame]
        returns = self._lidar.of_frame(picture.log_frame)
        rates = motion_rates(self.log.frames, picture.log_frame)
        return ground_photo(self._label(number), picture.logged_view, frame, returns, rates)

    def camera_height_m(self, number: int) -> float:
        """Above the ground under the car."""
        world_from_ego = np.array(self._road.survey.trajectory[self._pictures[number].map_frame])
        return float(self.views[number].world_from_camera[2, 3] - world_from_ego[2, 3])

    def sightings(self, point: np.ndarray, count: int = 3) -> list[SourcePhoto]:
        """The photos that show a [3] world point largest, of those in which nothing hides it."""
        photos: list[SourcePhoto] = []
        for candidate in islice(self._candidates(np.asarray(point)), _CANDIDATES_PER_PHOTO * count):
            visibility = self._visibility(candidate)
            if visibility is _Visibility.HIDDEN:
                continue
            view = self.views[candidate.number]
            seconds = view.time_s - self._road.survey.times_s[0]
            crop = _crop_with_crosshair(view.read(), candidate.u, candidate.v)
            photos.append(SourcePhoto(view, seconds, crop, is_checked=visibility is _Visibility.VISIBLE))
            if len(photos) == count:
                break
        return photos

    @cached_property
    def _labeller(self) -> Labeller:
        return Labeller(self._road.prediction_settings, self.log.views, self._road.surface.runtime)

    @cached_property
    def _lidar(self) -> LidarReturns:
        return LidarReturns(self.log.frames, Report())

    @cached_property
    def _viewpoints(self) -> _Viewpoints:
        cameras = [view.pinhole() for view in self.views]
        return _Viewpoints(
            eyes=np.reshape([camera.eye for camera in cameras], (-1, 3)),
            aheads=np.reshape([camera.ahead for camera in cameras], (-1, 3)),
            focals_px=np.array([camera.fx for camera in cameras]),
        )

    def _label(self, number: int) -> LabelledPicture:
        picture = self._pictures[number]
        return self._labeller.label(picture.logged_view, self.log.frames[picture.log_frame])

    def _candidates(self, point: np.ndarray) -> Iterator[_Candidate]:
        """The pictures that have a [3] world point in view, from the one that shows it largest."""
        for number in self._cameras_facing(point):
            camera = self.views[number].pinhole()
            projection = camera.project(point[None])
            u = float(projection.u[0])
            v = float(projection.v[0])
            if min(u, camera.width - u) > _EDGE_MARGIN_PX and min(v, camera.height - v) > _EDGE_MARGIN_PX:
                yield _Candidate(number, u, v)

    def _cameras_facing(self, point: np.ndarray) -> list[int]:
        """The numbers of the cameras with a [3] world point ahead and below, by how large level ground is there."""
        viewpoints = self._viewpoints
        offsets = point - viewpoints.eyes
        depths_m = (offsets * viewpoints.aheads).sum(axis=1)
        heights_m = -offsets[:, 2]
        is_ahead = (depths_m > 0) & (depths_m < _MAX_DEPTH_M)
        is_below = (heights_m > 0) & (heights_m < _MAX_CAMERA_HEIGHT_M)
        numbers = np.flatnonzero(is_ahead & is_below)

        distances_m = np.linalg.norm(offsets[numbers], axis=1)
        pixels_per_m2 = viewpoints.focals_px[numbers] ** 2 * heights_m[numbers] / distances_m**3
        return numbers[np.argsort(-pixels_per_m2, kind="stable")].tolist()

    def _visibility(self, candidate: _Candidate) -> _Visibility:
        """Whether a picture's labels show ground at the point."""
        if not self._can_label:
            return _Visibility.UNKNOWN
        try:
            picture = self._label(candidate.number)
        except PictureError:
            return _Visibility.HIDDEN
        except RoadError:
            self._can_label = False
            return _Visibility.UNKNOWN

        _, height = picture.size
        sky_rows = height - len(picture.labels)  # which the labels lack
        row = round(candidate.v) - sky_rows
        column = round(candidate.u)
        if row < 0:
            return _Visibility.HIDDEN
        label = picture.labels[row, column]
        if label == VEGETATION:  # it is ground where LiDAR finds it flat
            is_ground = self.photo(candidate.number).labels[row, column] != NONE
        else:
            is_ground = label not in (NONE, MOVABLE)
        return _Visibility.VISIBLE if is_ground else _Visibility.HIDDEN


def _crop_with_crosshair(rgb: np.ndarray, u: float, v: float) -> np.ndarray:
    """The part of an [H,W,3] picture around a pixel, which is marked."""
    height, width = rgb.shape[:2]
    left = _crop_start(u, _CROP_WIDTH_PX, width)
    top = _crop_start(v, _CROP_HEIGHT_PX, height)
    crop = rgb[top : top + _CROP_HEIGHT_PX, left : left + _CROP_WIDTH_PX].copy()

    centre = np.array([round(u) - left, round(v) - top])
    for direction in np.array([(1, 0), (-1, 0), (0, 1), (0, -1)]):
        inner = centre + _CROSSHAIR_INNER_PX * direction
        outer = centre + _CROSSHAIR_OUTER_PX * direction
        cv2.line(crop, inner.tolist(), outer.tolist(), HIGHLIGHT_RGB, thickness=2)
    return crop


def _crop_start(centre_px: float, crop_px: int, picture_px: int) -> int:
    """Along one axis, where a crop starts that is as nearly centred as the picture allows."""
    last_start = max(picture_px - crop_px, 0)
    return int(np.clip(centre_px - crop_px / 2, 0, last_start))
