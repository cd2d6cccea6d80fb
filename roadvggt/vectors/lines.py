"""Splitting and joining lines, and finding a vertex again."""

import numpy as np
import shapely

from roadvggt.core.errors import RoadError
from roadvggt.vectors.feature import LINES, Feature, as_points, new_id
from roadvggt.vectors.merging import same_points

_SHORTEST_HALF_M = 0.05


def split(line: Feature, point: np.ndarray) -> tuple[Feature, Feature]:
    """Cut at the place nearest a point. The first half keeps the id."""
    from shapely.ops import substring

    _check_is_line(line)
    shape = line.shape
    cut_m = shape.project(shapely.Point(point))
    if not _SHORTEST_HALF_M < cut_m < shape.length - _SHORTEST_HALF_M:
        raise RoadError("A line cannot be split at its end.")
    first = line.edited(points=as_points(substring(shape, 0, cut_m).coords))
    second = line.edited(points=as_points(substring(shape, cut_m, shape.length).coords))
    return first, second.changed(id=new_id())


def joined(first: Feature, second: Feature) -> Feature:
    """Joined at their nearest ends, with the first line's id and attributes, and both texts."""
    _check_is_line(first)
    if first.kind != second.kind or first.id == second.id:
        raise RoadError("Joining takes two different lines of one kind.")
    if (first.status == "rejected") != (second.status == "rejected"):
        raise RoadError("One of these lines is rejected. Accept it first, if it belongs with the other.")
    ways = [(a, b) for a in (first.points, first.points[::-1]) for b in (second.points, second.points[::-1])]
    head, tail = min(ways, key=lambda way: np.linalg.norm(np.subtract(way[0][-1], way[1][0])))
    if head[-1] == tail[0]:
        tail = tail[1:]
    texts = dict.fromkeys(text for text in (first.text, second.text) if text)
    return first.edited(points=head + tail, text=" ".join(texts))


def find_vertex(feature: Feature, seen: Feature, vertex: int) -> int:
    """The index now of a vertex of an earlier version, which may since have been split or joined."""
    if not -len(seen.points) <= vertex < len(seen.points):
        raise RoadError(f"This {seen.kind} has {len(seen.points)} vertices, and none numbered {vertex}.")
    if len(feature.points) == len(seen.points):
        return vertex
    for index, point in enumerate(feature.points):
        if same_points((point,), (seen.points[vertex],)):
            return index
    raise RoadError(f"Someone has changed this {feature.kind}, and it no longer has that vertex.")


def _check_is_line(feature: Feature) -> None:
    if feature.kind not in LINES:
        raise RoadError("Only lines and kerbs can be split or joined.")
