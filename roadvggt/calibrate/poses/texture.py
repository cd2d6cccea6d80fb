"""The texture of one pass over a place, seen from above and filtered so that what does not repeat stands out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft

from roadvggt.calibrate.poses.ortho import Ortho
from roadvggt.core.classes import CARRIAGEWAY, ROAD, SIDEWALK

PER_METRE = 10
"""Pixels. Paint still shows at this scale, and two passes' small distortions do not."""

PAVED = (*CARRIAGEWAY, SIDEWALK)
"""The classes that have one height and look alike on two drives, as grass and kerbs do not."""
_BARE_KERNEL = np.ones((7, 7), np.uint8)
"""Bare road keeps 30 cm from any other class, since paint is blurred beyond its label."""

_CONTRAST_SIGMAS_PX = (5, 8)
"""Contrast is evened out over about a metre, before lines are damped and again after."""
_NOISE_CONTRAST = 0.004
"""In log brightness. Less than this is rounding, and is not raised to the level of texture."""
_SPECTRUM_SIGMA = 0.004
"""Cycles a pixel over which power is averaged, so that only what repeats for many metres counts as a peak."""
_SPECTRUM_RINGS = 100
"""For each cycle a pixel."""
_TINY = 1e-9


class Sighting(NamedTuple):
    """The ground as one view or one map shows it, at the centres of cells of `PER_METRE`."""

    points: np.ndarray
    """[N,3] metres."""
    colors: np.ndarray
    """[N,3] from 0 to 1."""
    labels: np.ndarray
    """[N] class ids."""
    weights: np.ndarray
    """[N] beside other sightings of the same cell."""

    @property
    def cells(self) -> np.ndarray:
        """[N,2] numbers in the world's grid."""
        return np.floor(self.points[:, :2] * PER_METRE).astype(int)

    def where(self, keep: np.ndarray) -> "Sighting":
        """The points that an [N] mask keeps."""
        return Sighting._make(field[keep] for field in self)

    def paving(self) -> "Sighting":
        return self.where(np.isin(self.labels, PAVED))

    def bare_road(self) -> "Sighting":
        """Without paint, manholes and sidewalks, which a builder may lay alike on every floor."""
        if not len(self.labels):
            return self
        pixels = self.cells - self.cells.min(0)
        is_other = np.zeros(pixels.max(0) + 1, np.uint8)
        is_other[tuple(pixels.T)] = self.labels != ROAD
        return self.where(cv2.dilate(is_other, _BARE_KERNEL)[tuple(pixels.T)] == 0)


def draw_texture(sightings: Sequence[Sighting], low: np.ndarray, high: np.ndarray) -> Ortho:
    """The cells from [2] `low` up to [2] `high`. Where they were seen, their detail has a variance of about 1.

    Each square metre then has the same say, be it paint or plain asphalt, and lines and stripes have less.
    """
    blend = _blend(sightings, low, high)
    first_sigma_px, second_sigma_px = _CONTRAST_SIGMAS_PX
    even = _even_contrast(blend.detail, blend.seen, first_sigma_px)
    damped = _damp_repeats(even) * blend.seen
    return replace(blend, detail=_even_contrast(damped, blend.seen, second_sigma_px))


def _blend(sightings: Sequence[Sighting], low: np.ndarray, high: np.ndarray) -> Ortho:
    """The weighted mean of their details, between two [2] cells. Each is filtered by itself, so no seam shows."""
    details, heights, total_weights = np.zeros((3, *(high - low)), np.float32)
    for whole in sightings:
        is_inside = (whole.cells >= low) & (whole.cells < high)
        sighting = whole.where(is_inside[:, 0] & is_inside[:, 1])
        cells = sighting.cells
        if not len(cells):
            continue
        corner = cells.min(0)
        shape = tuple(cells.max(0) + 1 - corner)
        ortho = Ortho.of_cells(cells, sighting.colors, sighting.points[:, 2], corner=corner, shape=shape)
        pixels = tuple((cells - low).T)
        details[pixels] += sighting.weights * ortho.detail[tuple((cells - corner).T)]
        heights[pixels] += sighting.weights * sighting.points[:, 2]
        total_weights[pixels] += sighting.weights
    is_seen = total_weights > 0
    divisor = np.where(is_seen, total_weights, 1)
    return Ortho(corner=low, detail=details / divisor, seen=is_seen.astype(np.float32), heights=heights / divisor)


def _even_contrast(detail: np.ndarray, seen: np.ndarray, sigma_px: float) -> np.ndarray:
    """[X,Y] detail, divided by its RMS nearby. It must be 0 wherever the [X,Y] `seen` is."""
    energy = cv2.GaussianBlur(detail**2, (0, 0), sigma_px)
    cover = cv2.GaussianBlur(seen, (0, 0), sigma_px)
    return detail / np.sqrt(energy / (cover + _TINY) + _NOISE_CONTRAST**2)


def _damp_repeats(detail: np.ndarray) -> np.ndarray:
    """[X,Y] detail whose spectrum has its peaks cut down to the usual power at their wavelength.

    Lines, dashes and zebras are such peaks. Stains, cracks, arrows and the ends of lines are spread all over it.
    """
    rows, columns = (fft.next_fast_len(side) for side in detail.shape)
    spectrum = fft.fftshift(fft.fft2(detail, (rows, columns)))
    power = cv2.GaussianBlur(
        np.abs(spectrum) ** 2, (0, 0), sigmaX=_SPECTRUM_SIGMA * columns, sigmaY=_SPECTRUM_SIGMA * rows
    )
    log_power = np.log(power + _TINY)

    frequencies = fft.fftshift(np.hypot(fft.fftfreq(rows)[:, None], fft.fftfreq(columns)))
    rings = (_SPECTRUM_RINGS * frequencies).astype(int)
    usual = np.bincount(rings.ravel(), log_power.ravel()) / np.maximum(np.bincount(rings.ravel()), 1)
    excess = np.maximum(log_power - usual[rings].astype(np.float32), 0)

    damped = fft.ifft2(fft.ifftshift(spectrum * np.exp(-excess / 2))).real
    return damped[: detail.shape[0], : detail.shape[1]]
