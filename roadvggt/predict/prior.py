"""The Gaussian that geometry alone gives for each sample of the ground."""

from typing import NamedTuple

import cv2
import numpy as np

from roadvggt.calibrate.exposure.consensus import ViewCorrection
from roadvggt.calibrate.exposure.observations import DARK, unclipped
from roadvggt.core.columns import COLOR, COLUMNS, COVER, FLAT_SCALE, MEAN, OPACITY, ORIENTATION, SCALE, TRUST
from roadvggt.geometry.sampling import Samples

RINGS = {10.0: 60, 14.0: 40, 25.0: 20}
"""Samples per metre, up to each distance from the camera. Each divides the default 5 cm cell evenly."""
_SHARP_AREA_M2 = 0.01**2
_NEARNESS = 2.5
_DETAIL_CELL_M = 0.05


class Prior(NamedTuple):
    values: np.ndarray
    logits: np.ndarray
    labels: np.ndarray
    places: np.ndarray

    def detail(self) -> np.ndarray:
        """Each sample's log brightness, less that of the ground just around it."""
        x, y = ((self.values[:, k] - np.floor(self.values[:, k].min())) / np.float32(_DETAIL_CELL_M) for k in (0, 1))
        shape = int(x.max()) + 1, int(y.max()) + 1
        at = x.astype(int) * shape[1] + y.astype(int)
        grey = np.log(np.maximum(self.values[:, COLOR].mean(1), 0) + np.float32(DARK))
        total, count = (np.bincount(at, w, shape[0] * shape[1]).astype(np.float32).reshape(shape) for w in (grey, None))
        mean, seen = (
            cv2.GaussianBlur(image, (5, 5), 1).take(at)
            for image in (total / np.maximum(count, 1), np.minimum(count, 1))
        )
        return np.clip(grey - mean / seen, -0.3, 0.3)


def make_prior(samples: Samples, labels: np.ndarray, verdict: ViewCorrection | None, flat: bool) -> Prior:
    """Lying on the ground, as large as the lattice's spacing, and most trusted where pixels are small and central."""
    values = np.zeros((len(samples), COLUMNS), np.float32, order="F")
    values[:, MEAN], values[:, COLOR], values[:, OPACITY] = samples.points, samples.colors, 0.99
    values[:, FLAT_SCALE if flat else SCALE] = COVER * samples.spacings[:, None]
    east, north = samples.slopes.T
    length = -np.sqrt(1 + east * east + north * north)
    values[:, ORIENTATION].T[:3] = east / length, north / length, np.ones_like(east)
    # Weight is per square metre, so that it does not jump where the spacing does.
    weights = (samples.spacings * samples.fades) ** 2 * unclipped(samples.colors)
    logits = np.log(weights) - _NEARNESS * np.log(samples.areas + np.float32(_SHARP_AREA_M2))
    if verdict is not None and len(samples):
        layers = verdict.at(samples.points)
        values[:, COLOR] = (samples.colors + np.float32(DARK)) * np.exp(layers[:3].T) - np.float32(DARK)
        values[:, TRUST] = layers[4:].T
        logits += layers[3]
    return Prior(values, logits, labels, samples.places)
