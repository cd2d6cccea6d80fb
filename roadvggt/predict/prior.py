"""The prior: the Gaussian that geometry alone gives for each sample of the ground."""

from typing import NamedTuple

import cv2
import numpy as np

from roadvggt.calibrate.exposure import consensus
from roadvggt.calibrate.exposure.consensus import ViewCorrection
from roadvggt.calibrate.exposure.observations import DARK
from roadvggt.core.columns import COLOR, COLUMNS, COVER, FLAT_SCALE, MEAN, OPACITY, OPAQUE, ORIENTATION, SCALE, TRUST
from roadvggt.geometry.sampling import Samples

RINGS = {10.0: 60, 14.0: 40, 25.0: 20}
"""Samples per metre, up to each distance in metres from the camera. Each divides the default 5 cm cell evenly."""

_SHARP_AREA_M2 = 0.01**2
"""A pixel that covers less ground than this is finer than the lattice, and earns little more confidence."""
_AREA_EXPONENT = 2.5
"""Confidence falls with this power of a pixel's area, so that far views hardly blur what a near one shows."""

_DETAIL_CELL_M = 0.05
"""The lattice's widest spacing, so that each cell of seen ground holds a sample."""
_DETAIL_WINDOW_CELLS = 5
_DETAIL_SIGMA_CELLS = 1
"""The blur that gives the ground just around a sample."""
_MAX_DETAIL = 0.3
"""In log brightness. It bounds the halo that sharpening can put around paint."""
_SHARPENING = 0.4
"""The share of its detail that is added to a sample. It gives back what the mean over a cell and its views takes."""


class Prior(NamedTuple):
    """One view's dense Gaussians, one for each of its samples. The head's corrected ones have this form too."""

    values: np.ndarray
    """[N,COLUMNS] float32, as `core.columns` lays them out. They are stored by column."""
    logits: np.ndarray
    """[N] log confidence, which fusion weighs them by."""
    labels: np.ndarray
    """[N] uint8 map classes."""
    places: np.ndarray
    """[N,2] how far across and down the photo, from 0 to 1."""

    def detail(self) -> np.ndarray:
        """[N] each sample's log brightness, less that of the ground just around it."""
        x, y, _ = self.values[:, MEAN].T
        i = _detail_cells(x)
        j = _detail_cells(y)
        rows = i.max() + 1
        columns = j.max() + 1
        cells = i * columns + j
        brightness = np.log(np.maximum(self.values[:, COLOR].mean(1), 0) + np.float32(DARK))
        totals = np.bincount(cells, brightness, rows * columns).astype(np.float32).reshape(rows, columns)
        counts = np.bincount(cells, minlength=rows * columns).astype(np.float32).reshape(rows, columns)

        # Dividing by the blur of which cells are seen keeps the empty ones out of the mean.
        blurred_means = _blur(totals / np.maximum(counts, 1)).take(cells)
        blurred_seen = _blur(np.minimum(counts, 1)).take(cells)
        return np.clip(brightness - blurred_means / blurred_seen, -_MAX_DETAIL, _MAX_DETAIL)

    def sharpen(self) -> None:
        """Add a little detail to its colours, for where no head decides how much."""
        gains = np.exp(_SHARPENING * self.detail())
        self.values[:, COLOR] = (self.values[:, COLOR] + np.float32(DARK)) * gains[:, None] - np.float32(DARK)


def _detail_cells(along_m: np.ndarray) -> np.ndarray:
    """[N] the cells of [N] coordinates, counted from the whole metre below the least."""
    return ((along_m - np.floor(along_m.min())) / np.float32(_DETAIL_CELL_M)).astype(int)


def _blur(raster: np.ndarray) -> np.ndarray:
    """Of [X,Y] detail cells."""
    return cv2.GaussianBlur(raster, (_DETAIL_WINDOW_CELLS, _DETAIL_WINDOW_CELLS), _DETAIL_SIGMA_CELLS)


def make_prior(samples: Samples, labels: np.ndarray, correction: ViewCorrection | None, flat: bool) -> Prior:
    """Gaussians with [N] labels that lie on the ground, as large as the lattice's spacing.

    `correction` is what other views say of their colours and confidence. If `flat`, they have no thickness.
    """
    values = np.zeros((len(samples), COLUMNS), np.float32, order="F")
    values[:, MEAN] = samples.points
    values[:, COLOR] = samples.colors
    values[:, OPACITY] = OPAQUE
    values[:, FLAT_SCALE if flat else SCALE] = COVER * samples.spacings[:, None]
    _lay_on_slopes(values[:, ORIENTATION], samples.slopes)
    logits = _log_confidence(samples)
    if correction is not None and len(samples):
        layers = correction.at(samples.points)
        gains = np.exp(layers[consensus.LOG_GAINS].T)
        values[:, COLOR] = (samples.colors + np.float32(DARK)) * gains - np.float32(DARK)
        values[:, TRUST] = layers[consensus.TRUST].T
        logits += layers[consensus.LOGIT]
    return Prior(values, logits, labels, samples.places)


def _lay_on_slopes(orientations: np.ndarray, slopes: np.ndarray) -> None:
    """Fill [N,4] zeros with the orientations of [N,2] slopes: their normals, and no twist."""
    slope_x, slope_y = slopes.T
    minus_length = -np.sqrt(1 + slope_x * slope_x + slope_y * slope_y)
    normal_x, normal_y, double_cos, _ = orientations.T
    np.divide(slope_x, minus_length, out=normal_x)
    np.divide(slope_y, minus_length, out=normal_y)
    double_cos[:] = 1


def _log_confidence(samples: Samples) -> np.ndarray:
    """[N] highest where pixels are small, and away from any edge of the view."""
    # Weight is per square metre, so that it does not jump where the spacing does.
    weights = (samples.spacings * samples.fades) ** 2
    return np.log(weights) - _AREA_EXPONENT * np.log(samples.areas + np.float32(_SHARP_AREA_M2))
