"""Solving for the motions of views that make their matches agree, by robust sparse least squares.

A match says that two views put one patch of ground at different places. Moving a view slides its patch over the ground,
so each match gives two linear equations, in x and y, in the motions of its two views.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from roadvggt.calibrate.poses.matches import MIN_MATCHES, enough_agree
from roadvggt.calibrate.poses.overlaps import Overlaps
from roadvggt.calibrate.poses.unknowns import MOTION_SIZE, Unknowns
from roadvggt.core.least_squares import cauchy_cost, fit_robustly, solve_normal

_TOLERANCES = (30, 15, 8, 4, 3, 2, 2)
"""In standard deviations. They start wide, since at first even a true match is as far off as the poses are."""
_MAX_AGREEING_ERROR = 2
"""In standard deviations."""

# Equations are kept as one augmented matrix, so that a single product gives both sides of the normal equations.
_PAIR_SIZE = 2 * MOTION_SIZE
_COEFFICIENTS = slice(0, _PAIR_SIZE)
"""The columns for the first view's motion and then the second's."""
_MEASURED = _PAIR_SIZE
"""The column of the measured shift."""
_COLUMNS = _PAIR_SIZE + 1


class MotionFit(NamedTuple):
    """A solution, with what it leaves unexplained."""

    solution: np.ndarray
    """[U]."""
    cost: float
    """Squared standard deviations, summed over the matches and the prior."""


def solve_motions(
    overlaps: Overlaps, unknowns: Unknowns, *, prior: sparse.spmatrix, start: np.ndarray
) -> np.ndarray | None:
    """[U] values of the unknowns that the matches ask for, or None if too few of them agree on any.

    `prior` is the unknowns' [U,U] information about 0. The views were matched with the unknowns at [U] `start`.
    """
    fit = fit_motions(overlaps, unknowns, prior=prior, start=start)
    return None if fit is None else fit.solution


def fit_motions(
    overlaps: Overlaps, unknowns: Unknowns, *, prior: sparse.spmatrix, start: np.ndarray
) -> MotionFit | None:
    """As `solve_motions`, with the cost by which two priors can be compared."""
    if len(overlaps.matches) < MIN_MATCHES:
        return None
    equations = _whitened_equations(overlaps)
    to_motions = unknowns.to_motions
    size = to_motions.shape[0]
    # [P,12] where each pair's two motions stand among those of all views.
    pair_indices = (MOTION_SIZE * overlaps.pairs[..., None] + np.arange(MOTION_SIZE)).reshape(-1, _PAIR_SIZE)
    block_rows = pair_indices.repeat(_PAIR_SIZE, 1).ravel()
    block_columns = np.tile(pair_indices, _PAIR_SIZE).ravel()

    def solve_step(weights: np.ndarray) -> np.ndarray:
        """[U] change in the unknowns, for [N] weights of the matches."""
        blocks = _gram_matrices(equations, weights, overlaps.counts)
        entries = blocks[:, _COEFFICIENTS, _COEFFICIENTS].ravel()
        normal_in_motions = sparse.csr_matrix((entries, (block_rows, block_columns)), (size, size))
        target_in_motions = np.bincount(pair_indices.ravel(), blocks[:, _MEASURED, _COEFFICIENTS].ravel(), size)
        normal = to_motions.T @ normal_in_motions @ to_motions
        target = to_motions.T @ target_in_motions
        return solve_normal(normal + prior, target - prior @ start)

    def errors_after(step: np.ndarray) -> np.ndarray:
        """[N] standard deviations that are left of each match's shift after a [U] step."""
        pair_motions = (to_motions @ step)[pair_indices]
        factors = np.c_[-pair_motions, np.ones(len(pair_motions))]  # the measured shift, less the predicted one
        residuals = np.einsum("nrk,nk->nr", equations, factors.repeat(overlaps.counts, 0))
        return np.linalg.norm(residuals, axis=1)

    first_errors = np.linalg.norm(equations[..., _MEASURED], axis=1)
    fit = fit_robustly(solve_step, errors_after, first_errors, _TOLERANCES)
    if not enough_agree(fit.errors < _MAX_AGREEING_ERROR):
        return None
    solution = start + fit.solution
    return MotionFit(solution, cost=cauchy_cost(fit.errors, _TOLERANCES[-1]) + float(solution @ (prior @ solution)))


def _whitened_equations(overlaps: Overlaps) -> np.ndarray:
    """[N,2,_COLUMNS] each match's two equations, in standard deviations."""
    matches = overlaps.matches
    eyes = overlaps.eyes.repeat(overlaps.counts, 0)
    first_slides = _slide_jacobians(matches.points, eyes[:, 0])
    second_slides = _slide_jacobians(matches.points, eyes[:, 1])

    # Ground that is too low looks like two cameras that are too high, and no pose should answer for that.
    parallax = np.reshape(overlaps.ground_sigmas_m, (-1, 1)) * (first_slides - second_slides)[:, :, 2]
    covariances = np.linalg.inv(matches.information) + parallax[:, None] * parallax[..., None]
    whitening = np.linalg.inv(np.linalg.cholesky(covariances))
    return whitening @ np.concatenate([first_slides, -second_slides, matches.shifts[..., None]], 2)


def _slide_jacobians(points: np.ndarray, eyes: np.ndarray) -> np.ndarray:
    """[N,2,6] how [N,3] points slide over level ground with the motion of the cameras that see them from [N,3] eyes."""
    rays = points - eyes
    by_shift = np.broadcast_to(np.eye(3), (len(rays), 3, 3))
    by_turn = np.cross(rays[:, None], np.eye(3))
    carried = np.concatenate([by_shift, by_turn], 2)  # [N,3,6], were each point fixed to its camera
    # A point that is carried off the ground goes back to it along its ray.
    run_per_rise = rays[:, :2] / rays[:, 2:]
    return carried[:, :2] - run_per_rise[..., None] * carried[:, 2:]


def _gram_matrices(equations: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """[P,_COLUMNS,_COLUMNS] the weighted sum of outer products of each pair's equations, for [P] counts of matches."""
    starts = np.cumsum(counts) - counts
    blocks = np.empty((len(counts), _COLUMNS, _COLUMNS))
    for count in np.unique(counts):  # pairs with as many matches share one batched product, which is much quicker
        in_batch = counts == count
        rows = starts[in_batch, None] + np.arange(count)
        weighted = equations[rows] * np.sqrt(weights[rows])[..., None, None]
        stacked = weighted.reshape(len(rows), -1, _COLUMNS)
        blocks[in_batch] = stacked.transpose(0, 2, 1) @ stacked
    return blocks
