"""A photo as something to render towards."""

from dataclasses import dataclass

import numpy as np
import torch

from roadvggt.core.camera import Camera
from roadvggt.evaluate.image_metrics import match_exposure
from roadvggt.geometry.photo import Photo

REACH_M = 20.0
MIN_PIXELS = 1000
COVERED_ALPHA = 0.6


@dataclass(frozen=True, eq=False)
class Target:
    camera: Camera
    rgb: torch.Tensor
    ground: torch.Tensor

    @classmethod
    def of(cls, photo: Photo, pose: np.ndarray, window: tuple[slice, slice] | None = None) -> "Target | None":
        """A window of the photo; by default the rows that may show ground within reach. None if it shows too little."""
        if window is None:
            rays = np.c_[
                np.full(len(photo.pixels), photo.intrinsics[0, 2]),
                np.arange(len(photo.pixels)),
                np.ones(len(photo.pixels)),
            ]
            falling = rays @ np.linalg.inv(photo.intrinsics).T @ pose[2, :3] < -0.02
            window = slice(int(falling.argmax()), None), slice(0, None)
        pixels = torch.from_numpy(photo.pixels[window])
        intrinsics = photo.intrinsics - np.outer([window[1].start, window[0].start, 0], [0, 0, 1])
        camera, ground = Camera(pose, intrinsics, pixels.shape[1], pixels.shape[0]), pixels[..., 3] > 0
        return (
            cls(camera, pixels[..., :3] / 255, ground)
            if ground.sum() >= MIN_PIXELS and min(ground.shape) >= 16
            else None
        )

    def within_reach(self, camera_height_m: float) -> torch.Tensor:
        """[H,W] whether each pixel's ray meets level ground within `REACH_M`. No map has a say in it."""
        v, u = np.mgrid[: self.camera.height, : self.camera.width]
        rays = np.dstack([u, v, np.ones_like(u)]) @ np.linalg.inv(self.camera.intrinsics).T
        fall_per_m = -rays @ self.camera.world_from_camera[2, :3]
        return torch.from_numpy(fall_per_m * REACH_M > camera_height_m)

    def compared(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor] | None:
        """From a rasteriser's [H,W,5]: the render under this photo's exposure, the photo, and the pixels that count."""
        alpha, photo = image[..., 4], self.rgb.to(image.device)
        valid = self.ground.to(image.device) & (alpha > COVERED_ALPHA) & (image[..., 3] < REACH_M * alpha)
        if valid.sum() < MIN_PIXELS:
            return None
        return match_exposure(image[..., :3] / alpha[..., None].clamp_min(0.05), photo, valid), photo, valid
