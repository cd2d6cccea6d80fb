"""A coarse table of what every view saw of every spot of ground, for the solves that compare views."""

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
DARK = 0.04
"""Added before taking the log of a colour, so that noise in black does not count as a large ratio."""
_SQUARE_M = 32.0


@dataclass(frozen=True, eq=False)
class Observations:
    """One square of ground. It has a row for each view and spot, in the order of the views."""

    samples: Samples
    views: np.ndarray
    spots: np.ndarray
    """Numbered from 0. Two decks over one cell are two spots."""

    @classmethod
    def of(cls, per_view: dict[int, Spilled]) -> "Observations":
        parts = [Samples(table().T) for table in per_view.values()]
        samples = Samples.joined(parts)
        keys, heights = cell_keys(samples.points[:, :2], 1 / PER_METRE), samples.points[:, 2]
        order = np.lexsort((heights, keys))
        spots = np.empty(len(keys), np.int64)
        spots[order] = np.cumsum(np.r_[0, (np.diff(keys[order]) != 0) | (np.diff(heights[order]) > 1.5)])
        return cls(samples, np.repeat(list(per_view), [len(part) for part in parts]), spots)

    def thinned(self, stride: int) -> "Observations":
        """With one spot in so many."""
        kept = self.spots % stride == 0
        return Observations(self.samples.where(kept), self.views[kept], self.spots[kept] // stride)

    def log_colors(self) -> np.ndarray:
        return np.log(self.samples.colors + np.float32(DARK))

    def mean(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For each row, the weighted mean of `values` over its spot."""
        return (np.bincount(self.spots, weights * values) / np.bincount(self.spots, weights))[self.spots]


class ObservationTiles:
    """A drive's sightings, square by square. No spot needs another square, so only a few are ever in memory."""

    def __init__(self, per_view: Iterable[Samples], runtime: Runtime) -> None:
        self._threads = runtime.threads
        self._squares, self.size, store = defaultdict[int, dict[int, Spilled]](dict), 0, runtime.spill_store()
        for view, samples in enumerate(per_view):
            keys = cell_keys(samples.points[:, :2], _SQUARE_M)
            for run in runs_of(keys):
                self._squares[int(keys[run[0]])][view] = store.put(samples.table.T.take(run, 1))
            self.size += len(samples)

    def each(self, work: Callable[[Observations], Result]) -> Iterator[Result]:
        return self._threads.stream(lambda square: work(Observations.of(square)), self._squares.values())


def unclipped(colors: np.ndarray) -> np.ndarray:
    """A weight that falls as a colour nears white-out."""
    brightest = np.maximum(np.maximum(colors[:, 0], colors[:, 1]), colors[:, 2])
    return np.clip((1 - brightest) / 0.06, 0.1, 1)
