"""The photo: a picture made ready for the ground, with the sky cropped off and all but the ground masked."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from safetensors.numpy import load_file, save

from roadvggt.core.camera import Camera, scale_intrinsics
from roadvggt.geometry.masking import mask_ground
from roadvggt.geometry.returns import Returns
from roadvggt.geometry.shutter import undo_rolling_shutter
from roadvggt.logs.log import Frame, MotionRates, View
from roadvggt.segment.labeller import LabelledPicture

# The channels of `Photo.pixels`. They share an array so that sampling finds all of a pixel in one place in memory.
RED = 0
GREEN = 1
BLUE = 2
RGB = slice(RED, BLUE + 1)
LABEL = 3
"""The map class, which is `none` where masked."""
FADE = 4
"""A weight that rises from 1 at any edge, of the mask or of the picture, to 255 well inside."""

_RGB_TO_RGB = (RED, RED, GREEN, GREEN, BLUE, BLUE)
"""Pairs of source and target channel for `cv2.mixChannels`, which copies channels faster than NumPy does."""


@dataclass(frozen=True, eq=False)
class Photo:
    """A picture's colours, with the class and the weight of each pixel that shows ground."""

    pixels: np.ndarray
    """[H,W,5] uint8: `RGB`, `LABEL` and `FADE`."""
    intrinsics: np.ndarray
    """[3,3] of these pixels, and not of the whole picture."""

    @property
    def rgb(self) -> np.ndarray:
        """[H,W,3] uint8."""
        return self.pixels[..., RGB]

    @property
    def labels(self) -> np.ndarray:
        """[H,W] uint8 map classes, which are `none` where masked."""
        return self.pixels[..., LABEL]

    def camera(self, world_from_camera: np.ndarray) -> Camera:
        """The camera that took it, at a [4,4] pose."""
        height, width = self.pixels.shape[:2]
        return Camera(world_from_camera, self.intrinsics, width, height)

    def halved(self) -> "Photo":
        """At half the size, less any odd last row or column. Colours are averaged, and the other channels picked."""
        height = self.pixels.shape[0] // 2
        width = self.pixels.shape[1] // 2
        even = self.pixels[: 2 * height, : 2 * width]
        pixels = cv2.resize(even, (width, height), interpolation=cv2.INTER_NEAREST)
        rgb = np.empty((2 * height, 2 * width, 3), np.uint8)
        cv2.mixChannels([even], [rgb], _RGB_TO_RGB)
        averaged = cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA)
        cv2.mixChannels([averaged], [pixels], _RGB_TO_RGB)
        return Photo(pixels, scale_intrinsics(self.intrinsics, 0.5, 0.5))

    def save(self, path: Path) -> None:
        # Not .npz: NumPy reads its headers with Python's parser, which fails when two threads use it at once.
        path.write_bytes(save({"pixels": self.pixels, "intrinsics": np.ascontiguousarray(self.intrinsics)}))

    @classmethod
    def open(cls, path: Path) -> "Photo":
        return cls(**load_file(path))


def ground_photo(picture: LabelledPicture, view: View, frame: Frame, returns: Returns, rates: MotionRates) -> Photo:
    """A labelled picture with all but its ground masked. `returns` and `rates` are its frame's."""
    picture = undo_rolling_shutter(picture, view, frame, rates)
    camera_from_ego = np.linalg.solve(view.world_from_camera, frame.world_from_ego)
    mask = mask_ground(picture.labels, picture.intrinsics, camera_from_ego, returns)
    return Photo(cv2.merge([picture.rgb, mask.labels, mask.fades]), picture.intrinsics)
