"""Undoing lens distortion, so that everything after a reader sees pinhole pictures."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

COEFFICIENT_COUNTS = (4, 5, 8)
"""k1, k2, p1 and p2; with k3; or with k3 to k6."""
FISHEYE_COEFFICIENT_COUNT = 4

_CAMERAS_KEPT = 16
"""More than a rig has, so that each camera's lookup is made once."""


@dataclass(frozen=True)
class Distortion:
    """A lens's distortion, in OpenCV's coefficients: k1, k2, p1, p2, k3 and so on, or its fisheye model's k1 to k4."""

    coefficients: tuple[float, ...]
    fisheye: bool = False

    def undistort(self, image: np.ndarray, intrinsics: np.ndarray, interpolation: int, outside: int) -> np.ndarray:
        """An [H,W] or [H,W,3] picture as a pinhole camera of the same size and [3,3] intrinsics would have taken it.

        Pixels that the lens did not see get the value `outside`.
        """
        u, v = _distorted_pixels(self._optics(image, intrinsics))
        return cv2.remap(image, u, v, interpolation, borderValue=(outside,) * 3)

    def distort(self, ids: np.ndarray, intrinsics: np.ndarray) -> np.ndarray:
        """A pinhole camera's [H,W] picture of ids, laid over the picture that the lens took."""
        pixels = _pinhole_pixels(self._optics(ids, intrinsics))
        return cv2.remap(ids, pixels, None, cv2.INTER_NEAREST)

    def _optics(self, image: np.ndarray, intrinsics: np.ndarray) -> "_Optics":
        """Of an [H,W,...] picture and its [3,3] intrinsics."""
        height, width = image.shape[:2]
        return _Optics(self, tuple(intrinsics.ravel()), width, height)


class _Optics(NamedTuple):
    """All that a lookup depends on, in a form that can be a cache's key."""

    distortion: Distortion
    flat_intrinsics: tuple[float, ...]
    width: int
    height: int


@lru_cache(_CAMERAS_KEPT)
def _distorted_pixels(optics: _Optics) -> tuple[np.ndarray, np.ndarray]:
    """[H,W] u and [H,W] v in the lens's picture, for each pixel of the pinhole's."""
    model = cv2.fisheye if optics.distortion.fisheye else cv2
    intrinsics = np.reshape(optics.flat_intrinsics, (3, 3))
    coefficients = np.array(optics.distortion.coefficients)
    size = (optics.width, optics.height)
    return model.initUndistortRectifyMap(intrinsics, coefficients, np.eye(3), intrinsics, size, cv2.CV_32FC1)


@lru_cache(_CAMERAS_KEPT)
def _pinhole_pixels(optics: _Optics) -> np.ndarray:
    """[H,W,2] u and v in the pinhole's picture, for each pixel of the lens's."""
    model = cv2.fisheye if optics.distortion.fisheye else cv2
    intrinsics = np.reshape(optics.flat_intrinsics, (3, 3))
    coefficients = np.array(optics.distortion.coefficients)
    u, v = np.meshgrid(np.arange(optics.width), np.arange(optics.height))
    pixels = np.stack([u, v], 2).reshape(-1, 1, 2).astype(np.float32)
    undistorted = model.undistortPoints(pixels, intrinsics, coefficients, P=intrinsics)
    return undistorted.reshape(optics.height, optics.width, 2)
