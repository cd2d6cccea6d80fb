"""Comparing each observation with the others of its spot, once the gains are applied."""

from typing import NamedTuple

import numpy as np

from roadvggt.calibrate.exposure.gains import Exposure
from roadvggt.calibrate.exposure.observations import PER_METRE, Observations, unclipped
from roadvggt.core.classes import CARRIAGEWAY
from roadvggt.core.grid import runs_of
from roadvggt.core.least_squares import cauchy_weights

OUTLIER = 0.14
"""In log brightness. A view that is further from the others shows something else, such as a passing shadow."""
_VOTE_NEARNESS = 0.25
"""The power of a pixel's area by which a vote falls. It is low, or the nearest view would always be right."""
_SHARP_AREA_M2 = 3e-3
"""A view whose pixels cover less than 5 cm square is no better a guide to a spot's colour."""
_OUTER_QUANTILE = 0.2
"""From each end of a spot's views. It is the extreme of a few views, and is not one passing shadow among many."""
_BRIGHTNESS_SPAN = 16.0
"""More than log brightness spans, so that one sort key orders by spot and then by brightness."""
_PHOTO_SHRINK = 2
"""Observations come from photos of half the size."""


class Comparison(NamedTuple):
    """How observations stand to the others of their spots. Real numbers are float32."""

    cells: np.ndarray
    """[N,2] int32 numbers of each observation's cell in the world's grid."""
    field_log_gains: np.ndarray
    """[N,3] log gains of its camera's field."""
    casts: np.ndarray
    """[N,3] the further log gains that would give it its spot's colour."""
    brightness: np.ndarray
    """[N] its log brightness."""
    errors: np.ndarray
    """[N] that, less its spot's median."""
    spreads: np.ndarray
    """[N] the log brightness of its spot's brighter views, less that of its darker ones. NaN if few show it."""
    is_road: np.ndarray
    """[N] bool."""
    unclipped: np.ndarray
    """[N] weights that fall as its colour nears white-out."""
    agreement: np.ndarray
    """[N] from 0 to 1. It is low for an outlier, and at the edge of a view."""
    trust: np.ndarray
    """[N,3] of its spot, as `core.columns.TRUST` has it."""

    @classmethod
    def joined(cls, parts: list["Comparison"]) -> "Comparison":
        return cls._make(np.concatenate(field) for field in zip(*parts, strict=True))

    def take(self, rows: np.ndarray) -> "Comparison":
        """With these [K] rows."""
        return Comparison._make(field.take(rows, 0) for field in self)


def compare_views(exposure: Exposure, observations: Observations) -> dict[int, Comparison]:
    """The comparison of each view's part of one tile, by view number."""
    whole = _compare(exposure, observations)
    return {int(observations.views[rows[0]]): whole.take(rows) for rows in runs_of(observations.views)}


def _compare(exposure: Exposure, observations: Observations) -> Comparison:
    samples = observations.samples
    field_log_gains = exposure.field_log_gains(observations)
    picture_gains = exposure.log_gains[observations.views].astype(np.float32)
    log_colors = observations.log_colors() + picture_gains + field_log_gains
    brightness = log_colors.mean(1)
    unclipped_weights = unclipped(samples.colors)

    votes = samples.fades * unclipped_weights * samples.areas**-_VOTE_NEARNESS
    ranking = _Ranking(observations.spots, brightness)
    medians = ranking.quantiles(votes, 0.5)
    errors = brightness - medians
    agreement = samples.fades * cauchy_weights(errors, OUTLIER) ** 2  # squared, so that a shadow leaves no trace

    color_weights = samples.fades * agreement * unclipped_weights / (samples.areas + _SHARP_AREA_M2)
    casts = [observations.spot_means(channel, color_weights) - channel for channel in log_colors.T]
    return Comparison(
        cells=np.floor(samples.points[:, :2] * PER_METRE).astype(np.int32, order="C"),
        field_log_gains=field_log_gains,
        casts=np.stack(casts, 1, dtype=np.float32),
        brightness=brightness,
        errors=errors,
        spreads=_spreads(ranking, votes, is_exact=unclipped_weights == 1),
        is_road=np.isin(samples.labels, CARRIAGEWAY),
        unclipped=unclipped_weights,
        agreement=agreement,
        trust=_trust(observations, errors, votes),
    )


class _Ranking:
    """The observations of each spot, from dark to bright."""

    def __init__(self, spots: np.ndarray, brightness: np.ndarray) -> None:
        """For [N] spot numbers and [N] log brightnesses."""
        self.spots = spots
        self._order = np.argsort(spots * _BRIGHTNESS_SPAN + brightness)
        self._ranked = brightness[self._order]

    def quantiles(self, weights: np.ndarray, share: float) -> np.ndarray:
        """[N] for each row, the brightness under which this share of its spot's [N] weights lies."""
        running_weights = np.cumsum(weights[self._order], dtype=float)
        spot_weights = np.bincount(self.spots, weights)
        wanted_weights = np.cumsum(spot_weights) - (1 - share) * spot_weights
        ranks = np.minimum(running_weights.searchsorted(wanted_weights), len(weights) - 1)
        return self._ranked[ranks][self.spots]


def _spreads(ranking: _Ranking, votes: np.ndarray, is_exact: np.ndarray) -> np.ndarray:
    """[N] for each row, how far its spot's views differ, of those that an [N] mask marks. NaN with fewer than two."""
    weights = votes * is_exact
    spreads = ranking.quantiles(weights, 1 - _OUTER_QUANTILE) - ranking.quantiles(weights, _OUTER_QUANTILE)
    counts = np.bincount(ranking.spots, is_exact)[ranking.spots]
    return np.where(counts > 1, spreads, np.float32("nan"))


def _trust(observations: Observations, errors: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """[N,3] for each row, its spot's number of views, its sharpest footprint, and the RMS of its [N] errors."""
    spots = observations.spots
    view_counts = np.bincount(spots)
    smallest_areas = np.full(len(view_counts), np.inf, np.float32)
    np.minimum.at(smallest_areas, spots, observations.samples.areas)
    footprints_m = np.sqrt(smallest_areas) / _PHOTO_SHRINK
    disagreement = np.sqrt(observations.spot_means(errors**2, votes))
    return np.stack([view_counts[spots], footprints_m[spots], disagreement], 1, dtype=np.float32)
