"""One raster of a map, read a block at a time, at any point."""

from collections.abc import Callable

import numpy as np

from roadvggt.core.grid import keys_of, runs_of
from roadvggt.fusion.rows import BLOCK, Key
from roadvggt.fusion.surface import Surface


class Mosaic:
    """Points are relative to the local origin, and unseen ground gives `empty`."""

    def __init__(self, surface: Surface, block: Callable[[Key], np.ndarray], empty: np.ndarray) -> None:
        self._surface, self._block, self._empty = surface, block, empty

    def _in_cells(self, xy: np.ndarray) -> np.ndarray:
        return (xy[:, :2].T + np.array(self._surface.origin[:2])[:, None]) / self._surface.resolution

    def _of_cells(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        word = f"u{self._empty.nbytes}"  # a cell's channels move as one number, which is several times faster
        found, i, j = np.full(len(x), self._empty.ravel().view(word)), x // BLOCK, y // BLOCK
        within = (y - j * BLOCK) * BLOCK + x - i * BLOCK
        for run in runs_of(keys_of(i, j)):
            if (key := (int(i[run[0]]), int(j[run[0]]))) in self._surface.heights:
                found[run] = self._block(key).ravel().view(word).take(within[run])
        return found.view(self._empty.dtype).reshape(-1, *self._empty.shape)

    def at(self, xy: np.ndarray) -> np.ndarray:
        return self._of_cells(*np.floor(self._in_cells(xy)).astype(np.int64))

    def smooth(self, xy: np.ndarray) -> np.ndarray:
        """Interpolated between cell centres."""
        low, part = np.divmod(self._in_cells(xy) - 0.5, 1)
        (x, y), (u, v) = low.astype(np.int64), part.astype(np.float32)
        return np.sum(
            [self._of_cells(x + i, y + j).T * abs(1 - i - u) * abs(1 - j - v) for i in (0, 1) for j in (0, 1)], 0
        ).T
