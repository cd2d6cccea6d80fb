"""Orthophotos: the ground's texture as seen from above, filtered for matching."""

from dataclasses import dataclass

import cv2
import numpy as np

_DARK = 0.05
"""Added before taking the log of a brightness, so that noise in black does not count as texture."""
_NOISE_SIGMA_PX = 0.7
"""What is finer than this is mostly the sensor's noise."""
_LIGHTING_SIGMA_PX = 4
"""What is broader than this is mostly lighting, which differs from view to view."""
_TINY_WEIGHT = 1e-6


@dataclass(frozen=True, eq=False)
class Ortho:
    """An orthophoto whose pixels are cells of a grid that is fixed to the world. Its rasters are indexed [x, y]."""

    corner: np.ndarray
    """[2] the numbers of its first cell in the world's grid."""
    detail: np.ndarray
    """[X,Y] float32 band-passed log brightness, and 0 where the ground was not seen."""
    seen: np.ndarray
    """[X,Y] float32, 1 or 0."""
    heights: np.ndarray
    """[X,Y] float32 metres."""

    @classmethod
    def of_cells(
        cls, cells: np.ndarray, colors: np.ndarray, heights: np.ndarray, *, corner: np.ndarray, shape: tuple[int, ...]
    ) -> "Ortho":
        """From the [N,2] cells that were seen, with their [N,3] colours and [N] heights. All must lie inside it."""
        pixels = tuple((cells - corner).T)
        brightness = colors @ np.full(3, 1 / 3, np.float32)  # a product is quicker than a mean
        grey, seen, height_raster = np.zeros((3, *shape), np.float32)
        grey[pixels] = np.log(brightness + _DARK)
        seen[pixels] = 1
        height_raster[pixels] = heights
        detail = _blur_seen(grey, seen, _NOISE_SIGMA_PX) - _blur_seen(grey, seen, _LIGHTING_SIGMA_PX)
        return cls(corner=corner, detail=detail * seen, seen=seen, heights=height_raster)

    @property
    def end(self) -> np.ndarray:
        """[2] the numbers of the first cell beyond it."""
        return self.corner + self.seen.shape

    def pixel(self, cell: np.ndarray) -> tuple[int, ...]:
        """The index of a [2] cell of the world's grid in its rasters."""
        return tuple(cell - self.corner)

    def region(self, low: np.ndarray, high: np.ndarray) -> tuple[slice, ...]:
        """The index in its rasters of the cells from [2] `low` up to [2] `high`."""
        return tuple(map(slice, low - self.corner, high - self.corner))


def _blur_seen(image: np.ndarray, seen: np.ndarray, sigma_px: float) -> np.ndarray:
    """[X,Y] a Gaussian blur that takes nothing from unseen pixels, at which the [X,Y] image must be 0."""
    return cv2.GaussianBlur(image, (0, 0), sigma_px) / (cv2.GaussianBlur(seen, (0, 0), sigma_px) + _TINY_WEIGHT)
