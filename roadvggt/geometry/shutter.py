"""Undoing a rolling shutter: the picture as it would be, had all its lines been taken with the middle one.

How far a pixel moves depends on its depth, which is taken to be that of the plane under the wheels. Ground that is
10 cm off the plane, seen from 1.5 m up, keeps a fifteenth of its error.
"""

from dataclasses import replace

import cv2
import numpy as np

from roadvggt.core.camera import Camera
from roadvggt.core.classes import NONE
from roadvggt.logs.log import Frame, MotionRates, RollingShutter, View
from roadvggt.segment.labeller import LabelledPicture

_STRIDE_PX = 8
"""The shifts are smooth, so they are worked out on a coarse grid and then enlarged."""
_ROUNDS = 3
"""A pixel's time depends on where it is, and that on its time. Each round leaves about a tenth of the error."""
_MIN_HEIGHT_M = 0.1
"""Keeps the ground's depth from zero where a log puts its camera on the ground."""
_LATER_ALONG = {"right": (1, 0), "left": (-1, 0), "down": (0, 1), "up": (0, -1)}
"""For each direction of readout, the way across and down a picture in which time goes on."""


def undo_rolling_shutter(picture: LabelledPicture, view: View, frame: Frame, rates: MotionRates) -> LabelledPicture:
    """A view's picture as a global shutter would have taken it. What that would add at the edges is not ground."""
    if view.shutter is None:
        return picture
    height, width = picture.labels.shape
    camera = Camera(view.world_from_camera, picture.intrinsics, width, height)
    coarse = camera.resized(width // _STRIDE_PX, height // _STRIDE_PX)
    rays = coarse.rays(np.arange(coarse.width), np.arange(coarse.height)[:, None]).reshape(-1, 3)

    arm = camera.eye - frame.position
    up = frame.world_from_ego[:3, 2]
    inverse_depths = np.maximum(-rays @ up, 0) / max(arm @ up, _MIN_HEIGHT_M)  # 0 above the horizon
    velocity = rates.velocity + np.cross(rates.turn_rate, arm)
    ray_rates = -inverse_depths[:, None] * velocity - np.cross(rates.turn_rate, rays)

    wanted = np.stack(camera.project(camera.eye + rays)[:2], 1)
    found = wanted
    for _ in range(_ROUNDS):
        delays_s = _delays_s(found, picture, view.shutter)
        found = np.stack(camera.project(camera.eye + rays + delays_s[:, None] * ray_rates)[:2], 1)

    shifts = np.nan_to_num(found - wanted, nan=width).reshape(coarse.height, coarse.width, 2).astype(np.float32)
    sources = cv2.resize(shifts, (width, height), interpolation=cv2.INTER_LINEAR)
    sources[..., 0] += np.arange(width)
    sources[..., 1] += np.arange(height)[:, None]
    rgb = cv2.remap(picture.rgb, sources, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    labels = cv2.remap(picture.labels, sources, None, cv2.INTER_NEAREST, borderValue=NONE)
    return replace(picture, rgb=rgb, labels=labels)


def _delays_s(pixels: np.ndarray, picture: LabelledPicture, shutter: RollingShutter) -> np.ndarray:
    """[N] how long after the whole picture's middle line each of the band's [N,2] pixels was taken."""
    size = np.array(picture.size)
    rows_above_band = size[1] - len(picture.labels)
    in_picture = pixels + np.array([0, rows_above_band])
    from_middle = (in_picture + 0.5) / size - 0.5
    return shutter.readout_s * from_middle @ _LATER_ALONG[shutter.direction]
