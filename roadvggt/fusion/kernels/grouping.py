"""Merging rows by cell, deck and group: the compiled twin of `reduction.grouped`."""

import math
from typing import NamedTuple

import numpy as np
import torch

from roadvggt.core.columns import COLUMNS, Z
from roadvggt.fusion.kernels import kernel, kernel_step
from roadvggt.fusion.rows import Rows
from roadvggt.fusion.rule import Rule

_GROUP = np.dtype(
    [
        ("values", "f8", COLUMNS),  # weighted sums
        ("weight", "f8"),  # with `top_logit` counted as 1
        ("count", "i8"),
        ("top_logit", "f4"),
    ],
    align=True,
)
"""The running sums of one group on one deck."""

_ONE = np.uint64(1)
"""A plain 1 would make an unsigned index signed."""
_STAGGER = 16
"""Keeps the columns' length off the powers of two, at which they would evict one another from the processor's cache."""


class _CompiledRule(NamedTuple):
    """A `Rule` in the types that a kernel takes."""

    groups: np.ndarray
    """[2^classes,classes] as `Rule.groups` gives it."""
    deck_gap_m: float
    weighted_vote: bool


class _Columns(NamedTuple):
    """The fields of `Rows`, each transposed: every later step works on columns."""

    cells: np.ndarray
    """[2,room]."""
    values: np.ndarray
    """[COLUMNS,room]."""
    logits: np.ndarray
    counts: np.ndarray
    labels: np.ndarray
    shares: np.ndarray


class _Deck(NamedTuple):
    """Those of a cell's rows whose heights are above `floor` and no higher than `ceiling`."""

    floor: float
    ceiling: float
    size: int
    classes: int
    """A bit for each class among them."""
    top_logit: np.float32


def group_rows(rows: np.ndarray, rule: Rule) -> Rows:
    """Merge [N] `ROW`, which are in the order of their cells, by cell, deck and group."""
    room = len(rows) | _STAGGER
    columns = _Columns(
        cells=np.empty((2, room), np.int64),
        values=np.empty((COLUMNS, room), np.float32),
        logits=np.empty(room, np.float32),
        counts=np.empty(room, np.int32),
        labels=np.empty(room, np.uint8),
        shares=np.empty(room, np.float32),
    )
    compiled_rule = _CompiledRule(rule.groups(), float(rule.deck_gap_m), rule.weighted_vote)
    class_count = compiled_rule.groups.shape[1]
    made = _group(rows, compiled_rule, np.empty(class_count, _GROUP), np.empty(class_count), columns)
    return Rows(*(torch.from_numpy(column[..., :made].T) for column in columns))


@kernel
def _group(rows: np.ndarray, rule: _CompiledRule, groups: np.ndarray, votes: np.ndarray, out: _Columns) -> int:
    """Merge [N] rows into `out`, and return the rows made. `groups` and `votes` are [classes] of working room."""
    made = np.uint64(0)
    end = np.uint64(0)
    while end < np.uint64(len(rows)):
        start = end
        end = _end_of_cell(rows, start)
        if end == start + _ONE:  # most of a road
            _write_lone_row(rows[start], out, made)
            made += _ONE
            continue

        cell = rows[start:end]
        rows_left = len(cell)
        floor = -np.inf
        while rows_left and floor < np.inf:
            deck = _lowest_deck(cell, floor, rule.deck_gap_m)
            _start_groups(cell, deck, rule, groups, votes)
            _sum_groups(cell, deck, rule, groups, votes)
            made = _write_groups(cell[0], deck, rule, groups, votes, out, made)
            rows_left -= deck.size
            floor = deck.ceiling
    return int(made)


@kernel_step
def _end_of_cell(rows: np.ndarray, start: np.uint64) -> np.uint64:
    """The index of the first of [N] rows after `start` that lies in another cell."""
    first = rows[start]
    end = start + _ONE
    while end < np.uint64(len(rows)) and rows[end].y == first.y and rows[end].x == first.x:
        end += _ONE
    return end


