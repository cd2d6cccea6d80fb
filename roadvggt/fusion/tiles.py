"""Fusion on the CPU: each tile of dense Gaussians is summed, and the sums are grouped block by block."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from threading import Lock
from typing import NamedTuple

import numpy as np
import torch

from roadvggt.core.grid import key_cells
from roadvggt.fusion import kernels
from roadvggt.fusion.dense import TILE_M, Chunk, DenseCache, decoding
from roadvggt.fusion.kernels import ENTRY, ROW
from roadvggt.fusion.rows import BLOCK, Key, Rows, empty_rows
from roadvggt.fusion.rule import Rule
from roadvggt.runtime.threads import Result, Threads

MAX_KEPT_ROWS = 6_000_000
_LAYOUT = [(column.shape[1:], column.numpy().dtype) for column in empty_rows()]
_PIECE_RECORDS, _SLAB_ROWS = 100_000, 400_000


class _Slabs:
    """Room for rows, cut from large arrays: the system hands those over several times faster than small ones."""

    def __init__(self) -> None:
        self._spare, self._lock = np.empty(0, ROW), Lock()

    def __call__(self, size: int) -> np.ndarray:
        with self._lock:
            spare = self._spare if size <= len(self._spare) else np.empty(max(size, _SLAB_ROWS), ROW)
            self._spare = spare[size:]
        return spare[:size]


def _in_block(parts: list[np.ndarray], key: Key, side: int, room: Callable[[int], np.ndarray]) -> np.ndarray:
    """The rows of these parts that lie in a block, cell by cell."""
    chosen, places = zip(*(kernels.within(part, side * key[0], side * key[1], side) for part in parts), strict=True)
    narrow = np.concatenate(places, dtype=np.min_scalar_type(side**2 - 1), casting="unsafe")  # 16 bits sort by radix
    targets, rows, start = np.empty(len(narrow), np.uint32), room(len(narrow)), 0
    targets[np.argsort(narrow, kind="stable")] = np.arange(len(narrow), dtype=np.uint32)
    for part, own in zip(parts, chosen, strict=True):
        kernels.scatter(part, own, targets[start:], rows)
        start += len(own)
    return rows


def _grouped(rows: np.ndarray, rule: Rule) -> Rows:
    # Stored by column, as every later step works on columns. The 16 keeps them from evicting one another.
    out = tuple(np.empty((*shape, len(rows) | 16), dtype) for shape, dtype in _LAYOUT)
    made = kernels.group(rows, out, rule.groups(), rule.deck_gap_m, rule.weighted_vote)
    return Rows(*(torch.from_numpy(column[..., :made].T) for column in out))


class _Tile(NamedTuple):
    pieces: list[tuple[Chunk, int, int]]
    first: np.ndarray
    """Its first cell."""
    side: int
    blocks: list[Key]

    @property
    def size(self) -> int:
        return sum(count for _, _, count in self.pieces)


class TileSums:
    """A cache's weighted sums for each cell, class and height band. Every rule can be answered from them.

    If they are not too many they stay in memory, and a second rule needs no dense Gaussian.
    """

    def __init__(self, cache: DenseCache, resolution: float, deck_gap_m: float) -> None:
        self._side = BLOCK * math.ceil(TILE_M / resolution / BLOCK)  # larger only for cells finer than any map's
        pieces = cache.tiles()
        corners = key_cells(np.array(list(pieces), np.int64)) * TILE_M + cache.origin[:2]
        firsts, lasts = (np.floor((corners + shift) / resolution).astype(np.int64) for shift in (0, TILE_M))
        self._tiles = [
            _Tile(own, first, int((last - first).max()) + 1, _blocks_between(first, last, self._side))
            for own, first, last in zip(pieces.values(), firsts, lasts, strict=True)
        ]
        self._sum = partial(_summed, cache.corrections(), (resolution, *cache.origin[:2]), deck_gap_m)
        self.size = sum(min(tile.size, tile.side**2 * 9 // 8) for tile in self._tiles)
        """About how many rows they are."""
        self._kept: list[tuple[Key, np.ndarray]] | None = None

    def grouped(
        self, rule: Rule, then: Callable[[Key, Rows], Result], threads: Threads, tick: Callable[[], None] = lambda: None
    ) -> Iterator[Result]:
        """`then` is applied to each block's rows, on all cores and while they are in the processor's cache.

        `tick` is called after each tile of dense Gaussians.
        """
        if self._kept is not None:
            yield from threads.stream(lambda job: then(job[0], _grouped(job[1], rule)), self._kept)
            return

        def finish(job: tuple[Key, list[np.ndarray]]) -> tuple[Key, np.ndarray, Result]:
            block = _in_block(job[1], job[0], self._side, slabs)
            return job[0], block, then(job[0], _grouped(block, rule))

        kept, slabs = [], _Slabs()
        for key, block, result in threads.stream(finish, self._by_block(threads, tick)):
            if self.size <= MAX_KEPT_ROWS:
                kept.append((key, block))
            yield result
        self._kept = kept or None

    def _by_block(self, threads: Threads, tick: Callable[[], None]) -> Iterator[tuple[Key, list[np.ndarray]]]:
        """Each block, as soon as all its tiles are summed. Tiles come in the drive's order, so few wait at a time."""
        needed, parts = Counter(key for tile in self._tiles for key in tile.blocks), defaultdict(list)
        for tile, rows in zip(self._tiles, threads.stream(self._sum, self._tiles), strict=True):
            tick()
            for key in tile.blocks:
                parts[key].append(rows)
                if len(parts[key]) == needed[key]:
                    yield key, parts.pop(key)


def _blocks_between(first: np.ndarray, last: np.ndarray, side: int) -> list[Key]:
    (west, south), (east, north) = (first // side).tolist(), (last // side).tolist()
    return list(product(range(west, east + 1), range(south, north + 1)))


def _summed(corrections: np.ndarray, lattice: tuple[float, ...], gap: float, tile: _Tile) -> np.ndarray:
    grid, made = np.array([*lattice, *tile.first, tile.side, gap]), 0
    buckets = np.full(1 << min(tile.side**2, 4 * tile.size).bit_length(), -1, np.int32)
    entries, sums = np.empty(tile.size, ENTRY), np.empty((tile.size, kernels.SUMS))  # unused room is never touched
    for chunk, first, count in tile.pieces:
        for start in range(0, count, _PIECE_RECORDS):
            records = chunk.read(first + start, min(count - start, _PIECE_RECORDS))
            steps, offsets, logit_step = decoding(records.dtype)
            cells, kinds, logits = kernels.locate(records, corrections, np.float32(logit_step), grid)
            made = kernels.enter(cells, kinds, logits, buckets, entries, sums, made)
            kernels.accumulate(records, cells, np.exp(logits, out=logits), corrections, sums)
    steps, offsets, rows = np.r_[1.0, 1, 1, steps], np.r_[0.0, 0, 0, offsets], np.empty(made, ROW)
    return rows[: kernels.average(entries[:made], sums, grid, steps, offsets, rows)]


def halved(parts: list[Rows], key: Key, rule: Rule) -> Rows:
    """Fuse grouped rows again into a block of cells twice as wide, each by its share of its cell."""
    records = [np.empty(part.size, ROW) for part in parts]
    for out, part in zip(records, parts, strict=True):
        out["x"], out["y"] = part.cells.numpy().T >> 1
        out["values"], out["logit"] = part.values.numpy(), part.shares.log().numpy()
        out["count"], out["label"] = part.counts.numpy(), part.labels.numpy()
    return _grouped(_in_block(records, key, BLOCK, partial(np.empty, dtype=ROW)), rule)
