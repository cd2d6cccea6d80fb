"""A map's rasters as coloured layers, to drape over a render or to show whole."""

from functools import cached_property, partial

import cv2
import numpy as np

from roadvggt.core.grid import runs_of
from roadvggt.fusion.rows import Key
from roadvggt.maps.mosaic import Mosaic
from roadvggt.maps.rasters import COLORED_BLOCKS, Rasters
from roadvggt.render.layers import Palette
from roadvggt.runtime.memo import shared_cache


def _color_block(rasters: Rasters, palette: Palette, job: tuple[str, Key]) -> np.ndarray:
    layer, key = job
    block = rasters.block(key)
    return block.with_alpha(palette.colors(layer, block.labels, block.elevation, block.trust))


class Overlay:
    """Each block is coloured when first used. Points are relative to the local origin."""

    def __init__(self, rasters: Rasters, palette: Palette) -> None:
        self.rasters = rasters
        self.palette = palette
        self._pixels = shared_cache(partial(_color_block, rasters, palette), COLORED_BLOCKS)
        self._overviews: dict[tuple[str, int], np.ndarray] = {}

    @cached_property
    def coarser(self) -> "Overlay":
        return Overlay(self.rasters.coarser, self.palette)

    def _colored(self, layer: str) -> Mosaic:
        if layer == "RGB":
            return self.rasters.rgba
        return Mosaic(self.rasters.surface, lambda key: self._pixels((layer, key)), np.zeros(4, np.uint8))

    def seen(self, layer: str, points: np.ndarray, pixels_m: np.ndarray) -> np.ndarray:
        """[N,4] uint8 colours of a layer, each from the coarsest rasters whose cells are no wider than its pixel."""
        levels = np.log2(np.maximum(pixels_m / self.rasters.surface.resolution, 1)).astype(np.uint8)
        colors, rasters, reached = np.empty(len(points), np.uint32), self, 0
        for run in runs_of(levels):
            while reached < levels[run[0]]:
                rasters, reached = rasters.coarser, reached + 1
            colors[run] = rasters._colored(layer).at(points.T[:2].take(run, 1).T).view(np.uint32)[:, 0]
        return colors.view(np.uint8).reshape(-1, 4)

    def overview(self, layer: str, size_px: int) -> np.ndarray:
        """That square as a picture, north up."""
        if (layer, size_px) not in self._overviews:
            (east, north), side = self.rasters.extent
            steps = np.linspace(-0.5, 0.5, 2 * size_px) * side
            x, y = np.meshgrid(east + steps, north - steps)
            picture = self.seen(layer, np.c_[x.ravel(), y.ravel()], np.full(x.size, side / len(x))).reshape(*x.shape, 4)
            self._overviews[layer, size_px] = cv2.resize(picture, (size_px, size_px), interpolation=cv2.INTER_AREA)
        return self._overviews[layer, size_px]
