"""Solving sparse normal equations in a time that grows only with the drive's length."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu


def solve_normal(matrix: sparse.spmatrix, target: np.ndarray) -> np.ndarray:
    """The matrix is positive definite, so it needs no pivoting, which would fill it in."""
    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}).solve(target)
