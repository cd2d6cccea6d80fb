"""A gain for each picture and a smooth gain field for each camera, such that views of one spot agree.

The priors at no gain fix the drive's overall brightness and tint, so neither drifts along it.
"""

from dataclasses import dataclass
from functools import partial, reduce
from operator import add

import numpy as np
from scipy import sparse

from roadvggt.calibrate.exposure.observations import Observations, ObservationTiles, unclipped
from roadvggt.core.least_squares import cauchy_weights, solve_normal

_KNOTS = (9, 7)
_MAX_ROWS_PER_VIEW = 400
_GAIN_PRIOR, _FIELD_PRIOR, _FIELD_SMOOTHNESS = 0.3, 0.3, 3.0


def _design(sightings: Observations, cameras: np.ndarray) -> sparse.csr_matrix:
    """Each row's log gain as a sum of unknowns: its picture's, and four knots of its camera's field."""
    views, at = sightings.views, sightings.samples.places * (np.array(_KNOTS) - 1)
    knot = at.astype(int)
    first = len(cameras) + cameras[views] * np.prod(_KNOTS) + knot[:, 0] * _KNOTS[1] + knot[:, 1]
    u, v = (at - knot).T
    entries = np.stack([np.ones_like(u), (1 - u) * (1 - v), (1 - u) * v, u * (1 - v), u * v], 1)
    columns = np.c_[views, first[:, None] + [0, 1, _KNOTS[1], _KNOTS[1] + 1]]
    shape = (len(views), len(cameras) + (cameras.max() + 1) * np.prod(_KNOTS))
    return sparse.csr_matrix((entries.ravel(), columns.ravel(), 5 * np.arange(len(views) + 1)), shape)


def _prior(cameras: np.ndarray) -> sparse.spmatrix:
    across, down = (np.diff(np.eye(n), axis=0).T @ np.diff(np.eye(n), axis=0) for n in _KNOTS)
    field = _FIELD_SMOOTHNESS * sparse.kronsum(down, across) + _FIELD_PRIOR * sparse.identity(np.prod(_KNOTS))
    return sparse.block_diag([_GAIN_PRIOR * sparse.identity(len(cameras)), *[field] * (cameras.max() + 1)])


@dataclass(frozen=True, eq=False)
class Exposure:
    cameras: np.ndarray
    """The number of each view's camera."""
    solution: np.ndarray
    """[unknowns,3] log gains to add: the pictures', and then the knots of each camera's field."""

    @classmethod
    def neutral(cls, cameras: np.ndarray) -> "Exposure":
        return cls(cameras, np.zeros((len(cameras) + (cameras.max() + 1) * np.prod(_KNOTS), 3)))

    @property
    def gains(self) -> np.ndarray:
        return self.solution[: len(self.cameras)]

    def fields(self, sightings: Observations) -> np.ndarray:
        """[rows,3]: the log gains of the cameras' fields."""
        return (_design(sightings, self.cameras) @ self.solution - self.gains[sightings.views]).astype(np.float32)

    def _equations(self, stride: int, tolerance: float, square: Observations) -> tuple[sparse.spmatrix, np.ndarray]:
        """Normal equations. Rows that stray from their spot by more than the tolerance count for less."""
        sightings = square.thinned(stride)
        design, logs, samples = _design(sightings, self.cameras), sightings.log_colors(), sightings.samples
        weights, grey = np.sqrt(samples.fades) * unclipped(samples.colors) ** 2, (logs + design @ self.solution).mean(1)
        weights = weights * cauchy_weights(grey - sightings.mean(grey, weights), tolerance)
        # Each spot's true colour is its weighted mean, and is eliminated.
        spots = sparse.csr_matrix((np.ones(len(logs)), (sightings.spots, np.arange(len(logs)))))
        averaging = sparse.diags(1 / (spots @ weights + 1e-9)) @ spots @ sparse.diags(weights)
        weighted = design.T @ sparse.diags(weights)
        normal = weighted @ design - (weighted @ spots.T) @ (averaging @ design)
        return normal, weighted @ (spots.T @ (averaging @ logs) - logs)

    def solved(self, squares: ObservationTiles) -> "Exposure":
        exposure, stride = self, max(1, squares.size // (_MAX_ROWS_PER_VIEW * len(self.cameras)))
        for tolerance in (np.inf, 0.1, 0.05):
            normals, target = [_prior(self.cameras)], np.zeros_like(self.solution)
            for normal, own in squares.each(partial(exposure._equations, stride, tolerance)):
                normals, target = [*normals, normal], target + own
                while len(normals) > 1 and normals[-2].nnz < 2 * normals[-1].nnz:  # so each is added only log n times
                    normals[-2:] = [normals[-2] + normals[-1]]
            exposure = Exposure(self.cameras, solve_normal(reduce(add, normals), target))
        return exposure
