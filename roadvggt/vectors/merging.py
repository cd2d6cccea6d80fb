"""Three-way merging of a feature, field by field, and of its outline vertex by vertex."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from roadvggt.vectors.feature import FIELDS, Feature, Points, fewest_points

SAME_PLACE_M = 0.003  # a point that was only rounded, or carried through its frame and back


class Merged(NamedTuple):
    feature: Feature
    """Where the two sides conflict, it has ours."""
    conflicts: list[str]
    """The fields that both sides changed, to different values."""


def same_points(one: Points, other: Points) -> bool:
    return one == other or (len(one) == len(other) and np.allclose(one, other, rtol=0, atol=SAME_PLACE_M))


def changed_fields(before: Feature, after: Feature) -> list[str]:
    def is_same(name: str) -> bool:
        if name == "points":
            return same_points(before.points, after.points)
        if name == "holes":
            return len(before.holes) == len(after.holes) and all(map(same_points, before.holes, after.holes))
        return getattr(before, name) == getattr(after, name)

    return [name for name in FIELDS if not is_same(name)]


def merge(base: Feature, ours: Feature, theirs: Feature) -> Merged:
    """Our version, with what they changed since the version that both began from."""
    changed_by_us = changed_fields(base, ours)
    differing = changed_fields(ours, theirs)
    values: dict[str, object] = {}
    conflicts = []
    for name in changed_fields(base, theirs):
        if name not in differing:
            continue
        if name not in changed_by_us:
            values[name] = getattr(theirs, name)
        elif name == "points":
            values[name], is_whole = _merged_points(base, ours, theirs)
            conflicts += [] if is_whole else [name]
        else:
            conflicts.append(name)
    return Merged(ours.changed(**values), conflicts)


class _Hunk(NamedTuple):
    """The base's vertices from `start` up to `stop` give way to `points`."""

    start: int
    stop: int
    points: Points

    def overlaps(self, other: "_Hunk") -> bool:
        return self.start == other.start or (self.start < other.stop and other.start < self.stop)

    def is_same(self, other: "_Hunk") -> bool:
        return (self.start, self.stop) == (other.start, other.stop) and same_points(self.points, other.points)


def _merged_points(base: Feature, ours: Feature, theirs: Feature) -> tuple[Points, bool]:
    """Our outline with the vertices that only they moved, added or removed, and whether that is all that they did."""
    own = list(_hunks(base.points, ours.points))
    wanted = [hunk for hunk in _hunks(base.points, theirs.points) if not any(map(hunk.is_same, own))]
    taken = [hunk for hunk in wanted if not any(map(hunk.overlaps, own))]
    points = list(base.points)
    for start, stop, replacement in sorted(own + taken, reverse=True):
        points[start:stop] = replacement
    if len(points) < fewest_points(ours.kind) or not ours.changed(points=tuple(points)).has_valid_shape:
        return ours.points, False
    return tuple(points), len(taken) == len(wanted)


def _hunks(base: Points, changed: Points) -> Iterator[_Hunk]:
    away_m, nearest = KDTree(base).query(changed, p=np.inf)
    base_numbers = np.where(away_m <= SAME_PLACE_M, nearest, -1).tolist()
    matcher = SequenceMatcher(None, range(len(base)), base_numbers, autojunk=False)
    for action, start, stop, first, last in matcher.get_opcodes():
        if action == "replace" and stop - start == last - first:  # each vertex was moved by itself
            yield from (_Hunk(number, number + 1, (point,)) for number, point in enumerate(changed[first:last], start))
        elif action != "equal":
            yield _Hunk(start, stop, changed[first:last])