@kernel_step
def _write_lone_row(row: np.record, out: _Columns, at: np.uint64) -> None:
    for k in range(len(row.values)):
        out.values[k, at] = row.values[k]
    out.cells[0, at] = row.x
    out.cells[1, at] = row.y
    out.logits[at] = row.logit
    out.counts[at] = row.count
    out.labels[at] = row.label
    out.shares[at] = 1


@kernel_step
def _lowest_deck(cell: np.ndarray, floor: float, gap_m: float) -> _Deck:
    """The lowest deck above a height, among a cell's [N] rows."""
    lowest = np.inf
    for i in range(len(cell)):
        if cell[i].values[Z] > floor:
            lowest = min(lowest, cell[i].values[Z])
    ceiling = lowest + gap_m

    size = 0
    classes = 0
    top_logit = np.float32(-np.inf)
    for i in range(len(cell)):
        row = cell[i]
        if floor < row.values[Z] <= ceiling:
            size += 1
            classes |= 1 << row.label
            top_logit = max(top_logit, row.logit)
    return _Deck(floor, ceiling, size, classes, top_logit)


@kernel_step
def _is_on_deck(row: np.record, deck: _Deck) -> bool:
    return deck.floor < row.values[Z] <= deck.ceiling


@kernel_step
def _start_groups(cell: np.ndarray, deck: _Deck, rule: _CompiledRule, groups: np.ndarray, votes: np.ndarray) -> None:
    """Empty the [classes] groups and votes, and find each group's highest logit among a cell's [N] rows."""
    for class_id in range(len(groups)):
        groups[class_id].count = 0
        groups[class_id].top_logit = -np.inf
        votes[class_id] = 0
    for i in range(len(cell)):
        row = cell[i]
        if _is_on_deck(row, deck):
            group = groups[rule.groups[deck.classes, row.label]]
            group.top_logit = max(group.top_logit, row.logit)


@kernel_step
def _sum_groups(cell: np.ndarray, deck: _Deck, rule: _CompiledRule, groups: np.ndarray, votes: np.ndarray) -> None:
    """Add each of a cell's [N] rows on the deck to its group, and its ballot to the [classes] votes."""
    for i in range(len(cell)):
        row = cell[i]
        if not _is_on_deck(row, deck):
            continue
        group = groups[rule.groups[deck.classes, row.label]]
        if not group.count:  # few groups are used, so each is cleared by its first row
            group.weight = 0
            for k in range(len(group.values)):
                group.values[k] = 0
        weight = np.float64(math.exp(row.logit - group.top_logit))
        for k in range(len(group.values)):
            group.values[k] += weight * row.values[k]
        group.weight += weight
        group.count += row.count
        votes[row.label] += weight if rule.weighted_vote else row.count


@kernel_step
def _elect_label(group_id: int, deck: _Deck, rule: _CompiledRule, votes: np.ndarray) -> int:
    """A group's class with the most of the [classes] votes. A tie goes to the lower id."""
    label = 0
    most = 0.0
    for class_id in range(group_id, len(votes)):  # a group's id is its lowest class
        if rule.groups[deck.classes, class_id] == group_id and votes[class_id] > most:
            label = class_id
            most = votes[class_id]
    return label


@kernel_step
def _write_groups(
    any_row: np.record,  # of the cell
    deck: _Deck,
    rule: _CompiledRule,
    groups: np.ndarray,  # [classes]
    votes: np.ndarray,  # [classes]
    out: _Columns,
    start: np.uint64,
) -> np.uint64:
    """Write a row for each of a deck's groups from `start` on, and return the index after the last."""
    at = start
    deck_weight = 0.0
    for group_id in range(len(groups)):
        group = groups[group_id]
        if not group.count:
            continue
        per_weight = 1 / group.weight
        for k in range(len(group.values)):
            out.values[k, at] = group.values[k] * per_weight
        out.cells[0, at] = any_row.x
        out.cells[1, at] = any_row.y
        out.logits[at] = group.top_logit + math.log(np.float32(group.weight))
        out.counts[at] = group.count
        out.labels[at] = _elect_label(group_id, deck, rule, votes)
        out.shares[at] = group.weight * math.exp(group.top_logit - deck.top_logit)
        deck_weight += out.shares[at]
        at += _ONE
    for i in range(start, at):
        out.shares[i] /= deck_weight
    return at
