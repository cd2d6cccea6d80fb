"""Augmentations of the camera: where it points, and whether it sees its own car."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from roadvggt.core.camera import intrinsic_matrix
from roadvggt.core.classes import MOVABLE
from roadvggt.learn.augment.canvas import FOCAL_PER_WIDTH, Canvas
from roadvggt.learn.class_sets import class_set, horizon_row

_HORIZON_DOWN = (0.08, 0.3)
"""Of the crop's height. The segmenter sees a band that starts a little above the horizon."""
_ZOOM = (0.85, 1.4)
"""Of the zoom at which the picture just fills the crop. What lies beyond the picture is mirrored."""
_EXTRA_YAW_RAD = 0.05
"""The camera may turn so much further than the picture reaches."""
_ROLL_DEVIATION_RAD = 0.04

_BONNET_TOP = (0.72, 0.92)
"""Of the crop's height, in the middle."""
_BONNET_DROP = (0.02, 0.2)
"""Of the crop's height, from the middle to each side."""
_BONNET_GREY = (0.05, 0.85)
_BONNET_TINT = (0.9, 1.1)
_GLOSS_STRENGTH = 0.08
_GLOSS_CELLS = (4, 16)
"""Across and down: reflections on a bonnet are wide and flat."""
_BONNET_BLUR_PX = (1, 3)
"""It is too near to be in focus."""


def reframe(rgb: np.ndarray, allowed: np.ndarray, size: tuple[int, int], rng: np.random.Generator) -> Canvas:
    """Turn, roll, mirror and zoom the camera of an [H,W,3] picture, and keep the band under the horizon."""
    height, width = allowed.shape
    crop_width, crop_height = size
    horizon = horizon_row(allowed)
    crop_horizon = crop_height * rng.uniform(*_HORIZON_DOWN)
    filling_zoom = max(crop_width / width, (crop_height - crop_horizon) / (height - horizon))
    zoom = filling_zoom * rng.uniform(*_ZOOM)
    focal_px = FOCAL_PER_WIDTH * width
    crop_focal_px = zoom * focal_px

    spare_yaw = np.arctan(width / 2 / focal_px) - np.arctan(crop_width / 2 / crop_focal_px)
    yaw = rng.uniform(-1, 1) * (max(spare_yaw, 0) + _EXTRA_YAW_RAD)
    roll = rng.normal(0, _ROLL_DEVIATION_RAD)
    rotation = Rotation.from_euler("yz", [yaw, roll]).as_matrix()
    mirror = rng.choice([-1, 1])

    intrinsics = intrinsic_matrix(focal_px, focal_px, width / 2, horizon)
    crop_intrinsics = intrinsic_matrix(mirror * crop_focal_px, crop_focal_px, crop_width / 2, crop_horizon)
    crop_from_picture = crop_intrinsics @ rotation @ np.linalg.inv(intrinsics)
    rgb = cv2.warpPerspective(rgb, crop_from_picture, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    allowed = cv2.warpPerspective(
        allowed, crop_from_picture, size, flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT
    )
    return Canvas(rgb.astype(np.float32) / 255, allowed, crop_horizon)


def add_bonnet(canvas: Canvas, rng: np.random.Generator) -> None:
    """Draw the car's own bonnet along the bottom, where it could be mistaken for road."""
    drop = np.linspace(-1, 1, canvas.width) ** 2 * rng.uniform(*_BONNET_DROP)
    top_rows = canvas.height * (rng.uniform(*_BONNET_TOP) + drop)
    is_bonnet = np.arange(canvas.height)[:, None] > top_rows
    color = rng.uniform(*_BONNET_GREY) * rng.uniform(*_BONNET_TINT, size=3)
    gloss = 1 + _GLOSS_STRENGTH * canvas.smooth_noise(_GLOSS_CELLS, rng)
    cover = cv2.GaussianBlur(is_bonnet.astype(np.float32), (0, 0), rng.uniform(*_BONNET_BLUR_PX))
    canvas.blend(color * gloss[..., None], cover)
    canvas.allowed[is_bonnet] = class_set(MOVABLE)
