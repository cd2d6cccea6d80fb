"""Flat Gaussians: the vocabulary that prediction, fusion and rendering share."""

from collections.abc import Iterable
from dataclasses import dataclass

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
"""Each field's shape for one Gaussian."""
_SHAPES_3D = _SHAPES | {"scales": (3,)}
_TINY = 1e-12
"""Keeps a square root and an arctangent, and their gradients, finite."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Gaussians:
    """N Gaussians, each with a class and a confidence."""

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
        count = len(self.means)
        for name in _SHAPES:
            found = tuple(getattr(self, name).shape)
            expected = (count, *_SHAPES[name])
            if found not in (expected, (count, *_SHAPES_3D[name])):
                raise RoadError(f"Gaussians.{name} has shape {found}, where {expected} is expected.")

    @property
    def is_flat(self) -> bool:
        return self.scales.shape[1] == 2

    @property
    def scales_3d(self) -> torch.Tensor:
        """[N,3], with a thickness of 0 for flat Gaussians."""
        return torch.nn.functional.pad(self.scales, (0, 3 - self.scales.shape[1]))

    def __len__(self) -> int:
        return len(self.means)

    def __getitem__(self, index: torch.Tensor | slice) -> "Gaussians":
        """By a slice, an [N] mask or [K] indices."""
        if isinstance(index, torch.Tensor) and index.dtype == torch.bool:
            index = index.nonzero()[:, 0]  # once, and not for each field
        return Gaussians(**{name: getattr(self, name)[index] for name in _SHAPES})

    def to(self, device: torch.device | str) -> "Gaussians":
        return Gaussians(**{name: getattr(self, name).to(device) for name in _SHAPES})


def collect_gaussians(parts: Iterable[Gaussians], room: int = 0) -> Gaussians:
    """Join Gaussians on the CPU as they come. They are stored by column, as fusion gives them.

    `room` is a guess at their number. Twice that is set aside, since memory that is never touched costs nothing.
    """
    columns = _empty_columns(2 * room)
    count = 0
    are_flat = True
    for part in parts:
        end = count + len(part)
        if end > len(columns["labels"]):
            filled = columns
            columns = _empty_columns(2 * end)
            for name, column in columns.items():
                column[..., :count] = filled[name][..., :count]
        for name, column in columns.items():
            values = getattr(part, name).numpy().T
            column[..., count:end][: len(values)] = values  # flat Gaussians fill two of the three scales
        count = end
        are_flat = are_flat and part.is_flat
    if are_flat:
        columns["scales"] = columns["scales"][:2]
    return Gaussians(**{name: torch.from_numpy(column[..., :count].T) for name, column in columns.items()})


def _empty_columns(size: int) -> dict[str, np.ndarray]:
    """[...,size] zeros for each field."""
    return {
        name: np.zeros((*shape, size), np.uint8 if name == "labels" else np.float32)
        for name, shape in _SHAPES_3D.items()
    }


def orientations(quats: torch.Tensor) -> torch.Tensor:
    """[N,4] wxyz rotations as [N,4] numbers that can be averaged.

    They are the upward normal's x and y, and the cosine and sine of twice the twist about it. A flat Gaussian is
    unchanged by q -> -q and by a half turn about any of its axes, and so are these numbers.
    """
    w, x, y, z = torch.nn.functional.normalize(quats, dim=1).unbind(1)
    faces_down = w * w + z * z < 0.5
    turned_over = (-x, w, z, -y)  # by half a turn about its own x axis
    w, x, y, z = (torch.where(faces_down, new, old) for new, old in zip(turned_over, (w, x, y, z), strict=True))

    normal_x = 2 * (x * z + w * y)
    normal_y = 2 * (y * z - w * x)
    upright = w * w + z * z
    twist_cos = (w * w - z * z) / upright
    twist_sin = 2 * w * z / upright
    double_cos = twist_cos * twist_cos - twist_sin * twist_sin
    double_sin = 2 * twist_cos * twist_sin
    return torch.stack([normal_x, normal_y, double_cos, double_sin], 1)


def quaternions(orientation: torch.Tensor) -> torch.Tensor:
    """[N,4] wxyz of [N,4] `orientations`, or of their weighted means: a twist about z, then a swing to the normal."""
    normal_x, normal_y, double_cos, double_sin = orientation.T
    normal_z = (1 - normal_x * normal_x - normal_y * normal_y).clamp_min(_TINY).sqrt()
    swing_w = ((1 + normal_z) / 2).sqrt()
    swing_x = -normal_y / (2 * swing_w)
    swing_y = normal_x / (2 * swing_w)

    half_twist = torch.atan2(double_sin, double_cos + _TINY) / 4
    twist_w = half_twist.cos()
    twist_z = half_twist.sin()

    w = swing_w * twist_w
    x = swing_x * twist_w + swing_y * twist_z
    y = swing_y * twist_w - swing_x * twist_z
    z = swing_w * twist_z
    return torch.stack([w, x, y, z]).T
