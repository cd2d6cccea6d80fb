"""The cache of dense Gaussians: records in square tiles, in memory or on disk.

A tile is `TILE_M` of ground at any resolution. It is not a block, which is so many cells of a fused map.
"""

import io
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from roadvggt.core.classes import NAMES, NONE
from roadvggt.core.errors import RoadError
from roadvggt.core.gaussians import Gaussians
from roadvggt.core.grid import cell_keys, key_cells, run_starts
from roadvggt.fusion.records import COMPACT, CORRECTION, as_bytes, encode_records, join_records
from roadvggt.fusion.rows import values_of

TILE_M = 4.0
"""The side of a tile. Tiles are summed one at a time, so that the sums stay in the processor's cache."""
MAX_VIEWS = 1 << 16
"""A record names its view in 16 bits."""

_TILE_REACH_M = 0.75 * TILE_M
"""No point of a tile is further from its centre: half its diagonal, rounded up."""
_PATCHES_PER_M = 4
"""Within a tile, users' Gaussians are sorted by patches so small. Neighbours then add to sums that are in the cache."""
_ENCODE_BATCH = 1 << 20
"""Gaussians are encoded so many at a time, which bounds the temporary arrays."""


def ground_only(dense: Gaussians) -> Gaussians:
    """The Gaussians that take part in fusion, checked."""
    if len(dense) and (int(dense.labels.min()) < 0 or int(dense.labels.max()) >= len(NAMES)):
        raise RoadError(f"Gaussians.labels holds class ids outside 0 to {len(NAMES) - 1}.")
    if (dense.labels == NONE).any():
        dense = dense[dense.labels != NONE]
    for name in ("means", "confidences"):
        if not getattr(dense, name).isfinite().all():
            raise RoadError(f"Gaussians.{name} holds numbers that are not finite.")
    return dense


class TileIndex(NamedTuple):
    """Where each tile's records are in a chunk. It is saved as the columns of one [T,3] array."""

    keys: np.ndarray
    """[T] int64, as `cell_keys` gives them."""
    starts: np.ndarray
    """[T] int64: each tile's first record."""
    counts: np.ndarray
    """[T] int64."""

    def where(self, keep: np.ndarray) -> "TileIndex":
        """Of the tiles that a [T] mask keeps."""
        return TileIndex(self.keys[keep], self.starts[keep], self.counts[keep])


class TilePiece(NamedTuple):
    """The records that one chunk has of one tile."""

    key: int
    chunk: "DenseChunk"
    start: int
    size: int

    def read(self) -> np.ndarray:
        """[size] records."""
        return self.chunk.read(self.start, self.size)


@dataclass(frozen=True, eq=False)
class DenseChunk:
    """The records of some dense Gaussians, such as a few consecutive views', sorted by tile."""

    storage: np.ndarray | Path
    """[N] records, or a file of compact ones."""
    tiles: TileIndex

    @classmethod
    def of(cls, parts: list[np.ndarray]) -> "DenseChunk":
        """Sort arrays of [N] records into one chunk in memory."""
        unsorted = join_records(parts)
        keys = cell_keys(unsorted["position"][:, :2], TILE_M)
        order = np.argsort(keys, kind="stable")
        records = as_bytes(unsorted).take(order).view(unsorted.dtype)
        keys = keys[order]
        starts = run_starts(keys)
        return cls(records, TileIndex(keys[starts], starts, counts=np.diff(starts, append=len(keys))))

    @classmethod
    def open(cls, path: Path) -> "DenseChunk":
        """Open a saved chunk. Its records stay on the disk."""
        keys, starts, counts = np.load(path.with_suffix(".npy")).T
        chunk = cls(path, TileIndex(keys, starts, counts))
        if path.stat().st_size != len(chunk) * COMPACT.itemsize:
            raise ValueError(f"{path} is damaged")
        return chunk

    @classmethod
    def saved(cls, parts: Iterable["DenseChunk"], path: Path) -> "DenseChunk":
        """Save chunks of compact records as one, and return it."""
        tiles = pieces_by_tile(parts)
        with path.open("wb") as file:
            for pieces in tiles.values():
                file.writelines(piece.read().data for piece in pieces)

        counts = np.array([sum(piece.size for piece in pieces) for pieces in tiles.values()], np.int64)
        index = TileIndex(keys=np.array(list(tiles), np.int64), starts=counts.cumsum() - counts, counts=counts)
        content = io.BytesIO()  # given a path, NumPy can miss a full disk
        np.save(content, np.column_stack(index))
        path.with_suffix(".npy").write_bytes(content.getvalue())
        return cls(path, index)

    def __len__(self) -> int:
        return int(self.tiles.counts.sum())

    def pieces(self) -> list[TilePiece]:
        """One for each of its tiles."""
        return [TilePiece(key, self, start, count) for key, start, count in np.column_stack(self.tiles).tolist()]

    def whole(self) -> np.ndarray:
        """[N] records of all its tiles."""
        return join_records([piece.read() for piece in self.pieces()])

    def read(self, start: int, count: int) -> np.ndarray:
        """[count] records."""
        if isinstance(self.storage, Path):  # read and not mapped, so that a long drive never counts as our memory
            return np.fromfile(self.storage, COMPACT, count, offset=start * COMPACT.itemsize)
        return self.storage[start : start + count]


