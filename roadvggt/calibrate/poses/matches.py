"""Template matching between two orthophotos: where they put the same patch of ground, and how surely."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from roadvggt.calibrate.poses.ortho import Ortho

PATCH_PX = 24
"""The side of a patch: 1.2 m at 20 pixels a metre, which holds a line with road on both sides."""
_MAX_PATCHES = 24
"""Only the patches with most texture are tried, which bounds the cost of a pair."""
_MIN_PATCHES = 3
"""Fewer matches than this in a pair may be chance."""
_MIN_SEEN_SHARE = 0.97
"""The rim of a hole in a patch would be matched in place of the ground."""
_MIN_CORRELATION = 0.45
"""A lower peak is not taken for the same ground."""
_DISTANCE_PENALTY = 0.08
"""Correlation that a peak loses at the search's edge, so that of equal peaks, as on a zebra, the nearest wins."""
_MAX_HEIGHT_GAP_M = 0.5
"""Ground that differs by more is another deck."""

MIN_MATCHES = 8
"""A solution that fewer matches agree with may be chance, as on bare asphalt."""
_MIN_AGREEING_SHARE = 0.4
"""Among very many chance matches, `MIN_MATCHES` would agree with any solution."""

# Curvatures are in correlation per square pixel.
_RIDGE_CURVATURE_SHARE = 0.08
"""Noise curves a ridge along its length by this share of its curvature across, which must not count."""
_NOISE_CURVATURE = 0.005
"""Nor must what noise gives in any direction."""
_MIN_CURVATURE = 0.02
"""Keeps the sub-pixel step short along a ridge, where Newton's step would be boundless."""
_TINY_CURVATURE = 1e-9
_PERFECT_CORRELATION = 1.02
"""A little over 1, so that even an exact match has some noise."""
_CURVATURE_TO_INFORMATION = 6
"""Acts as the number of independent samples in a patch, which is far below its number of pixels."""
_MIN_SIGMA_PX = 0.25
"""No peak is placed better than this, however sharp it is."""
_MIN_INFORMATION = 1e-2
"""Per square metre: a standard deviation of 10 m, which says nothing but lets the matrix be inverted."""

_QUADRATIC_FROM_SCORES = np.linalg.pinv(
    [[1, x, y, x * x / 2, y * y / 2, x * y] for x in (-1, 0, 1) for y in (-1, 0, 1)]
)
"""[6,9] fits a quadratic to 3 x 3 scores. It gives the value and the derivatives by x, y, xx, yy and xy."""


class Search(NamedTuple):
    """How finely the ground is drawn for one round of matching, and how far each patch is sought."""

    per_metre: int
    """Pixels."""
    radius_px: int


