"""Which proposals are left, once users' features have taken the places of those that they stand for."""

from collections.abc import Iterable
from typing import NamedTuple

import shapely

from roadvggt.vectors.feature import AREAS, LINES, Feature, as_points, content_id

_LINE_MARGIN_M, _AREA_MARGIN_M = 0.2, 0.05  # how far another fusion moves the same paint
_CROSSING_M = 4 * _LINE_MARGIN_M  # lines that only cross share no more than this
_ALONGSIDE_M = 3.0  # lines that only meet at a shallow angle share less than this
_SHORTEST_REST_M = 1.5


def rest_id(paint: Feature, rest: Feature) -> str:
    """The id of what is left of a paint outline beside a rejected line. It holds while other rests are edited."""
    middle = rest.shape.centroid
    return f"{paint.id}@{middle.x:.1f},{middle.y:.1f}"


def is_rest(identity: str) -> bool:
    return "@" in identity


class Claim(NamedTuple):
    """A stored feature, in the map's present world."""

    feature: Feature
    origin: Feature | None
    """The proposal that it began as."""

    def footprints(self) -> list[Feature]:
        own = [] if self.feature.status == "deleted" else [self.feature]
        return [self.origin, *own] if self.origin else own


class Proposals:
    def __init__(self, proposals: list[Feature]) -> None:
        self._proposals = proposals
        self._tree = shapely.STRtree([proposal.shape for proposal in proposals])
        self._places: dict[Feature, tuple[shapely.Geometry, list[int]]] = {}

    def unclaimed(self, claims: Iterable[Claim]) -> list[Feature]:
        """A claim on one of these very proposals takes that one, and touches no other.

        A claim that was drawn, or made on another fusion, takes whatever lies in its place.
        """
        rests = [[proposal] for proposal in self._proposals]
        whole_ids = {proposal.id: number for number, proposal in enumerate(self._proposals)}
        part_ids: dict[str, int] = {}
        covered: dict[int, shapely.Geometry] = {}
        for claim in claims:
            origin_id = claim.origin.id if claim.origin else ""
            if is_rest(origin_id):  # it takes only its own part of an outline, and only from exports
                continue
            if origin_id in whole_ids:
                rests[whole_ids[origin_id]] = []
            elif origin_id in part_ids:
                number = part_ids[origin_id]
                rests[number] = [part for part in rests[number] if part.id != origin_id]
            else:
                for footprint in claim.footprints():
                    zone, numbers = self._place_of(footprint)
                    for number in numbers:
                        if footprint.kind in LINES:
                            rests[number] = [rest for part in rests[number] for rest in _cut(part, footprint, zone)]
                            part_ids |= {part.id: number for part in rests[number]}
                        else:  # several claims may cover one area between them
                            covered[number] = shapely.union(zone, covered.get(number, zone))
                            if _share_within(self._proposals[number], covered[number]) >= 0.5:
                                rests[number] = []
        return [part for parts in rests for part in parts]

    def _place_of(self, footprint: Feature) -> tuple[shapely.Geometry, list[int]]:
        """The zone around a footprint, and the proposals of its kind that reach into it. Each edit asks again."""
        if footprint not in self._places:
            zone = _zone(footprint)
            near = self._tree.query(zone, "intersects").tolist()
            self._places[footprint] = zone, [n for n in near if self._proposals[n].kind == footprint.kind]
        return self._places[footprint]


def is_same_thing(one: Feature, other: Feature) -> bool:
    """Whether two features, perhaps of different fusions, each lie mostly on the other."""
    if one.kind != other.kind or one.shape.distance(other.shape) > _LINE_MARGIN_M:
        return False
    return min(_share_within(one, _zone(other)), _share_within(other, _zone(one))) >= 0.5


def _zone(feature: Feature) -> shapely.Geometry:
    if feature.kind in AREAS:
        return shapely.make_valid(feature.shape).buffer(_AREA_MARGIN_M)
    return feature.shape.buffer(_LINE_MARGIN_M)


def _share_within(feature: Feature, zone: shapely.Geometry) -> float:
    shape = shapely.make_valid(feature.shape)
    inside = shape.intersection(zone)
    if feature.kind in AREAS:
        return inside.area / shape.area if shape.area else 0.0
    return inside.length / shape.length if shape.length else 0.0


def _cut(line: Feature, claim: Feature, zone: shapely.Geometry) -> list[Feature]:
    """What is left of a proposed line beside a claim. It stays whole if the two only cross or touch."""
    shape = line.shape
    shared_m = shape.intersection(zone).length
    half_of_shorter_m = min(shape.length, max(claim.shape.length, 2 * _CROSSING_M)) / 2
    if shared_m < min(half_of_shorter_m, _ALONGSIDE_M):
        return [line]
    parts = [part for part in shapely.get_parts(shape.difference(zone)) if part.length > _SHORTEST_REST_M]
    outlines = [as_points(part.coords) for part in parts]
    return [line.changed(id=content_id(line.kind, points), points=points) for points in outlines]
