"""Telling zebra crossings, and sunlight through leaves, from other paint."""

import cv2
import numpy as np
from scipy import ndimage

from roadvggt.core import classes as c
from roadvggt.geometry.height_field import CELL_M
from roadvggt.semantics.evidence import Evidence

_BAR_LENGTH_M, _BAR_WIDTH_M, _BAR_GAP_M = (1.6, 7.0), (0.15, 0.9), 2.0
_MIN_BARS = 4
_MAX_SKEW = np.tan(np.radians(33))  # the bars of a hatched area are staggered further
_VOTED_AREA_M2 = 12.0


def _cells(metres: float) -> int:
    return round(metres / CELL_M) // 2 * 2 + 1


def sun_flecks(evidence: Evidence, paint: np.ndarray) -> np.ndarray:
    """Blobs in shade that are warmer than the road around them, and no brighter than road in the sun."""
    asphalt = (evidence.shares[..., c.ROAD] > 0.9) & ~paint
    blobs, count = ndimage.label(paint, np.ones((3, 3)))
    if not count or not asphalt.any():
        return np.zeros_like(paint)
    grey, warmth = evidence.grey(), evidence.log_colors[..., 0] - evidence.log_colors[..., 2]
    x, y = np.nonzero(paint)
    ids = blobs[x, y] - 1

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(ids, values) / np.bincount(ids)

    def around(image: np.ndarray) -> np.ndarray:
        total, weight = (cv2.blur(np.asarray(part, np.float32), (9, 9))[x, y] for part in (image * asphalt, asphalt))
        return mean(total) / (mean(weight) + 1e-6)

    sunlit = np.percentile(grey[asphalt], 85)
    xx, yy, xy = mean(x * x) - mean(x) ** 2, mean(y * y) - mean(y) ** 2, mean(x * y) - mean(x) * mean(y)
    middle, apart = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    is_line = middle + apart > 40 * (middle - apart + 0.1)
    shaded = (around(grey) < sunlit - 0.25) & (mean(grey[x, y]) < sunlit + 0.2)
    false = np.r_[False, shaded & ~is_line & (mean(warmth[x, y]) > around(warmth) + 0.04)][blobs]
    return ndimage.binary_dilation(false, iterations=2) & (false | ~paint)


def _median_slope(x: np.ndarray, y: np.ndarray) -> float:
    runs, rises = x - x[:, None], y - y[:, None]
    return float(np.median(rises[runs > 1] / runs[runs > 1]))


def _zebras_along_x(paint: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Rows of bars that each run along the image's x: their area, and their corners as columns and rows."""
    bars = cv2.morphologyEx(paint, cv2.MORPH_OPEN, np.ones((1, _cells(_BAR_LENGTH_M[0])), np.uint8))
    _, blobs, boxes, centres = cv2.connectedComponentsWithStats(bars, connectivity=4)
    lengths, widths = boxes[:, 2] * CELL_M, boxes[:, 4] / boxes[:, 2].clip(1) * CELL_M
    is_bar = (lengths < _BAR_LENGTH_M[1]) & (widths > _BAR_WIDTH_M[0]) & (widths < _BAR_WIDTH_M[1])
    is_bar[0] = False
    if is_bar.sum() < _MIN_BARS:
        return []
    joined = cv2.dilate(is_bar[blobs].astype(np.uint8), np.ones((_cells(_BAR_GAP_M), 1), np.uint8))
    rows = cv2.connectedComponents(joined)[1][tuple(centres[is_bar, ::-1].astype(int).T)]
    outlines = []
    for row in np.flatnonzero(np.bincount(rows) >= _MIN_BARS):
        members = np.flatnonzero(is_bar)[rows == row]
        x, y = centres[members].T
        if np.ptp(y) * CELL_M < 2 or abs(skew := _median_slope(y, x)) > _MAX_SKEW:
            continue
        left, top, length, height, area = boxes[members].T
        first, last = np.percentile(left - skew * y, 25), np.percentile(left + length - 1 - skew * y, 75)
        ends = np.array([top.min(), (top + height).max() - 1])[[0, 1, 1, 0]]
        outlines.append((area.sum(), np.c_[np.repeat([first, last], 2) + skew * ends, ends]))
    return outlines


def crossings(evidence: Evidence, paint: np.ndarray) -> np.ndarray:
    """Zebra crossings with their gaps: rows of parallel bars, and large areas that the views agree are one."""
    voted, _ = ndimage.label((evidence.shares[..., c.CROSSWALK] > 0.5) & (evidence.strength > 0.6))
    found = (np.bincount(voted.ravel()) * CELL_M**2 > _VOTED_AREA_M2)[voted] & (voted > 0)
    paint = paint | evidence.bright() & (
        cv2.dilate(paint.astype(np.uint8), np.ones((15, 15), np.uint8)) > 0
    )  # worn bars
    left, top, width, height = cv2.boundingRect(paint.astype(np.uint8))
    side = int(np.hypot(width, height)) + 2
    zebras = []
    for degrees in range(0, 180, 6):
        turn = cv2.getRotationMatrix2D((left + width / 2, top + height / 2), degrees, 1)
        turn[:, 2] += (side / 2 - left - width / 2, side / 2 - top - height / 2)
        for area, outline in _zebras_along_x(cv2.warpAffine(paint.astype(np.uint8), turn, (side, side))):
            zebras.append(
                (
                    area / np.sqrt(cv2.contourArea(outline.astype(np.float32)) + 1),
                    np.c_[outline, np.ones(4)] @ cv2.invertAffineTransform(turn).T,
                )
            )
    # A crossing is found at several headings. The one that takes in most paint for its size is its own.
    for _, corners in sorted(zebras, key=lambda zebra: -zebra[0]):
        inside = cv2.fillConvexPoly(np.zeros(paint.shape, np.uint8), np.rint(corners).astype(np.int32), 1) > 0
        if found[inside].sum() < 0.5 * inside.sum():
            found |= inside
    return found
