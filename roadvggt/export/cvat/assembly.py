"""Making a feature's outline whole again from its pieces in neighbouring tiles."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
import shapely
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from roadvggt.core.errors import RoadError
from roadvggt.export.cvat.handover import Piece
from roadvggt.vectors.feature import AREAS, LINES, Points, as_points, single_parts

ROUNDING_PX = 0.02
"""CVAT's files give pixels to two decimals."""
LINE_GAP_M, _AREA_GAP_M = 3.0, 1.0  # pieces that are drawn by hand stop short of the border
_BRIDGE_DEPTH_M = 0.1
_LOOP_SHARE = 0.05  # of an area, that a slip of the hand may twist off

Heights = Callable[[np.ndarray], np.ndarray]
"""The ground's [N] heights at [N,2] places."""


def gap_m(one: Piece, other: Piece) -> float:
    """How far apart two pieces are if they could be of one feature, and else infinity."""
    if one.kind in LINES and other.kind in LINES:
        gap = float(cdist([one.xy[0], one.xy[-1]], [other.xy[0], other.xy[-1]]).min())
        return gap if gap <= LINE_GAP_M else np.inf
    if one.kind in AREAS and other.kind in AREAS:
        gap = one.shape.distance(other.shape)
        return gap if gap <= _AREA_GAP_M else np.inf
    return np.inf


def connected_groups(pieces: list[Piece]) -> list[list[Piece]]:
    """The pieces that hang together, longest group first."""
    joins = np.array([[gap_m(one, other) < np.inf for other in pieces] for one in pieces])
    count, group_of = connected_components(joins, directed=False)
    groups = [[piece for piece, own in zip(pieces, group_of, strict=True) if own == group] for group in range(count)]
    return sorted(groups, key=lambda group: -sum(piece.shape.length for piece in group))


def assembled(pieces: list[Piece], earlier: Points, resolution: float, heights: Heights) -> Points:
    """The outline of connected pieces, as like its earlier version as they allow.

    Vertices that did not move are exactly the earlier ones, in their order, and those that only marked a tile's border
    are gone. So a later merge can tell which vertices were moved.
    """
    is_area = pieces[0].kind in AREAS
    tolerance_m = ROUNDING_PX * resolution
    xy = _united(pieces) if is_area else _chained(pieces)
    steps_m = np.linalg.norm(np.diff(xy, axis=0), axis=1)
    xy = xy[np.r_[True, steps_m > tolerance_m]]  # a vertex that was clicked twice
    old = np.reshape(earlier, (-1, 3))
    if len(old):
        xy = _in_order_of(xy, old[:, :2], is_area)
    away_m, nearest = KDTree(old[:, :2]).query(xy)
    is_old = away_m < tolerance_m
    points = np.c_[xy, np.zeros(len(xy))]
    points[is_old] = old[nearest[is_old]]
    if not is_old.all():
        points[~is_old, 2] = heights(xy[~is_old])
    if len(pieces) > 1:
        points = points[is_old | ~_on_a_straight(xy, is_area, tolerance_m)]
    return as_points(points)


def _chained(pieces: list[Piece]) -> np.ndarray:
    chain, *loose = (np.array(piece.xy) for piece in pieces)
    while loose:
        ends = np.concatenate([line[[0, -1]] for line in loose])
        gaps_m = cdist(chain[[0, -1]], ends)
        at_tail, end = np.unravel_index(gaps_m.argmin(), gaps_m.shape)
        number, is_last_vertex = divmod(int(end), 2)
        line = loose.pop(number)
        outward = line[::-1] if is_last_vertex else line
        chain = np.concatenate([chain, outward] if at_tail else [outward[::-1], chain])
    return chain


def _united(pieces: list[Piece]) -> np.ndarray:
    whole = shapely.union_all([piece.shape for piece in pieces])
    across_borders = [(one.shape, other.shape) for one, other in combinations(pieces, 2) if one.tile != other.tile]
    for one, other in sorted(across_borders, key=lambda pair: shapely.distance(*pair)):
        gap = one.distance(other)
        are_joined = any((part & one).area and (part & other).area for part in single_parts(whole))
        if gap <= _AREA_GAP_M and not are_joined:
            reach_m = gap + _BRIDGE_DEPTH_M
            whole |= ((one & other.buffer(reach_m)) | (other & one.buffer(reach_m))).convex_hull
    largest = max(single_parts(whole), key=lambda part: part.area)
    if largest.area <= (1 - _LOOP_SHARE) * whole.area:
        raise RoadError("Its outline crosses itself, or encloses nothing.")
    return shapely.get_coordinates(largest.exterior)[:-1]


def _in_order_of(xy: np.ndarray, old_xy: np.ndarray, is_area: bool) -> np.ndarray:
    """Running the same way as an earlier version and, for an area, starting at the same corner."""
    if not is_area:
        gaps_m = cdist(xy[[0, -1]], old_xy[[0, -1]])
        return xy if np.trace(gaps_m) <= np.trace(gaps_m[::-1]) else xy[::-1]
    if len(old_xy) > 2 and shapely.LinearRing(xy).is_ccw != shapely.LinearRing(old_xy).is_ccw:
        xy = xy[::-1]
    return np.roll(xy, -int(cdist(xy, old_xy[:1]).argmin()), axis=0)


def _on_a_straight(xy: np.ndarray, is_area: bool, tolerance_m: float) -> np.ndarray:
    """[N] whether each vertex lies on the segment between its neighbours."""
    chords = shapely.linestrings(np.stack([np.roll(xy, 1, axis=0), np.roll(xy, -1, axis=0)], axis=1))
    straight = shapely.distance(chords, shapely.points(xy)) < tolerance_m
    if not is_area:
        straight[[0, -1]] = False
    return straight
