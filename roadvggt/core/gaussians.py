"""Flat Gaussians: the vocabulary that prediction, fusion and rendering share."""

from collections.abc import Iterable
from dataclasses import dataclass, fields

import numpy as np
import torch

from roadvggt.core.errors import RoadError

_SHAPES = {
    "means": (3,),
    "colors": (3,),
    "opacities": (),
    "scales": (2,),
    "quats": (4,),
    "labels": (),
    "confidences": (),
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Gaussians:
    means: torch.Tensor
    """[N,3] metres."""
    colors: torch.Tensor
    """[N,3] in 0..1."""
    opacities: torch.Tensor
    """[N] in 0..1."""
    scales: torch.Tensor
    """[N,2] standard deviations in metres, along the rotation's x and y axes. The 3D variant has [N,3]."""
    quats: torch.Tensor
    """[N,4] wxyz."""
    labels: torch.Tensor
    """[N] uint8 class ids."""
    confidences: torch.Tensor
    """[N] logits."""

    def __post_init__(self) -> None:
        for name, shape in _SHAPES.items():
            found, expected = tuple(getattr(self, name).shape), (len(self.means), *shape)
            if found != expected and (name, found) != ("scales", (len(self.means), 3)):
                raise RoadError(f"Gaussians.{name} has shape {found}, where {expected} is expected.")

    @property
    def scales_3d(self) -> torch.Tensor:
        return torch.nn.functional.pad(self.scales, (0, 3 - self.scales.shape[1]))

    def __len__(self) -> int:
        return len(self.means)

    def __getitem__(self, index: torch.Tensor | slice) -> "Gaussians":
        if isinstance(index, torch.Tensor) and index.dtype == torch.bool:
            index = index.nonzero()[:, 0]
        return Gaussians(**{f.name: getattr(self, f.name)[index] for f in fields(self)})

    def to(self, device: torch.device | str) -> "Gaussians":
        return Gaussians(**{f.name: getattr(self, f.name).to(device) for f in fields(self)})


def collect_gaussians(parts: Iterable[Gaussians], room: int = 0) -> Gaussians:
    """Gaussians on the CPU, joined as they come and stored by column.

    `room` is a guess at their number. What is not used of it is never touched.
    """
    shapes, end, flat = _SHAPES | {"scales": (3,)}, 0, True
    columns = {name: np.zeros((*shape, 2 * room), "u1" if name == "labels" else "f4") for name, shape in shapes.items()}
    for part in parts:
        if end + len(part) > len(columns["labels"]):
            spare = end + 2 * len(part)
            columns = {
                name: np.pad(c[..., :end], [(0, 0)] * (c.ndim - 1) + [(0, spare)]) for name, c in columns.items()
            }
        for name, column in columns.items():
            new = getattr(part, name).numpy().T
            column[..., end : end + len(part)][: len(new)] = new
        end, flat = end + len(part), flat and part.scales.shape[1] == 2
    columns["scales"] = columns["scales"][: 2 if flat else 3]
    return Gaussians(**{name: torch.from_numpy(column[..., :end].T) for name, column in columns.items()})


def orientations(quats: torch.Tensor) -> torch.Tensor:
    """Rotations as [N,4] numbers that can be averaged: the upward normal's x and y, and cos and sin of twice the twist.

    A flat Gaussian is unchanged by q -> -q and by a half turn about any of its axes, and so are these numbers.
    """
    w, x, y, z = torch.nn.functional.normalize(quats, dim=1).unbind(1)
    down = w * w + z * z < 0.5
    w, x, y, z = (torch.where(down, a, b) for a, b in ((-x, w), (w, x), (z, y), (-y, z)))
    upright = w * w + z * z
    cos, sin = (w * w - z * z) / upright, 2 * w * z / upright
    return torch.stack([2 * (x * z + w * y), 2 * (y * z - w * x), cos * cos - sin * sin, 2 * cos * sin], 1)


def quaternions(orientation: torch.Tensor) -> torch.Tensor:
    """The inverse of `orientations`, for their weighted means too."""
    nx, ny, cos, sin = orientation.T
    swing = ((1 + (1 - nx * nx - ny * ny).clamp_min(1e-12).sqrt()) / 2).sqrt()
    x, y = -ny / (2 * swing), nx / (2 * swing)
    half = torch.atan2(sin, cos + 1e-12) / 4
    w, z = half.cos(), half.sin()
    return torch.stack([swing * w, x * w + y * z, y * w - x * z, swing * z]).T
