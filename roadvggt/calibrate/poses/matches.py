"""Where two views put the same patch of ground, found by comparing their bird's-eye pictures."""

from dataclasses import dataclass

import cv2
import numpy as np

from roadvggt.core.classes import CURB, TERRAIN
from roadvggt.geometry.sampling import Samples

_PATCH_PX = 24
_MIN_PATCHES, _MAX_PATCHES = 3, 24
MIN_MATCHES = 8
_MIN_CORRELATION = 0.45
_QUADRATIC = np.linalg.pinv([[1, x, y, x * x / 2, y * y / 2, x * y] for x in (-1, 0, 1) for y in (-1, 0, 1)])


@dataclass(frozen=True, eq=False)
class Ortho:
    """Fine detail in log brightness, indexed [x, y]. It is 0 where the ground was not seen."""

    corner: np.ndarray
    detail: np.ndarray
    seen: np.ndarray
    heights: np.ndarray

    @classmethod
    def of(cls, samples: Samples, per_metre: int, margin: int) -> "Ortho | None":
        samples = samples.where((samples.labels != TERRAIN) & (samples.labels != CURB))  # they have no one height
        if len(samples) < _PATCH_PX**2:
            return None
        cells = np.floor(samples.points[:, :2] * per_metre).astype(int)
        corner = cells.min(0) - margin
        shape = tuple(cells.max(0) - corner + margin + 1)
        return cls.of_cells(corner, shape, tuple((cells - corner).T), samples.colors, samples.points[:, 2])

    @classmethod
    def of_cells(
        cls, corner: np.ndarray, shape: tuple[int, ...], at: tuple[np.ndarray, ...], colors: np.ndarray, z: np.ndarray
    ) -> "Ortho":
        grey, seen, heights = np.zeros((3, *shape), np.float32)
        grey[at], seen[at], heights[at] = np.log(colors @ np.full(3, 1 / 3, np.float32) + 0.05), 1, z
        fine, broad = (
            cv2.GaussianBlur(grey, (0, 0), px) / (cv2.GaussianBlur(seen, (0, 0), px) + 1e-6) for px in (0.7, 4)
        )
        return cls(corner, (fine - broad) * seen, seen, heights)


def _box(image: np.ndarray) -> np.ndarray:
    rows, columns = (n // _PATCH_PX for n in image.shape)
    return cv2.resize(image[: rows * _PATCH_PX, : columns * _PATCH_PX], (columns, rows), interpolation=cv2.INTER_AREA)


def match(a: Ortho, b: Ortho, per_metre: int, search_px: int) -> np.ndarray:
    """Rows of: a point of `a` (3), the shift to it in `b` (2), and the shift's 2x2 information (4), in metres.

    Along a plain line the information is nil, so a line pulls only sideways.
    """
    low = np.maximum(a.corner, b.corner) + search_px
    high = np.minimum(a.corner + a.seen.shape, b.corner + b.seen.shape) - search_px
    if (high - low < _PATCH_PX).any():
        return np.empty((0, 9))
    ours, theirs = (tuple(map(slice, low - o.corner, high - o.corner)) for o in (a, b))
    strength = np.minimum(_box(a.detail[ours] ** 2), _box(b.detail[theirs] ** 2))
    strength *= (_box(a.seen[ours]) > 0.97) & (_box(b.seen[theirs]) > 0.97)
    found = []
    for flat in np.argsort(-strength, axis=None)[: min(_MAX_PATCHES, np.count_nonzero(strength))]:
        start = low + _PATCH_PX * np.array(np.unravel_index(flat, strength.shape))
        patch = tuple(map(slice, start - a.corner, start - a.corner + _PATCH_PX))
        window = tuple(map(slice, start - b.corner - search_px, start - b.corner + _PATCH_PX + search_px))
        scores = cv2.matchTemplate(b.detail[window], a.detail[patch], cv2.TM_CCOEFF_NORMED)
        # Of equal peaks, as along a line or a zebra, take the nearest.
        away = (np.arange(len(scores)) / search_px - 1) ** 2
        i, j = np.unravel_index((scores - 0.08 * (away[:, None] + away)).argmax(), scores.shape)
        if scores[i, j] < _MIN_CORRELATION or not (0 < i < 2 * search_px and 0 < j < 2 * search_px):
            continue
        middle = tuple(s.start + _PATCH_PX // 2 for s in patch)
        own = start + _PATCH_PX // 2 - b.corner
        if a.seen[middle] and b.seen[tuple(own)] and abs(a.heights[middle] - b.heights[tuple(own)]) < 0.5:
            fit = _QUADRATIC @ scores[i - 1 : i + 2, j - 1 : j + 2].ravel()
            found.append([*(start + _PATCH_PX / 2), a.heights[middle], i - search_px, j - search_px, *fit])
    return _measured(np.array(found), per_metre) if len(found) >= _MIN_PATCHES else np.empty((0, 9))


def information(found: np.ndarray) -> np.ndarray:
    """[N,2,2] of `match`'s rows, with a floor that lets it be inverted."""
    return found[:, 5:].reshape(-1, 2, 2) + 1e-2 * np.eye(2)


def enough_agree(agreeing: np.ndarray) -> bool:
    """Whether the matches that a solution fits are too many to be chance ones on bare asphalt."""
    return bool(np.count_nonzero(agreeing) >= max(MIN_MATCHES, 0.4 * len(agreeing)))


def _measured(found: np.ndarray, per_metre: int) -> np.ndarray:
    peak, gradient, (xx, yy, xy) = found[:, 5], found[:, 6:8], found[:, 8:].T
    sharpness, axes = np.linalg.eigh(-np.stack([xx, xy, xy, yy], 1).reshape(-1, 2, 2))
    # Noise alone gives a ridge some curvature, which must not count.
    useful = np.maximum(sharpness - 0.08 * sharpness[:, 1:] - 0.005, 0)
    steps = np.clip(np.einsum("nij,ni->nj", axes, gradient) / np.maximum(sharpness, 0.02), -1, 1)
    shifts = found[:, 3:5] + np.einsum("nij,nj->ni", axes, steps)
    variance_px = (1.02 - np.minimum(peak, 1))[:, None] / (6 * useful + 1e-9) + 0.25**2
    known = np.einsum("nik,nk,njk->nij", axes, per_metre**2 / variance_px, axes)
    return np.c_[found[:, :2] / per_metre, found[:, 2], shifts / per_metre, known.reshape(-1, 4)]
