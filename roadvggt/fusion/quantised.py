"""A block's Gaussians as 24 small integers each, which is how maps are kept and saved. See docs/maps.md."""

from typing import NamedTuple

import numpy as np
import torch

from roadvggt.core.columns import COLOR, COLUMNS, FLAT_SCALE, OPACITY, ORIENTATION, THICKNESS, TRUST, Z
from roadvggt.fusion.rows import BLOCK, Key, Rows

Numbers = dict[str, np.ndarray]
"""[K,N] for each of `ARRAYS`."""
ARRAYS = {
    "label": (1, "u1"),
    "cell": (1, "<u2"),
    "offset": (2, "u1"),
    "scale": (2, "u1"),
    "weight": (1, "<i2"),
    "share": (1, "u1"),
    "height": (1, "<i4"),
    "color": (3, "u1"),
    "opacity": (1, "u1"),
    "thickness": (1, "u1"),
    "orientation": (4, "i1"),
    "trust": (3, "u1"),
}
HEIGHT_STEP_M = 0.001
_IN_CELL_STEPS, _SCALE_OCTAVE_STEPS, _LOGIT_STEPS = 32, 16, 8
_LINEAR = {
    name: (at, np.array(steps, np.float32)[:, None])
    for name, at, steps in (
        ("height", slice(Z, Z + 1), [HEIGHT_STEP_M]),
        ("color", COLOR, [1 / 255]),
        ("opacity", slice(OPACITY, OPACITY + 1), [1 / 255]),
        ("thickness", slice(THICKNESS, THICKNESS + 1), [0.002]),
        ("orientation", ORIENTATION, [1 / 127]),
        ("trust", TRUST, [1, 0.002, 0.004]),
    )
}


class Grid(NamedTuple):
    resolution: float
    origin: tuple[float, float, float]
    """The world position that means are relative to."""

    def quantised(self, rows: Rows) -> Numbers:
        cells, values = rows.cells.numpy().T, rows.values.numpy().T
        x, y = cells & (BLOCK - 1)
        offsets = (values[:2] + np.array(self.origin[:2], float)[:, None]) / self.resolution - cells
        numbers = {
            "label": rows.labels.numpy()[None] * np.float32(1),
            "cell": (x * BLOCK + y)[None],
            "offset": offsets.clip(0.02, 0.98) * _IN_CELL_STEPS,
            "scale": np.log2(values[FLAT_SCALE] + np.float32(1e-9)) * -_SCALE_OCTAVE_STEPS,
            "weight": rows.logits.numpy()[None] * _LOGIT_STEPS,
            "share": rows.shares.numpy()[None] * 255,
            **{name: values[at] / step for name, (at, step) in _LINEAR.items()},
        }
        return {
            name: np.rint(numbers[name]).clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
            for name, (_, dtype) in ARRAYS.items()
        }

    def restored(self, key: Key, numbers: Numbers) -> Rows:
        cells = np.concatenate(np.divmod(numbers["cell"], BLOCK)) + BLOCK * np.array(key)[:, None]
        values = np.empty((COLUMNS, cells.shape[1]), np.float32)
        values[:2] = (cells + numbers["offset"] / _IN_CELL_STEPS) * self.resolution - np.array(self.origin[:2])[:, None]
        np.exp2(numbers["scale"] / np.float32(-_SCALE_OCTAVE_STEPS), out=values[FLAT_SCALE])
        for name, (at, step) in _LINEAR.items():
            np.multiply(numbers[name], step, out=values[at])
        logits, shares = numbers["weight"][0] / np.float32(_LOGIT_STEPS), numbers["share"][0] / np.float32(255)
        columns = cells.T, values.T, logits, np.ones(len(logits), np.int32), numbers["label"][0], shares
        return Rows(*map(torch.from_numpy, columns))
