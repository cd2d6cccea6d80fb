"""Finished pictures of a surface: a layer is rendered, an overlay draped over it, and a background put behind."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numba import njit

from roadvggt.core.camera import Camera
from roadvggt.core.columns import COLOR
from roadvggt.core.gaussians import Gaussians, collect_gaussians
from roadvggt.core.settings import Deck
from roadvggt.fusion.surface import Surface
from roadvggt.maps.decks import Overhead
from roadvggt.maps.rasters import Rasters
from roadvggt.render.backend import Rasterizer, surface_points
from roadvggt.render.channels import ALPHA, DEPTH
from roadvggt.render.detail import FULL, Detail, Pyramid
from roadvggt.render.hud import with_contrast
from roadvggt.render.layers import Palette
from roadvggt.render.overlay import Overlay, as_words

BACKGROUND = (24, 27, 33)

_SOLID_ALPHA = 0.5
"""A pixel with less counts as a gap."""
_MAX_KERB_M = 0.2
"""A taller gap is no kerb's face."""
_MAX_KERB_DEPTH_SHARE = 0.15
"""A kerb's top and foot are about equally far away. Their depths may differ by this share."""
_MIN_DOWNWARD = 0.8
"""A camera whose axis points down by this much looks from above, where every gap is unseen ground."""

_FAINTEST_ALPHA = 0.15
"""A pixel with less shows only the background."""
_FADE_IN_SLOPE = 3
"""The road hides the background from an alpha of about a half, so that gaps between its Gaussians do not darken it."""
_TINY_ALPHA = np.float32(1e-6)
"""Keeps an empty pixel from dividing by 0."""


@dataclass(frozen=True)
class Style:
    """What a picture shows of a surface."""

    layer: str = "RGB"
    """Which of `LAYERS` colours the Gaussians."""
    overlay: str | None = None
    """A bird's-eye raster to drape over the render."""
    opacity: float = 0.6
    """The overlay's."""
    contrast: float = 1.0
    """A factor for the RGB layer's."""


class _Patch(NamedTuple):
    """Another surface, to show within a circle."""

    pyramid: Pyramid
    centre: torch.Tensor
    """[2] local metres."""
    radius_m: float

    def covers(self, gaussians: Gaussians) -> torch.Tensor:
        """[N] whether each lies within the circle."""
        return (gaussians.means[:, :2] - self.centre).norm(dim=1) < self.radius_m


class Painter:
    """Renders finished pictures of one surface, and keeps its rasters and levels of detail between them."""

    def __init__(self, surface: Surface, deck: Deck, rasterizer: Rasterizer) -> None:
        self.rasters = Rasters(surface, deck)
        self.overlay = Overlay(self.rasters, Palette(surface))
        self.pyramid = Pyramid(surface, self.overlay.palette)
        self._rasterizer = rasterizer
        self._patch: _Patch | None = None

    def patched(self, surface: Surface, centre: np.ndarray, radius_m: float) -> "Painter":
        """A painter that shows another surface within a circle about a [3] local point, and this one's around it."""
        painter = copy(self)
        centre_xy = torch.tensor(centre[:2], dtype=torch.float32)
        painter._patch = _Patch(Pyramid(surface, self.overlay.palette), centre_xy, radius_m)
        return painter

    def paint(self, camera: Camera, style: Style, detail: Detail = FULL, without: Overhead | None = None) -> np.ndarray:
        """[H,W,3] uint8 RGB. `without` is left out, so that the deck under it shows."""
        gaussians = self._visible(camera, style.layer, detail)
        if without:
            gaussians = gaussians[torch.from_numpy(~without.holds(gaussians.means.numpy()))]
        image = self._rasterizer(gaussians, camera)
        if -camera.ahead[2] < _MIN_DOWNWARD:
            _fill_kerb_faces(image, camera.fy)
        *channels, depth, alpha = cv2.split(image)
        # Dividing by alpha keeps the gaps between Gaussians from showing as a grid.
        divisor = alpha + _TINY_ALPHA
        picture = cv2.merge([cv2.divide(channel, divisor, scale=255, dtype=cv2.CV_8U) for channel in channels])
        if style.contrast != 1 and style.layer == "RGB":
            picture = with_contrast(picture, self._middle_grey, style.contrast)
        if style.overlay:
            draped = self._drape(style.overlay, camera, depth, alpha)
            weight = draped[..., 3] * np.float32(style.opacity / 255)
            picture = cv2.blendLinear(cv2.cvtColor(draped, cv2.COLOR_RGBA2RGB), picture, weight, 1 - weight)
        return _over_background(picture, alpha)

    @cached_property
    def _middle_grey(self) -> float:
        colors = self.rasters.surface.sample.values[:, COLOR]
        return 255 * float(colors.nanmedian().nan_to_num())  # an empty map's median is NaN

    def _visible(self, camera: Camera, layer: str, detail: Detail) -> Gaussians:
        own = self.pyramid.visible(camera, layer, detail)
        if self._patch is None:
            return own
        other = self._patch.pyramid.visible(camera, layer, detail)
        outside = own[~self._patch.covers(own)]
        inside = other[self._patch.covers(other)]
        return collect_gaussians([outside, inside], room=len(own) + len(other))

    def _drape(self, layer: str, camera: Camera, depth: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        """[H,W,4] uint8 RGBA: a raster as the camera sees it on the road, from a render's [H,W] depth and alpha."""
        is_road = alpha > _FAINTEST_ALPHA
        points = surface_points(camera, is_road, depth, alpha)
        footprints_m = depth[is_road] / alpha[is_road] / camera.fx
        draped = np.zeros((*alpha.shape, 4), np.uint8)
        as_words(draped)[is_road] = as_words(self.overlay.colors_at(layer, points, footprints_m))
        return draped


def _over_background(picture: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """An [H,W,3] uint8 picture, faded into the background where its [H,W] alpha is low."""
    cover = np.clip(_FADE_IN_SLOPE * alpha - _FADE_IN_SLOPE * _FAINTEST_ALPHA, 0, 1)
    background = cv2.merge([np.full(alpha.shape, level, np.uint8) for level in BACKGROUND])
    return cv2.blendLinear(picture, background, cover, 1 - cover)


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _fill_kerb_faces(image: np.ndarray, focal_px: float) -> None:
    """Blend across an [H,W,5] image's upright gaps that could be a kerb's face, which holds no flat Gaussian."""
    height, width, channels = image.shape
    last_solid_rows = np.full(width, -1)
    for row in range(height):
        for column in range(width):
            if image[row, column, ALPHA] < _SOLID_ALPHA:
                continue
            top = last_solid_rows[column]
            last_solid_rows[column] = row
            if top < 0 or top == row - 1:
                continue
            top_depth = image[top, column, DEPTH] / image[top, column, ALPHA]
            foot_depth = image[row, column, DEPTH] / image[row, column, ALPHA]
            gap_m = (row - top) * foot_depth / focal_px
            if gap_m < _MAX_KERB_M and abs(top_depth - foot_depth) < _MAX_KERB_DEPTH_SHARE * foot_depth:
                for between in range(top + 1, row):
                    share = (between - top) / (row - top)
                    for k in range(channels):
                        image[between, column, k] = (1 - share) * image[top, column, k] + share * image[row, column, k]
