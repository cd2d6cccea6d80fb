"""The CPU's compiled loops of fusion, and what they share. `tiles.py` drives them.

numba keeps a kernel on disk with the values of the globals that it reads, and compiles it again only when the kernel's
own file or the types of its arguments change. So a kernel takes the number of classes, and of columns, from its
arguments and never from another module. After a change to the flags here, delete `__pycache__`.

An index is unsigned wherever speed matters: numba tests each signed one for being negative.
"""

import numpy as np
from numba import njit

from roadvggt.core.columns import COLUMNS

ROW = np.dtype(
    [
        ("x", "i8"),  # the cell
        ("y", "i8"),
        ("values", "f4", COLUMNS),
        ("logit", "f4"),
        ("count", "i4"),
        ("label", "u1"),
    ],
    align=True,
)
"""A row of `Rows` that is not yet grouped."""

_FASTMATH = {"contract", "nsz"}
"""No more of fastmath than this: cell edges and switched-off views must be exact."""

kernel = njit(nogil=True, cache=True, fastmath=_FASTMATH, error_model="numpy")
"""Compiles a function that Python calls."""
kernel_step = njit(inline="always", fastmath=_FASTMATH, error_model="numpy")
"""Compiles a function into the kernels that call it."""
