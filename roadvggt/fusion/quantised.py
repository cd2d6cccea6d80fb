"""Quantisation: a block's Gaussians as small integers, which is how maps are kept and saved. See docs/maps.md."""

from typing import NamedTuple

import numpy as np
import torch

from roadvggt.core.columns import COLOR, COLUMNS, FLAT_SCALE, OPACITY, ORIENTATION, THICKNESS, TRUST, Z
from roadvggt.fusion.rows import BLOCK, Key, Rows


class ArrayFormat(NamedTuple):
    """The form of one of a map's arrays."""

    lines: int
    """The numbers that it holds for each Gaussian."""
    dtype: str


ARRAYS = {
    "label": ArrayFormat(1, "u1"),
    "cell": ArrayFormat(1, "<u2"),
    "offset": ArrayFormat(2, "u1"),
    "scale": ArrayFormat(2, "u1"),
    "weight": ArrayFormat(1, "<i2"),
    "share": ArrayFormat(1, "u1"),
    "height": ArrayFormat(1, "<i4"),
    "color": ArrayFormat(3, "u1"),
    "opacity": ArrayFormat(1, "u1"),
    "thickness": ArrayFormat(1, "u1"),
    "orientation": ArrayFormat(4, "i1"),
    "trust": ArrayFormat(3, "u1"),
}
"""By their names in `gaussians.npz`."""
Numbers = dict[str, np.ndarray]
"""[lines,N] for each of `ARRAYS`."""

# The steps are part of the file format.
HEIGHT_STEP_M = 0.001
_STEPS_PER_CELL = 32
_STEPS_PER_OCTAVE = 16
_STEPS_PER_LOGIT = 8

_OFFSET_LIMITS = (0.02, 0.98)
"""In cells. No centre is rounded onto its cell's edge, where it could count as the neighbour's."""
_TINY_SCALE_M = np.float32(1e-9)
"""Keeps the logarithm of a scale of 0 finite."""


class _LinearArray(NamedTuple):
    """An array that holds some columns of `values` in equal steps."""

    columns: slice
    steps: np.ndarray
    """[lines,1], or [1,1] for all lines alike."""


def _linear(columns: slice, *steps: float) -> _LinearArray:
    return _LinearArray(columns, np.array(steps, np.float32)[:, None])


_LINEAR_ARRAYS = {
    "height": _linear(slice(Z, Z + 1), HEIGHT_STEP_M),
    "color": _linear(COLOR, 1 / 255),
    "opacity": _linear(slice(OPACITY, OPACITY + 1), 1 / 255),
    "thickness": _linear(slice(THICKNESS, THICKNESS + 1), 0.002),  # metres
    "orientation": _linear(ORIENTATION, 1 / 127),
    "trust": _linear(TRUST, 1, 0.002, 0.004),  # views, metres, log brightness
}


class Grid(NamedTuple):
    """A map's grid of cells, against which its Gaussians are quantised."""

    resolution: float
    """The side of a cell, in metres."""
    origin: tuple[float, float, float]
    """The world position that means are relative to."""

    def quantise(self, rows: Rows) -> Numbers:
        """The numbers of one block's rows."""
        cells = rows.cells.numpy().T
        values = rows.values.numpy().T
        x, y = cells & (BLOCK - 1)
        offsets = (values[:2] + self._origin_xy()) / self.resolution - cells
        in_steps = {
            "label": rows.labels.numpy()[None].astype(np.float32),  # NumPy would round bytes in slow float16
            "cell": (x * BLOCK + y)[None],
            "offset": offsets.clip(*_OFFSET_LIMITS) * _STEPS_PER_CELL,
            "scale": np.log2(values[FLAT_SCALE] + _TINY_SCALE_M) * -_STEPS_PER_OCTAVE,
            "weight": rows.logits.numpy()[None] * _STEPS_PER_LOGIT,
            "share": rows.shares.numpy()[None] * 255,
        }
        for name, linear in _LINEAR_ARRAYS.items():
            in_steps[name] = values[linear.columns] / linear.steps
        return {name: _round_to(in_steps[name], form.dtype) for name, form in ARRAYS.items()}

    def restore(self, key: Key, numbers: Numbers) -> Rows:
        """The rows of one block's numbers, stored by column. Each counts as one dense Gaussian."""
        cells_in_block = np.concatenate(np.divmod(numbers["cell"], BLOCK))
        cells = cells_in_block + BLOCK * np.array(key)[:, None]
        size = cells.shape[1]

        values = np.empty((COLUMNS, size), np.float32)
        values[:2] = (cells + numbers["offset"] / _STEPS_PER_CELL) * self.resolution - self._origin_xy()
        np.exp2(numbers["scale"] / np.float32(-_STEPS_PER_OCTAVE), out=values[FLAT_SCALE])
        for name, linear in _LINEAR_ARRAYS.items():
            np.multiply(numbers[name], linear.steps, out=values[linear.columns])
        return Rows(
            cells=torch.from_numpy(cells.T),
            values=torch.from_numpy(values.T),
            logits=torch.from_numpy(numbers["weight"][0] / np.float32(_STEPS_PER_LOGIT)),
            counts=torch.from_numpy(np.ones(size, np.int32)),
            labels=torch.from_numpy(numbers["label"][0]),
            shares=torch.from_numpy(numbers["share"][0] / np.float32(255)),
        )

    def _origin_xy(self) -> np.ndarray:
        """[2,1] float64."""
        return np.array(self.origin[:2], float)[:, None]


def _round_to(numbers: np.ndarray, dtype: str) -> np.ndarray:
    """The nearest integers that a type can hold, for an array of any shape."""
    limits = np.iinfo(dtype)
    return np.rint(numbers).clip(limits.min, limits.max).astype(dtype)
