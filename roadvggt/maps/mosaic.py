"""Sampling a raster that is kept as separate blocks, at any points."""

from collections.abc import Callable

import numpy as np

from roadvggt.core.grid import keys_of, runs_of
from roadvggt.fusion.rows import BLOCK, Key
from roadvggt.fusion.surface import Surface


class Mosaic:
    """One raster of a map, to look up at points relative to the local origin. A point's z, if it has one, is unused."""

    def __init__(self, surface: Surface, block: Callable[[Key], np.ndarray], empty: np.ndarray) -> None:
        """`block` gives [BLOCK,BLOCK,...] pixels, and `empty` is the [...] pixel for ground that has no block.

        A pixel takes 1, 2, 4 or 8 bytes.
        """
        self._surface = surface
        self._block = block
        self._empty = empty

    def at(self, xy: np.ndarray) -> np.ndarray:
        """[N,...] the pixels that [N,2] points lie in."""
        x, y = np.floor(self._to_cells(xy)).astype(np.int64)
        return self._pixels(x, y)

    def smooth(self, xy: np.ndarray) -> np.ndarray:
        """[N,...] at [N,2] points, interpolated bilinearly between cell centres."""
        south_west, fraction = np.divmod(self._to_cells(xy) - 0.5, 1)
        x, y = south_west.astype(np.int64)
        u, v = fraction.astype(np.float32)
        corners = [
            self._pixels(x + east, y + north).T * east_weight * north_weight
            for east, east_weight in enumerate((1 - u, u))
            for north, north_weight in enumerate((1 - v, v))
        ]
        return np.sum(corners, 0).T

    def _to_cells(self, xy: np.ndarray) -> np.ndarray:
        """[2,N] where [N,2] points are on the world's grid, in cells."""
        origin_xy = np.array(self._surface.origin[:2])
        return (xy[:, :2].T + origin_xy[:, None]) / self._surface.resolution

    def _pixels(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """[N,...] of the cells with these [N] numbers. Each block is fetched once."""
        word = f"u{self._empty.nbytes}"  # a pixel's channels move as one integer, which is several times faster
        found = np.full(len(x), self._empty.ravel().view(word))
        block_x = x // BLOCK
        block_y = y // BLOCK
        index_in_block = (y - block_y * BLOCK) * BLOCK + x - block_x * BLOCK
        for run in runs_of(keys_of(block_x, block_y)):
            key = (int(block_x[run[0]]), int(block_y[run[0]]))
            if key in self._surface.keys:
                words = self._block(key).ravel().view(word)
                found[run] = words.take(index_in_block[run])
        return found.view(self._empty.dtype).reshape(-1, *self._empty.shape)
