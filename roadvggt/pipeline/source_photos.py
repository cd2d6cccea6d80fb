"""The photos that a map was made from."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from roadvggt.core.classes import MOVABLE, NONE, VEGETATION
from roadvggt.core.errors import RoadError
from roadvggt.geometry.photo import Photo, ground_photo
from roadvggt.geometry.sources.lidar import LidarReturns
from roadvggt.logs.log import Log, View
from roadvggt.maps.road import RoadMap
from roadvggt.runtime.progress import Report
from roadvggt.segment.labeller import Labeller, PictureError

_CROP_PX = (400, 240)
_REACH_M = 40.0
_CANDIDATES_PER_PHOTO = 5  # each may cost a run of the segmenter


@dataclass(frozen=True, eq=False)
class SourcePhoto:
    view: View
    """With its refined pose."""
    seconds: float
    """Since the drive began."""
    crop: np.ndarray
    """Full-resolution pixels around the point, with a crosshair on it."""
    is_checked: bool
    """False if the picture's labels could not be had, so that something may hide the point."""


class SourcePhotos:
    def __init__(self, road: RoadMap, log: Log) -> None:
        self._road, self.log = road, log
        given = {(view.camera, view.time_s): (k, view) for k, frame in enumerate(log.frames) for view in frame.views}
        pictures = [p for p in road.survey.pictures if (p.camera or "", p.time_s) in given]
        self._given = [given[p.camera or "", p.time_s] for p in pictures]
        self.views = [
            replace(view, world_from_camera=np.array(p.world_from_sensor), size=p.size)
            for p, (_, view) in zip(pictures, self._given, strict=True)
        ]
        """With their refined poses."""
        self._frame_numbers = [picture.frame for picture in pictures]
        self._has_no_labels = False
        self._projections = np.array([v.intrinsics @ np.linalg.inv(v.world_from_camera)[:3] for v in self.views])

    @cached_property
    def _tools(self) -> tuple[Labeller, LidarReturns]:
        return Labeller(self._road.prediction_settings, self.log.views, self._road.surface.runtime), LidarReturns(
            self.log.frames, Report()
        )

    def photo(self, number: int) -> Photo:
        """Masked to the ground, as the reconstruction saw it."""
        (k, view), (labeller, lidar) = self._given[number], self._tools
        return ground_photo(labeller.label(view, self.log.frames[k]), view, self.log.frames[k], lidar.measured(k))

    def camera_height_m(self, number: int) -> float:
        ground = self._road.survey.trajectory[self._frame_numbers[number]][2][3]
        return float(self.views[number].world_from_camera[2, 3] - ground)

    def sightings(self, point: np.ndarray, count: int = 3) -> list[SourcePhoto]:
        """The photos that show a world point largest, of those in which nothing hides it."""
        u, v, depth = (self._projections @ (*point, 1)).T
        sizes, eyes = np.array([w.size for w in self.views]), np.array([w.world_from_camera[:3, 3] for w in self.views])
        focal, above = np.array([w.intrinsics[0, 0] for w in self.views]), eyes[:, 2] - point[2]
        inside = (u > 8 * depth) & (v > 8 * depth) & (u < (sizes[:, 0] - 8) * depth) & (v < (sizes[:, 1] - 8) * depth)
        seen = np.flatnonzero(inside & (depth > 0) & (depth < _REACH_M) & (above > 0) & (above < 4.5))
        largest_first = seen[np.argsort(-(focal**2 * above)[seen] / np.linalg.norm(eyes[seen] - point, axis=1) ** 3)]
        sightings: list[SourcePhoto] = []
        for number in largest_first[: _CANDIDATES_PER_PHOTO * count].tolist():
            view, pixel = self.views[number], (u[number] / depth[number], v[number] / depth[number])
            shows_ground = self._shows_ground(number, *pixel)
            if shows_ground is not False:
                seconds = view.time_s - self._road.survey.times_s[0]
                sightings.append(SourcePhoto(view, seconds, _crop(view, *pixel), is_checked=shows_ground is True))
            if len(sightings) == count:
                break
        return sightings

    def _shows_ground(self, number: int, u: float, v: float) -> bool | None:
        """By the picture's labels at a pixel. None if they cannot be had, as when the segmenter's weights are gone."""
        if self._has_no_labels:
            return None
        k, view = self._given[number]
        try:
            picture = self._tools[0].label(view, self.log.frames[k])
        except PictureError:
            return False
        except RoadError:
            self._has_no_labels = True
            return None
        labels = picture.labels
        row = round(v) - (picture.size[1] - len(labels))  # the labels lack the sky
        column = round(u)
        if row < 0:
            return False
        if labels[row, column] == VEGETATION:  # it is ground where LiDAR finds it flat
            return bool(self.photo(number).pixels[row, column, 3] != NONE)
        return labels[row, column] not in (NONE, MOVABLE)


def _crop(view: View, u: float, v: float) -> np.ndarray:
    rgb = view.read()
    left, top = (
        int(np.clip(at - size / 2, 0, max(whole - size, 0)))
        for at, size, whole in zip((u, v), _CROP_PX, rgb.shape[1::-1], strict=True)
    )
    crop, centre = (
        rgb[top : top + _CROP_PX[1], left : left + _CROP_PX[0]].copy(),
        np.array([round(u) - left, round(v) - top]),
    )
    for way in np.array([(1, 0), (-1, 0), (0, 1), (0, -1)]):  # open in the middle, so that the point itself shows
        cv2.line(crop, (centre + 6 * way).tolist(), (centre + 22 * way).tolist(), (255, 40, 200), 2)
    return crop
