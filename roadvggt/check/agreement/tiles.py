"""Whether two orthophotos show the same ground in the same place, asked of each square tile that both show.

A search for matches finds some by chance in any two pictures of a road. Tiles that are compared where they lie do not.
"""

from typing import NamedTuple

import cv2
import numpy as np

from roadvggt.calibrate.poses.matches import PATCH_PX
from roadvggt.calibrate.poses.ortho import Ortho

_MIN_SEEN_SHARE = 0.7
"""Of a tile, by both views."""
_MIN_CORRELATION = 0.5
"""Most tiles of real asphalt are well above this, and fall below it when they are 5 to 10 cm apart."""
_PLAIN_DETAIL = 0.05
"""The root mean square of a tile's log brightness. Paint and cracks are above it, and a sensor's noise is below."""
_TINY_ENERGY = 1e-12
_NO_SHIFT = np.zeros(2, int)


class TileCounts(NamedTuple):
    """Of the tiles that two views both show."""

    shown: int = 0
    textured: int = 0
    """Those with plenty of texture, in the view that has fewer."""
    alike: int = 0

    @classmethod
    def total(cls, counts: "list[TileCounts]") -> "TileCounts":
        return cls(*map(sum, zip(*counts, strict=True)))

    @property
    def alike_share(self) -> float:
        return self.alike / max(self.shown, 1)


class _TileMeans(NamedTuple):
    """[X,Y] means over each tile. Pixels that either view lacks count as 0."""

    seen: np.ndarray
    first_squared: np.ndarray
    second_squared: np.ndarray
    product: np.ndarray

    @property
    def is_shown(self) -> np.ndarray:
        """[X,Y]."""
        return self.seen > _MIN_SEEN_SHARE

    @property
    def is_alike(self) -> np.ndarray:
        """[X,Y]."""
        correlations = self.product / np.sqrt(self.first_squared * self.second_squared + _TINY_ENERGY)
        return self.is_shown & (correlations > _MIN_CORRELATION)

    def count_textured(self, squared: np.ndarray) -> int:
        """By the [X,Y] squared detail of one of the views."""
        return int(np.count_nonzero(self.is_shown & (squared > _PLAIN_DETAIL**2 * self.seen)))


def compare_tiles(first: Ortho, second: Ortho, slides_px: np.ndarray | None = None) -> TileCounts:
    """A tile is also alike if it is so after any of [K,2] whole-pixel slides of the second view."""
    low = np.maximum(first.corner, second.corner)
    tiles = (np.minimum(first.end, second.end) - low) // PATCH_PX
    if (tiles < 1).any():
        return TileCounts()
    high = low + PATCH_PX * tiles
    in_place = _tile_means(first, second, low, high, _NO_SHIFT)
    is_alike = in_place.is_alike
    for slide_px in () if slides_px is None else slides_px:
        is_alike |= _tile_means(first, second, low, high, slide_px).is_alike
    return TileCounts(
        shown=int(np.count_nonzero(in_place.is_shown)),
        textured=min(map(in_place.count_textured, (in_place.first_squared, in_place.second_squared))),
        alike=int(np.count_nonzero(is_alike & in_place.is_shown)),
    )


def _tile_means(first: Ortho, second: Ortho, low: np.ndarray, high: np.ndarray, slide_px: np.ndarray) -> _TileMeans:
    """Between two [2] cells of the world's grid, which both orthophotos hold, after a [2] slide of the second."""
    start = low - second.corner - slide_px
    size = high - low
    first_region = first.region(low, high)
    seen = first.seen[first_region] * _window(second.seen, start, size)
    first_detail = first.detail[first_region] * seen
    second_detail = _window(second.detail, start, size) * seen
    images = (seen, first_detail**2, second_detail**2, first_detail * second_detail)
    rows, columns = (size // PATCH_PX).tolist()
    return _TileMeans._make(cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA) for image in images)


def _window(image: np.ndarray, start: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The part of an [X,Y] image of a [2] size from a [2] pixel. It is 0 beyond the image."""
    to_image = np.array([[1, 0, start[1]], [0, 1, start[0]]], np.float32)  # OpenCV takes the column first
    rows, columns = size.tolist()
    return cv2.warpAffine(image, to_image, (columns, rows), flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP)
