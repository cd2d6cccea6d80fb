"""Leaving the paint of a rejected or deleted line out of what is exported."""

import shapely

from roadvggt.vectors.claims import Claim, is_rest, rest_id
from roadvggt.vectors.feature import MIN_PAINT_AREA_M2, Feature

_FRINGE_M = 0.15
"""How far a line's paint may lie outside its mean width."""
_MIN_OVERLAP_M = 0.5
"""A line runs at least this far through an outline that is its paint, and is not just beside its end."""
_MIN_OVERLAP_SHARE = 1 / 8
"""Through a small outline it need only run for this share of the perimeter."""
_ROUNDING_M = 0.001
"""An edited rest is grown by this much, so that the rounding of its points leaves no sliver beside it."""


def without_refused_paint(features: list[Feature], claims: list[Claim]) -> list[Feature]:
    """The features, less the proposed paint outlines of lines that were proposed and then rejected or deleted.

    An outline that is more than such a line's paint keeps the rest. One that a user has accepted stays whole.
    """
    refused_lines = [claim.feature for claim in claims if _is_refused_line(claim)]
    edited_rests = [claim.origin.shape for claim in claims if claim.origin and is_rest(claim.origin.id)]
    if not refused_lines and not edited_rests:
        return features

    refused = _PaintedLines(refused_lines)
    kept = _PaintedLines([feature for feature in features if feature.kind == "line"])
    edited_area = shapely.union_all(shapely.buffer(edited_rests, _ROUNDING_M))
    remaining = []
    for feature in features:
        if feature.kind == "paint" and feature.status == "proposed":
            remaining += _rests_of(feature, refused, kept, edited_area)
        else:
            remaining.append(feature)
    return remaining


def _is_refused_line(claim: Claim) -> bool:
    was_proposed = claim.origin is not None
    return was_proposed and claim.feature.kind == "line" and claim.feature.status in ("rejected", "deleted")


class _PaintedLines:
    """Some lines, indexed to find the paint that is theirs."""

    def __init__(self, lines: list[Feature]) -> None:
        self._lines = lines
        self._tree = shapely.STRtree([line.shape for line in lines])

    def paint_within(self, outline: shapely.Geometry) -> shapely.Geometry:
        """The part of an outline that belongs to the lines which run through it."""
        min_overlap_m = min(_MIN_OVERLAP_M, outline.length * _MIN_OVERLAP_SHARE)
        with_fringe = outline.buffer(_FRINGE_M)
        touching = [self._lines[index] for index in self._tree.query(with_fringe, "intersects")]
        running_through = [line for line in touching if line.shape.intersection(with_fringe).length >= min_overlap_m]
        strips = [line.shape.buffer(line.width_m / 2 + _FRINGE_M) for line in running_through]
        return outline.intersection(shapely.union_all(strips))


def _rests_of(
    paint: Feature, refused: _PaintedLines, kept: _PaintedLines, edited_area: shapely.Geometry
) -> list[Feature]:
    """What is left of a proposed outline. `edited_area` is left out too, as stored features stand for it."""
    outline = shapely.make_valid(paint.shape)
    removed = refused.paint_within(outline)
    if not removed.is_empty:
        of_kept_lines = kept.paint_within(outline)
        if of_kept_lines.is_empty and removed.area >= outline.area / 2:  # the rest is the line's own ragged edge
            return []
        removed = removed.difference(of_kept_lines)

    removed = removed.union(outline.intersection(edited_area))
    if removed.area < MIN_PAINT_AREA_M2:
        return [paint]
    rests = paint.reshaped(outline.difference(removed))
    return [rest.changed(id=rest_id(paint, rest)) for rest in rests if rest.shape.area >= MIN_PAINT_AREA_M2]
