"""The height field: the ground's height in each cell of a grid."""

from dataclasses import dataclass

import numpy as np

CELL_M = 0.1
"""The side of a cell, which is less than a kerb is wide."""


@dataclass(frozen=True, eq=False)
class HeightField:
    """A raster of the ground's heights, indexed [x, y]."""

    corner: np.ndarray
    """[2] metres: the least x and y of the first cell."""
    heights: np.ndarray
    """[X,Y] float32 metres. NaN where no return is near enough to vouch for the ground."""

    def cells_of(self, points: np.ndarray) -> np.ndarray:
        """[N,2] the cells that [N,2] or [N,3] points inside the field lie in."""
        return ((points[:, :2] - self.corner) / CELL_M).astype(int)
