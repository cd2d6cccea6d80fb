"""Observations: a coarse table of what every view saw of every spot of ground, for the solves that compare views."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from roadvggt.core.grid import cell_keys, runs_of
from roadvggt.geometry.sampling import Samples
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.spill import Spilled
from roadvggt.runtime.threads import Result

PER_METRE = 4
"""Cells of ground. They are coarse, since casts and shadows are broad, and so that a pose's error matters little."""
DARK = 0.04
"""Added before taking the log of a colour, so that noise in black does not count as a large ratio."""
_TILE_M = 32.0
"""A view lies on only a few tiles of this side, and all the views of one tile fit in memory."""
_DECK_GAP_M = 1.5
"""Observations of one cell with such a gap between their heights are of two decks."""
_CLIPPING_RANGE = 0.06
"""A colour that is this near to white may have been cut off, and loses weight."""
_CLIPPED_WEIGHT = 0.1
"""Above 0, so that a spot which is white in every view keeps a colour."""


@dataclass(frozen=True, eq=False)
class Observations:
    """What the views saw of one tile of ground. It has a row for each view and spot, in the order of the views."""

    samples: Samples
    views: np.ndarray
    """[N] view numbers."""
    spots: np.ndarray
    """[N] numbered from 0. A spot is a cell of one deck, so two decks over one cell are two spots."""

    @classmethod
    def load(cls, per_view: dict[int, Spilled]) -> "Observations":
        """From each view's stored table of samples, which is transposed."""
        parts = [Samples(table().T) for table in per_view.values()]
        samples = Samples.joined(parts)
        views = np.repeat(list(per_view), [len(part) for part in parts])
        return cls(samples=samples, views=views, spots=_number_spots(samples.points))

    def thinned(self, stride: int) -> "Observations":
        """With one spot in so many."""
        kept = self.spots % stride == 0
        return Observations(samples=self.samples.where(kept), views=self.views[kept], spots=self.spots[kept] // stride)

    def log_colors(self) -> np.ndarray:
        """[N,3] float32."""
        return np.log(self.samples.colors + np.float32(DARK))

    def spot_means(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """[N] for each row, the weighted mean of [N] values over its spot."""
        means = np.bincount(self.spots, weights * values) / np.bincount(self.spots, weights)
        return means[self.spots]


class ObservationTiles:
    """A drive's observations, tile by tile. No spot needs another tile, so only a few are ever in memory."""

    size: int
    """How many observations there are in all."""

    def __init__(self, per_view: Iterable[Samples], runtime: Runtime) -> None:
        self._threads = runtime.threads
        self._tiles = defaultdict[int, dict[int, Spilled]](dict)
        self.size = 0
        store = runtime.spill_store()
        for view, samples in enumerate(per_view):
            keys = cell_keys(samples.points[:, :2], _TILE_M)
            for rows in runs_of(keys):
                tile = self._tiles[int(keys[rows[0]])]
                tile[view] = store.put(samples.table.T.take(rows, 1))  # transposed, to stay stored by column
            self.size += len(samples)

    def each(self, work: Callable[[Observations], Result]) -> Iterator[Result]:
        """Map over the tiles, on all cores."""
        return self._threads.stream(lambda tile: work(Observations.load(tile)), self._tiles.values())


def unclipped(colors: np.ndarray) -> np.ndarray:
    """[N] weights that fall as [N,3] colours near white-out."""
    red, green, blue = colors.T
    brightest = np.maximum(np.maximum(red, green), blue)  # quicker than a maximum along the short axis
    return np.clip((1 - brightest) / _CLIPPING_RANGE, _CLIPPED_WEIGHT, 1)


def _number_spots(points: np.ndarray) -> np.ndarray:
    """[N] the spot that each of [N,3] points lies on."""
    keys = cell_keys(points[:, :2], 1 / PER_METRE)
    heights = points[:, 2]
    order = np.lexsort((heights, keys))
    is_next_cell = np.diff(keys[order]) != 0
    is_next_deck = np.diff(heights[order]) > _DECK_GAP_M
    spots = np.empty(len(keys), np.int64)
    spots[order] = np.cumsum(np.r_[0, is_next_cell | is_next_deck])
    return spots
