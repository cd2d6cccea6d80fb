"""What the other views say of each view: its remaining cast, its passing shadows, and how far to trust a spot."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import torch

from roadvggt.calibrate.exposure.gains import Exposure
from roadvggt.calibrate.exposure.observations import PER_METRE, Observations, ObservationTiles, unclipped
from roadvggt.core.grid import runs_of
from roadvggt.core.least_squares import cauchy_weights
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.spill import Spilled

_CAST_SIGMA_M = 1.0
_OUTLIER = 0.14  # in log brightness
_MAX_PENALTY = 7.0


@dataclass(frozen=True, eq=False)
class ViewCorrection:
    """One view's corrections, as a raster on the ground."""

    corner: np.ndarray
    layers: torch.Tensor
    """[7, x, y]: three log gains, a logit, and the spot's views, best footprint and disagreement."""

    def at(self, points: np.ndarray) -> np.ndarray:
        """[7,N]."""
        size = np.array(self.layers.shape[1:])
        grid = (points[:, 1::-1] - self.corner[::-1].astype(np.float32)) * np.float32(2 * PER_METRE / size[::-1]) - 1
        found = torch.grid_sampler(self.layers[None], torch.from_numpy(grid)[None, None], 0, 1, False)
        return found[0, :, 0].numpy()


def _spread(values: np.ndarray, weights: np.ndarray, sigma_px: float, floor: float) -> np.ndarray:
    """A weighted local mean of [x,y,K] values, which sinks to 0 where the weights are under `floor`."""
    total = cv2.GaussianBlur(weights, (0, 0), sigma_px) + floor
    return cv2.GaussianBlur(values * weights[..., None], (0, 0), sigma_px).reshape(values.shape) / total[..., None]


def _weighted_median(sightings: Observations, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    order = np.argsort(sightings.spots * 16.0 + values)  # log brightness spans less than 16
    totals = np.bincount(sightings.spots, weights)
    middles = np.cumsum(weights[order], dtype=float).searchsorted(np.cumsum(totals) - totals / 2)
    return values[order[np.minimum(middles, len(order) - 1)]][sightings.spots]


def _judged(exposure: Exposure, sightings: Observations) -> dict[int, np.ndarray]:
    """Each view's rows of: cell (2), field's gains (3), cast (3), trust (3), error, and how well it fits."""
    samples, fields = sightings.samples, exposure.fields(sightings)
    logs = sightings.log_colors() + exposure.gains[sightings.views].astype(np.float32) + fields
    grey = logs.mean(1)
    # Near views count for only a little more here, or the nearest would always be right.
    votes = samples.fades * unclipped(samples.colors) * samples.areas**-0.25
    errors = grey - _weighted_median(sightings, grey, votes)
    fits = samples.fades * cauchy_weights(errors, _OUTLIER) ** 2
    weights = samples.fades * fits * unclipped(samples.colors) / (samples.areas + 4e-4)
    casts = [sightings.mean(channel, weights) - channel for channel in logs.T]
    views, best = np.bincount(sightings.spots), np.full(sightings.spots.max() + 1, np.inf, np.float32)
    np.minimum.at(best, sightings.spots, samples.areas)
    footprints = np.sqrt(best) / 2  # sightings come from photos of half the size
    trust = [views[sightings.spots], footprints[sightings.spots], np.sqrt(sightings.mean(errors**2, votes))]
    cells = np.floor(samples.points[:, :2] * PER_METRE)
    table = np.stack([*cells.T, *fields.T, *casts, *trust, errors, fits], 1, dtype=np.float32)
    return {int(sightings.views[run[0]]): table[run] for run in runs_of(sightings.views)}


class Consensus:
    def __init__(self, squares: ObservationTiles, exposure: Exposure, runtime: Runtime, *, correct: bool) -> None:
        """Without `correct`, verdicts hold only the cameras' gain fields and the trust."""
        self._tables, self._correct, store = defaultdict[int, list[Spilled]](list), correct, runtime.spill_store()
        for square in squares.each(partial(_judged, exposure)):
            for view, table in square.items():
                self._tables[view].append(store.put(table))

    def correction(self, view: int) -> ViewCorrection | None:
        if view not in self._tables:
            return None
        table = np.concatenate([part() for part in self._tables[view]])
        cells, (fields, casts, trust) = table[:, :2].astype(int), np.split(table[:, 2:11], 3, 1)
        errors, fits = table[:, 11:].T
        corner = cells.min(0) - 4
        shape = tuple(cells.max(0) - corner + 5)

        def raster(values: np.ndarray) -> np.ndarray:
            image = np.zeros(shape + values.shape[1:], np.float32)
            image[tuple((cells - corner).T)] = values
            return image

        seen = raster(np.ones(len(cells)))
        gains = _spread(raster(fields), seen, 1, 1e-6)
        trust = raster(trust)
        trust = np.where(seen[..., None] > 0, trust, _spread(trust, seen, 1, 1e-6))
        penalty = np.zeros(shape, np.float32)
        if self._correct:
            gains += _spread(raster(casts), raster(fits), _CAST_SIGMA_M * PER_METRE, 1e-3)
            # A median over neighbours spares paint, which far views blur. Growing the rest takes in a shadow's rim.
            errors = np.abs(cv2.medianBlur(raster(errors), 3))
            penalty = np.minimum((cv2.dilate(errors, np.ones((3, 3), np.uint8)) / _OUTLIER) ** 2, _MAX_PENALTY)
            penalty = np.asarray(cv2.GaussianBlur(penalty, (0, 0), 0.7), np.float32)
        layers = np.concatenate([gains, -penalty[..., None], trust], 2, dtype=np.float32)
        return ViewCorrection(corner / PER_METRE, torch.from_numpy(layers).permute(2, 0, 1).contiguous())
