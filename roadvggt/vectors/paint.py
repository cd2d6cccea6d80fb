"""Leaving the paint of a rejected line out of what is exported."""

import shapely

from roadvggt.vectors.claims import Claim
from roadvggt.vectors.feature import Feature, content_id

_FRINGE_M = 0.15  # how far a line's paint may lie outside its mean width
_LEAST_OVERLAP_M = 0.5  # of a line in an outline that is its paint, and not just beside its end
_SMALLEST_REST_M2 = 0.06


def without_refused_paint(features: list[Feature], claims: list[Claim]) -> list[Feature]:
    """The features, less the proposed paint outlines of lines that were proposed and then rejected or deleted.

    An outline that is more than such a line's paint keeps the rest. One that a user has accepted stays whole.
    """
    refused = [
        claim.feature
        for claim in claims
        if claim.origin and claim.feature.kind == "line" and claim.feature.status in ("rejected", "deleted")
    ]
    if not refused:
        return features
    refused_lines = _Lines(refused)
    kept_lines = _Lines([feature for feature in features if feature.kind == "line"])
    stored_ids = {claim.feature.id for claim in claims}
    result = []
    for feature in features:
        if feature.kind == "paint" and feature.status == "proposed":
            rests = _rest_of(feature, refused_lines, kept_lines)
            result += [rest for rest in rests if rest.id not in stored_ids]  # one may have been edited in CVAT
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


def _rest_of(paint: Feature, refused: _Lines, kept: _Lines) -> list[Feature]:
    outline = shapely.make_valid(paint.shape)
    of_refused = refused.paint_within(outline)
    if of_refused.is_empty:
        return [paint]
    of_kept = kept.paint_within(outline)
    if of_kept.is_empty and of_refused.area >= outline.area / 2:
        return []
    lost = of_refused.difference(of_kept)
    if lost.area < _SMALLEST_REST_M2:
        return [paint]
    rests = [rest for rest in paint.reshaped(outline.difference(lost)) if rest.shape.area >= _SMALLEST_REST_M2]
    return [rest.changed(id=content_id(rest.kind, rest.points)) for rest in rests]
