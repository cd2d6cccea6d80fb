"""A map's rasters as coloured layers, to drape over a render or to show whole."""

from functools import cached_property, partial
from typing import NamedTuple

import cv2
import numpy as np

from roadvggt.core.grid import runs_of
from roadvggt.fusion.rows import Key
from roadvggt.maps.mosaic import Mosaic
from roadvggt.maps.rasters import COLORED_BLOCKS, Rasters
from roadvggt.render.layers import Palette
from roadvggt.runtime.memo import shared_cache

_OVERSAMPLING = 2
"""An overview averages so many samples each way in a pixel, which smooths its edges."""


class _LayerBlock(NamedTuple):
    layer: str
    key: Key


def _color_block(rasters: Rasters, palette: Palette, wanted: _LayerBlock) -> np.ndarray:
    """[BLOCK,BLOCK,4] uint8 RGBA."""
    block = rasters.block(wanted.key)
    return block.with_alpha(palette.colors(wanted.layer, block.labels, block.elevation, block.trust))


def as_words(rgba: np.ndarray) -> np.ndarray:
    """A [...] uint32 view of [...,4] uint8 colours, in which NumPy moves each as one number."""
    return rgba.view(np.uint32)[..., 0]


class Overlay:
    """A map's bird's-eye layers in colour. Each block is coloured when first used."""

    def __init__(self, rasters: Rasters, palette: Palette) -> None:
        self.rasters = rasters
        self.palette = palette
        # Not a method: a cycle through self would keep old maps in memory.
        self._colored_block = shared_cache(partial(_color_block, rasters, palette), COLORED_BLOCKS)
        self._overviews: dict[tuple[str, int], np.ndarray] = {}

    @cached_property
    def coarser(self) -> "Overlay":
        """With cells twice as wide."""
        return Overlay(self.rasters.coarser, self.palette)

    def colors_at(self, layer: str, points: np.ndarray, footprints_m: np.ndarray) -> np.ndarray:
        """[N,4] uint8 RGBA of a layer at [N,2] or [N,3] local points.

        Each comes from the coarsest rasters whose cells are no wider than its pixel's [N] footprint.
        """
        footprints_in_cells = np.maximum(footprints_m / self.rasters.surface.resolution, 1)
        levels = np.log2(footprints_in_cells).astype(np.uint8)
        colors = np.empty((len(points), 4), np.uint8)
        for members in runs_of(levels):
            xy = points.T[:2].take(members, 1).T  # by column, as `Camera.unproject` stores them
            mosaic = self._at_level(levels[members[0]])._mosaic(layer)
            as_words(colors)[members] = as_words(mosaic.at(xy))
        return colors

    def overview(self, layer: str, size_px: int) -> np.ndarray:
        """[size,size,4] uint8 RGBA: the square around the whole map, north up."""
        if (layer, size_px) not in self._overviews:
            self._overviews[layer, size_px] = self._draw_overview(layer, size_px)
        return self._overviews[layer, size_px]

    def _draw_overview(self, layer: str, size_px: int) -> np.ndarray:
        """[size,size,4]."""
        (centre_x, centre_y), side_m = self.rasters.extent
        samples = _OVERSAMPLING * size_px
        offsets_m = np.linspace(-0.5, 0.5, samples) * side_m
        x, y = np.meshgrid(centre_x + offsets_m, centre_y - offsets_m)
        colors = self.colors_at(layer, np.column_stack([x.ravel(), y.ravel()]), np.full(x.size, side_m / samples))
        return cv2.resize(colors.reshape(samples, samples, 4), (size_px, size_px), interpolation=cv2.INTER_AREA)

    def _at_level(self, doublings: int) -> "Overlay":
        overlay = self
        for _ in range(doublings):
            overlay = overlay.coarser
        return overlay

    def _mosaic(self, layer: str) -> Mosaic:
        if layer == "RGB":
            return self.rasters.rgba
        transparent = np.zeros(4, np.uint8)
        return Mosaic(self.rasters.surface, lambda key: self._colored_block(_LayerBlock(layer, key)), transparent)
