"""Disputed spots: the places on the carriageway where the views that saw them disagree most."""

from typing import NamedTuple

import numpy as np

from roadvggt.core.classes import CARRIAGEWAY
from roadvggt.core.columns import DISAGREEMENT, MEAN
from roadvggt.core.grid import cell_keys
from roadvggt.fusion.rows import Rows
from roadvggt.fusion.surface import Surface

_SPOT_COUNT = 30
"""A list that one can step through in a sitting."""
_SQUARE_M = 1.0
"""Disagreement is averaged over squares of this side, so that no single Gaussian makes a spot."""
_STRIDE = 4
"""A square's mean needs only a sample, so one Gaussian in this many is used."""
_MIN_FILL = 0.25
"""A square counts as holding at least this share of the fullest one's Gaussians, so that a sliver scores low."""
_MIN_SPACING_M = 4.0
"""Between spots, so that one large flaw does not fill the list."""


class _Squares(NamedTuple):
    """Squares of carriageway."""

    points: np.ndarray
    """[N,3] local metres: the position of one Gaussian in each."""
    summed_disagreement: np.ndarray
    """[N]."""
    gaussian_counts: np.ndarray
    """[N]."""


def find_disputed_spots(surface: Surface) -> np.ndarray:
    """[N,3] points relative to the surface's origin, worst first."""
    blocks = list(surface.each(_carriageway_squares))
    if not blocks:
        return np.empty((0, 3))
    points = np.concatenate([block.points for block in blocks], dtype=float)
    sums = np.concatenate([block.summed_disagreement for block in blocks])
    counts = np.concatenate([block.gaussian_counts for block in blocks])
    scores = sums / np.maximum(counts, counts.max(initial=1) * _MIN_FILL)

    spots: list[np.ndarray] = []
    while len(spots) < _SPOT_COUNT and scores.max(initial=0) > 0:
        worst = points[scores.argmax()]
        spots.append(worst)
        scores[np.linalg.norm(points - worst, axis=1) < _MIN_SPACING_M] = 0
    return np.reshape(spots, (-1, 3))


def _carriageway_squares(rows: Rows) -> _Squares:
    is_carriageway = np.isin(rows.labels.numpy(), CARRIAGEWAY)
    values = rows.values.numpy()[is_carriageway][::_STRIDE]
    keys = cell_keys(values[:, :2], _SQUARE_M)
    _, firsts, square_of_row, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    sums = np.bincount(square_of_row, weights=values[:, DISAGREEMENT])
    return _Squares(points=values[firsts, MEAN], summed_disagreement=sums, gaussian_counts=counts)
