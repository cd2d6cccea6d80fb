"""Finding a feature for each stray piece: one that `pairing` found no earlier piece for.

A stray that carries on another piece with its id, across a tile's border, is of that piece's feature. Any other stray
is a new feature, and so is a copy, although it keeps the id of its original.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
import shapely

from roadvggt.export.cvat.gaps import FIRST, MAX_LINE_GAP_M, Gap, gap_between
from roadvggt.export.cvat.handover import Piece
from roadvggt.export.cvat.pairing import Group, Pair, is_shifted

_TOUCHING_M = 0.1
"""Lines whose ends are this near are joined at any angle."""
_SAME_WAY_COS = 0.5
"""Two ends that point within 60 degrees of each other lie side by side, and do not meet."""


class _Link(NamedTuple):
    """Two pieces, by their numbers, of which one may carry the other on."""

    one: int
    other: int
    gap: Gap

    @property
    def line_ends(self) -> set[tuple[int, int]]:
        """The number and the end of each line that it joins. Areas have no ends."""
        return set(zip((self.one, self.other), self.gap.ends, strict=True)) if self.gap.ends else set()


def attach_strays(groups: list[Group], strays: list[Piece], known_ids: set[str], tolerance_m: float) -> list[Group]:
    """The groups with their strays added, nearest first, and then a group with no owner for each new feature."""
    groups = [*groups, *(Group(None, [Pair(None, piece)]) for piece in strays)]
    pieces = [piece for group in groups for piece in group.pieces if piece.id]
    group_of_piece = [group for group in groups for piece in group.pieces if piece.id]
    used_ends: set[tuple[int, int]] = set()
    for link in _find_links(pieces):
        if link.line_ends & used_ends:  # a line does not fork
            continue
        kept, joining = _owned_first(group_of_piece[link.one], group_of_piece[link.other])
        if kept is not joining:
            if joining.owner:  # two features of the map stay two
                continue
            if pieces[link.one].id in known_ids and _is_copy(joining, kept, tolerance_m):
                continue
            kept.pairs += joining.pairs
            joining.pairs = []
            group_of_piece = [kept if group is joining else group for group in group_of_piece]
        used_ends |= link.line_ends
    return [group for group in groups if group.pairs]


def _find_links(pieces: list[Piece]) -> list[_Link]:
    """Between pieces of one id in different tiles, narrowest first."""
    shapes = np.array([piece.shape for piece in pieces], object)
    near = shapely.STRtree(shapes).query(shapes, "dwithin", MAX_LINE_GAP_M)  # [2,pairs], each pair both ways round
    links = []
    for one, other in near.T.tolist():
        if one >= other or pieces[one].id != pieces[other].id or pieces[one].tile == pieces[other].tile:
            continue
        gap = gap_between(pieces[one], pieces[other])
        if gap is not None and not _run_side_by_side(pieces[one], pieces[other], gap):
            links.append(_Link(one, other, gap))
    return sorted(links, key=lambda link: (link.gap.width_m, link.one, link.other))


def _run_side_by_side(one: Piece, other: Piece, gap: Gap) -> bool:
    """Two such lines end near each other too, but pointing the same way."""
    if gap.ends is None or gap.width_m < _TOUCHING_M:
        return False
    own_end, others_end = gap.ends
    own_way = _outward_direction(one, own_end)
    others_way = _outward_direction(other, others_end)
    return bool(own_way @ others_way >= _SAME_WAY_COS * np.linalg.norm(own_way) * np.linalg.norm(others_way))


def _outward_direction(line: Piece, end: int) -> np.ndarray:
    """[2] along a line's segment at one end, pointing out of the line."""
    inwards = 1 if end == FIRST else -1
    return np.subtract(line.xy[end], line.xy[end + inwards])


def _owned_first(one: Group, other: Group) -> tuple[Group, Group]:
    return (other, one) if one.owner is None and other.owner is not None else (one, other)


def _is_copy(one: Group, other: Group, tolerance_m: float) -> bool:
    """A copy shares a tile with its original, or has a piece of the very same form."""
    return any(
        own.tile == others.tile or is_shifted(own, others, tolerance_m)
        for own, others in product(one.pieces, other.pieces)
    )
