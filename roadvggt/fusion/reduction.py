"""Fusion in torch: differentiable, and the path that CUDA takes."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch

from roadvggt.core.classes import NAMES
from roadvggt.core.columns import COLOR, Z
from roadvggt.fusion.dense import DenseCache
from roadvggt.fusion.records import decoding_of
from roadvggt.fusion.rows import Key, Rows, join_rows
from roadvggt.fusion.rule import Rule
from roadvggt.runtime.threads import Result, Threads


class _Partition(NamedTuple):
    """A division of N members into sets, and the reductions over each set."""

    set_of: torch.Tensor
    """[N] int64: each member's set."""
    sets: int

    @classmethod
    def by_key(cls, keys: torch.Tensor) -> "_Partition":
        """A set for each distinct value among [N] keys, in rising order."""
        distinct, set_of = torch.unique(keys, return_inverse=True)
        return cls(set_of, len(distinct))

    def sum(self, values: torch.Tensor) -> torch.Tensor:
        """[sets] of [N] values."""
        return values.new_zeros(self.sets).index_add(0, self.set_of, values)

    def min(self, values: torch.Tensor) -> torch.Tensor:
        """[sets] of [N] values."""
        return values.new_zeros(self.sets).scatter_reduce(0, self.set_of, values, "amin", include_self=False)

    def max(self, values: torch.Tensor) -> torch.Tensor:
        """[sets] of [N] values."""
        return values.new_zeros(self.sets).scatter_reduce(0, self.set_of, values, "amax", include_self=False)

    def softmax(self, logits: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """[N] each member's weight within its set, and [sets] the log of each set's total, from [N] logits."""
        top_logits = self.max(logits.detach())
        weights = (logits - top_logits[self.set_of]).exp()
        totals = self.sum(weights)
        return weights / totals[self.set_of], top_logits + totals.log()


def dense_rows(
    values: torch.Tensor,  # [N,COLUMNS]
    logits: torch.Tensor,  # [N]
    labels: torch.Tensor,  # [N]
    resolution: float,
    origin: tuple[float, ...] = (0, 0),
) -> Rows:
    """One row for each dense Gaussian."""
    world_xy = values[:, :2].detach().double() + values.new_tensor(origin[:2], dtype=torch.float64)
    ones = torch.ones_like(logits)
    return Rows(
        cells=(world_xy / resolution).floor().long(),
        values=values,
        logits=logits,
        counts=ones.int(),
        labels=labels.to(torch.uint8),
        shares=ones,
    )


def grouped(rows: Rows, rule: Rule) -> Rows:
    """Merge rows by cell, deck and group."""
    if not rows.size:
        return rows
    decks = _split_into_decks(rows, rule.deck_gap_m)
    groups = _split_into_groups(decks, rows.labels.long(), rule)
    weights, logits = groups.softmax(rows.logits)
    first_rows = groups.min(torch.arange(rows.size, device=weights.device))

    # Summed about a member, so that float32 keeps millimetres far from the origin.
    references = rows.values[first_rows].detach()
    deviations = rows.values - references[groups.set_of]
    values = references.index_add(0, groups.set_of, weights[:, None] * deviations)

    ballots = weights.detach() if rule.weighted_vote else rows.counts
    shares, _ = _Partition(decks.set_of[first_rows], decks.sets).softmax(logits)
    return Rows(
        cells=rows.cells[first_rows],
        values=values,
        logits=logits,
        counts=groups.sum(rows.counts),
        labels=_elect_labels(groups, rows.labels.long(), ballots),
        shares=shares,
    )


def _split_into_decks(rows: Rows, gap_m: float) -> _Partition:
    """A set for each deck of each cell."""
    x, y = (rows.cells - rows.cells.amin(0)).T
    decks = _Partition.by_key(x * (y.max() + 1) + y)
    if not math.isfinite(gap_m):
        return decks
    heights = rows.values[:, Z].detach()
    while True:  # each round parts one more deck from those above it
        is_above = heights > decks.min(heights)[decks.set_of] + gap_m
        if not is_above.any():
            return decks
        decks = _Partition.by_key(2 * decks.set_of + is_above)


def _split_into_groups(decks: _Partition, labels: torch.Tensor, rule: Rule) -> _Partition:
    """A set for each group on each deck, from the rows' [N] int64 labels."""
    device = labels.device
    is_present = torch.zeros(decks.sets, len(NAMES), dtype=torch.uint8, device=device)
    is_present[decks.set_of, labels] = 1
    class_bits = 1 << torch.arange(len(NAMES), device=device)
    class_masks = (is_present * class_bits).sum(1)
    group_ids = torch.from_numpy(rule.groups()).to(device)[class_masks[decks.set_of], labels]
    return _Partition.by_key(decks.set_of * len(NAMES) + group_ids)


def _elect_labels(groups: _Partition, labels: torch.Tensor, ballots: torch.Tensor) -> torch.Tensor:
    """[groups] uint8: of the rows' [N] labels, the one with the most [N] ballots. A tie goes to the lower id."""
    candidates = _Partition(groups.set_of * len(NAMES) + labels, groups.sets * len(NAMES))
    votes = candidates.sum(ballots).view(groups.sets, len(NAMES))
    return votes.argmax(1).to(torch.uint8)


class TorchSums:
    """As `TileSums`, on any torch device. Chunks are reduced one at a time, so only their sums must fit there."""

    def __init__(self, dense: DenseCache, resolution: float, deck_gap_m: float, device: torch.device) -> None:
        each_class_alone = Rule(fine=tuple(range(len(NAMES))), deck_gap_m=deck_gap_m)
        self._rows = join_rows([grouped(rows, each_class_alone) for rows in read_dense_rows(dense, resolution, device)])
        self.size = self._rows.size

    def map_blocks(
        self, rule: Rule, work: Callable[[Key, Rows], Result], threads: Threads, tick: Callable[[], None] = lambda: None
    ) -> Iterator[Result]:
        """Group the rows on the device, and apply `work` to each block of them on the CPU."""
        tick()
        blocks = grouped(self._rows, rule).to("cpu").blocks()
        return threads.stream(lambda block: work(*block), blocks)


def read_dense_rows(dense: DenseCache, resolution: float, device: torch.device) -> Iterator[Rows]:
    """Each chunk's Gaussians, with their views' corrections applied."""
    corrections = dense.corrections()
    gains = _to_device(corrections["gains"], device)
    view_logits = _to_device(corrections["logit"], device)
    for chunk in dense.chunks:
        records = chunk.whole()
        views = _to_device(records["view_number"].astype(np.int32), device)
        values = _decode_values(records, device)
        values[:, COLOR] *= gains[views]
        logits = _to_device(records["logit"], device) * decoding_of(records.dtype).logit_step + view_logits[views]
        rows = dense_rows(values, logits, _to_device(records["label"], device), resolution, dense.origin)
        yield rows.take(rows.logits.isfinite())


def _decode_values(records: np.ndarray, device: torch.device) -> torch.Tensor:
    """[N,COLUMNS] of [N] records. They are decoded on the device, so that less has to travel there."""
    decoding = decoding_of(records.dtype)
    stored = _to_device(records["attributes"], device)
    missing_columns = len(decoding.steps) - stored.shape[1]
    padded = torch.nn.functional.pad(stored, (0, missing_columns))
    attributes = padded * _to_device(decoding.steps, device) + _to_device(decoding.offsets, device)
    return torch.cat([_to_device(records["position"], device), attributes], 1)


def _to_device(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """A contiguous copy of an array of any shape, such as one field of records."""
    return torch.from_numpy(np.array(array)).to(device)
