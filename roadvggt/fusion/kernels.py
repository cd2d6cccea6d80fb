"""The CPU's inner loops of fusion. `tiles.py` drives them. Several short loops run twice as fast as one long one."""

import math

import numpy as np
from numba import njit

from roadvggt.core.columns import COLOR, COLUMNS, MEAN, Z
from roadvggt.fusion.rule import CLASSES
from roadvggt.fusion.simd import add_scaled

ROW = np.dtype(
    [("x", "i8"), ("y", "i8"), ("values", "f4", COLUMNS), ("logit", "f4"), ("count", "i4"), ("label", "u1")], align=True
)
"""A row of `Rows` that is not yet grouped."""
ENTRY = np.dtype([("cell", "i8"), ("kind", "i4"), ("next", "i4"), ("top", "f4"), ("reference", "f4")])
"""A cell of a tile with a height band and class, its hash bucket's next entry, and its highest logit.

Its sums count a logit of `reference` as a weight of 1.
"""
WEIGHT, COUNT, SUMS = COLUMNS, COLUMNS + 1, COLUMNS + 2
_COLOR, _PLAIN = MEAN.stop, COLOR.stop
_PLAIN_START = _PLAIN - _COLOR
_MAX_BAND, _LOWEST = 1e8, np.finfo(np.float32).min
# No more of fastmath than this: cell edges and switched-off views must be exact.
_kernel = njit(nogil=True, cache=True, fastmath={"contract", "nsz"}, error_model="numpy")


