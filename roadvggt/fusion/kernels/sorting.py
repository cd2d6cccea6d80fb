"""Gathering the rows of one block from several arrays, in the order of their cells."""

from collections.abc import Callable

import numpy as np

from roadvggt.fusion.kernels import kernel
from roadvggt.fusion.rows import Key


def gather_block(parts: list[np.ndarray], key: Key, side: int, allocate: Callable[[int], np.ndarray]) -> np.ndarray:
    """[M] `ROW`: those of the [N] parts that lie in a block of `side` by `side` cells, cell by cell."""
    west = side * key[0]
    south = side * key[1]
    found = [_find_in_square(part, west, south, side) for part in parts]

    narrowest = np.min_scalar_type(side**2 - 1)  # NumPy sorts 16 bits by radix
    cells = np.concatenate([cells for _, cells in found], dtype=narrowest, casting="unsafe")
    targets = np.empty(len(cells), np.uint32)
    targets[np.argsort(cells, kind="stable")] = np.arange(len(cells), dtype=np.uint32)

    block = allocate(len(cells))
    start = 0
    for part, (indices, _) in zip(parts, found, strict=True):
        _scatter(part, indices, targets[start:], block)
        start += len(indices)
    return block


@kernel
def _find_in_square(rows: np.ndarray, west: int, south: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The [M] indices of the rows that lie in a square, and their [M] cells within it, as x * side + y."""
    indices = np.empty(len(rows) + 1, np.uint32)
    cells = np.empty(len(rows) + 1, np.int64)
    found = 0
    for i in range(len(rows)):
        x, y = rows[i].x - west, rows[i].y - south
        # Every row is written, and one outside is overwritten by the next, so that the loop has no branch.
        indices[found] = i
        cells[found] = x * side + y
        found += (x >= 0) & (x < side) & (y >= 0) & (y < side)
    return indices[:found], cells[:found]


@kernel
def _scatter(rows: np.ndarray, indices: np.ndarray, targets: np.ndarray, out: np.ndarray) -> None:
    """Copy the rows at [M] indices to their [M] targets in `out`."""
    for i in range(len(indices)):
        out[targets[i]] = rows[indices[i]]
