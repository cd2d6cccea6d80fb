"""The Gaussian head: a DPT on either backbone's features, whose outputs correct the prior."""

from pathlib import Path
from typing import cast

import torch
from torch import nn

from roadvggt.core.columns import COLOR, MEAN, OPACITY, ORIENTATION, SCALE, TRUST
from roadvggt.networks.dpt import Dpt
from roadvggt.networks.feature_map import FeatureMap
from roadvggt.networks.hub import load_tensors
from roadvggt.predict.prior import Prior
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.device import network_dtype

SHIPPED = Path(__file__).parent.parent / "weights" / "head-surface.safetensors"
_OUTPUTS = (3, 1, 1, 3, 2, 1, 1)  # log gain, sharpening, opacity, log scales, tilt, twist, confidence
_PATCH_PX = 4


class GaussianHead(nn.Module):
    def __init__(self, channels: int) -> None:
        """`channels` is the depth of the backbone's stacked features."""
        super().__init__()
        self.dpt = Dpt(channels // 4, (16, 32, 64, 64), 24, sum(_OUTPUTS))
        for tensor in cast(nn.Sequential, self.dpt.scratch["output_conv2"])[2].parameters():
            nn.init.zeros_(tensor)  # so that training starts from the prior

    @classmethod
    def load(cls, path: Path, channels: int) -> "GaussianHead":
        head = cls(channels)
        load_tensors(head, path)
        return head

    def forward(self, features: list[FeatureMap]) -> list[FeatureMap]:
        like = self.dpt.norm.weight
        return [FeatureMap(self.dpt(view.data[None].to(like), _PATCH_PX)[0], view.window) for view in features]


def apply_head(
    values: torch.Tensor, logits: torch.Tensor, detail: torch.Tensor, found: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """The prior's [N,COLUMNS] values and logits with the head's [C,N] outputs applied.

    `detail` is each sample's log brightness above the ground just around it. A flat Gaussian stays flat.
    """
    gain, sharpen, opacity, scales, tilt, twist, confidence = found.split(_OUTPUTS)
    columns = values.T
    normal, (cos, sin) = columns[ORIENTATION].chunk(2)
    turn_cos, turn_sin = twist[0].cos(), twist[0].sin()
    parts = [
        columns[MEAN],
        columns[COLOR] * (0.1 * gain.tanh() + 2 * sharpen.tanh() * detail).exp(),
        (columns[OPACITY].logit(1e-3) + 4 * opacity).sigmoid(),
        columns[SCALE] * scales.tanh().exp(),
        normal + 0.2 * tilt.tanh(),
        torch.stack([cos * turn_cos - sin * turn_sin, sin * turn_cos + cos * turn_sin]),
        columns[TRUST],
    ]
    return torch.cat(parts).T, logits + 4 * confidence[0].tanh()


def _load_head(weights: Path, channels: int, device: torch.device) -> GaussianHead:
    return GaussianHead.load(weights, channels).to(device, network_dtype(device))


@torch.no_grad()
def run_head(weights: Path, features: FeatureMap, runtime: Runtime) -> FeatureMap:
    """The output of a trained head for one view's features."""
    head = runtime.networks.get(_load_head, weights, features.data.shape[2], runtime.device)
    return head([features])[0]


def correct_prior(prior: Prior, head_output: FeatureMap) -> Prior:
    """A view's Gaussians as the head has them."""
    values, logits = apply_head(
        torch.from_numpy(prior.values),
        torch.from_numpy(prior.logits),
        torch.from_numpy(prior.detail()),
        head_output.at(torch.from_numpy(prior.places)),
    )
    return prior._replace(values=values.numpy(), logits=logits.numpy())
