"""Three-way merging of a feature, field by field, and of its outline vertex by vertex."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from roadvggt.vectors.feature import FIELDS, Feature, Points, fewest_points

SAME_PLACE_M = 0.003
"""A point that has moved no further was only rounded, or carried through its frame and back."""
_NEW_VERTEX = -1


class Merged(NamedTuple):
    """The result of a three-way merge."""

    feature: Feature
    """Where the two sides conflict, it has ours."""
    conflicts: list[str]
    """The fields that both sides changed, to different values."""


def same_points(one: Points, other: Points) -> bool:
    """Whether two lists of points differ by no more than rounding."""
    if one == other:
        return True
    return len(one) == len(other) and np.allclose(one, other, rtol=0, atol=SAME_PLACE_M)


def changed_fields(before: Feature, after: Feature) -> list[str]:
    """The names of the fields in which two versions of a feature differ."""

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
            merged = _merge_points(base, ours, theirs)
            values[name] = merged.feature.points
            conflicts += merged.conflicts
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


def _merge_points(base: Feature, ours: Feature, theirs: Feature) -> Merged:
    """Our version with the vertices that only they moved, added or removed. It has a conflict if they did more."""
    our_hunks = list(_hunks(base.points, ours.points))
    their_hunks = [hunk for hunk in _hunks(base.points, theirs.points) if not any(map(hunk.is_same, our_hunks))]
    taken = [hunk for hunk in their_hunks if not any(map(hunk.overlaps, our_hunks))]

    points = list(base.points)
    for hunk in sorted(our_hunks + taken, reverse=True):  # from the end, so that the indices still to come hold
        points[hunk.start : hunk.stop] = hunk.points
    if len(points) < fewest_points(ours.kind):
        return Merged(ours, conflicts=["points"])
    merged = ours.changed(points=tuple(points))
    if not merged.has_valid_shape:
        return Merged(ours, conflicts=["points"])
    return Merged(merged, conflicts=[] if len(taken) == len(their_hunks) else ["points"])


def _hunks(base: Points, changed: Points) -> Iterator[_Hunk]:
    """The differences between two outlines, as a diff of text finds them between lines."""
    distances_m, nearest = KDTree(base).query(changed, p=np.inf)
    base_indices = np.where(distances_m <= SAME_PLACE_M, nearest, _NEW_VERTEX).tolist()
    matcher = SequenceMatcher(None, range(len(base)), base_indices, autojunk=False)
    for action, start, stop, changed_start, changed_stop in matcher.get_opcodes():
        replacement = changed[changed_start:changed_stop]
        if action == "replace" and len(replacement) == stop - start:  # each vertex was moved by itself
            for index, point in enumerate(replacement, start):
                yield _Hunk(index, index + 1, (point,))
        elif action != "equal":
            yield _Hunk(start, stop, replacement)
