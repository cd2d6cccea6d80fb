"""Squares of a grid on the ground, each named by one integer key, and the runs of points that share a key."""

import numpy as np

_KEY_BITS = 32
"""Of each of a square's two numbers."""


def keys_of(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """[N] int64 keys of the squares with these [N] int64 numbers. Keys sort by x and then by y."""
    return (x << _KEY_BITS) + y


def cell_keys(xy: np.ndarray, side_m: float) -> np.ndarray:
    """[N] int64 keys of the squares that [N,2] points lie in."""
    x = np.floor(xy[:, 0] / side_m).astype(np.int64)
    y = np.floor(xy[:, 1] / side_m).astype(np.int64)
    return keys_of(x, y)


def key_cells(keys: np.ndarray) -> np.ndarray:
    """[N,2] numbers of the squares that [N] keys stand for."""
    half_range = 1 << (_KEY_BITS - 1)  # y may be negative
    x = (keys + half_range) >> _KEY_BITS
    y = keys - (x << _KEY_BITS)
    return np.stack([x, y], 1)


def run_starts(keys: np.ndarray) -> np.ndarray:
    """[runs] the index at which each run of equal values starts in [N] keys."""
    return np.flatnonzero(np.r_[len(keys) > 0, keys[1:] != keys[:-1]])


def runs_of(keys: np.ndarray) -> list[np.ndarray]:
    """For each distinct value among [N] keys, in rising order, the indices at which it stands."""
    if not len(keys):
        return []
    order = np.argsort(keys, kind="stable")
    return np.split(order, run_starts(keys[order])[1:])
