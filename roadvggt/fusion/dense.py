"""Dense predictions, bucketed in world-anchored tiles, in memory or on disk."""

import io
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from roadvggt.core.classes import NONE
from roadvggt.core.columns import COLUMNS, MEAN, TRUST
from roadvggt.core.errors import RoadError
from roadvggt.core.gaussians import Gaussians
from roadvggt.core.grid import cell_keys, key_cells, run_starts
from roadvggt.fusion.rows import packed
from roadvggt.fusion.rule import CLASSES

TILE_M = 4.0
_STRIPS_PER_M = 4
MAX_VIEWS = 1 << 16


def _record(logit: str, attribute: str, attributes: int) -> np.dtype:
    fields = [("position", "f4", 3), ("attributes", attribute, attributes), ("logit", logit), ("source", "u2")]
    return np.dtype([*fields, ("label", "u1")], align=True)


# 64 and 32 bytes. Exact records are users' Gaussians, which have no trust figures.
EXACT, COMPACT = _record("f4", "f4", TRUST.start - MEAN.stop), _record("i2", "u1", COLUMNS - MEAN.stop)
# A compact attribute is _STEP * byte + _OFFSET. Colours have room above 1, as their view's gain is applied later.
_STEP = np.array([*[1 / 204] * 3, 1 / 255, *[1 / 2000] * 3, *[1 / 127] * 4, 1, 1 / 1000, 1 / 500], np.float32)
_OFFSET = np.array([*[0] * 7, *[-1] * 4, *[0] * 3], np.float32)
_LOGIT_STEP = 1 / 256


def encode_records(
    values: np.ndarray, logits: np.ndarray, labels: np.ndarray, view: int = 0, *, compact: bool
) -> np.ndarray:
    """Dense Gaussians as the cache holds them."""
    out = np.zeros(len(values), COMPACT if compact else EXACT)
    attributes = values[:, MEAN.stop :]
    out["attributes"] = (
        np.clip((attributes - _OFFSET) / _STEP + 0.5, 0, 255).astype(np.uint8)
        if compact
        else values[:, MEAN.stop : TRUST.start]
    )
    out["logit"] = np.rint(logits / _LOGIT_STEP).clip(-32767, 32767) if compact else logits
    out["position"], out["label"], out["source"] = values[:, MEAN], labels, view
    return out


def concatenated(parts: list[np.ndarray]) -> np.ndarray:
    """Records joined as plain bytes. NumPy would copy them field by field, and drop their padding."""
    return parts[0] if len(parts) == 1 else np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


def decoding(dtype: np.dtype) -> tuple[np.ndarray, np.ndarray, float]:
    """The steps and offsets that turn these records' attributes into values, and the step of their logits."""
    return (_STEP, _OFFSET, _LOGIT_STEP) if dtype == COMPACT else (np.ones_like(_STEP), np.zeros_like(_OFFSET), 1)


def ground_only(dense: Gaussians) -> Gaussians:
    """The Gaussians that take part in fusion, checked."""
    if len(dense) and not 0 <= int(dense.labels.min()) <= int(dense.labels.max()) < CLASSES:
        raise RoadError(f"Gaussians.labels holds class ids outside 0 to {CLASSES - 1}.")
    if (dense.labels == NONE).any():
        dense = dense[dense.labels != NONE]
    for name in ("means", "confidences"):
        if not getattr(dense, name).isfinite().all():
            raise RoadError(f"Gaussians.{name} holds numbers that are not finite.")
    return dense


