"""A network's output laid over the photo that it came from."""

from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load, save
from torch.nn import functional


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """A grid of a network's features or outputs, and where its photo lies in that grid."""

    data: torch.Tensor
    """A backbone's [rows,columns,C] features, or the Gaussian head's [C,H,W] output."""
    window: tuple[float, float, float, float] = (0, 0, 1, 1)
    """Where the photo's left, top, right and bottom lie in it, from 0 to 1."""

    def at(self, places: torch.Tensor) -> torch.Tensor:
        """[C,N] of the head's output, at [N,2] places across and down the photo, from 0 to 1."""
        top_left, bottom_right = places.new_tensor(self.window).view(2, 2)
        in_map = top_left + places * (bottom_right - top_left)
        grid = 2 * in_map - 1
        sampled = functional.grid_sample(
            self.data[None].float(), grid[None, None], mode="bilinear", padding_mode="border", align_corners=False
        )
        return sampled[0, :, 0]


def write_feature_map(features: FeatureMap, path: Path) -> None:
    """In half precision, because a drive keeps one for each picture."""
    tensors = {"data": features.data.half().cpu().contiguous(), "window": torch.tensor(features.window)}
    path.write_bytes(save(tensors))


def read_feature_map(path: Path) -> FeatureMap:
    tensors = load(path.read_bytes())
    return FeatureMap(tensors["data"], tuple(tensors["window"].tolist()))