def pieces_by_tile(chunks: Iterable[DenseChunk]) -> dict[int, list[TilePiece]]:
    """For each tile's key, in the order that the drive reaches them, where its records are."""
    tiles: dict[int, list[TilePiece]] = {}
    for chunk in chunks:
        for piece in chunk.pieces():
            tiles.setdefault(piece.key, []).append(piece)
    return tiles


@dataclass(frozen=True, eq=False)
class DenseCache:
    """Dense Gaussians, sorted into tiles once so that they are quick to fuse at any settings."""

    chunks: tuple[DenseChunk, ...]
    origin: tuple[float, float, float] = (0, 0, 0)
    """The world position that means are relative to."""
    gains: np.ndarray | None = None
    """[views,3] factors for each source view's colours."""
    view_logits: np.ndarray | None = None
    """[views] added to each source view's confidences. -inf switches a view off."""
    remembered: dict[object, Any] = field(default_factory=dict, init=False, repr=False)
    """The last resolution's sums, from which a change of grouping is answered."""

    @classmethod
    def from_gaussians(cls, dense: Gaussians) -> "DenseCache":
        """Bucket Gaussians once, at full precision, so that each `fuse` of them is fast."""
        with torch.no_grad():
            dense = ground_only(dense.to("cpu"))
            starts = range(0, len(dense), _ENCODE_BATCH)
            parts = [_encode_exactly(dense[start : start + _ENCODE_BATCH]) for start in starts]
        chunk = DenseChunk.of(parts)
        for piece in chunk.pieces():
            _sort_by_patch(piece.read())
        return cls((chunk,))

    def __len__(self) -> int:
        return sum(len(chunk) for chunk in self.chunks)

    def corrections(self) -> np.ndarray:
        """[MAX_VIEWS] `CORRECTION`: one for every view that a record can name, as the kernels check no bounds."""
        corrections = np.zeros(MAX_VIEWS, CORRECTION)
        corrections["gains"] = 1
        if self.gains is not None:
            corrections["gains"][: len(self.gains)] = self.gains
        if self.view_logits is not None:
            corrections["logit"][: len(self.view_logits)] = self.view_logits
        return corrections

    def near(self, point: np.ndarray, limit: int) -> tuple["DenseCache", float]:
        """The tiles nearest a [3] point, up to about `limit` Gaussians, and the radius within which none is missing."""
        keys = np.concatenate([chunk.tiles.keys for chunk in self.chunks])
        counts = np.concatenate([chunk.tiles.counts for chunk in self.chunks])
        centres = (key_cells(keys) + 0.5) * TILE_M
        distances = np.linalg.norm(centres - point[:2], axis=1)

        nearest_first = distances.argsort()
        over_limit = nearest_first[counts[nearest_first].cumsum() > limit]
        radius_m = np.inf
        if len(over_limit):
            radius_m = max(float(distances[over_limit[0]]), distances.min() + TILE_M)  # never with no tile at all
        return self.only(keys[distances < radius_m]), radius_m - _TILE_REACH_M

    def only(self, keys: np.ndarray) -> "DenseCache":
        """With just the tiles that have these [K] keys."""
        # One search for all chunks, as a long drive has many.
        is_wanted = np.isin(np.concatenate([chunk.tiles.keys for chunk in self.chunks]), keys)
        ends = np.cumsum([len(chunk.tiles.keys) for chunk in self.chunks])
        chunks = [
            DenseChunk(chunk.storage, chunk.tiles.where(keep))
            for chunk, keep in zip(self.chunks, np.split(is_wanted, ends[:-1]), strict=True)
            if keep.any()
        ]
        return replace(self, chunks=tuple(chunks))


def _encode_exactly(dense: Gaussians) -> np.ndarray:
    """[N] exact records."""
    logits = dense.confidences.float().numpy()
    return encode_records(values_of(dense).numpy(), logits, dense.labels.numpy(), compact=False)


def _sort_by_patch(tile: np.ndarray) -> None:
    """Reorder a tile's [N] records in place."""
    x, y = (tile["position"][:, :2] % TILE_M * _PATCHES_PER_M).astype(np.uint8).T
    order = np.argsort(x * np.uint16(256) + y, kind="stable")  # NumPy sorts 16 bits by radix
    records = as_bytes(tile)
    records[:] = records.take(order)
