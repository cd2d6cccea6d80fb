"""Which proposals are left, once users' features have taken the places of those that they stand for.

A *claim* is a stored feature. A *rest* is what is left of a proposal once a part of it has been taken.
"""

from collections.abc import Iterable
from typing import NamedTuple

import shapely

from roadvggt.vectors.feature import AREAS, LINES, MIN_PROPOSED_LINE_M, Feature, as_points, content_id

_LINE_MARGIN_M = 0.2
"""How far another fusion moves the centreline of the same paint."""
_AREA_MARGIN_M = 0.05
"""How far it moves an outline."""
_CROSSING_M = 4 * _LINE_MARGIN_M
"""Lines that only cross share no more than this."""
_ALONGSIDE_M = 3.0
"""Lines that only meet at a shallow angle share less than this."""
_MIN_SHARE = 0.5
"""A feature with this share of it in a zone lies mostly there."""


def rest_id(paint: Feature, rest: Feature) -> str:
    """The id of what is left of a paint outline beside a rejected line. It holds while other rests are edited."""
    middle = rest.shape.centroid
    return f"{paint.id}@{middle.x:.1f},{middle.y:.1f}"


def is_rest(identity: str) -> bool:
    """Whether an id is one that `rest_id` gives."""
    return "@" in identity


class Claim(NamedTuple):
    """A stored feature, in the map's present world."""

    feature: Feature
    origin: Feature | None
    """The proposal that it began as."""

    def footprints(self) -> list[Feature]:
        """Where it hides proposals: where it began, and where it is unless it has been deleted."""
        footprints = [self.origin] if self.origin else []
        if self.feature.status != "deleted":
            footprints.append(self.feature)
        return footprints


class _Reach(NamedTuple):
    """What a footprint can hide."""

    zone: shapely.Geometry
    indices: list[int]
    """Of the proposals of its kind that touch the zone."""


class Proposals:
    """The proposals of one fusion, indexed to find those that claims hide."""

    def __init__(self, proposals: list[Feature]) -> None:
        self._proposals = proposals
        self._tree = shapely.STRtree([proposal.shape for proposal in proposals])
        self._reaches: dict[Feature, _Reach] = {}  # each edit asks again about every claim

    def unclaimed(self, claims: Iterable[Claim]) -> list[Feature]:
        """The proposals, and pieces of proposed lines, that no claim stands for.

        A claim on one of these very proposals takes that one, and touches no other. A claim that was drawn, or made
        on another fusion, takes whatever lies in its place.
        """
        remaining = _Remaining(self._proposals)
        for claim in claims:
            origin_id = claim.origin.id if claim.origin else ""
            if is_rest(origin_id):  # it takes only its own part of an outline, and only from exports
                continue
            if remaining.knows(origin_id):
                remaining.take(origin_id)
                continue
            for footprint in claim.footprints():
                reach = self._reach_of(footprint)
                for index in reach.indices:
                    if footprint.kind in LINES:
                        remaining.cut_line(index, footprint, reach.zone)
                    else:
                        remaining.cover_area(index, reach.zone)
        return remaining.features()

    def _reach_of(self, footprint: Feature) -> _Reach:
        if footprint not in self._reaches:
            zone = _zone_around(footprint)
            touching = self._tree.query(zone, "intersects").tolist()
            of_its_kind = [index for index in touching if self._proposals[index].kind == footprint.kind]
            self._reaches[footprint] = _Reach(zone, of_its_kind)
        return self._reaches[footprint]


class _Remaining:
    """What is left of each proposal, while one claim after another takes its part."""

    def __init__(self, proposals: list[Feature]) -> None:
        self._proposals = proposals
        self._pieces = [[proposal] for proposal in proposals]
        self._index_of_whole = {proposal.id: index for index, proposal in enumerate(proposals)}
        self._index_of_piece: dict[str, int] = {}
        self._covered: dict[int, shapely.Geometry] = {}

    def features(self) -> list[Feature]:
        return [piece for pieces in self._pieces for piece in pieces]

    def knows(self, identity: str) -> bool:
        """Whether this is the id of a proposal, or of a piece that an earlier claim has left of one."""
        return identity in self._index_of_whole or identity in self._index_of_piece

    def take(self, identity: str) -> None:
        if identity in self._index_of_whole:
            self._pieces[self._index_of_whole[identity]] = []
        else:
            index = self._index_of_piece[identity]
            self._pieces[index] = [piece for piece in self._pieces[index] if piece.id != identity]

    def cut_line(self, index: int, footprint: Feature, zone: shapely.Geometry) -> None:
        self._pieces[index] = [rest for piece in self._pieces[index] for rest in _rests_beside(piece, footprint, zone)]
        self._index_of_piece |= {piece.id: index for piece in self._pieces[index]}

    def cover_area(self, index: int, zone: shapely.Geometry) -> None:
        """An area goes once it is mostly covered, which several claims may do between them."""
        self._covered[index] = shapely.union(zone, self._covered.get(index, zone))
        if _share_within(self._proposals[index], self._covered[index]) >= _MIN_SHARE:
            self._pieces[index] = []


def is_same_thing(one: Feature, other: Feature) -> bool:
    """Whether two features, perhaps of different fusions, each lie mostly on the other."""
    if one.kind != other.kind or one.shape.distance(other.shape) > _LINE_MARGIN_M:
        return False
    share_of_one = _share_within(one, _zone_around(other))
    share_of_other = _share_within(other, _zone_around(one))
    return min(share_of_one, share_of_other) >= _MIN_SHARE


def _zone_around(feature: Feature) -> shapely.Geometry:
    """Where the same thing may lie in another fusion."""
    if feature.kind in AREAS:
        return shapely.make_valid(feature.shape).buffer(_AREA_MARGIN_M)
    return feature.shape.buffer(_LINE_MARGIN_M)


def _share_within(feature: Feature, zone: shapely.Geometry) -> float:
    """Of an area's area, or of a line's length."""
    shape = shapely.make_valid(feature.shape)
    inside = shape.intersection(zone)
    if feature.kind in AREAS:
        return inside.area / shape.area if shape.area else 0.0
    return inside.length / shape.length if shape.length else 0.0


def _rests_beside(line: Feature, footprint: Feature, zone: shapely.Geometry) -> list[Feature]:
    """What is left of a proposed line outside a footprint's zone. It stays whole if the two only cross or touch."""
    shape = line.shape
    shared_m = shape.intersection(zone).length
    footprint_m = max(footprint.shape.length, 2 * _CROSSING_M)  # so that a short one takes no line that it crosses
    half_of_shorter_m = min(shape.length, footprint_m) / 2
    if shared_m < min(half_of_shorter_m, _ALONGSIDE_M):
        return [line]

    outside = shapely.get_parts(shape.difference(zone))
    rests = [as_points(part.coords) for part in outside if part.length > MIN_PROPOSED_LINE_M]
    return [line.changed(id=content_id(line.kind, points), points=points) for points in rests]
