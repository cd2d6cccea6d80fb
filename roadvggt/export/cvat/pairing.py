"""Working out which earlier piece each piece of a task is.

CVAT's files give shapes no lasting identity, and our `id` attribute is only a hint: a copied shape keeps it, and a new
one may have none. So the pieces that come back are paired with those seen last time, by that hint and by their place.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import numpy as np
import shapely
from scipy.spatial.distance import cdist

from roadvggt.export.cvat.handover import Piece, Tile, cvat_type
from roadvggt.vectors.feature import SPOTS

_MAX_UNNAMED_MOVE_M = 3.0
"""A shape with no id that is further than this from any earlier one is a new shape."""


class Earlier(NamedTuple):
    """A piece as it was last seen."""

    owner: str
    """The id of its feature."""
    piece: Piece
    is_gone: bool
    """Its feature had been deleted in CVAT by the last import. It may yet come back."""


class Pair(NamedTuple):
    """One piece, as it was last seen and as it is now."""

    old: Piece | None
    """None for a new piece."""
    new: Piece


@dataclass(eq=False)
class Group:
    """One feature's pieces now."""

    owner: str | None
    """The feature's id, or None for a new feature."""
    pairs: list[Pair] = field(default_factory=list)

    @property
    def pieces(self) -> list[Piece]:
        return [pair.new for pair in self.pairs]


class Pairing(NamedTuple):
    """A task's pieces, sorted by whether they were seen before."""

    groups: dict[str, Group]
    """Those that were, by their owners."""
    strays: list[Piece]
    """Those that were not."""


def pair_pieces(earlier: list[Earlier], pieces: list[Piece], tolerance_m: float) -> Pairing:
    """Pair each piece with at most one earlier piece of its tile.

    Pieces that have not moved go first, so that a copy never takes the place of its original.
    """
    matcher = _Matcher(earlier, pieces, tolerance_m)
    matcher.take_best(matcher.unmoved_candidates())
    matcher.take_best(matcher.moved_candidates())

    pairing = Pairing(groups={}, strays=[])
    for number, piece in enumerate(pieces):
        if number not in matcher.old_numbers:
            pairing.strays.append(piece)
            continue
        old = earlier[matcher.old_numbers[number]]
        group = pairing.groups.setdefault(old.owner, Group(old.owner))
        group.pairs.append(Pair(old.piece, _with_omitted_attributes(piece, old.piece)))
    return pairing


def vertex_distance_m(one: Piece, other: Piece) -> float:
    """The furthest that a vertex of either is from the other's vertices."""
    distances_m = cdist(one.xy, other.xy)
    return float(max(distances_m.min(0).max(), distances_m.min(1).max()))


def is_shifted(one: Piece, other: Piece, tolerance_m: float) -> bool:
    """Whether one piece is the other, dragged whole. Either may have been rounded."""
    if len(one.xy) != len(other.xy):
        return False
    shifts_m = np.subtract(one.xy, other.xy)
    return np.ptp(shifts_m, axis=0).max() <= 2 * tolerance_m


class _Candidate(NamedTuple):
    """An earlier piece that a piece may be. Candidates sort best first, by their fields in this order."""

    has_other_id: bool
    is_gone: bool
    moved_m: float
    is_relabelled: bool
    old_number: int
    new_number: int


class _Slot(NamedTuple):
    """What stays the same whatever is done to a shape in CVAT."""

    tile: Tile
    cvat_type: str

    @classmethod
    def of(cls, piece: Piece) -> "_Slot":
        return cls(piece.tile, cvat_type(piece.kind))


class _Matcher:
    """Pairs new pieces with earlier ones greedily, one to one. A piece's number is its index in its list."""

    def __init__(self, earlier: list[Earlier], pieces: list[Piece], tolerance_m: float) -> None:
        self._earlier = earlier
        self._pieces = pieces
        self._tolerance_m = tolerance_m
        self._tree = shapely.STRtree([shapely.multipoints(old.piece.xy) for old in earlier])
        self._taken: set[int] = set()
        self.old_numbers: dict[int, int] = {}
        """For each new piece that is paired, its earlier piece."""

    def take_best(self, candidates: Iterable[_Candidate]) -> None:
        for candidate in sorted(candidates):
            if candidate.old_number not in self._taken and candidate.new_number not in self.old_numbers:
                self.old_numbers[candidate.new_number] = candidate.old_number
                self._taken.add(candidate.old_number)

    def unmoved_candidates(self) -> Iterator[_Candidate]:
        """Earlier pieces in the very same place, whatever their ids."""
        for new_number, new in enumerate(self._pieces):
            for old_number in self._free_near(new, self._tolerance_m):
                if vertex_distance_m(self._earlier[old_number].piece, new) <= self._tolerance_m:
                    yield self._candidate(old_number, new_number, moved_m=0)

    def moved_candidates(self) -> Iterator[_Candidate]:
        """For each piece that is left, those with its id. If it has none, those nearby that it could be made from."""
        free_by_id = defaultdict(list)
        for old_number, old in enumerate(self._earlier):
            if old_number not in self._taken:
                free_by_id[old.piece.id, _Slot.of(old.piece)].append(old_number)
        for new_number, new in enumerate(self._pieces):
            if new_number in self.old_numbers:
                continue
            old_numbers = free_by_id[new.id, _Slot.of(new)] if new.id else self._free_dragged_to(new)
            for old_number in old_numbers:
                moved_m = vertex_distance_m(self._earlier[old_number].piece, new)
                yield self._candidate(old_number, new_number, moved_m)

    def _free_near(self, new: Piece, reach_m: float) -> list[int]:
        """The unpaired earlier pieces in a piece's slot that have a vertex near one of its own."""
        near = self._tree.query(shapely.multipoints(new.xy), "dwithin", reach_m).tolist()
        free = [number for number in near if number not in self._taken]
        return [number for number in free if _Slot.of(self._earlier[number].piece) == _Slot.of(new)]

    def _free_dragged_to(self, new: Piece) -> list[int]:
        near = self._free_near(new, _MAX_UNNAMED_MOVE_M)
        return [number for number in near if _is_dragged(self._earlier[number].piece, new, self._tolerance_m)]

    def _candidate(self, old_number: int, new_number: int, moved_m: float) -> _Candidate:
        old = self._earlier[old_number]
        new = self._pieces[new_number]
        has_same_attributes = new.attributes.items() <= old.piece.attributes.items()
        return _Candidate(
            has_other_id=old.piece.id != new.id,
            is_gone=old.is_gone,
            moved_m=moved_m,
            is_relabelled=old.piece.kind != new.kind or not has_same_attributes,
            old_number=old_number,
            new_number=new_number,
        )


def _is_dragged(old: Piece, new: Piece, tolerance_m: float) -> bool:
    """Whether a shape with no id is an earlier one that was dragged, whole or by some of its vertices."""
    if old.id or old.kind != new.kind:
        return False
    if new.kind in SPOTS:
        return old.attributes.get("text") == new.attributes.get("text")
    return is_shifted(old, new, tolerance_m) or cdist(old.xy, new.xy).min() <= tolerance_m


def _with_omitted_attributes(new: Piece, old: Piece) -> Piece:
    """An attribute that the file leaves out has not changed."""
    return msgspec.structs.replace(new, attributes=old.attributes | new.attributes)
