"""Checking that each sensor's mounting, intrinsics and units make sense."""

from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from roadvggt.check.labels import check_labels
from roadvggt.check.spacing import evenly_spaced
from roadvggt.core.errors import RoadError
from roadvggt.core.findings import Finding
from roadvggt.geometry.sources.lidar import LidarReturns
from roadvggt.logs.log import Frame, View

# A fault of calibration is in all of a sensor's files, so a few are enough. More than one, in case that one is broken.
_SAMPLED_PICTURES = 3
_SAMPLED_LABEL_FILES = 2
_SAMPLED_SWEEPS = 3

_UPSIDE_DOWN_SINE = 0.5
"""The picture's downward axis points more than 30 degrees above level."""
_TIPPED_SINE = 0.7
"""A camera looks up, or is rolled, by more than 45 degrees."""
_MIN_HEIGHT_M = 0.1
_MAX_HEIGHT_M = 4.5
"""A camera is somewhere between a bumper and a lorry's roof."""

# Where the principal point may lie, as shares of the size. A picture is often cropped at the top, seldom at one side.
_MIN_CX_SHARE = 0.36
_MAX_CX_SHARE = 0.64
_MIN_CY_SHARE = -0.5
_MAX_CY_SHARE = 0.95

_REACH_PERCENTILE = 75
_MIN_REACH_M = 1
_MAX_REACH_M = 200
"""Most of a sweep lies beyond the car itself and within a LiDAR's range, unless its units are wrong."""
_NEAR_GROUND_M = 12
"""This near the car, even a sloping road is about level with its wheels."""
_MAX_GROUND_OFFSET_M = 0.7
"""Well under a LiDAR's height above the ground, which is the error if its mounting is left out."""


class _FrameView(NamedTuple):
    frame: Frame
    view: View


def check_sensors(frames: list[Frame], lidar: LidarReturns, *, uses_label_files: bool) -> list[Finding]:
    by_camera = defaultdict(list)
    for frame in frames:
        for view in frame.views:
            by_camera[view.camera].append(_FrameView(frame, view))

    findings = [_check_lidar(frames, lidar)]
    labelled = []
    for pictures in by_camera.values():
        middle = pictures[len(pictures) // 2]
        views = [picture.view for picture in pictures]
        findings.append(_check_mounting(middle.frame, middle.view))
        findings.append(_check_intrinsics(evenly_spaced(views, _SAMPLED_PICTURES)))
        labelled += [view for view in evenly_spaced(views, _SAMPLED_LABEL_FILES) if view.labels]
    if uses_label_files and labelled:
        findings.append(check_labels(labelled))
    return [finding for finding in findings if finding]


def _check_mounting(frame: Frame, view: View) -> Finding | None:
    ego_from_camera = np.linalg.solve(frame.world_from_ego, view.world_from_camera)
    right_rise, down_rise, ahead_rise, height_m = ego_from_camera[2]  # the z of each of its axes, and of its position
    if down_rise > _UPSIDE_DOWN_SINE:
        mend = "If its axes are OpenGL's (y up, z back), negate y and z; else check its quaternion's order."
        return Finding(f"Camera {view.camera} is upside down.", mend)
    if ahead_rise > _TIPPED_SINE or abs(right_rise) > _TIPPED_SINE:
        mend = "Cameras have OpenCV axes (x right, y down, z ahead). Check its quaternion's order too."
        return Finding(f"Camera {view.camera} looks at the sky or lies on its side.", mend)
    if not _MIN_HEIGHT_M < height_m < _MAX_HEIGHT_M:
        mend = "Give its position in metres, from a point on the ground under the car, and not inverted."
        return Finding(f"Camera {view.camera} is {height_m:.2f} m above the ground.", mend)
    return None


def _check_intrinsics(views: list[View]) -> Finding | None:
    """Of a few views of one camera."""
    size = _picture_size(views)
    if size is None:
        return None
    view = views[0]
    width, height = size
    cx, cy = view.intrinsics[:2, 2]
    is_centred = _MIN_CX_SHARE < cx / width < _MAX_CX_SHARE and _MIN_CY_SHARE < cy / height < _MAX_CY_SHARE
    if view.size not in (None, size):
        problem = f"Camera {view.camera} has pictures of {width} x {height}, but intrinsics for {view.size}."
    elif not is_centred:
        problem = f"The intrinsics of camera {view.camera} put its centre at {cx:.0f}, {cy:.0f} of {width} x {height}."
    else:
        return None
    mend = "They seem to be for another picture size. Scale fx and cx with the width, and fy and cy with the height."
    return Finding(problem, mend)


def _picture_size(views: list[View]) -> tuple[int, int] | None:
    """The width and height of a camera's pictures. It is the log's own, unless all that can be read have another."""
    sizes = []
    for view in views:
        with suppress(RoadError):  # a broken picture costs only itself
            sizes.append(view.loader.read_size())
    stated = views[0].size
    return stated if not sizes or stated in sizes else sizes[0]


def _check_lidar(frames: list[Frame], lidar: LidarReturns) -> Finding | None:
    swept = [index for index, frame in enumerate(frames) if frame.sweeps]
    reaches_m = []
    grounds = []
    for index in evenly_spaced(swept, _SAMPLED_SWEEPS):
        with suppress(RoadError):  # a broken sweep costs only itself
            ranges_m = np.linalg.norm(frames[index].sweeps[0].points(), axis=1)
            reaches_m.append(np.percentile(ranges_m, _REACH_PERCENTILE))
            grounds.append(lidar.of_frame(index).ground)
    if not reaches_m:
        return None
    reach_m = np.median(reaches_m)
    if not _MIN_REACH_M < reach_m < _MAX_REACH_M:
        return Finding(f"Most LiDAR points lie within {reach_m:,.2f} m.", "Give them in metres, and check `columns`.")
    return _check_ground_under_car(np.concatenate(grounds))


def _check_ground_under_car(ground: np.ndarray) -> Finding | None:
    """From [N,3] ground returns in the ego frame."""
    x, y, z = ground.T
    heights_m = z[np.hypot(x, y) < _NEAR_GROUND_M]
    mend = "Check its units (metres), its `columns` and its mounting."
    if not len(heights_m):
        return Finding("The LiDAR finds no ground.", mend)
    height_m = np.median(heights_m)
    if abs(height_m) > _MAX_GROUND_OFFSET_M:
        return Finding(f"The LiDAR finds the ground {height_m:.2f} m from the car's wheels.", mend)
    return None
