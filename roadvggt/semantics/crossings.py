"""Finding zebra crossings: rows of parallel bars of paint, at any heading.

The paint is turned to one heading after another, and searched for bars that lie along the turned image's rows.
Positions in an image are OpenCV's: u counts columns, and v rows.
"""

from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from roadvggt.core.classes import CROSSWALK
from roadvggt.geometry.height_field import CELL_M
from roadvggt.semantics.evidence import Evidence, square_window

# An area that the views call a crossing is taken as one, whatever its pattern.
_MIN_VOTED_SHARE = 0.5
_MIN_VOTED_STRENGTH = 0.6
"""Only if it was seen from near, as far views blur any paint into an area."""
_MIN_VOTED_AREA_M2 = 12.0
"""And only if it is about as large as a crossing of one lane, which an arrow or a word is not."""

_WORN_WINDOW_CELLS = 15
"""A bright cell with paint in this window about it counts as paint too: a worn bar, or part of one."""
_HEADINGS_DEGREES = range(0, 180, 6)
"""Close enough that at one of them the shortest bar strays less than a cell from its row."""

_MIN_BAR_LENGTH_M = 1.6
_MAX_BAR_LENGTH_M = 7.0
"""A bar is as long as its crossing is wide. Shorter paint is a dash or a symbol, and longer paint is a line."""
_MIN_BAR_WIDTH_M = 0.15
_MAX_BAR_WIDTH_M = 0.9
"""Thinner paint is a line, and wider paint is an area."""
_MAX_BAR_GAP_M = 2.0
"""Bars this near are in one crossing, which allows for one that has worn away between them."""
_MIN_BARS = 4
"""Fewer may be lane lines or arrows side by side."""
_MIN_SPAN_M = 2.0
"""From the first bar to the last. A crossing spans most of a lane at least."""
_MAX_SKEW = np.tan(np.radians(33))
"""How far bars may be staggered along themselves, for each metre across them. Those of a hatched area go further.

Wide bars also pass at headings a little off their own, at which they look less staggered.
"""
_END_PERCENTILE = 25
"""A crossing's edge is where all but this share of its bars end, so one that runs into a line does not move it."""
_MAX_OVERLAP = 0.5
"""A candidate with this share of it already taken is the same crossing, found at another heading."""


class _Bars(NamedTuple):
    """Pieces of paint that lie along an image's rows. Each field is [N], in cells."""

    left: np.ndarray
    top: np.ndarray
    length: np.ndarray
    height: np.ndarray
    """Of the bounding box."""
    area: np.ndarray
    u: np.ndarray
    """Of the centroid, as is `v`."""
    v: np.ndarray

    def where(self, keep: np.ndarray) -> "_Bars":
        """Those that an [N] mask keeps."""
        return _Bars(*(column[keep] for column in self))


class _Candidate(NamedTuple):
    """A crossing as it is found at one heading."""

    corners: np.ndarray
    """[4,2] u and v in the unturned image."""
    score: float
    """How much paint it takes in for its size, which is most at its own heading."""


def find_crossings(evidence: Evidence, is_paint: np.ndarray) -> np.ndarray:
    """[X,Y] crossings with their gaps: rows of bars in an [X,Y] mask, and large areas that the views agree on."""
    is_near_paint = cv2.dilate(is_paint.astype(np.uint8), square_window(_WORN_WINDOW_CELLS)) > 0
    is_worn_paint = evidence.bright() & is_near_paint
    paint = (is_paint | is_worn_paint).astype(np.uint8)
    candidates = [candidate for degrees in _HEADINGS_DEGREES for candidate in _candidates_at(paint, degrees)]

    is_crossing = _voted_crossings(evidence)
    for candidate in sorted(candidates, key=lambda candidate: candidate.score, reverse=True):
        corners = np.rint(candidate.corners).astype(np.int32)
        is_inside = cv2.fillConvexPoly(np.zeros_like(paint), corners, 1) > 0
        if is_crossing[is_inside].sum() < _MAX_OVERLAP * is_inside.sum():
            is_crossing |= is_inside
    return is_crossing


