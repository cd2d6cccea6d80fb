"""Finished pictures of a surface."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import torch
from numba import njit

from roadvggt.core.camera import Camera
from roadvggt.core.columns import COLOR
from roadvggt.core.gaussians import Gaussians, collect_gaussians
from roadvggt.core.settings import Deck
from roadvggt.fusion.surface import Surface
from roadvggt.maps.rasters import Rasters
from roadvggt.render.backend import Rasterizer, surface_points
from roadvggt.render.detail import FULL, Detail, Pyramid
from roadvggt.render.hud import with_contrast
from roadvggt.render.layers import Palette
from roadvggt.render.overlay import Overlay

BACKGROUND = (24, 27, 33)
_SOLID, _STEP_M = 0.5, 0.2


@dataclass(frozen=True)
class Style:
    layer: str = "RGB"
    overlay: str | None = None
    """A bird's-eye raster to drape over the render."""
    opacity: float = 0.6
    contrast: float = 1.0


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _close_steps(image: np.ndarray, focal: float) -> None:
    """A kerb's face holds no flat Gaussian. Blend across upright gaps that are no taller than a kerb could be."""
    last = np.full(image.shape[1], -1)
    for row in range(image.shape[0]):
        for column in range(image.shape[1]):
            if image[row, column, 4] < _SOLID:
                continue
            top, last[column] = last[column], row
            if top < 0 or top == row - 1:
                continue
            above, below = image[top, column, 3] / image[top, column, 4], image[row, column, 3] / image[row, column, 4]
            if (row - top) * below / focal < _STEP_M and abs(above - below) < 0.15 * below:
                for between in range(top + 1, row):
                    share = (between - top) / (row - top)
                    for k in range(5):
                        image[between, column, k] = (1 - share) * image[top, column, k] + share * image[row, column, k]


class Painter:
    def __init__(self, surface: Surface, deck: Deck, rasterizer: Rasterizer) -> None:
        self.rasters, self._rasterizer = Rasters(surface, deck), rasterizer
        self.overlay = Overlay(self.rasters, Palette(surface))
        self.pyramid = Pyramid(surface, self.overlay.palette)
        self._patch: tuple[Pyramid, torch.Tensor, float] | None = None

    @cached_property
    def _middle_grey(self) -> float:
        return 255 * float(self.rasters.surface.sample.values[:, COLOR].nanmedian().nan_to_num())

    def patched(self, surface: Surface, centre: np.ndarray, radius_m: float) -> "Painter":
        """A painter that shows another surface within a circle, and this one's around it."""
        painter = copy(self)
        painter._patch = Pyramid(surface, self.overlay.palette), torch.tensor(centre[:2], dtype=torch.float32), radius_m
        return painter

    def _visible(self, camera: Camera, layer: str, detail: Detail) -> Gaussians:
        whole = self.pyramid.visible(camera, layer, detail)
        if self._patch is None:
            return whole
        pyramid, centre, radius = self._patch
        patch = pyramid.visible(camera, layer, detail)
        outside, inside = ((g.means[:, :2] - centre).norm(dim=1) for g in (whole, patch))
        return collect_gaussians([whole[outside >= radius], patch[inside < radius]], len(whole) + len(patch))

    def paint(self, camera: Camera, style: Style, detail: Detail = FULL) -> np.ndarray:
        """[H,W,3] uint8."""
        image = self._rasterizer(self._visible(camera, style.layer, detail), camera)
        if camera.world_from_camera[2, 2] > -0.8:  # from above, every gap is unseen ground
            _close_steps(image, float(camera.intrinsics[1, 1]))
        *channels, depth, alpha = cv2.split(image)
        # Dividing by alpha keeps the gaps between Gaussians from showing as a grid.
        divisor = alpha + np.float32(1e-6)
        picture = cv2.merge([cv2.divide(channel, divisor, scale=255, dtype=cv2.CV_8U) for channel in channels])
        if style.contrast != 1 and style.layer == "RGB":
            picture = with_contrast(picture, self._middle_grey, style.contrast)
        if style.overlay:
            solid = alpha > 0.15
            draped = np.zeros((*alpha.shape, 4), np.uint8)
            pixels_m = depth[solid] / alpha[solid] / camera.intrinsics[0, 0]
            colors = self.overlay.seen(style.overlay, surface_points(camera, solid, depth, alpha), pixels_m)
            draped.view(np.uint32)[..., 0][solid] = colors.view(np.uint32)[:, 0]
            weight = draped[..., 3] * np.float32(style.opacity / 255)
            picture = cv2.blendLinear(cv2.cvtColor(draped, cv2.COLOR_RGBA2RGB), picture, weight, 1 - weight)
        cover, behind = np.clip(3 * alpha - 0.45, 0, 1), [np.full(alpha.shape, value, np.uint8) for value in BACKGROUND]
        return cv2.blendLinear(picture, cv2.merge(behind), cover, 1 - cover)