@dataclass(frozen=True, eq=False)
class Matches:
    """Patches of ground that were found in both of two orthophotos."""

    points: np.ndarray
    """[N,3] metres: each patch's centre in the first."""
    shifts: np.ndarray
    """[N,2] metres from there to its centre in the second."""
    information: np.ndarray
    """[N,2,2] each shift's inverse covariance. Along a plain line it is all but 0, so a line pulls only sideways."""

    @classmethod
    def empty(cls) -> "Matches":
        return cls(points=np.empty((0, 3)), shifts=np.empty((0, 2)), information=np.empty((0, 2, 2)))

    @classmethod
    def joined(cls, parts: Sequence["Matches"]) -> "Matches":
        if not parts:
            return cls.empty()
        return cls(
            points=np.concatenate([part.points for part in parts]),
            shifts=np.concatenate([part.shifts for part in parts]),
            information=np.concatenate([part.information for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.points)


class _Peak(NamedTuple):
    """Where one patch correlates best, to the nearest pixel."""

    centre_px: np.ndarray
    """[2] of the patch, in the world's grid."""
    height_m: float
    shift_px: tuple[int, int]
    quadratic: np.ndarray
    """[6] through the scores around the peak, as `_QUADRATIC_FROM_SCORES` gives it."""


def match(first: Ortho, second: Ortho, search: Search) -> Matches:
    """Find the most textured patches of the first orthophoto in the second."""
    sought = (_find_peak(first, second, corner, search.radius_px) for corner in _choose_patches(first, second, search))
    peaks = [peak for peak in sought if peak is not None]
    if len(peaks) < _MIN_PATCHES:
        return Matches.empty()
    return _refine_peaks(peaks, search.per_metre)


def enough_agree(agreeing: np.ndarray) -> bool:
    """Whether the matches that a solution fits, as an [N] mask, are too many to be chance ones on bare asphalt."""
    needed = max(MIN_MATCHES, _MIN_AGREEING_SHARE * len(agreeing))
    return bool(np.count_nonzero(agreeing) >= needed)


def _choose_patches(first: Ortho, second: Ortho, search: Search) -> np.ndarray:
    """[K,2] the first cells of the patches that both show whole and with most texture, the best first."""
    low = np.maximum(first.corner, second.corner) + search.radius_px
    high = np.minimum(first.end, second.end) - search.radius_px
    if (high - low < PATCH_PX).any():
        return np.empty((0, 2), int)
    texture = np.minimum(_patch_texture(first, low, high), _patch_texture(second, low, high))
    count = min(_MAX_PATCHES, np.count_nonzero(texture))
    best = np.argsort(-texture, axis=None)[:count]
    return low + PATCH_PX * np.stack(np.unravel_index(best, texture.shape), 1)


def _patch_texture(ortho: Ortho, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """[X,Y] the mean squared detail of each patch between two [2] cells, and 0 for one that is not seen whole."""
    region = ortho.region(low, high)
    is_whole = _patch_means(ortho.seen[region]) > _MIN_SEEN_SHARE
    return _patch_means(ortho.detail[region] ** 2) * is_whole


def _patch_means(image: np.ndarray) -> np.ndarray:
    """[X,Y] the mean of each whole patch of an image."""
    rows = image.shape[0] // PATCH_PX
    columns = image.shape[1] // PATCH_PX
    whole_patches = image[: rows * PATCH_PX, : columns * PATCH_PX]
    return cv2.resize(whole_patches, (columns, rows), interpolation=cv2.INTER_AREA)


def _find_peak(first: Ortho, second: Ortho, corner: np.ndarray, radius_px: int) -> _Peak | None:
    """Seek the patch that starts at a [2] cell. None if it is not clearly inside the search, on the same deck."""
    end = corner + PATCH_PX
    patch = first.detail[first.region(corner, end)]
    window = second.detail[second.region(corner - radius_px, end + radius_px)]
    scores = cv2.matchTemplate(window, patch, cv2.TM_CCOEFF_NORMED)

    squared_offsets = (np.arange(len(scores)) / radius_px - 1) ** 2
    penalties = _DISTANCE_PENALTY * (squared_offsets[:, None] + squared_offsets)
    i, j = np.unravel_index((scores - penalties).argmax(), scores.shape)
    is_inside = 0 < i < 2 * radius_px and 0 < j < 2 * radius_px
    if scores[i, j] < _MIN_CORRELATION or not is_inside:
        return None

    centre = corner + PATCH_PX // 2
    in_first = first.pixel(centre)
    in_second = second.pixel(centre)
    height_gap_m = abs(first.heights[in_first] - second.heights[in_second])
    if not (first.seen[in_first] and second.seen[in_second] and height_gap_m < _MAX_HEIGHT_GAP_M):
        return None
    return _Peak(
        centre_px=centre,
        height_m=first.heights[in_first],
        shift_px=(int(i) - radius_px, int(j) - radius_px),
        quadratic=_QUADRATIC_FROM_SCORES @ scores[i - 1 : i + 2, j - 1 : j + 2].ravel(),
    )


def _refine_peaks(peaks: list[_Peak], per_metre: int) -> Matches:
    """Place each peak to a fraction of a pixel, and take its information from its height and its sharpness."""
    correlations, dx, dy, dxx, dyy, dxy = np.array([peak.quadratic for peak in peaks]).T
    gradients = np.stack([dx, dy], 1)
    hessians = np.stack([dxx, dxy, dxy, dyy], 1).reshape(-1, 2, 2)
    curvatures, axes = np.linalg.eigh(-hessians)  # [N,2] with the greater last, and [N,2,2] with an axis in each column

    gradients_on_axes = np.einsum("nij,ni->nj", axes, gradients)
    steps_on_axes = np.clip(gradients_on_axes / np.maximum(curvatures, _MIN_CURVATURE), -1, 1)
    shifts_px = np.array([peak.shift_px for peak in peaks]) + np.einsum("nij,nj->ni", axes, steps_on_axes)

    information_on_axes = per_metre**2 / _peak_variances(correlations, curvatures)
    information = np.einsum("nik,nk,njk->nij", axes, information_on_axes, axes)

    centres_px = np.array([peak.centre_px for peak in peaks])
    return Matches(
        points=np.c_[centres_px / per_metre, [peak.height_m for peak in peaks]],
        shifts=shifts_px / per_metre,
        information=information + _MIN_INFORMATION * np.eye(2),
    )


def _peak_variances(correlations: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
    """[N,2] square pixels along each axis of [N] peaks, from their [N,2] curvatures with the greater last."""
    greater = curvatures[:, 1:]
    from_texture = np.maximum(curvatures - _RIDGE_CURVATURE_SHARE * greater - _NOISE_CURVATURE, 0)
    noise = _PERFECT_CORRELATION - np.minimum(correlations, 1)
    return noise[:, None] / (_CURVATURE_TO_INFORMATION * from_texture + _TINY_CURVATURE) + _MIN_SIGMA_PX**2
