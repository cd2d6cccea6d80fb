"""A picture made ready for the ground: cropped below the horizon, with everything else masked."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from safetensors.numpy import load_file, save

from roadvggt.core import classes as c
from roadvggt.core.camera import Camera
from roadvggt.core.poses import transform
from roadvggt.geometry.returns import Returns
from roadvggt.logs.log import Frame, View
from roadvggt.segment.labeller import LabelledPicture

# Margins and fades, as angles in radians.
_MOVABLE_MARGIN, _STATIC_MARGIN = 0.012, 0.001
_BORDER_FADE, _MASK_FADE = 0.1, 0.025
_SHRINK = 4
_RGB = (0, 0, 1, 1, 2, 2)
_CLUTTER_HALF_WIDTH_M, _CLUTTER_DROP_M = 0.05, 0.4


@dataclass(frozen=True, eq=False)
class Photo:
    pixels: np.ndarray
    """[H,W,5] uint8: red, green, blue, map class (`none` where masked), and a fade that is 0 at any edge."""
    intrinsics: np.ndarray

    @property
    def rgb(self) -> np.ndarray:
        """[H,W,3] uint8."""
        return self.pixels[..., :3]

    @property
    def labels(self) -> np.ndarray:
        """[H,W] uint8 map classes, which are `none` where masked."""
        return self.pixels[..., 3]

    def camera(self, world_from_camera: np.ndarray) -> Camera:
        """The camera that took it, at a [4,4] pose."""
        height, width = self.pixels.shape[:2]
        return Camera(world_from_camera, self.intrinsics, width, height)

    def halved(self) -> "Photo":
        height, width = (n // 2 for n in self.pixels.shape[:2])
        even = self.pixels[: 2 * height, : 2 * width]
        pixels = cv2.resize(even, (width, height), interpolation=cv2.INTER_NEAREST)
        cv2.mixChannels([even], [rgb := np.empty((2 * height, 2 * width, 3), np.uint8)], _RGB)
        cv2.mixChannels([cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA)], [pixels], _RGB)
        return Photo(pixels, np.array([[0.5, 0, -0.25], [0, 0.5, -0.25], [0, 0, 1]]) @ self.intrinsics)

    def save(self, path: Path) -> None:
        # Not .npz: NumPy reads its headers with Python's parser, which fails when two threads use it at once.
        path.write_bytes(save({"pixels": self.pixels, "intrinsics": np.ascontiguousarray(self.intrinsics)}))

    @classmethod
    def open(cls, path: Path) -> "Photo":
        return cls(**load_file(path))


def _clutter_mask(
    returns: Returns, intrinsics: np.ndarray, camera_from_ego: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    """A small box under each return that is off the ground, closing the gaps between the LiDAR's rings."""
    points = transform(camera_from_ego, returns.clutter)
    ahead = points[:, 2] > 1
    points, drop = points[ahead], np.clip(returns.clutter_heights[ahead], 0.05, _CLUTTER_DROP_M)
    u, v, _ = (points @ intrinsics.T / points[:, 2:]).T / _SHRINK
    scale = intrinsics[0, 0] / points[:, 2] / _SHRINK
    left, right = (
        np.clip(u + side * _CLUTTER_HALF_WIDTH_M * scale + (side > 0), 0, shape[1]).astype(int) for side in (-1, 1)
    )
    top, bottom = np.clip(v, 0, shape[0]).astype(int), np.clip(v + drop * scale + 0.5, 0, shape[0]).astype(int)
    corners = np.zeros((shape[0] + 1, shape[1] + 1), np.int32)
    for rows, columns, sign in ((top, left, 1), (top, right, -1), (bottom, left, -1), (bottom, right, 1)):
        np.add.at(corners, (rows, columns), np.int32(sign))
    return corners.cumsum(0).cumsum(1)[:-1, :-1] > 0


def _distance(mask: np.ndarray) -> np.ndarray:
    return np.minimum(cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 3), 1e4)


def ground_photo(picture: LabelledPicture, view: View, frame: Frame, returns: Returns) -> Photo:
    """A labelled picture with all but its ground masked. `returns` are its frame's."""
    camera_from_ego = np.linalg.solve(view.world_from_camera, frame.world_from_ego)
    return mask_photo(picture.rgb, picture.labels, picture.intrinsics, camera_from_ego, returns)


def mask_photo(
    rgb: np.ndarray, labels: np.ndarray, intrinsics: np.ndarray, camera_from_ego: np.ndarray, returns: Returns
) -> Photo:
    """`labels` holds picture classes. LiDAR that shows something standing overrules them."""
    plants = c.TERRAIN if returns.measured and len(returns.ground) else c.NONE
    to_map = np.zeros(256, np.uint8)
    to_map[: len(c.NAMES)], to_map[c.VEGETATION] = range(len(c.NAMES)), plants
    small = labels[_SHRINK // 2 :: _SHRINK, _SHRINK // 2 :: _SHRINK]
    static = (to_map[small] == c.NONE) | _clutter_mask(returns, intrinsics, camera_from_ego, small.shape)
    radian = intrinsics[0, 0] / _SHRINK
    clear = np.minimum(
        _distance(small == c.MOVABLE) / radian - _MOVABLE_MARGIN, _distance(static) / radian - _STATIC_MARGIN
    )
    rows, columns = (np.minimum(np.arange(n), np.arange(n)[::-1]) + 0.5 for n in small.shape)
    border = np.minimum(2 * rows / radian / _BORDER_FADE, 1)[:, None] * np.minimum(columns / radian / _BORDER_FADE, 1)
    fade = np.clip(clear / _MASK_FADE, -1, 1) * np.maximum(border, 0.02)
    fade = cv2.resize((255 * fade).astype(np.float32), labels.shape[::-1], interpolation=cv2.INTER_LINEAR)
    classes = cv2.LUT(labels, to_map) * (fade > 0)
    return Photo(cv2.merge([rgb, classes, np.clip(fade, 1, 255).astype(np.uint8)]), intrinsics)
