"""A photo as the target that a render is compared with, in training and in scoring."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from roadvggt.core.camera import Camera
from roadvggt.core.classes import NONE
from roadvggt.evaluate.image_metrics import match_exposure
from roadvggt.geometry.photo import Photo

REACH_M = 20.0
"""Ground that is further from the camera is not compared."""
MIN_PIXELS = 1000
"""With fewer, the fitted exposure would explain too much, and a figure would say little."""
COVERED_ALPHA = 0.6
"""A pixel that is more opaque than this counts as covered by the map."""
_FAINT_ALPHA = 0.05
"""Colour is never divided by less, so that empty pixels stay finite."""
_MIN_RAY_FALL = 0.02
"""Per metre of depth. A flatter ray meets level ground far beyond reach."""
_MIN_SIDE_PX = 16
"""LPIPS halves a picture four times."""


class Rendering(NamedTuple):
    """A rasteriser's output, by its planes."""

    color_times_alpha: torch.Tensor
    """[H,W,3]."""
    depth_times_alpha: torch.Tensor
    """[H,W] metres."""
    alpha: torch.Tensor
    """[H,W]."""

    @classmethod
    def of(cls, image: torch.Tensor | np.ndarray) -> "Rendering":
        """From [H,W,5], without a copy."""
        planes = torch.as_tensor(image)
        return cls(planes[..., :3], planes[..., 3], planes[..., 4])

    def color(self, min_alpha: float = _FAINT_ALPHA) -> torch.Tensor:
        """[H,W,3] as if the map were opaque. A pixel with less alpha than this comes out darker."""
        return self.color_times_alpha / self.alpha[..., None].clamp_min(min_alpha)

    def covered(self) -> torch.Tensor:
        """[H,W] whether the map covers each pixel."""
        return self.alpha > COVERED_ALPHA


class Comparison(NamedTuple):
    """A render beside its photo, ready for the image metrics."""

    render: torch.Tensor
    """[H,W,3] under the photo's exposure."""
    photo: torch.Tensor
    """[H,W,3] in 0..1."""
    valid: torch.Tensor
    """[H,W] the pixels that count: ground within reach that the render covers."""

    def to(self, device: torch.device) -> "Comparison":
        return Comparison(self.render.to(device), self.photo.to(device), self.valid.to(device))


@dataclass(frozen=True, eq=False)
class Target:
    """A window of a photo, with the camera to render it from."""

    camera: Camera
    rgb: torch.Tensor
    """[H,W,3] in 0..1."""
    ground: torch.Tensor
    """[H,W] whether each pixel shows ground that is not masked."""

    @classmethod
    def below_horizon(cls, photo: Photo, world_from_camera: np.ndarray) -> "Target | None":
        """The rows that may show ground within reach, of a photo at a [4,4] pose. None if they show too little."""
        camera = photo.camera(world_from_camera)
        straight_ahead_u = camera.intrinsics[0, 2]
        falls = -camera.rays(straight_ahead_u, np.arange(camera.height))[:, 2]
        top = int((falls > _MIN_RAY_FALL).argmax())
        return cls.of_window(photo, world_from_camera, left=0, top=top, size=(camera.width, camera.height - top))

    @classmethod
    def of_window(
        cls, photo: Photo, world_from_camera: np.ndarray, *, left: int, top: int, size: tuple[int, int]
    ) -> "Target | None":
        """A window of at most this width and height, of a photo at a [4,4] pose. None if it shows too little ground."""
        window = np.s_[top : top + size[1], left : left + size[0]]
        ground = torch.from_numpy(photo.labels[window] != NONE)
        height, width = ground.shape
        if ground.sum() < MIN_PIXELS or min(height, width) < _MIN_SIDE_PX:
            return None
        camera = photo.camera(world_from_camera).cropped(left, top, width, height)
        return cls(camera, torch.from_numpy(photo.rgb[window]) / 255, ground)

    def ground_within_reach(self, camera_height_m: float) -> torch.Tensor:
        """[H,W] the ground pixels whose rays meet level ground within `REACH_M`. No map has a say in it."""
        v, u = np.mgrid[: self.camera.height, : self.camera.width]
        falls = -self.camera.rays(u, v)[..., 2]
        return self.ground & torch.from_numpy(falls * REACH_M > camera_height_m)

    def compare(self, rendering: Rendering) -> Comparison | None:
        """On the rendering's device. None if it covers too little of this photo's ground."""
        device = rendering.alpha.device
        is_near = rendering.depth_times_alpha < REACH_M * rendering.alpha
        valid = self.ground.to(device) & rendering.covered() & is_near
        if valid.sum() < MIN_PIXELS:
            return None
        photo = self.rgb.to(device)
        return Comparison(match_exposure(rendering.color(), photo, valid), photo, valid)
