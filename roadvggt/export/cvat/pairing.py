"""Working out which feature each shape of a task belongs to.

CVAT's files give shapes no lasting identity, and our `id` attribute is only a hint: a copied shape keeps it, and a new
one may have none. So the shapes that come back are paired with those seen last time, by that hint and by their place.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import numpy as np
import shapely
from scipy.spatial.distance import cdist

from roadvggt.export.cvat.assembly import LINE_GAP_M, gap_m
from roadvggt.export.cvat.handover import Piece, cvat_type
from roadvggt.vectors.feature import LINES, SPOTS

_UNNAMED_MOVE_M = 3.0  # a shape with no id that is further than this from any earlier one is a new shape
_TOUCHING_M = 0.1
_SAME_WAY_COS = 0.5


class Earlier(NamedTuple):
    """A piece as it was last seen."""

    owner: str
    piece: Piece
    gone: bool


class Pair(NamedTuple):
    old: Piece | None
    new: Piece


@dataclass(eq=False)
class Group:
    """One feature's pieces now."""

    owner: str | None
    """None for a new feature."""
    pairs: list[Pair] = field(default_factory=list)

    @property
    def pieces(self) -> list[Piece]:
        return [pair.new for pair in self.pairs]


def distance_m(one: Piece, other: Piece) -> float:
    """The furthest that a vertex of either is from the other's vertices."""
    distances = cdist(one.xy, other.xy)
    return float(max(distances.min(0).max(), distances.min(1).max()))


def pair(earlier: list[Earlier], pieces: list[Piece], tolerance_m: float) -> tuple[dict[str, Group], list[Piece]]:
    """Pair each piece with at most one earlier piece of its tile. Returns the groups by owner, and the other pieces."""
    tree = shapely.STRtree([shapely.multipoints(old.piece.xy) for old in earlier])
    old_of: dict[int, int] = {}
    taken: set[int] = set()

    def take_best(candidates: list[tuple[tuple[float, ...], int, int]]) -> None:
        for _, old_number, new_number in sorted(candidates):
            if old_number not in taken and new_number not in old_of:
                old_of[new_number] = old_number
                taken.add(old_number)

    def ranked(old_number: int, new_number: int, moved_m: float) -> tuple[tuple[float, ...], int, int]:
        (_, old, gone), new = earlier[old_number], pieces[new_number]
        relabelled = (old.kind, old.attributes) != (new.kind, old.attributes | new.attributes)
        return (old.id != new.id, gone, moved_m, relabelled), old_number, new_number

    def near(new: Piece, reach_m: float) -> list[int]:
        numbers = tree.query(shapely.multipoints(new.xy), "dwithin", reach_m).tolist()
        return [number for number in numbers if number not in taken and _slot(earlier[number].piece) == _slot(new)]

    unmoved = [
        ranked(old_number, new_number, 0)
        for new_number, new in enumerate(pieces)
        for old_number in near(new, tolerance_m)
        if distance_m(earlier[old_number].piece, new) <= tolerance_m
    ]
    take_best(unmoved)

    with_id = defaultdict(list)
    for number, (_, old, _) in enumerate(earlier):
        if number not in taken:
            with_id[old.id, _slot(old)].append(number)
    moved = []
    for new_number, new in enumerate(pieces):
        if new_number in old_of:
            continue
        if new.id:
            numbers = with_id[new.id, _slot(new)]
        else:
            numbers = [n for n in near(new, _UNNAMED_MOVE_M) if _is_reshaped(earlier[n].piece, new, tolerance_m)]
        moved += [ranked(number, new_number, distance_m(earlier[number].piece, new)) for number in numbers]
    take_best(moved)

    groups: dict[str, Group] = {}
    for new_number, old_number in sorted(old_of.items()):
        (owner, old, _), new = earlier[old_number], pieces[new_number]
        # An attribute that the file leaves out has not changed.
        whole = msgspec.structs.replace(new, attributes=old.attributes | new.attributes)
        groups.setdefault(owner, Group(owner)).pairs.append(Pair(old, whole))
    return groups, [piece for number, piece in enumerate(pieces) if number not in old_of]


