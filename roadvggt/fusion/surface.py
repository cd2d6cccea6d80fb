"""A map's Gaussians, block by block. Whatever the drive's length, only the blocks in use are unpacked in memory."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, KeysView, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from roadvggt.fusion.quantised import HEIGHT_STEP_M, Grid
from roadvggt.fusion.rows import BLOCK, Key, Rows, join_rows
from roadvggt.fusion.rule import DECK_GAP_M, Rule
from roadvggt.fusion.tiles import coarsen_block
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.memo import shared_cache
from roadvggt.runtime.spill import Spilled, SpillStore
from roadvggt.runtime.threads import Result

_ONE_PER_DECK = Rule(category_grouping=False, junction_protection=False, weighted_vote=True, deck_gap_m=DECK_GAP_M)
_SAMPLE_ROWS = 100_000
"""Enough for a map's extent and percentiles, and about 10 MB."""


class HeightRange(NamedTuple):
    """Bounds on a block's heights, in metres above the origin."""

    lowest: float
    highest: float


class Packed(NamedTuple):
    """One block's quantised Gaussians, in a spill store."""

    lines: dict[str, list[Spilled]]
    """For each of `quantised.ARRAYS`, its lines of [size] numbers."""
    size: int
    heights: HeightRange

    @classmethod
    def of_rows(cls, rows: Rows, grid: Grid, store: SpillStore) -> "Packed":
        numbers = grid.quantise(rows)
        return cls.of_lines({name: [store.put(line) for line in array] for name, array in numbers.items()})

    @classmethod
    def of_lines(cls, lines: dict[str, list[Spilled]]) -> "Packed":
        heights = lines["height"][0]()
        if not len(heights):
            return cls(lines, 0, HeightRange(0, 0))
        return cls(lines, len(heights), HeightRange(heights.min() * HEIGHT_STEP_M, heights.max() * HEIGHT_STEP_M))


@dataclass(frozen=True, eq=False)
class Surface:
    """A map's fused Gaussians, kept quantised in square blocks of cells. It never changes."""

    grid: Grid
    height_ranges: Mapping[Key, HeightRange]
    """For each block that there is, in the order of their keys."""
    packed: Callable[[Key], Packed]
    """Gives a block as it is kept. `rows` unpacks it."""
    runtime: Runtime
    """Its threads and its spill budget serve all that is later worked out from this surface."""

    @classmethod
    def of_packed(cls, grid: Grid, blocks: Iterable[tuple[Key, Packed]], runtime: Runtime) -> "Surface":
        """Of blocks in any order. Empty ones are left out."""
        by_key = dict(sorted((key, block) for key, block in blocks if block.size))
        heights = {key: block.heights for key, block in by_key.items()}
        return cls(grid, heights, by_key.__getitem__, runtime.for_job())

    @classmethod
    def of_rows(cls, grid: Grid, rows: Rows, runtime: Runtime) -> "Surface":
        store = runtime.spill_store()
        blocks = ((key, Packed.of_rows(block_rows, grid, store)) for key, block_rows in rows.blocks())
        return cls.of_packed(grid, blocks, runtime)

    @property
    def keys(self) -> KeysView[Key]:
        """Of the blocks that there are, in order."""
        return self.height_ranges.keys()

    @property
    def resolution(self) -> float:
        return self.grid.resolution

    @property
    def origin(self) -> tuple[float, float, float]:
        return self.grid.origin

    @cached_property
    def size(self) -> int:
        """The number of Gaussians."""
        return sum(self.packed(key).size for key in self.keys)

    def rows(self, key: Key, chosen: slice | np.ndarray = slice(None)) -> Rows:
        """A block's Gaussians cell by cell, or those that a slice or [M] indices choose. The caller may change them."""
        numbers = {name: np.stack([line()[chosen] for line in lines]) for name, lines in self.packed(key).lines.items()}
        return self.grid.restore(key, numbers)

    def each(self, work: Callable[[Rows], Result]) -> Iterator[Result]:
        """Map over the blocks, on all cores."""
        return self.runtime.threads.stream(lambda key: work(self.rows(key)), self.keys)

    def whole(self) -> Rows:
        """Everything at once, at 100 bytes a Gaussian."""
        return join_rows(list(self.each(lambda rows: rows)))

    @cached_property
    def sample(self) -> Rows:
        """A limited number of Gaussians, from all over the map."""
        stride = 1 + self.size // _SAMPLE_ROWS
        return join_rows([self.rows(key, slice(None, None, stride)) for key in self.keys])

    @cached_property
    def boxes(self) -> np.ndarray:
        """[blocks,2,3] metres: the low and high corner of each block, relative to the origin."""
        keys = np.reshape(list(self.keys), (-1, 2))
        corner_keys = np.stack([keys, keys + 1], 1)
        xy = corner_keys * BLOCK * self.resolution - self.origin[:2]
        z = np.reshape(list(self.height_ranges.values()), (-1, 2, 1))
        return np.concatenate([xy, z], 2)

    def changed(self, change: Callable[[Rows], Rows], keys: Iterable[Key] | None = None) -> "Surface":
        """A copy with these blocks changed, or all of them. It shares the others."""
        store = self.runtime.spill_store()

        def change_block(key: Key) -> tuple[Key, Packed]:
            return key, Packed.of_rows(change(self.rows(key)), self.grid, store)

        blocks = {key: self.packed(key) for key in self.keys}
        blocks.update(self.runtime.threads.stream(change_block, self.keys if keys is None else keys))
        return Surface.of_packed(self.grid, blocks.items(), self.runtime)

    @cached_property
    def coarser(self) -> "Surface":
        """With cells twice as wide and one Gaussian for each deck. A block is made when it is first asked for."""
        children = defaultdict(list)
        for x, y in self.keys:
            children[x // 2, y // 2].append((x, y))

        heights = {}
        for key in sorted(children):
            ranges = [self.height_ranges[child] for child in children[key]]
            heights[key] = HeightRange(min(each.lowest for each in ranges), max(each.highest for each in ranges))

        grid = Grid(2 * self.resolution, self.origin)
        store = self.runtime.spill_store()
        finer = replace(self)  # not self: a cycle would keep old maps in memory

        def make_block(key: Key) -> Packed:
            parts = [finer.rows(child) for child in children[key]]
            return Packed.of_rows(coarsen_block(parts, key, _ONE_PER_DECK), grid, store)

        return Surface(grid, heights, shared_cache(make_block, size=None), self.runtime)
