"""Splitting and joining lines, and finding a vertex again."""

from itertools import product

import numpy as np
import shapely

from roadvggt.core.errors import RoadError
from roadvggt.vectors.feature import LINES, Feature, Points, as_points, new_id
from roadvggt.vectors.merging import same_points

_MIN_HALF_M = 0.05
"""A cut that would leave a shorter half counts as a cut at the line's end."""


def split(line: Feature, point: np.ndarray) -> tuple[Feature, Feature]:
    """The halves of a line that is cut at the place nearest a [3] world point. The first keeps the id."""
    from shapely.ops import substring

    _check_is_line(line)
    shape = line.shape
    cut_m = shape.project(shapely.Point(point))
    if not _MIN_HALF_M < cut_m < shape.length - _MIN_HALF_M:
        raise RoadError("A line cannot be split at its end.")
    first = line.edited(points=as_points(substring(shape, 0, cut_m).coords))
    second = line.edited(points=as_points(substring(shape, cut_m, shape.length).coords))
    return first, second.changed(id=new_id())


def join(first: Feature, second: Feature) -> Feature:
    """One line from two that are joined at their nearest ends, with the first's id and attributes, and both texts."""
    _check_is_line(first)
    if first.kind != second.kind or first.id == second.id:
        raise RoadError("Joining takes two different lines of one kind.")
    if (first.status == "rejected") != (second.status == "rejected"):
        raise RoadError("One of these lines is rejected. Accept it first, if it belongs with the other.")

    orientations = product((first.points, first.points[::-1]), (second.points, second.points[::-1]))
    head, tail = min(orientations, key=lambda pair: _gap_m(*pair))
    if head[-1] == tail[0]:
        tail = tail[1:]
    distinct_texts = dict.fromkeys(text for text in (first.text, second.text) if text)
    return first.edited(points=head + tail, text=" ".join(distinct_texts))


def find_vertex(feature: Feature, seen: Feature, vertex: int) -> int:
    """The index in `feature` of a vertex of the earlier version `seen`, which may since have been split or joined."""
    if not -len(seen.points) <= vertex < len(seen.points):
        raise RoadError(f"This {seen.kind} has {len(seen.points)} vertices, and none numbered {vertex}.")
    if len(feature.points) == len(seen.points):
        return vertex
    for index, point in enumerate(feature.points):
        if same_points((point,), (seen.points[vertex],)):
            return index
    raise RoadError(f"Someone has changed this {feature.kind}, and it no longer has that vertex.")


def _gap_m(head: Points, tail: Points) -> float:
    """From the end of one line to the start of another."""
    return float(np.linalg.norm(np.subtract(head[-1], tail[0])))


def _check_is_line(feature: Feature) -> None:
    if feature.kind not in LINES:
        raise RoadError("Only lines and kerbs can be split or joined.")
