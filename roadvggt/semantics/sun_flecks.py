"""Finding sun flecks: patches of sunlight through leaves, which a segmenter takes for paint."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from roadvggt.core.classes import ROAD
from roadvggt.semantics.evidence import Evidence, square_window

_MIN_ASPHALT_SHARE = 0.9
"""Blobs are compared only with cells that nearly all votes call bare road."""
_SURROUND_WINDOW_CELLS = 9
"""The asphalt in this window about each of a blob's cells is its surround."""
_TINY_SHARE = 1e-6
"""Keeps the mean of a surround with no asphalt finite."""

# Brightness and warmth are logs, so these differences are ratios.
_SUNLIT_PERCENTILE = 85
"""The brightness of asphalt in the sun is read here, which holds even if most of the stretch is in shade."""
_MIN_SHADE = 0.25
"""A fleck's surround is this much darker than sunlit asphalt."""
_MAX_ABOVE_SUNLIT = 0.2
"""A fleck is only asphalt in the sun, so what is much brighter than that is paint."""
_MIN_EXTRA_WARMTH = 0.04
"""A fleck is lit by the sun and its surround by the blue sky. White paint has the same light as its surround."""

_LINE_VARIANCE_RATIO = 40
"""A blob with so many times more variance along it than across is a painted line, even if it is warm like yellow."""
_CELL_VARIANCE = 0.1
"""About the variance within one cell, in cells squared. It gives a width to a blob that is one cell wide."""
_HALO_CELLS = 2
"""A fleck is grown by this much, since single views call its rim paint too."""


class _Blobs(NamedTuple):
    """The cells of the connected pieces of a mask."""

    x: np.ndarray
    """[N] in cells."""
    y: np.ndarray
    """[N] in cells."""
    numbers: np.ndarray
    """[N] which blob each cell is in, from 0."""

    def mean(self, values: np.ndarray) -> np.ndarray:
        """[blobs] means of [N] values."""
        return np.bincount(self.numbers, values) / np.bincount(self.numbers)

    def mean_inside(self, raster: np.ndarray) -> np.ndarray:
        """[blobs] means of an [X,Y] raster."""
        return self.mean(raster[self.x, self.y])

    def mean_around(self, raster: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """[blobs] means of an [X,Y] raster, over the cells near each blob that an [X,Y] mask keeps."""
        window = (_SURROUND_WINDOW_CELLS, _SURROUND_WINDOW_CELLS)
        totals = cv2.blur(np.asarray(raster * counts, np.float32), window)
        shares = cv2.blur(counts.astype(np.float32), window)
        return self.mean_inside(totals) / (self.mean_inside(shares) + _TINY_SHARE)

    def are_lines(self) -> np.ndarray:
        """[blobs] whether each is long and thin, by the eigenvalues of its covariance."""
        mean_x = self.mean(self.x)
        mean_y = self.mean(self.y)
        variance_x = self.mean(self.x * self.x) - mean_x**2
        variance_y = self.mean(self.y * self.y) - mean_y**2
        covariance = self.mean(self.x * self.y) - mean_x * mean_y
        middle = (variance_x + variance_y) / 2
        half_gap = np.hypot((variance_x - variance_y) / 2, covariance)
        along = middle + half_gap
        across = middle - half_gap
        return along > _LINE_VARIANCE_RATIO * (across + _CELL_VARIANCE)


def find_sun_flecks(evidence: Evidence, is_paint: np.ndarray) -> np.ndarray:
    """[X,Y] the blobs of an [X,Y] mask that lie in shade, are warmer than it, and are no brighter than sunlit road."""
    is_asphalt = (evidence.shares[..., ROAD] > _MIN_ASPHALT_SHARE) & ~is_paint
    if not is_paint.any() or not is_asphalt.any():
        return np.zeros_like(is_paint)
    blob_labels, _ = ndimage.label(is_paint, square_window(3))
    x, y = np.nonzero(is_paint)
    blobs = _Blobs(x, y, numbers=blob_labels[x, y] - 1)

    brightness = evidence.log_brightness()
    warmth = evidence.warmth()
    sunlit = np.percentile(brightness[is_asphalt], _SUNLIT_PERCENTILE)
    is_in_shade = blobs.mean_around(brightness, is_asphalt) < sunlit - _MIN_SHADE
    is_dim = blobs.mean_inside(brightness) < sunlit + _MAX_ABOVE_SUNLIT
    is_warm = blobs.mean_inside(warmth) > blobs.mean_around(warmth, is_asphalt) + _MIN_EXTRA_WARMTH
    blob_is_fleck = is_in_shade & is_dim & is_warm & ~blobs.are_lines()

    is_fleck = np.zeros_like(is_paint)
    is_fleck[x, y] = blob_is_fleck[blobs.numbers]
    is_real_paint = is_paint & ~is_fleck
    return ndimage.binary_dilation(is_fleck, iterations=_HALO_CELLS) & ~is_real_paint
