"""A frame's LiDAR returns projected into one of its pictures, to be drawn for the user."""

from dataclasses import dataclass

import cv2
import numpy as np

from roadvggt.check.spacing import evenly_spaced
from roadvggt.core.camera import Camera, Projection
from roadvggt.geometry.returns import Returns
from roadvggt.geometry.sources.lidar import LidarReturns
from roadvggt.logs.log import Frame, View
from roadvggt.runtime.progress import Report
from roadvggt.segment.labeller import LabelledPicture, Labeller, PictureError

_SAMPLED_FRAMES = 6
_SAMPLED_PICTURES = 18
"""Each may need the segmenter, which is most of a check's time."""
_MIN_DEPTH_M = 1
"""A return this near the camera sweeps across the picture at the least error."""

_GROUND_RGB = (40, 255, 90)
_CLUTTER_GREEN = 60
_BLUE_DEPTH_M = 25
"""About as far as returns are kept."""
_WIDTH_PER_DOT_RADIUS = 1500
"""Dots grow with the picture, so that they still show when it is shrunk to fit a screen."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Overlay:
    """A labelled picture and the LiDAR returns of its frame."""

    frame: Frame
    view: View
    picture: LabelledPicture
    returns: Returns

    def camera(self) -> Camera:
        """The picture's camera in the frame's ego coordinates."""
        ego_from_camera = np.linalg.solve(self.frame.world_from_ego, self.view.world_from_camera)
        height, width = self.picture.labels.shape
        return Camera(ego_from_camera, self.picture.intrinsics, width, height)

    def draw(self) -> np.ndarray:
        """[H,W,3] the picture with ground returns in green, and the others from red (near) to blue (far)."""
        rgb = self.picture.rgb.copy()
        camera = self.camera()
        ground = project_visible(camera, self.returns.ground)
        clutter = project_visible(camera, self.returns.clutter)
        blueness = np.minimum(clutter.depth / _BLUE_DEPTH_M, 1)
        _draw_dots(rgb, ground, [_GROUND_RGB] * len(ground.depth))
        _draw_dots(rgb, clutter, [(255 * (1 - blue), _CLUTTER_GREEN, 255 * blue) for blue in blueness])
        return rgb


def sample_overlays(frames: list[Frame], labeller: Labeller) -> list[Overlay]:
    """Of a few pictures from all along a drive. There are none without LiDAR."""
    lidar = LidarReturns(frames, Report())
    with_both = [index for index, frame in enumerate(frames) if frame.sweeps and frame.views]
    candidates = [(index, view) for index in evenly_spaced(with_both, _SAMPLED_FRAMES) for view in frames[index].views]
    overlays = []
    for index, view in evenly_spaced(candidates, _SAMPLED_PICTURES):
        frame = frames[index]
        try:
            picture = labeller.label(view, frame)
        except PictureError:  # a broken picture costs only itself
            continue
        returns = lidar.of_frame(index)
        overlays.append(Overlay(frame=frame, view=view, picture=picture, returns=returns))
    return overlays


def project_visible(camera: Camera, points: np.ndarray) -> Projection:
    """Of those [N,3] points that are in the picture."""
    projection = camera.project(points)
    return projection.where(camera.contains(projection) & (projection.depth > _MIN_DEPTH_M))


def _draw_dots(rgb: np.ndarray, dots: Projection, colors: list[tuple[float, float, float]]) -> None:
    """On an [H,W,3] picture."""
    radius = 1 + rgb.shape[1] // _WIDTH_PER_DOT_RADIUS
    rows, columns = dots.nearest_pixels()
    for row, column, color in zip(rows.tolist(), columns.tolist(), colors, strict=True):
        cv2.circle(rgb, (column, row), radius, color, cv2.FILLED)
