"""Summing a tile's dense Gaussians by cell, height band and class, in a hash table.

The work is cut into several short loops, which run twice as fast as one long one.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from roadvggt.core.columns import COLUMNS
from roadvggt.fusion.kernels import ROW, kernel, kernel_step
from roadvggt.fusion.records import decoding_of

_ENTRY = np.dtype(
    [
        ("cell", "i8"),  # x * side + y, within the tile
        ("kind", "i4"),  # the height band, with the label in the lowest bits
        ("next", "i4"),  # the next entry of its bucket
        ("top_logit", "f4"),  # the highest so far
        ("unit_logit", "f4"),  # the one that its sums count as a weight of 1
    ]
)
"""A key of the hash table. It is apart from its `_SUM`, so that a search reads little memory."""
_SUM = np.dtype([("values", "f8", COLUMNS), ("weight", "f8"), ("count", "f8")])
"""An entry's weighted sum of records, still in the steps that they are encoded in."""

_NO_ENTRY = -1
_BUCKETS_PER_RECORD = 4
"""A tile has a bucket for each cell. Where it has far fewer records than cells, this many keep the chains short."""
_LABEL_VALUES = 1 << 8
"""All that a label's byte can hold, so that a kind is the same whatever the number of classes."""
_MAX_BAND = float(np.iinfo(np.int32).max // _LABEL_VALUES)
"""The most that fits in a kind."""
_LOWEST_LOGIT = np.finfo(np.float32).min
"""Finite, so that a switched-off view's logit of -inf less this is -inf, and not NaN."""
_AXES = 3
_CHANNELS = 3
"""A record's attributes start with its colour."""


class TileGrid(NamedTuple):
    """The square of cells that covers a tile. Every field is a float, so that cells are found in vectors of floats."""

    resolution: float
    origin_x: float
    """The world position that the records are relative to."""
    origin_y: float
    first_x: float
    """The south-west cell."""
    first_y: float
    side: float
    """In cells."""
    band_m: float
    """Heights are summed apart in bands so tall, which keeps decks from mixing."""


class _Table(NamedTuple):
    """A hash table with a chain of entries for each bucket."""

    buckets: np.ndarray
    """[2^n] int32: the first entry of each."""
    entries: np.ndarray
    """[room] `_ENTRY`."""
    sums: np.ndarray
    """[room] `_SUM`."""


def sum_tile(batches: Iterable[np.ndarray], size: int, grid: TileGrid, corrections: np.ndarray) -> np.ndarray:
    """[M] `ROW`: the weighted means of a tile's records, which come in [N] batches and number `size` in all.

    `corrections` is [views] `CORRECTION`.
    """
    bucket_bits = min(int(grid.side) ** 2, _BUCKETS_PER_RECORD * size).bit_length()
    table = _Table(
        buckets=np.full(1 << bucket_bits, _NO_ENTRY, np.int32),
        entries=np.empty(size, _ENTRY),  # unused room is never touched
        sums=np.empty(size, _SUM),
    )
    used = 0
    for records in batches:
        decoding = decoding_of(records.dtype)
        cells, kinds, logits = _locate(records, corrections, np.float32(decoding.logit_step), grid)
        used = _enter(table, used, cells, kinds, logits)
        entry_numbers = cells  # `_enter` works in place, which keeps a batch in the processor's cache
        weights = np.exp(logits, out=logits)  # NumPy's exp works on vectors, and numba's does not
        _accumulate(table.sums, records, entry_numbers, weights, corrections)

    steps = np.concatenate([np.ones(_AXES), decoding.steps])
    offsets = np.concatenate([np.zeros(_AXES), decoding.offsets])
    rows = np.empty(used, ROW)
    return rows[: _average(table.entries[:used], table.sums, grid, steps, offsets, rows)]


@kernel
def _locate(
    records: np.ndarray, corrections: np.ndarray, logit_step: np.float32, grid: TileGrid
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The [N] cells, [N] kinds and [N] corrected logits of [N] records."""
    size = len(records)
    means = np.empty((_AXES, size), np.float32)
    logits = np.empty(size, np.float32)
    kinds = np.empty(size, np.int32)
    for i in range(size):
        record = records[i]
        for axis in range(_AXES):
            means[axis, i] = record.position[axis]
        logits[i] = record.logit * logit_step + corrections[record.view_number].logit
        kinds[i] = record.label

    cells = np.empty(size, np.int64)
    bands_per_m = 1 / grid.band_m
    for i in range(size):  # over plain columns, this loop compiles to vector instructions
        x = np.floor((means[0, i] + grid.origin_x) / grid.resolution) - grid.first_x
        y = np.floor((means[1, i] + grid.origin_y) / grid.resolution) - grid.first_y
        band = np.floor(means[2, i] * bands_per_m)
        cells[i] = x * grid.side + y
        kinds[i] += np.int32(min(max(band, -_MAX_BAND), _MAX_BAND) * _LABEL_VALUES)
    return cells, kinds, logits


@kernel
def _enter(table: _Table, used_before: int, cells: np.ndarray, kinds: np.ndarray, logits: np.ndarray) -> int:
    """Find or make the entry of each of [N] records, and return the number of entries in use.

    `cells` becomes the entries' numbers, and `logits` the logs of the records' weights.
    """
    buckets, entries, sums = table
    used = used_before
    for i in range(len(cells)):
        cell = cells[i]
        kind = kinds[i]
        bucket = np.uint64(cell & (len(buckets) - 1))
        number = buckets[bucket]
        while number >= 0 and _differs(entries[np.uint32(number)], cell, kind):
            number = entries[np.uint32(number)].next
        if number < 0:
            number = np.int32(used)
            _start_entry(entries[np.uint32(number)], cell, kind, buckets[bucket])
            buckets[bucket] = number
            used += 1
        entry = entries[np.uint32(number)]
        entry.top_logit = max(entry.top_logit, logits[i])
        cells[i] = number

    # An online softmax: weights are taken relative to the highest logit so far, so that none overflows.
    for i in range(used_before):
        _rescale_sum(sums[i], entries[i])
    for i in range(used_before, used):
        _clear_sum(sums[np.uint64(i)], entries[np.uint64(i)])
    for i in range(len(cells)):
        logits[i] -= entries[np.uint64(cells[i])].top_logit
    return used


@kernel_step
def _differs(entry: np.record, cell: int, kind: int) -> bool:
    return (entry.kind != kind) | (entry.cell != cell)  # `or` would be one more branch to mispredict


@kernel_step
def _start_entry(entry: np.record, cell: int, kind: int, next_entry: int) -> None:
    entry.cell = cell
    entry.kind = kind
    entry.next = next_entry
    entry.top_logit = _LOWEST_LOGIT


@kernel_step
def _rescale_sum(total: np.record, entry: np.record) -> None:
    """Shrink an entry's sums if it has met a higher logit."""
    if entry.top_logit > entry.unit_logit:
        shrink = math.exp(entry.unit_logit - entry.top_logit)
        for k in range(len(total.values)):
            total.values[k] *= shrink
        total.weight *= shrink
        entry.unit_logit = entry.top_logit


@kernel_step
def _clear_sum(total: np.record, entry: np.record) -> None:
    for k in range(len(total.values)):
        total.values[k] = 0
    total.weight = 0
    total.count = 0
    entry.unit_logit = entry.top_logit


@kernel
def _accumulate(
    sums: np.ndarray, records: np.ndarray, entry_numbers: np.ndarray, weights: np.ndarray, corrections: np.ndarray
) -> None:
    """Add [N] records, with their views' gains, to the sums of their [N] entries."""
    for i in range(len(records)):
        record = records[i]
        correction = corrections[record.view_number]
        total = sums[np.uint64(entry_numbers[i])]
        weight = np.float64(weights[i])
        total.count += correction.logit > -np.inf
        total.weight += weight
        for axis in range(_AXES):
            total.values[axis] += weight * record.position[axis]
        for k in range(_CHANNELS):
            total.values[_AXES + k] += weight * (record.attributes[k] * correction.gains[k])
        for k in range(_CHANNELS, len(record.attributes)):
            total.values[_AXES + k] += weight * record.attributes[k]


@kernel
def _average(
    entries: np.ndarray,  # [M]
    sums: np.ndarray,  # [M]
    grid: TileGrid,
    steps: np.ndarray,  # [COLUMNS]
    offsets: np.ndarray,  # [COLUMNS]
    rows: np.ndarray,  # [M] `ROW`, to fill
) -> int:
    """Turn sums into decoded means, but for those whose views are all switched off. Returns the rows made."""
    made = 0
    for i in range(len(entries)):
        entry = entries[i]
        total = sums[i]
        if not total.count:
            continue
        row = rows[made]
        per_weight = 1 / total.weight
        for k in range(len(row.values)):
            row.values[k] = total.values[k] * per_weight * steps[k] + offsets[k]
        x = np.floor((entry.cell + 0.5) / grid.side)  # quicker than a division of integers
        y = entry.cell - x * grid.side
        row.x = x + grid.first_x
        row.y = y + grid.first_y
        row.logit = entry.top_logit + math.log(np.float32(total.weight))
        row.count = total.count
        row.label = entry.kind % _LABEL_VALUES
        made += 1
    return made
