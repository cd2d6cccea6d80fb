"""Fusion on the CPU: each tile of dense Gaussians is summed, and the sums are grouped block by block."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from threading import Lock
from typing import NamedTuple

import numpy as np

from roadvggt.core.grid import key_cells
from roadvggt.fusion.dense import TILE_M, DenseCache, TilePiece, pieces_by_tile
from roadvggt.fusion.kernels import ROW
from roadvggt.fusion.kernels.grouping import group_rows
from roadvggt.fusion.kernels.sorting import gather_block
from roadvggt.fusion.kernels.summing import TileGrid, sum_tile
from roadvggt.fusion.rows import BLOCK, Key, Rows
from roadvggt.fusion.rule import Rule
from roadvggt.runtime.threads import Result, Threads

MAX_KEPT_ROWS = 6_000_000
"""Sums of more rows than this, at about 100 bytes each, are never held at once."""

_ROWS_PER_CELL = 9 / 8
"""To estimate the number of rows: most cells hold one class, and a few hold more."""
_BATCH_RECORDS = 100_000
"""A tile is read so many records at a time, which bounds the kernels' temporary arrays."""
_SLAB_ROWS = 400_000
"""Room for several blocks."""


class _SlabAllocator:
    """Room for rows, cut from large arrays: the system hands those over several times faster than small ones."""

    def __init__(self) -> None:
        self._spare = np.empty(0, ROW)
        self._lock = Lock()

    def allocate(self, size: int) -> np.ndarray:
        """[size] `ROW`."""
        with self._lock:
            slab = self._spare if size <= len(self._spare) else np.empty(max(size, _SLAB_ROWS), ROW)
            self._spare = slab[size:]
        return slab[:size]


class _Tile(NamedTuple):
    """A tile of dense Gaussians, at one resolution."""

    pieces: list[TilePiece]
    size: int
    """Its number of records."""
    grid: TileGrid
    blocks: list[Key]
    """Those that it has cells in."""

    def batches(self) -> Iterator[np.ndarray]:
        """Its records, [N] at a time."""
        for piece in self.pieces:
            for done in range(0, piece.size, _BATCH_RECORDS):
                yield piece.chunk.read(piece.start + done, min(piece.size - done, _BATCH_RECORDS))


class _BlockParts(NamedTuple):
    key: Key
    parts: list[np.ndarray]
    """[N] `ROW` of each tile that has cells in the block."""


class _Block(NamedTuple):
    key: Key
    rows: np.ndarray
    """[N] `ROW`, cell by cell."""


class TileSums:
    """A cache's weighted sums for each cell, class and height band. Every rule can be answered from them.

    If they are not too many they stay in memory, and a second rule needs no dense Gaussian.
    """

    def __init__(self, dense: DenseCache, resolution: float, deck_gap_m: float) -> None:
        self._block_side = BLOCK * math.ceil(TILE_M / resolution / BLOCK)  # larger only for cells finer than any map's
        self._tiles = _lay_out_tiles(dense, resolution, deck_gap_m, self._block_side)
        self._corrections = dense.corrections()
        self._kept: list[_Block] = []
        self.size = sum(min(tile.size, int(tile.grid.side**2 * _ROWS_PER_CELL)) for tile in self._tiles)
        """About how many rows they are."""

    def map_blocks(
        self, rule: Rule, work: Callable[[Key, Rows], Result], threads: Threads, tick: Callable[[], None] = lambda: None
    ) -> Iterator[Result]:
        """Group each block's rows and apply `work` to them, on all cores and while they are in the processor's cache.

        `tick` is called after each tile of dense Gaussians.
        """

        def finish(block: _Block) -> Result:
            return work(block.key, group_rows(block.rows, rule))

        if self._kept:
            yield from threads.stream(finish, self._kept)
            return

        slabs = _SlabAllocator()

        def gather_and_finish(summed: _BlockParts) -> tuple[_Block, Result]:
            block = _Block(summed.key, gather_block(summed.parts, summed.key, self._block_side, slabs.allocate))
            return block, finish(block)

        kept = []
        for block, result in threads.stream(gather_and_finish, self._sum_tiles(threads, tick)):
            if self.size <= MAX_KEPT_ROWS:
                kept.append(block)
            yield result
        self._kept = kept  # last, so that a fusion that is stopped keeps nothing

    def _sum_tiles(self, threads: Threads, tick: Callable[[], None]) -> Iterator[_BlockParts]:
        """Each block, as soon as all its tiles are summed. Tiles come in the drive's order, so few wait at a time."""

        def sum_one(tile: _Tile) -> np.ndarray:
            """[N] `ROW`."""
            return sum_tile(tile.batches(), tile.size, tile.grid, self._corrections)

        tiles_needed = Counter(key for tile in self._tiles for key in tile.blocks)
        waiting = defaultdict(list)
        for tile, rows in zip(self._tiles, threads.stream(sum_one, self._tiles), strict=True):
            tick()
            for key in tile.blocks:
                waiting[key].append(rows)
                if len(waiting[key]) == tiles_needed[key]:
                    yield _BlockParts(key, waiting.pop(key))


def _lay_out_tiles(dense: DenseCache, resolution: float, deck_gap_m: float, block_side: int) -> list[_Tile]:
    """A cache's tiles, each with the cells and the blocks that it covers."""
    pieces_by_key = pieces_by_tile(dense.chunks)
    corners = key_cells(np.array(list(pieces_by_key), np.int64)) * TILE_M + dense.origin[:2]
    first_cells = np.floor(corners / resolution).astype(np.int64).tolist()
    last_cells = np.floor((corners + TILE_M) / resolution).astype(np.int64).tolist()

    tiles = []
    for pieces, (west, south), (east, north) in zip(pieces_by_key.values(), first_cells, last_cells, strict=True):
        grid = TileGrid(
            resolution=float(resolution),
            origin_x=float(dense.origin[0]),
            origin_y=float(dense.origin[1]),
            first_x=float(west),
            first_y=float(south),
            side=float(max(east - west, north - south) + 1),
            band_m=float(deck_gap_m),
        )
        block_xs = range(west // block_side, east // block_side + 1)
        block_ys = range(south // block_side, north // block_side + 1)
        size = sum(piece.size for piece in pieces)
        tiles.append(_Tile(pieces, size, grid, blocks=list(product(block_xs, block_ys))))
    return tiles


def coarsen_block(parts: list[Rows], key: Key, rule: Rule) -> Rows:
    """Fuse grouped rows again into a block of cells twice as wide, each by its share of its cell."""
    ungrouped = []
    for part in parts:
        rows = np.empty(part.size, ROW)
        rows["x"], rows["y"] = part.cells.numpy().T >> 1
        rows["values"] = part.values.numpy()
        rows["logit"] = part.shares.log().numpy()
        rows["count"] = part.counts.numpy()
        rows["label"] = part.labels.numpy()
        ungrouped.append(rows)
    return group_rows(gather_block(ungrouped, key, BLOCK, allocate=partial(np.empty, dtype=ROW)), rule)
