"""A frame's ground returns averaged in cells, and what the cells that two frames share say of their heights and tilts.

Each frame has three unknowns, a plane that is added to its ground: a lift at the car, and a slope in x and in y.
"""

from typing import NamedTuple

import numpy as np

from roadvggt.core.grid import cell_keys, run_starts
from roadvggt.core.least_squares import fit_robustly
from roadvggt.core.poses import transform
from roadvggt.logs.log import Frame

_CELL_M = 0.5
"""Small enough for the road in it to be flat, and large enough for two sweeps' rings to meet in it."""
_NEAR_SIGMA_M = 0.008
"""Of the height of a flat cell beside the car."""
_SIGMA_PER_METRE = 0.0008
"""An error in a beam's angle grows with the range."""
_ROUGHNESS_FACTOR = 4
"""Times the variance of a cell's own returns, so that kerbs and grass count for little."""
_MIN_SHARED_CELLS = 20
"""With fewer, outliers cannot be told from a tilt."""
_INDEPENDENT_CELLS = 30
"""A sweep's errors are not independent, so a pair of frames counts as no more than this many cells."""
_TOLERANCES = (5, 3, 2, 2)
"""In standard deviations. They start wide, since at first the tilt between the frames is in the errors."""
_DAMPING = 1e-3
"""Lets a plane be fitted to cells that lie in one line."""


class GroundCells(NamedTuple):
    """The cells of the world's grid in which one frame has ground returns."""

    keys: np.ndarray
    """[N] in rising order."""
    points: np.ndarray
    """[N,3] the mean of each cell's returns, in the world."""
    variances: np.ndarray
    """[N] square metres, of each cell's height."""


class PairEquations(NamedTuple):
    """Normal equations in the three unknowns of one frame, and then the three of another."""

    normal: np.ndarray
    """[6,6]."""
    target: np.ndarray
    """[6]."""


def average_in_cells(frame: Frame, ego_points: np.ndarray) -> GroundCells:
    """The cells of a frame's [N,3] ground returns, which are given in its ego frame."""
    ego_points = ego_points.astype(float)
    points = transform(frame.world_from_ego, ego_points)
    keys = cell_keys(points[:, :2], _CELL_M)
    order = np.argsort(keys)
    starts = run_starts(keys[order])
    counts = np.diff(starts, append=len(keys))
    means = np.add.reduceat(points[order], starts) / counts[:, None]

    # In the ego frame, so that a hill does not count as roughness.
    heights = ego_points[order, 2]
    mean_heights = np.add.reduceat(heights, starts) / counts
    roughness = np.add.reduceat(heights**2, starts) / counts - mean_heights**2

    ranges_m = np.linalg.norm(means - frame.position, axis=1)
    variances = _NEAR_SIGMA_M**2 + (_SIGMA_PER_METRE * ranges_m) ** 2 + _ROUGHNESS_FACTOR * roughness
    return GroundCells(keys=keys[order[starts]], points=means, variances=variances)


def compare_cells(
    first: Frame, first_cells: GroundCells, second: Frame, second_cells: GroundCells
) -> PairEquations | None:
    """The equations that close the gaps between two frames' ground. None if they share too little of it."""
    _, in_first, in_second = np.intersect1d(
        first_cells.keys, second_cells.keys, assume_unique=True, return_indices=True
    )
    if len(in_first) < _MIN_SHARED_CELLS:
        return None
    points = first_cells.points[in_first]
    variances = first_cells.variances[in_first] + second_cells.variances[in_second]

    # The two means lie at different places in their cell, so the road's slope, which is the car's, is taken out.
    up = first.world_from_ego[:3, 2]
    gaps = (second_cells.points[in_second] - points) @ up / up[2]

    first_design = _plane_design(points, first)
    design = np.c_[first_design, -_plane_design(points, second)]
    weights = _inlier_weights(first_design, gaps, variances)
    independent_share = min(1, _INDEPENDENT_CELLS / len(gaps))
    weighted = design.T * weights * independent_share
    return PairEquations(normal=weighted @ design, target=weighted @ gaps)


def _plane_design(points: np.ndarray, frame: Frame) -> np.ndarray:
    """[N,3] how far [N,3] points rise with a frame's lift and its two slopes."""
    return np.c_[np.ones(len(points)), points[:, :2] - frame.position[:2]]


def _inlier_weights(design: np.ndarray, gaps: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """[N] inverse variances of [N] gaps, lowered for those off the plane that an [N,3] design fits to the rest."""
    sigmas = np.sqrt(variances)

    def fit_plane(weights: np.ndarray) -> np.ndarray:
        """[3] for [N] weights."""
        weighted = design.T * (weights / variances)
        return np.linalg.solve(weighted @ design + _DAMPING * np.eye(3), weighted @ gaps)

    def errors_of(plane: np.ndarray) -> np.ndarray:
        """[N] standard deviations from a [3] plane."""
        return (gaps - design @ plane) / sigmas

    first_errors = (gaps - np.median(gaps)) / sigmas
    return fit_robustly(fit_plane, errors_of, first_errors, _TOLERANCES).weights / variances