def attach(groups: list[Group], strays: list[Piece], exported_ids: set[str], tolerance_m: float) -> list[Group]:
    """A stray piece that carries another with its id on across a border joins that one's group, nearest first.

    Any other is a new feature.
    """
    groups = [*groups, *(Group(None, [Pair(None, piece)]) for piece in strays)]
    group_of = [group for group in groups for piece in group.pieces if piece.id]
    pieces = [piece for group in groups for piece in group.pieces if piece.id]
    shapes = np.array([piece.shape for piece in pieces], object)
    links = [
        (gap_m(pieces[one], pieces[other]), one, other)
        for one, other in shapely.STRtree(shapes).query(shapes, "dwithin", LINE_GAP_M).T.tolist()
        if one < other and _may_continue(pieces[one], pieces[other])
    ]
    used_ends: set[tuple[int, int]] = set()
    for _, one, other in sorted(links):
        ends = set(zip((one, other), _nearest_ends(pieces[one], pieces[other]), strict=True))
        if pieces[one].kind in LINES and ends & used_ends:
            continue
        kept, joining = sorted((group_of[one], group_of[other]), key=lambda group: group.owner is None)
        if kept is not joining:
            if joining.owner or (pieces[one].id in exported_ids and _is_copy(joining, kept, tolerance_m)):
                continue
            kept.pairs += joining.pairs
            joining.pairs = []
            group_of = [kept if group is joining else group for group in group_of]
        used_ends |= ends
    return [group for group in groups if group.pairs]


def _slot(piece: Piece) -> tuple[object, ...]:
    """What stays the same whatever is done to a shape in CVAT."""
    return piece.tile, cvat_type(piece.kind)


def _is_shifted(one: Piece, other: Piece, tolerance_m: float) -> bool:
    return len(one.xy) == len(other.xy) and np.ptp(np.subtract(one.xy, other.xy), axis=0).max() <= 2 * tolerance_m


def _is_reshaped(old: Piece, new: Piece, tolerance_m: float) -> bool:
    """Whether a shape with no id is an earlier one that was dragged, whole or by some of its vertices."""
    if old.id or old.kind != new.kind:
        return False
    if new.kind in SPOTS:
        return old.attributes.get("text") == new.attributes.get("text")
    return _is_shifted(old, new, tolerance_m) or cdist(old.xy, new.xy).min() <= tolerance_m


def _is_copy(one: Group, other: Group, tolerance_m: float) -> bool:
    return any(a.tile == b.tile or _is_shifted(a, b, tolerance_m) for a in one.pieces for b in other.pieces)


def _nearest_ends(one: Piece, other: Piece) -> tuple[int, int]:
    """For each piece, 0 for its first vertex or -1 for its last."""
    gaps = cdist([one.xy[0], one.xy[-1]], [other.xy[0], other.xy[-1]])
    own_is_last, others_is_last = divmod(int(gaps.argmin()), 2)
    return -own_is_last, -others_is_last


def _may_continue(one: Piece, other: Piece) -> bool:
    """Two lines that run side by side end near each other too, but pointing the same way."""
    if one.id != other.id or one.tile == other.tile or gap_m(one, other) == np.inf:
        return False
    if one.kind not in LINES or gap_m(one, other) < _TOUCHING_M:
        return True
    own_end, others_end = _nearest_ends(one, other)
    own, others = _outward(one, own_end), _outward(other, others_end)
    return bool(own @ others < _SAME_WAY_COS * np.linalg.norm(own) * np.linalg.norm(others))


def _outward(line: Piece, end: int) -> np.ndarray:
    return np.subtract(line.xy[end], line.xy[1 if end == 0 else -2])