def _voted_crossings(evidence: Evidence) -> np.ndarray:
    """[X,Y] the large areas that near views call crosswalk."""
    is_voted = (evidence.shares[..., CROSSWALK] > _MIN_VOTED_SHARE) & (evidence.strength > _MIN_VOTED_STRENGTH)
    blob_labels, _ = ndimage.label(is_voted)
    is_large = np.bincount(blob_labels.ravel()) * CELL_M**2 > _MIN_VOTED_AREA_M2
    return is_voted & is_large[blob_labels]


def _candidates_at(paint: np.ndarray, degrees: float) -> list[_Candidate]:
    """The crossings whose bars lie along the rows of an [X,Y] uint8 mask, once it is turned by an angle."""
    left, top, width, height = cv2.boundingRect(paint)
    side = int(np.hypot(width, height)) + 2  # holds all the paint at any heading
    turned_from_original = cv2.getRotationMatrix2D((left + width / 2, top + height / 2), degrees, 1)
    turned_from_original[:, 2] += (side / 2 - left - width / 2, side / 2 - top - height / 2)
    original_from_turned = cv2.invertAffineTransform(turned_from_original)
    turned = cv2.warpAffine(paint, turned_from_original, (side, side))

    candidates = []
    for bars in _groups_of_bars(turned):
        outline = _zebra_outline(bars)
        if outline is not None:
            size = np.sqrt(cv2.contourArea(outline.astype(np.float32)) + 1)
            corners = np.c_[outline, np.ones(len(outline))] @ original_from_turned.T
            candidates.append(_Candidate(corners, score=bars.area.sum() / size))
    return candidates


def _groups_of_bars(paint: np.ndarray) -> list[_Bars]:
    """Each group of enough bars that lie side by side, along the rows of an [H,W] uint8 mask."""
    shortest_bar = np.ones((1, _odd_cells(_MIN_BAR_LENGTH_M)), np.uint8)
    long_paint = cv2.morphologyEx(paint, cv2.MORPH_OPEN, shortest_bar)
    _, piece_labels, boxes, centroids = cv2.connectedComponentsWithStats(long_paint, connectivity=4)
    pieces = _Bars(*boxes.T, *centroids.T)
    lengths_m = pieces.length * CELL_M
    widths_m = pieces.area / pieces.length.clip(1) * CELL_M
    is_bar = (lengths_m < _MAX_BAR_LENGTH_M) & (widths_m > _MIN_BAR_WIDTH_M) & (widths_m < _MAX_BAR_WIDTH_M)
    is_bar[0] = False  # the background
    if is_bar.sum() < _MIN_BARS:
        return []

    widest_gap = np.ones((_odd_cells(_MAX_BAR_GAP_M), 1), np.uint8)
    joined = cv2.dilate(is_bar[piece_labels].astype(np.uint8), widest_gap)
    _, group_labels = cv2.connectedComponents(joined)
    bars = pieces.where(is_bar)
    groups = group_labels[bars.v.astype(int), bars.u.astype(int)]
    return [bars.where(groups == group) for group in np.flatnonzero(np.bincount(groups) >= _MIN_BARS)]


def _zebra_outline(bars: _Bars) -> np.ndarray | None:
    """[4,2] u and v of the parallelogram about a group of bars. None if they are too close or staggered for a zebra."""
    if np.ptp(bars.v) * CELL_M < _MIN_SPAN_M:
        return None
    skew = _median_slope(bars.v, bars.u)
    if abs(skew) > _MAX_SKEW:
        return None
    # The bars' ends are compared with the skew taken out.
    left = np.percentile(bars.left - skew * bars.v, _END_PERCENTILE)
    right = np.percentile(bars.left + bars.length - 1 - skew * bars.v, 100 - _END_PERCENTILE)
    top = bars.top.min()
    bottom = (bars.top + bars.height).max() - 1
    v = np.array([top, bottom, bottom, top])
    u = np.array([left, left, right, right]) + skew * v
    return np.c_[u, v]


def _median_slope(x: np.ndarray, y: np.ndarray) -> float:
    """The Theil-Sen slope of [N] y over [N] x: the median over all pairs that are more than a cell apart in x."""
    runs = x - x[:, None]
    rises = y - y[:, None]
    is_apart = runs > 1
    return float(np.median(rises[is_apart] / runs[is_apart]))


def _odd_cells(metres: float) -> int:
    """A window with an odd number of cells has a middle one."""
    return round(metres / CELL_M) // 2 * 2 + 1