@dataclass(frozen=True, eq=False)
class Chunk:
    """Records, tile by tile."""

    source: np.ndarray | Path
    tiles: np.ndarray
    """[T,3] int64: a tile's key, its first record and its number of records."""

    @classmethod
    def of(cls, parts: list[np.ndarray]) -> "Chunk":
        unsorted = concatenated(parts) if parts else np.empty(0, COMPACT)
        keys = cell_keys(unsorted["position"][:, :2], TILE_M)
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        starts = run_starts(keys)
        whole = unsorted.view(f"V{unsorted.itemsize}")  # moved as plain bytes, which is several times faster
        return cls(
            whole.take(order).view(unsorted.dtype), np.c_[keys[starts], starts, np.diff(starts, append=len(keys))]
        )

    @classmethod
    def open(cls, path: Path) -> "Chunk":
        chunk = cls(path, np.load(path.with_suffix(".npy")))
        if path.stat().st_size != len(chunk) * COMPACT.itemsize:
            raise ValueError(f"{path} is damaged")
        return chunk

    @classmethod
    def saved(cls, parts: Iterable["Chunk"], path: Path) -> "Chunk":
        """Chunks of compact records, as one on disk."""
        tiles = DenseCache(tuple(parts)).tiles()
        with path.open("wb") as file:
            file.writelines(chunk.read(start, n).data for own in tiles.values() for chunk, start, n in own)
        counts = np.array([sum(count for _, _, count in own) for own in tiles.values()], np.int64)
        index = np.c_[np.array(list(tiles), np.int64), counts.cumsum() - counts, counts]
        np.save(content := io.BytesIO(), index)  # given a path, NumPy can miss a full disk
        path.with_suffix(".npy").write_bytes(content.getvalue())
        return cls(path, index)

    def __len__(self) -> int:
        return int(self.tiles[:, 2].sum())

    def whole(self) -> np.ndarray:
        """All its tiles' records."""
        pieces = [self.read(start, count) for _, start, count in self.tiles.tolist()]
        return concatenated(pieces) if pieces else np.empty(0, COMPACT)

    def read(self, start: int, count: int) -> np.ndarray:
        if isinstance(self.source, Path):  # read and not mapped, so that a long drive never counts as our memory
            return np.fromfile(self.source, COMPACT, count, offset=start * COMPACT.itemsize)
        return self.source[start : start + count]


@dataclass(frozen=True, eq=False)
class DenseCache:
    chunks: tuple[Chunk, ...]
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
            parts = [dense[start : start + (1 << 20)] for start in range(0, len(dense), 1 << 20)]
            rows = [
                encode_records(packed(p).numpy(), p.confidences.float().numpy(), p.labels.numpy(), compact=False)
                for p in parts
            ]
        chunk = Chunk.of(rows)
        for _, start, count in chunk.tiles.tolist():  # neighbours in a row find their sums in the processor's cache
            tile = chunk.read(start, count)
            x, y = (tile["position"][:, :2] % TILE_M * _STRIPS_PER_M).astype(np.uint8).T
            whole = tile.view(f"V{tile.itemsize}")
            whole[:] = whole.take(np.argsort(x * np.uint16(256) + y, kind="stable"))
        return cls((chunk,))

    def __len__(self) -> int:
        return sum(len(chunk) for chunk in self.chunks)

    def corrections(self) -> np.ndarray:
        """[MAX_VIEWS,4] float32: each view's three gains and its logit."""
        table = np.tile(np.array([1, 1, 1, 0], np.float32), (MAX_VIEWS, 1))
        if self.gains is not None:
            table[: len(self.gains), :3] = self.gains
        if self.view_logits is not None:
            table[: len(self.view_logits), 3] = self.view_logits
        return table

    def near(self, point: np.ndarray, limit: int) -> tuple["DenseCache", float]:
        """The tiles nearest a point, up to about this many Gaussians, and the radius within which none is missing."""
        keys, _, counts = np.concatenate([chunk.tiles for chunk in self.chunks]).T
        away = np.linalg.norm((key_cells(keys) + 0.5) * TILE_M - point[:2], axis=1)
        order = away.argsort()
        beyond = away[order][counts[order].cumsum() > limit]
        radius = max(float(beyond[0]), away.min() + TILE_M) if len(beyond) else np.inf
        return self.only(keys[away < radius]), radius - 0.75 * TILE_M

    def only(self, keys: np.ndarray) -> "DenseCache":
        """With just these tiles."""
        wanted = np.isin(np.concatenate([chunk.tiles[:, 0] for chunk in self.chunks]), keys)
        masks = np.split(wanted, np.cumsum([len(chunk.tiles) for chunk in self.chunks])[:-1])
        chunks = (Chunk(c.source, c.tiles[mask]) for c, mask in zip(self.chunks, masks, strict=True) if mask.any())
        return replace(self, chunks=tuple(chunks))

    def tiles(self) -> dict[int, list[tuple[Chunk, int, int]]]:
        """For each tile's key, in the order that the drive reaches them, where its records are."""
        pieces: dict[int, list[tuple[Chunk, int, int]]] = {}
        for chunk in self.chunks:
            for key, start, count in chunk.tiles.tolist():
                pieces.setdefault(key, []).append((chunk, start, count))
        return pieces
