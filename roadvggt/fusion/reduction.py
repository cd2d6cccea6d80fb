"""Fusion in torch: differentiable, and the path that CUDA takes."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch

from roadvggt.core.columns import COLOR, Z
from roadvggt.fusion.dense import DenseCache, decoding
from roadvggt.fusion.rows import Key, Rows, join_rows
from roadvggt.fusion.rule import CLASSES, Rule
from roadvggt.runtime.threads import Result, Threads


def dense_rows(
    values: torch.Tensor,
    logits: torch.Tensor,
    labels: torch.Tensor,
    resolution: float,
    origin: tuple[float, ...] = (0, 0),
) -> Rows:
    """One row for each dense Gaussian."""
    world = values[:, :2].detach().double() + values.new_tensor(origin[:2], dtype=torch.float64)
    ones = torch.ones_like(logits)
    return Rows((world / resolution).floor().long(), values, logits, ones.int(), labels.to(torch.uint8), ones)


def _numbered(keys: torch.Tensor) -> tuple[torch.Tensor, int]:
    distinct, index = torch.unique(keys, return_inverse=True)
    return index, len(distinct)


def _reduced(source: torch.Tensor, index: torch.Tensor, size: int, how: str) -> torch.Tensor:
    return source.new_zeros(size).scatter_reduce(0, index, source, how, include_self=False)


def _softmax(logits: torch.Tensor, index: torch.Tensor, size: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Each member's weight within its set, and the log of each set's total."""
    top = _reduced(logits.detach(), index, size, "amax")
    weights = (logits - top[index]).exp()
    totals = weights.new_zeros(size).index_add(0, index, weights)
    return weights / totals[index], top + totals.log()


def _decks(rows: Rows, gap: float) -> tuple[torch.Tensor, int]:
    """Number each (cell, deck)."""
    x, y = (rows.cells - rows.cells.amin(0)).T
    index, size = _numbered(x * (y.max() + 1) + y)
    heights = rows.values[:, Z].detach()
    while math.isfinite(gap) and (above := heights > _reduced(heights, index, size, "amin")[index] + gap).any():
        index, size = _numbered(2 * index + above)
    return index, size


def grouped(rows: Rows, rule: Rule, table: np.ndarray | None = None) -> Rows:
    """Merge rows by cell, deck and group. `table` replaces the rule's groups."""
    if not rows.size:
        return rows
    deck, decks = _decks(rows, rule.deck_gap_m)
    labels, ids = rows.labels.long(), torch.arange(CLASSES, device=deck.device)
    present = torch.zeros(decks, CLASSES, dtype=torch.uint8, device=deck.device)
    present[deck, labels] = 1
    groups = torch.from_numpy(rule.groups() if table is None else table).to(deck.device)
    index, size = _numbered(deck * CLASSES + groups[(present << ids).sum(1)[deck], labels])

    weights, logits = _softmax(rows.logits, index, size)
    member = _reduced(torch.arange(rows.size, device=deck.device), index, size, "amin")
    # Summed about a member, so that float32 keeps millimetres far from the origin.
    base = rows.values[member].detach()
    values = base.index_add(0, index, weights[:, None] * (rows.values - base[index]))
    ballots = weights.detach() if rule.weighted_vote else rows.counts
    votes = ballots.new_zeros(size * CLASSES).index_add(0, index * CLASSES + labels, ballots).view(size, CLASSES)
    counts = rows.counts.new_zeros(size).index_add(0, index, rows.counts)
    shares, _ = _softmax(logits, deck[member], decks)
    return Rows(rows.cells[member], values, logits, counts, votes.argmax(1).to(torch.uint8), shares)


class TorchSums:
    """As `TileSums`, on any torch device. Chunks are reduced one at a time, so only their sums must fit there."""

    def __init__(self, cache: DenseCache, resolution: float, deck_gap_m: float, device: torch.device) -> None:
        each_class_alone = np.tile(np.arange(CLASSES, dtype=np.uint8), (1 << CLASSES, 1))
        parts = [
            grouped(rows, Rule(deck_gap_m=deck_gap_m), each_class_alone) for rows in unfused(cache, resolution, device)
        ]
        self._rows = join_rows(parts)
        self.size = self._rows.size

    def grouped(
        self, rule: Rule, then: Callable[[Key, Rows], Result], threads: Threads, tick: Callable[[], None] = lambda: None
    ) -> Iterator[Result]:
        tick()
        return threads.stream(lambda block: then(*block), grouped(self._rows, rule).to("cpu").blocks())


def unfused(cache: DenseCache, resolution: float, device: torch.device) -> Iterator[Rows]:
    """Each chunk's Gaussians, with their views' corrections applied."""
    corrections = torch.from_numpy(cache.corrections()).to(device)
    for chunk in cache.chunks:
        values, logits, labels, views = _decoded(chunk.whole(), device)
        values[:, COLOR] *= corrections[views, :3]
        rows = dense_rows(values, logits + corrections[views, 3], labels, resolution, cache.origin)
        yield rows.take(rows.logits.isfinite())


def _decoded(records: np.ndarray, device: torch.device) -> tuple[torch.Tensor, ...]:
    def field(name: str, dtype: type | None = None) -> torch.Tensor:
        return torch.from_numpy(np.array(records[name], dtype)).to(device)

    *linear, logit_step = decoding(records.dtype)
    step, offset = (torch.as_tensor(part, device=device) for part in linear)
    attributes = torch.nn.functional.pad(field("attributes"), (0, len(step) - records["attributes"].shape[1]))
    values = torch.cat([field("position"), attributes * step + offset], 1)
    return values, field("logit") * logit_step, field("label"), field("source", np.int32)
