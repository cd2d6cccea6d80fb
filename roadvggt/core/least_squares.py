"""Least squares as all our solves use it: sparse normal equations, and reweighting against outliers."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu


class RobustFit(NamedTuple):
    """The outcome of `fit_robustly`."""

    solution: np.ndarray
    """[unknowns]."""
    errors: np.ndarray
    """[N] each observation's error under the solution."""
    weights: np.ndarray
    """[N] the weights that gave the solution."""


def cauchy_weights(errors: np.ndarray, tolerance: float) -> np.ndarray:
    """A weight for each of any shape of errors: 1 at no error, a half at the tolerance, and little far beyond it."""
    return 1 / (1 + (errors / tolerance) ** 2)


def cauchy_cost(errors: np.ndarray, tolerance: float) -> float:
    """What `cauchy_weights` minimise: the sum of squares for small errors, and little more for large ones."""
    return float(tolerance**2 * np.log1p((errors / tolerance) ** 2).sum())


def fit_robustly(
    solve: Callable[[np.ndarray], np.ndarray],
    errors_of: Callable[[np.ndarray], np.ndarray],
    first_errors: np.ndarray,
    tolerances: Sequence[float],
) -> RobustFit:
    """Iteratively reweighted least squares, with one round for each tolerance.

    `solve` takes [N] weights to a solution, and `errors_of` takes a solution to [N] errors. Tolerances that start wide
    and narrow down let the solution move far from where it starts, and then shed the outliers.
    """
    errors = first_errors
    for tolerance in tolerances:
        weights = cauchy_weights(errors, tolerance)
        solution = solve(weights)
        errors = errors_of(solution)
    return RobustFit(solution, errors, weights)


def solve_normal(matrix: sparse.spmatrix, target: np.ndarray) -> np.ndarray:
    """Solve sparse [K,K] normal equations for [K] or [K,M] targets, in a time that grows only with a drive's length."""
    # The matrix is positive definite, so it needs no pivoting, which would fill it in.
    factors = splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    return factors.solve(target)
