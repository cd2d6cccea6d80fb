"""The Gaussian-splat PLY that other viewers read, with a class for each splat."""

from pathlib import Path

import numpy as np

from roadvggt.fusion.rows import Rows
from roadvggt.fusion.surface import Surface
from roadvggt.runtime.destinations import MAKER

_SH_0 = 0.28209479177387814
"""The constant spherical harmonic, 1 / (2 sqrt(pi)). The format has colours as its coefficients, about mid-grey."""
_SCALE_GROWTH = 1.35
"""Other viewers do not divide by alpha, and would show the gaps between splats."""
_MIN_SCALE_M = 1e-4
"""The format has logs of scales, and a flat Gaussian's third is 0."""
_OPACITY_MARGIN = 1e-3
"""The format has logits of opacities, which are infinite at 0 and 1."""

_FLOAT_PROPERTIES = {
    "mean": ("x", "y", "z"),
    "normal": ("nx", "ny", "nz"),
    "color": ("f_dc_0", "f_dc_1", "f_dc_2"),
    "opacity": ("opacity",),
    "scale": ("scale_0", "scale_1", "scale_2"),
    "rotation": ("rot_0", "rot_1", "rot_2", "rot_3"),
}
"""The format's names for each part of a splat."""
_SPLAT = np.dtype([*((part, "<f4", (len(names),)) for part, names in _FLOAT_PROPERTIES.items()), ("label", "u1")])


def write_ply(surface: Surface, crs: str | None, path: Path) -> None:
    """Splats are relative to the local origin, which the header gives. They are written a block at a time."""
    with path.open("wb") as file:
        file.write(_header(surface, crs).encode("ascii", "replace"))
        for splats in surface.each(_to_splats):
            file.write(splats.tobytes())


def _header(surface: Surface, crs: str | None) -> str:
    x, y, z = surface.origin
    crs_in_one_line = " ".join((crs or "the log's own frame").split())
    lines = [
        "ply",
        "format binary_little_endian 1.0",
        f"comment {MAKER}. Z is up.",
        f"comment origin {x} {y} {z} in {crs_in_one_line}",
        f"element vertex {surface.size}",
        *(f"property float {name}" for names in _FLOAT_PROPERTIES.values() for name in names),
        "property uchar label",
        "end_header\n",
    ]
    return "\n".join(lines)


def _to_splats(rows: Rows) -> np.ndarray:
    """[N] of `_SPLAT`."""
    gaussians = rows.gaussians()
    splats = np.zeros(len(gaussians), _SPLAT)
    splats["mean"] = gaussians.means
    splats["normal"] = 0 * gaussians.means  # viewers expect the property, and ignore it
    splats["color"] = (gaussians.colors - 0.5) / _SH_0
    splats["opacity"] = gaussians.opacities.logit(_OPACITY_MARGIN)[:, None]
    splats["scale"] = (_SCALE_GROWTH * gaussians.scales_3d).clamp_min(_MIN_SCALE_M).log()
    splats["rotation"] = gaussians.quats
    splats["label"] = gaussians.labels
    return splats
