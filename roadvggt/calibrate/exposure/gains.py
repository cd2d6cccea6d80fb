"""Exposure: a gain for each picture and a smooth gain field for each camera, such that views of one spot agree.

A gain field undoes vignetting, and the pool of the car's own headlights. It is bilinear between a grid of knots over
the camera's picture. The unknowns are log gains: each picture's, and then each camera's knots. Their priors at no gain
fix the drive's overall brightness and tint, so neither drifts along it.
"""

from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np
from scipy import sparse

from roadvggt.calibrate.exposure.observations import Observations, ObservationTiles, unclipped
from roadvggt.core.least_squares import cauchy_weights, solve_normal

# Enough knots for a headlight's pool, and too few to take up what is on the ground.
_KNOTS_ACROSS = 13
_KNOTS_DOWN = 13
_KNOTS = _KNOTS_ACROSS * _KNOTS_DOWN
_CORNER_OFFSETS = (0, 1, _KNOTS_DOWN, _KNOTS_DOWN + 1)
"""From a knot to itself and to those below it, right of it, and both. Knots are numbered down each column."""

# The priors' weights, where one clear observation has a weight of 1.
_BRIGHTNESS_PRIOR = 6.0
_TINT_PRIOR = 500.0
"""A picture's priors are strong, as a gain that changes up the picture looks the same as one that drifts along the
drive, and is likelier. Each round centres them on the last, so what differs from one picture to the next gets through.
"""
_FIELD_PRIOR = 0.3
_FIELD_SMOOTHNESS = 3.0
"""Between neighbouring knots. It carries a field on to where the picture shows no ground."""
_FIELD_STIFFNESS = 12.0
"""Against bends from knot to knot, which noise would put where a picture shows little ground."""
_AMPLE_VIEWS = 10
"""A camera with fewer gets a much stiffer field, as so few views cannot tell a field from the sheen on the road.
It also has less say in the tint of the whole map.
"""

_ROWS_PER_VIEW = 400
"""Plenty for one gain, so spots are thinned to about this many."""
_ROWS_PER_CAMERA = 100 * _KNOTS
"""A short drive keeps more, for its fields."""
_TOLERANCES = (np.inf, 0.1, 0.05)
"""In log brightness. The first round trusts everything, since no outlier shows until the gains are roughly known."""
_NEARNESS = 0.7
"""The power of a pixel's area by which weight falls. The lowest rows show little ground, and make most of the map."""
_TINY_WEIGHT = 1e-9


class _NormalEquations(NamedTuple):
    normal: sparse.spmatrix
    """[U,U], which the three channels share."""
    target: np.ndarray
    """[U,3]."""


