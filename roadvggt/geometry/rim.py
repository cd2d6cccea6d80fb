"""The map's rim: where the evidence ends.

A far view smears whatever is a little above the ground into a long sliver, and the corners of successive views make
a saw. So the further from any camera a place is, the more of the ground around it must have been seen as well.
"""

from collections import defaultdict
from itertools import product

import cv2
import numpy as np

from roadvggt.core.grid import keys_of, runs_of

_TILE_CELLS = 128
_AROUND_SIGMA_M = 1.5
"""How far the ground around a place reaches. It rounds off the teeth between views that are 6 m apart."""
_RANGES_M = (8.0, 14.0, 20.0, 26.0)
_NEEDED_SHARES = (0.0, 0.3, 0.6, 0.9)
"""How much of the ground around must have been seen, where the nearest camera was at each of `_RANGES_M`."""
_MARGIN_M = 3 * _AROUND_SIGMA_M
_TINY_SHARE = 1e-6


class Rim:
    """How near any view of a drive came to each cell of the ground."""

    def __init__(self, per_metre: int) -> None:
        self._per_metre = per_metre
        self._tiles = defaultdict[tuple[int, int], np.ndarray](_unseen_tile)

    def add(self, points: np.ndarray, eye: np.ndarray) -> None:
        """Note the [N,3] points, one to a cell, that a view from a [3] position shows."""
        ranges_m = np.linalg.norm(points[:, :2] - eye[:2], axis=1)
        tiles, cells = np.divmod(np.floor(points[:, :2] * self._per_metre).astype(np.int64), _TILE_CELLS)
        for rows in runs_of(keys_of(*tiles.T)):
            tile_x, tile_y = tiles[rows[0]].tolist()
            nearest_m = self._tiles[tile_x, tile_y]
            where = tuple(cells[rows].T)
            nearest_m[where] = np.minimum(nearest_m[where], ranges_m[rows])

    def holds(self, points: np.ndarray) -> np.ndarray:
        """[N] whether each of one view's [N,3] points lies inside the rim."""
        if not len(points):
            return np.zeros(0, bool)
        x, y, _ = points.T
        tile_m = _TILE_CELLS / self._per_metre
        low = np.floor((np.array([x.min(), y.min()]) - _MARGIN_M) / tile_m).astype(int)
        high = np.floor((np.array([x.max(), y.max()]) + _MARGIN_M) / tile_m).astype(int) + 1
        spare_shares = self._spare_shares(self._nearest_ranges(low, high))

        # It is enlarged to the map's usual cells, so that the rim is a curve and not a stair.
        finer = 5
        is_inside = cv2.resize(spare_shares, None, fx=finer, fy=finer, interpolation=cv2.INTER_LINEAR) >= 0
        corner_x, corner_y = (low * tile_m).astype(np.float32)
        i = ((x - corner_x) * (finer * self._per_metre)).astype(np.int32)
        j = ((y - corner_y) * (finer * self._per_metre)).astype(np.int32)
        return is_inside.take(i * is_inside.shape[1] + j)

    def _nearest_ranges(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """[X,Y] metres, and infinite where unseen, over the tiles from [2] `low` up to [2] `high`."""
        tiles_x, tiles_y = high - low
        ranges_m = np.full((tiles_x, _TILE_CELLS, tiles_y, _TILE_CELLS), np.inf, np.float32)
        for i, j in product(range(tiles_x), range(tiles_y)):
            if (tile := self._tiles.get((low[0] + i, low[1] + j))) is not None:
                ranges_m[i, :, j] = tile
        return ranges_m.reshape(tiles_x * _TILE_CELLS, -1)

    def _spare_shares(self, ranges_m: np.ndarray) -> np.ndarray:
        """[X,Y] how much more of the ground around each cell was seen than its range calls for."""
        is_seen = np.isfinite(ranges_m)
        sigma_cells = _AROUND_SIGMA_M * self._per_metre
        seen_shares = cv2.GaussianBlur(is_seen.astype(np.float32), (0, 0), sigma_cells)
        range_sums = cv2.GaussianBlur(np.where(is_seen, ranges_m, 0), (0, 0), sigma_cells)
        mean_ranges_m = range_sums / (seen_shares + _TINY_SHARE)
        return seen_shares - np.interp(mean_ranges_m, _RANGES_M, _NEEDED_SHARES).astype(np.float32)


def _unseen_tile() -> np.ndarray:
    """[cells,cells] metres."""
    return np.full((_TILE_CELLS, _TILE_CELLS), np.inf, np.float16)
