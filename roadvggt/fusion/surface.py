"""A map's Gaussians, block by block. Whatever the drive's length, only the blocks in use are unpacked in memory."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from roadvggt.fusion.quantised import HEIGHT_STEP_M, Grid, Numbers
from roadvggt.fusion.rows import BLOCK, Key, Rows, join_rows
from roadvggt.fusion.rule import DECK_GAP_M, Rule
from roadvggt.fusion.tiles import halved
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.memo import shared_cache
from roadvggt.runtime.spill import Spilled, SpillStore
from roadvggt.runtime.threads import Result

_ONE_PER_DECK = Rule(category_grouping=False, junction_protection=False, weighted_vote=True, deck_gap_m=DECK_GAP_M)
_SAMPLE_ROWS = 100_000


class Packed(NamedTuple):
    """One block's `Numbers`, each line of them on a store."""

    lines: dict[str, list[Spilled]]
    size: int
    heights: tuple[float, float]
    """The lowest and the highest."""

    @classmethod
    def of(cls, numbers: Numbers, store: SpillStore) -> "Packed":
        return cls.of_lines({name: list(map(store.put, array)) for name, array in numbers.items()})

    @classmethod
    def of_lines(cls, lines: dict[str, list[Spilled]]) -> "Packed":
        z = lines["height"][0]()
        return cls(lines, len(z), (z.min() * HEIGHT_STEP_M, z.max() * HEIGHT_STEP_M) if len(z) else (0, 0))


@dataclass(frozen=True, eq=False)
class Surface:
    grid: Grid
    heights: Mapping[Key, tuple[float, float]]
    """Bounds on the heights in each block that there is, in the order of their keys."""
    packed: Callable[[Key], Packed]
    runtime: Runtime
    """Its threads and its spill budget serve all that is later worked out from this surface."""

    @classmethod
    def of_packed(cls, grid: Grid, blocks: Iterable[tuple[Key, Packed]], runtime: Runtime) -> "Surface":
        held = dict(sorted(block for block in blocks if block[1].size))
        return cls(grid, {key: block.heights for key, block in held.items()}, held.__getitem__, runtime.for_job())

    @classmethod
    def of_rows(cls, grid: Grid, rows: Rows, runtime: Runtime) -> "Surface":
        store = runtime.spill_store()
        return cls.of_packed(grid, (pack(grid, store, *block) for block in rows.blocks()), runtime)

    @property
    def resolution(self) -> float:
        return self.grid.resolution

    @property
    def origin(self) -> tuple[float, float, float]:
        return self.grid.origin

    @cached_property
    def size(self) -> int:
        return sum(self.packed(key).size for key in self.heights)

    def rows(self, key: Key, chosen: slice | np.ndarray = slice(None)) -> Rows:
        """A block's Gaussians, cell by cell. They are the caller's to change."""
        lines = self.packed(key).lines
        return self.grid.restored(
            key, {name: np.stack([line()[chosen] for line in own]) for name, own in lines.items()}
        )

    def each(self, work: Callable[[Rows], Result]) -> Iterator[Result]:
        """Map over the blocks, on all cores."""
        return self.runtime.threads.stream(lambda key: work(self.rows(key)), self.heights)

    def whole(self) -> Rows:
        """Everything at once, at 100 bytes a Gaussian."""
        return join_rows(list(self.each(lambda rows: rows)))

    @cached_property
    def sample(self) -> Rows:
        """A limited number of Gaussians, from all over the map."""
        return join_rows([self.rows(key, slice(None, None, 1 + self.size // _SAMPLE_ROWS)) for key in self.heights])

    @cached_property
    def boxes(self) -> np.ndarray:
        """[blocks,2,3]: the low and high corner of each block, relative to the origin."""
        keys, heights = np.reshape(list(self.heights), (-1, 1, 2)), np.reshape(list(self.heights.values()), (-1, 2, 1))
        return np.concatenate([(keys + np.array([[0], [1]])) * BLOCK * self.resolution - self.origin[:2], heights], 2)

    def changed(self, change: Callable[[Rows], Rows], keys: Iterable[Key] | None = None) -> "Surface":
        """A copy with these blocks changed, or all of them. It shares the others."""
        put, kept = (
            partial(pack, self.grid, self.runtime.spill_store()),
            {key: self.packed(key) for key in self.heights},
        )
        made = self.runtime.threads.stream(
            lambda key: put(key, change(self.rows(key))), self.heights if keys is None else keys
        )
        return Surface.of_packed(self.grid, (kept | dict(made)).items(), self.runtime)

    @cached_property
    def coarser(self) -> "Surface":
        """With cells twice as wide and one Gaussian for each deck. A block is made when it is first asked for."""
        children, grid, store = (
            defaultdict(list),
            self.grid._replace(resolution=2 * self.resolution),
            self.runtime.spill_store(),
        )
        for x, y in self.heights:
            children[x >> 1, y >> 1].append((x, y))
        finer = replace(self)  # not self: a cycle would keep old maps in memory

        def made(key: Key) -> Packed:
            return pack(grid, store, key, halved(list(map(finer.rows, children[key])), key, _ONE_PER_DECK))[1]

        bounds = {key: [z for child in own for z in self.heights[child]] for key, own in sorted(children.items())}
        return Surface(
            grid, {key: (min(z), max(z)) for key, z in bounds.items()}, shared_cache(made, None), self.runtime
        )


def pack(grid: Grid, store: SpillStore, key: Key, rows: Rows) -> tuple[Key, Packed]:
    return key, Packed.of(grid.quantised(rows), store)
