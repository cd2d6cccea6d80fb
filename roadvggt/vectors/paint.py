"""Leaving the paint of a rejected line out of what is exported."""

import shapely

from roadvggt.vectors.claims import Claim, is_rest, rest_id
from roadvggt.vectors.feature import Feature

_FRINGE_M = 0.15  # how far a line's paint may lie outside its mean width
_LEAST_OVERLAP_M = 0.5  # of a line in an outline that is its paint, and not just beside its end
_SMALLEST_REST_M2 = 0.06
_ROUNDING_M = 0.001


def without_refused_paint(features: list[Feature], claims: list[Claim]) -> list[Feature]:
    """The features, less the proposed paint outlines of lines that were proposed and then rejected or deleted.

    An outline that is more than such a line's paint keeps the rest. One that a user has accepted stays whole.
    """
    refused = [
        claim.feature
        for claim in claims
        if claim.origin and claim.feature.kind == "line" and claim.feature.status in ("rejected", "deleted")
    ]
    edited_rests = [claim.origin.shape for claim in claims if claim.origin and is_rest(claim.origin.id)]
    if not refused and not edited_rests:
        return features
    refused_lines = _Lines(refused)
    kept_lines = _Lines([feature for feature in features if feature.kind == "line"])
    spoken_for = shapely.union_all(shapely.buffer(edited_rests, _ROUNDING_M))
    result = []
    for feature in features:
        if feature.kind == "paint" and feature.status == "proposed":
            result += _rest_of(feature, refused_lines, kept_lines, spoken_for)
        else:
            result.append(feature)
    return result


class _Lines:
    def __init__(self, lines: list[Feature]) -> None:
        self._lines = lines
        self._tree = shapely.STRtree([line.shape for line in lines])

    def paint_within(self, outline: shapely.Geometry) -> shapely.Geometry:
        """The part of an outline that belongs to the lines which run through it."""
        least_m = min(_LEAST_OVERLAP_M, outline.length / 8)
        reach = outline.buffer(_FRINGE_M)
        lines = [self._lines[number] for number in self._tree.query(reach, "intersects")]
        through = [line for line in lines if line.shape.intersection(reach).length >= least_m]
        strips = [line.shape.buffer(line.width_m / 2 + _FRINGE_M) for line in through]
        return outline.intersection(shapely.union_all(strips))


def _rest_of(paint: Feature, refused: _Lines, kept: _Lines, spoken_for: shapely.Geometry) -> list[Feature]:
    outline = shapely.make_valid(paint.shape)
    lost = refused.paint_within(outline)
    if not lost.is_empty:
        of_kept = kept.paint_within(outline)
        if of_kept.is_empty and lost.area >= outline.area / 2:
            return []
        lost = lost.difference(of_kept)
    lost = lost.union(outline.intersection(spoken_for))
    if lost.area < _SMALLEST_REST_M2:
        return [paint]
    rests = [rest for rest in paint.reshaped(outline.difference(lost)) if rest.shape.area >= _SMALLEST_REST_M2]
    return [rest.changed(id=rest_id(paint, rest)) for rest in rests]