@_kernel
def locate(
    records: np.ndarray, corrections: np.ndarray, logit_step: np.float32, grid: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each record's cell in its tile, its height band and class, and its logit.

    `grid` is the resolution, the origin's x and y, the tile's first cell, its cells per side, and the deck gap.
    """
    resolution, east, north, first_x, first_y, side = grid[0], grid[1], grid[2], grid[3], grid[4], grid[5]
    size, per_band = len(records), 1 / grid[6]
    means, logits = np.empty((3, size), np.float32), np.empty(size, np.float32)
    cells, kinds = np.empty(size, np.int64), np.empty(size, np.int32)
    for i in range(size):
        record = records[i]
        means[0, i], means[1, i], means[2, i] = record.position[0], record.position[1], record.position[2]
        logits[i], kinds[i] = record.logit * logit_step + corrections[record.source, 3], record.label
    for i in range(size):
        x = np.floor((means[0, i] + east) / resolution) - first_x
        cells[i] = x * side + (np.floor((means[1, i] + north) / resolution) - first_y)
        kinds[i] += np.int32(min(max(np.floor(means[2, i] * per_band), -_MAX_BAND), _MAX_BAND) * CLASSES)
    return cells, kinds, logits


@_kernel
def enter(
    cells: np.ndarray,
    kinds: np.ndarray,
    logits: np.ndarray,
    buckets: np.ndarray,
    entries: np.ndarray,
    sums: np.ndarray,
    made: int,
) -> int:
    """Find or make each record's entry, and return the number in use. `buckets` starts at -1, and is 2^n long.

    `cells` becomes the entries' numbers, and `logits` the logs of the weights.
    """
    mask, before = len(buckets) - 1, made
    for i in range(len(cells)):
        cell, kind, bucket = cells[i], kinds[i], np.uint64(cells[i] & mask)
        found = buckets[bucket]
        while found >= 0 and (entries[np.uint32(found)].kind != kind) | (entries[np.uint32(found)].cell != cell):
            found = entries[np.uint32(found)].next
        if found < 0:
            entry = entries[np.uint64(made)]
            entry.cell, entry.kind, entry.next, entry.top = cell, kind, buckets[bucket], _LOWEST
            found, buckets[bucket], made = np.int32(made), made, made + 1
        entry = entries[np.uint32(found)]
        cells[i], entry.top = found, max(entry.top, logits[i])
    for row in range(before):
        if entries[row].top > entries[row].reference:
            shrink = math.exp(entries[row].reference - entries[row].top)
            for k in range(COUNT):
                sums[row, k] *= shrink
    sums[before:made] = 0
    for row in range(made):
        entries[row].reference = entries[row].top
    for i in range(len(cells)):
        logits[i] -= entries[np.uint64(cells[i])].top
    return made


@_kernel
def accumulate(
    records: np.ndarray, rows: np.ndarray, weights: np.ndarray, corrections: np.ndarray, sums: np.ndarray
) -> None:
    for i in range(len(records)):
        record, row, weight = records[i], np.uint64(rows[i]), np.float64(weights[i])
        at, view, color = rows[i] * SUMS, record.source, record.attributes
        own = color[0] * corrections[view, 0], color[1] * corrections[view, 1], color[2] * corrections[view, 2]
        sums[row, COUNT] += corrections[view, 3] > -np.inf
        sums[row, WEIGHT] += weight
        for k in range(3):
            sums[row, _COLOR + k] += weight * own[k]
        add_scaled(sums, at, record.position, 0, weight)
        add_scaled(sums, at + _PLAIN, record.attributes, _PLAIN_START, weight)


@_kernel
def average(
    entries: np.ndarray, sums: np.ndarray, grid: np.ndarray, steps: np.ndarray, offsets: np.ndarray, out: np.ndarray
) -> int:
    """Turn sums into rows, but for those of views that are off. Returns the rows made."""
    made, side = 0, grid[5]
    for i in range(len(entries)):
        if sums[i, COUNT]:
            entry, row, scale = entries[i], out[made], 1 / sums[i, WEIGHT]
            for k in range(COLUMNS):
                row.values[k] = sums[i, k] * scale * steps[k] + offsets[k]
            x = np.floor((entry.cell + 0.5) / side)
            row.x, row.y = x + grid[3], entry.cell - x * side + grid[4]
            row.logit = entry.top + math.log(np.float32(sums[i, WEIGHT]))
            row.count, row.label, made = sums[i, COUNT], entry.kind & (CLASSES - 1), made + 1
    return made


@_kernel
def within(rows: np.ndarray, west: int, south: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that lie in a square of cells, and their places in it."""
    chosen, places, made = np.empty(len(rows) + 1, np.uint32), np.empty(len(rows) + 1, np.int64), 0
    for i in range(len(rows)):
        x, y = rows[i].x - west, rows[i].y - south
        chosen[made], places[made] = i, x * side + y
        made += (x >= 0) & (x < side) & (y >= 0) & (y < side)
    return chosen[:made], places[:made]


@_kernel
def scatter(rows: np.ndarray, chosen: np.ndarray, targets: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(chosen)):
        out[targets[i]] = rows[chosen[i]]


@_kernel
def group(rows: np.ndarray, out: tuple, table: np.ndarray, gap: float, weighted: bool) -> int:
    """Merge rows that are in cell order, by deck and group, into the transposed columns of `Rows`.

    Returns the rows made.
    """
    cells, values, logits, counts, labels, shares = out
    sums, weights, votes = np.empty((CLASSES, COLUMNS)), np.empty(CLASSES), np.empty(CLASSES)
    tops, members = np.empty(CLASSES, np.float32), np.empty(CLASSES, np.int64)
    made = end = np.uint64(0)
    one, size = np.uint64(1), np.uint64(len(rows))
    while end < size:
        start, first, end = end, rows[end], end + one
        while end < size and rows[end].y == first.y and rows[end].x == first.x:
            end += one
        if end == start + one:  # most of a road
            for k in range(COLUMNS):
                values[k, made] = first.values[k]
            cells[0, made], cells[1, made], shares[made] = first.x, first.y, 1
            logits[made], counts[made], labels[made] = first.logit, first.count, first.label
            made += one
            continue
        ceiling, left = -np.inf, np.int64(end - start)
        while left and ceiling < np.inf:
            floor, lowest, present, groups = ceiling, np.inf, 0, 0
            for i in range(start, end):
                if rows[i].values[Z] > floor:
                    lowest = min(lowest, rows[i].values[Z])
            ceiling, peak = lowest + gap, np.float32(-np.inf)
            for i in range(start, end):
                if floor < rows[i].values[Z] <= ceiling:
                    present, peak, left = present | 1 << rows[i].label, max(peak, rows[i].logit), left - 1
            for c in range(CLASSES):
                tops[c], weights[c], votes[c], members[c] = -np.inf, 0, 0, 0
            for i in range(start, end):
                if floor < rows[i].values[Z] <= ceiling:
                    identity = table[present, rows[i].label]
                    tops[identity], groups = max(tops[identity], rows[i].logit), groups | 1 << identity
            for i in range(start, end):
                row = rows[i]
                if floor < row.values[Z] <= ceiling:
                    identity = table[present, row.label]
                    own = np.float64(math.exp(row.logit - tops[identity]))
                    if not members[identity]:
                        for k in range(COLUMNS):
                            sums[identity, k] = 0
                    add_scaled(sums, identity * COLUMNS, row.values, 0, own)
                    weights[identity], members[identity] = weights[identity] + own, members[identity] + row.count
                    votes[row.label] += own if weighted else row.count
            total, first_made = 0.0, made
            for identity in range(CLASSES):
                if groups >> identity & 1:
                    label, most, scale = 0, 0.0, 1 / weights[identity]
                    for c in range(CLASSES):
                        if table[present, c] == identity and votes[c] > most:
                            label, most = c, votes[c]
                    for k in range(COLUMNS):
                        values[k, made] = sums[identity, k] * scale
                    cells[0, made], cells[1, made], counts[made], labels[made] = (
                        first.x,
                        first.y,
                        members[identity],
                        label,
                    )
                    logits[made] = tops[identity] + math.log(np.float32(weights[identity]))
                    shares[made] = weights[identity] * math.exp(tops[identity] - peak)
                    total, made = total + shares[made], made + one
            for i in range(first_made, made):
                shares[i] /= total
    return int(made)