@dataclass(frozen=True, eq=False)
class Exposure:
    """The log gains of a drive's pictures and of its cameras' fields. They are added to log colours."""

    cameras: np.ndarray
    """[views] the number of each view's camera."""
    solution: np.ndarray
    """[U,3] the unknowns, for red, green and blue."""

    @classmethod
    def neutral(cls, cameras: np.ndarray) -> "Exposure":
        """With no gain, for [views] camera numbers."""
        return cls(cameras, np.zeros((_count_unknowns(cameras), 3)))

    @property
    def log_gains(self) -> np.ndarray:
        """[views,3] each picture's log gains."""
        return self.solution[: len(self.cameras)]

    def field_log_gains(self, observations: Observations) -> np.ndarray:
        """[N,3] float32 log gains of the cameras' fields, where each observation lies in its picture."""
        whole_gains = _design(observations, self.cameras) @ self.solution
        return (whole_gains - self.log_gains[observations.views]).astype(np.float32)

    def solved(self, tiles: ObservationTiles) -> "Exposure":
        """Fitted to a drive's observations. The tiles are streamed once for each round of reweighting."""
        wanted_rows = max(_ROWS_PER_VIEW * len(self.cameras), _ROWS_PER_CAMERA * (self.cameras.max() + 1))
        stride = max(1, tiles.size // wanted_rows)
        brightness_prior = _prior(self.cameras, _BRIGHTNESS_PRIOR)
        tint_prior = _prior(self.cameras, _TINT_PRIOR)
        exposure = self
        for tolerance in _TOLERANCES:
            partial_sums: list[sparse.spmatrix] = []
            target = exposure._pull_of_pictures()
            for equations in tiles.each(partial(_tile_equations, exposure, stride=stride, tolerance=tolerance)):
                _add_pairwise(partial_sums, equations.normal)
                target += equations.target
            normal = reduce(add, partial_sums)
            grey_target = target.mean(1, keepdims=True)
            brightness = solve_normal(normal + brightness_prior, grey_target)
            tint = solve_normal(normal + tint_prior, target - grey_target)
            exposure = Exposure(self.cameras, brightness + tint)
        return exposure

    def _pull_of_pictures(self) -> np.ndarray:
        """[U,3] the target of priors that are centred on the pictures' present gains."""
        brightness = self.log_gains.mean(1, keepdims=True)
        pull = np.zeros_like(self.solution)
        pull[: len(self.cameras)] = _BRIGHTNESS_PRIOR * brightness + _TINT_PRIOR * (self.log_gains - brightness)
        return pull


def _count_unknowns(cameras: np.ndarray) -> int:
    """For [views] camera numbers."""
    return len(cameras) + (cameras.max() + 1) * _KNOTS


def _design(observations: Observations, cameras: np.ndarray) -> sparse.csr_matrix:
    """[N,U] each observation's log gain as a sum of unknowns: its picture's, and four knots of its camera's field."""
    views = observations.views
    in_knots = observations.samples.places * np.array([_KNOTS_ACROSS - 1, _KNOTS_DOWN - 1])
    top_left = in_knots.astype(int)
    u, v = (in_knots - top_left).T
    entries = np.stack([np.ones_like(u), (1 - u) * (1 - v), (1 - u) * v, u * (1 - v), u * v], 1)

    field_starts = len(cameras) + cameras[views] * _KNOTS
    top_left_columns = field_starts + top_left[:, 0] * _KNOTS_DOWN + top_left[:, 1]
    columns = np.c_[views, top_left_columns[:, None] + _CORNER_OFFSETS]
    row_starts = entries.shape[1] * np.arange(len(views) + 1)
    return sparse.csr_matrix((entries.ravel(), columns.ravel(), row_starts), (len(views), _count_unknowns(cameras)))


def _prior(cameras: np.ndarray, picture_weight: float) -> sparse.spmatrix:
    """[U,U] information about no gain and smooth fields, for [views] camera numbers."""
    roughness = sparse.kronsum(_chain_roughness(_KNOTS_DOWN), _chain_roughness(_KNOTS_ACROSS))
    size = _FIELD_PRIOR * sparse.identity(_KNOTS)
    view_counts = np.bincount(cameras)
    scarcities = np.maximum(_AMPLE_VIEWS / view_counts, 1)
    says = view_counts / view_counts.max() / scarcities
    of_fields = [scarcity**3 * roughness + say * size for scarcity, say in zip(scarcities, says, strict=True)]
    of_pictures = picture_weight * sparse.identity(len(cameras))
    return sparse.block_diag([of_pictures, *of_fields])


def _chain_roughness(length: int) -> np.ndarray:
    """[length,length] the quadratic form that weighs the slopes and the bends in a row of knots."""
    slopes = np.diff(np.eye(length), axis=0)
    bends = np.diff(slopes, axis=0)
    return _FIELD_SMOOTHNESS * slopes.T @ slopes + _FIELD_STIFFNESS * bends.T @ bends


def _tile_equations(current: Exposure, tile: Observations, *, stride: int, tolerance: float) -> _NormalEquations:
    """From one spot in `stride`. What strays from its spot under the current gains counts for less."""
    observations = tile.thinned(stride)
    samples = observations.samples
    design = _design(observations, current.cameras)
    log_colors = observations.log_colors()

    nearness = (np.median(samples.areas) / samples.areas) ** _NEARNESS
    weights = np.sqrt(samples.fades) * unclipped(samples.colors) ** 2 * nearness
    brightness = (log_colors + design @ current.solution).mean(1)
    errors = brightness - observations.spot_means(brightness, weights)
    weights = weights * cauchy_weights(errors, tolerance)

    # Each spot's true colour is the weighted mean of its observations, and is eliminated (a Schur complement).
    count = len(samples)
    sum_by_spot = sparse.csr_matrix((np.ones(count), (observations.spots, np.arange(count))))  # [spots,N]
    spot_weights = sum_by_spot @ weights + _TINY_WEIGHT
    mean_by_spot = sparse.diags(1 / spot_weights) @ sum_by_spot @ sparse.diags(weights)
    weighted = design.T @ sparse.diags(weights)
    normal = weighted @ design - (weighted @ sum_by_spot.T) @ (mean_by_spot @ design)
    spot_colors = sum_by_spot.T @ (mean_by_spot @ log_colors)
    return _NormalEquations(normal=normal, target=weighted @ (spot_colors - log_colors))


def _add_pairwise(partial_sums: list[sparse.spmatrix], matrix: sparse.spmatrix) -> None:
    """Add a matrix to a stack of sums, in which only those of like size are joined.

    Adding sparse matrices copies both, so the time of one running sum would be quadratic in a drive's length.
    """
    while partial_sums and partial_sums[-1].nnz < 2 * matrix.nnz:
        matrix = partial_sums.pop() + matrix
    partial_sums.append(matrix)
