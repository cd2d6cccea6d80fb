"""Making a feature's outline whole again from its pieces in neighbouring tiles."""

from collections.abc import Callable
from itertools import combinations
from operator import itemgetter

import numpy as np
import shapely
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from roadvggt.core.errors import RoadError
from roadvggt.export.cvat.gaps import FIRST, LAST, MAX_AREA_GAP_M
from roadvggt.export.cvat.handover import Piece
from roadvggt.vectors.feature import AREAS, Points, as_points, single_parts

_BRIDGE_DEPTH_M = 0.1
"""A bridge reaches this far into the areas on both sides of a gap, so that it overlaps them and does not just touch."""
_MAX_LOOP_SHARE = 0.05
"""Of an area, that a slip of the hand may twist off."""

Heights = Callable[[np.ndarray], np.ndarray]
"""The ground's [N] heights at [N,2] places."""


def assemble_outline(pieces: list[Piece], earlier: Points, tolerance_m: float, heights: Heights) -> Points:
    """The outline of connected pieces, as like its earlier version as they allow. A new feature's `earlier` is empty.

    Vertices that did not move are exactly the earlier ones, in their order, and those that only marked a tile's border
    are gone. So a later merge can tell which vertices were moved.
    """
    is_area = pieces[0].kind in AREAS
    xy = _unite_areas(pieces) if is_area else _chain_lines(pieces)
    xy = _drop_repeats(xy, tolerance_m)
    old_points = np.reshape(earlier, (-1, 3))
    old_xy = old_points[:, :2]
    if earlier:
        xy = _order_area_like(xy, old_xy) if is_area else _order_line_like(xy, old_xy)

    moved_m, nearest_old = KDTree(old_xy).query(xy)
    is_old = moved_m < tolerance_m
    points = np.c_[xy, np.zeros(len(xy))]
    points[is_old] = old_points[nearest_old[is_old]]
    if not is_old.all():
        points[~is_old, 2] = heights(xy[~is_old])
    if len(pieces) > 1:
        is_from_cut = ~is_old & _is_on_a_straight(xy, is_area, tolerance_m)
        points = points[~is_from_cut]
    return as_points(points)


def _chain_lines(pieces: list[Piece]) -> np.ndarray:
    """[N,2] one line, grown from the first piece by the nearest of the others at either end, again and again."""
    chain = np.array(pieces[0].xy)
    loose = [np.array(piece.xy) for piece in pieces[1:]]
    while loose:
        loose_ends = np.concatenate([line[[FIRST, LAST]] for line in loose])
        gaps_m = cdist(chain[[FIRST, LAST]], loose_ends)
        is_at_tail, loose_end = np.unravel_index(gaps_m.argmin(), gaps_m.shape)
        number, is_last_vertex = divmod(int(loose_end), 2)
        line = loose.pop(number)
        outward = line[::-1] if is_last_vertex else line
        chain = np.concatenate([chain, outward] if is_at_tail else [outward[::-1], chain])
    return chain


def _unite_areas(pieces: list[Piece]) -> np.ndarray:
    """[N,2] the outline around all the pieces, with the gaps at tiles' borders bridged, narrowest first."""
    whole = shapely.union_all([piece.shape for piece in pieces])
    across_borders = [(one.shape, other.shape) for one, other in combinations(pieces, 2) if one.tile != other.tile]
    gaps = [(one.distance(other), one, other) for one, other in across_borders]
    for gap_m, one, other in sorted(gaps, key=itemgetter(0)):
        if gap_m <= MAX_AREA_GAP_M and not _are_joined(whole, one, other):
            whole |= _bridge(one, other, reach_m=gap_m + _BRIDGE_DEPTH_M)
    largest = max(single_parts(whole), key=lambda part: part.area)
    if largest.area <= (1 - _MAX_LOOP_SHARE) * whole.area:
        raise RoadError("Its outline crosses itself, or encloses nothing.")
    return shapely.get_coordinates(largest.exterior)[:-1]


def _are_joined(whole: shapely.Geometry, one: shapely.Geometry, other: shapely.Geometry) -> bool:
    """Two areas that are already joined by way of a third get no bridge, which would fill the notch between them."""
    return any((part & one).area and (part & other).area for part in single_parts(whole))


def _bridge(one: shapely.Geometry, other: shapely.Geometry, reach_m: float) -> shapely.Geometry:
    """The convex hull of the parts of two areas that are near each other."""
    near_other = one & other.buffer(reach_m)
    near_one = other & one.buffer(reach_m)
    return (near_other | near_one).convex_hull


def _drop_repeats(xy: np.ndarray, tolerance_m: float) -> np.ndarray:
    """[N,2] vertices without those that repeat the one before: where pieces meet, or one was clicked twice."""
    steps_m = np.linalg.norm(np.diff(xy, axis=0), axis=1)
    return xy[np.r_[True, steps_m > tolerance_m]]


def _order_line_like(xy: np.ndarray, old_xy: np.ndarray) -> np.ndarray:
    """[N,2] vertices, running the same way as an [M,2] earlier version."""
    gaps_m = cdist(xy[[FIRST, LAST]], old_xy[[FIRST, LAST]])
    forwards_m = gaps_m[FIRST, FIRST] + gaps_m[LAST, LAST]
    backwards_m = gaps_m[LAST, FIRST] + gaps_m[FIRST, LAST]
    return xy if forwards_m <= backwards_m else xy[::-1]


def _order_area_like(xy: np.ndarray, old_xy: np.ndarray) -> np.ndarray:
    """[N,2] vertices, turning the same way as an [M,2] earlier version and starting at the same corner."""
    if len(old_xy) > 2 and shapely.LinearRing(xy).is_ccw != shapely.LinearRing(old_xy).is_ccw:
        xy = xy[::-1]
    start = int(cdist(xy, old_xy[:1]).argmin())
    return np.roll(xy, -start, axis=0)


def _is_on_a_straight(xy: np.ndarray, is_area: bool, tolerance_m: float) -> np.ndarray:
    """[N] whether each of [N,2] vertices lies on the segment between its neighbours. A line's ends do not."""
    previous = np.roll(xy, 1, axis=0)
    following = np.roll(xy, -1, axis=0)
    chords = shapely.linestrings(np.stack([previous, following], axis=1))
    is_straight = shapely.distance(chords, shapely.points(xy)) < tolerance_m
    if not is_area:
        is_straight[[FIRST, LAST]] = False
    return is_straight
