"""The Gaussian-splat PLY that other viewers read, with a class for each splat."""

from pathlib import Path

import numpy as np

from roadvggt.fusion.rows import Rows
from roadvggt.fusion.surface import Surface
from roadvggt.runtime.destinations import MAKER

_SH_0 = 0.28209479177387814
_GROWTH = 1.35  # other viewers do not divide by alpha, and would show the gaps between splats
_NAMES = [
    "x",
    "y",
    "z",
    "nx",
    "ny",
    "nz",
    "f_dc_0",
    "f_dc_1",
    "f_dc_2",
    "opacity",
    "scale_0",
    "scale_1",
    "scale_2",
    "rot_0",
    "rot_1",
    "rot_2",
    "rot_3",
]


def _splats(rows: Rows) -> np.ndarray:
    g = rows.gaussians()
    splats = np.zeros(len(g), [("numbers", "<f4", len(_NAMES)), ("label", "u1")])
    logs = (_GROWTH * g.scales_3d).clamp_min(1e-4).log()
    splats["numbers"] = np.c_[g.means, 0 * g.means, (g.colors - 0.5) / _SH_0, g.opacities.logit(1e-3), logs, g.quats]
    splats["label"] = g.labels
    return splats


def write_ply(surface: Surface, crs: str | None, path: Path) -> None:
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"comment {MAKER}. Z is up.",
        "comment origin {} {} {} in {}".format(*surface.origin, " ".join((crs or "the log's own frame").split())),
        f"element vertex {surface.size}",
        *(f"property float {name}" for name in _NAMES),
        "property uchar label",
        "end_header\n",
    ]
    with path.open("wb") as file:
        file.write("\n".join(header).encode("ascii", "replace"))
        for splats in surface.each(_splats):
            file.write(splats.tobytes())
