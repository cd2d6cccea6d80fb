"""The Gaussian head: a DPT on either backbone's features, whose outputs correct the prior."""

from pathlib import Path
from typing import NamedTuple, cast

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
"""The weights that come with the package, for the `surface` backbone."""

_STACKED_LAYERS = 4
"""A backbone's features are those of so many of its layers."""
_OUTPUT_PX_PER_PATCH = 4
"""The output is coarser than the photo, whose own detail the prior has already."""

# Most outputs pass through tanh and are scaled by one of these, so that the head can only adjust the prior.
# The weights were trained with them.
_MAX_LOG_GAIN = 0.1
_MAX_SHARPENING = 2
_MAX_TILT = 0.2
"""In the x and y of the unit normal."""
_MAX_LOGIT_SHIFT = 4
_OPACITY_LOGIT_GAIN = 4
"""The prior's opacity is far out on the sigmoid's flat end, so an output needs a gain to move it."""
_OPACITY_EPSILON = 1e-3
"""Keeps the logit of an opacity of 0 or 1 finite."""


class _Outputs(NamedTuple):
    """The head's channels at N samples. Each is [its width in `_OUTPUT_WIDTHS`, N], and changes nothing at 0."""

    log_gain: torch.Tensor
    sharpening: torch.Tensor
    opacity: torch.Tensor
    log_scales: torch.Tensor
    tilt: torch.Tensor
    twist: torch.Tensor
    confidence: torch.Tensor


_OUTPUT_WIDTHS = (3, 1, 1, 3, 2, 1, 1)


class GaussianHead(nn.Module):
    """The network that takes each view's features to a map of corrections, which `apply_head` reads."""

    def __init__(self, channels: int) -> None:
        """`channels` is the depth of the backbone's stacked features."""
        super().__init__()
        self.dpt = Dpt(channels // _STACKED_LAYERS, channels=(16, 32, 64, 64), width=24, outputs=sum(_OUTPUT_WIDTHS))
        last_layer = cast(nn.Sequential, self.dpt.scratch["output_conv2"])[-1]
        for parameter in last_layer.parameters():
            nn.init.zeros_(parameter)  # so that training starts from the prior

    @classmethod
    def load(cls, path: Path, channels: int) -> "GaussianHead":
        head = cls(channels)
        load_tensors(head, path)
        return head

    def forward(self, features: list[FeatureMap]) -> list[FeatureMap]:
        """From each view's [rows,columns,C] features to its [outputs,H,W]. Views may differ in size."""
        any_weight = self.dpt.norm.weight
        outputs = []
        for view in features:
            batch = view.data[None].to(any_weight.device, any_weight.dtype)
            outputs.append(FeatureMap(self.dpt(batch, _OUTPUT_PX_PER_PATCH)[0], view.window))
        return outputs


def apply_head(
    values: torch.Tensor, logits: torch.Tensor, detail: torch.Tensor, sampled: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """The prior's [N,COLUMNS] values and [N] logits, corrected by `sampled`: the head's [outputs,N] at its samples.

    `detail` is each sample's [N] log brightness above the ground just around it. A flat Gaussian stays flat.
    """
    outputs = _Outputs(*sampled.split(_OUTPUT_WIDTHS))
    columns = values.T  # they are stored by column, so this way round nothing is copied across
    log_gain = _MAX_LOG_GAIN * outputs.log_gain.tanh() + _MAX_SHARPENING * outputs.sharpening.tanh() * detail
    opacity_logit = columns[OPACITY].logit(_OPACITY_EPSILON) + _OPACITY_LOGIT_GAIN * outputs.opacity
    normal, twist = columns[ORIENTATION].chunk(2)
    corrected_columns = [
        columns[MEAN],
        columns[COLOR] * log_gain.exp(),
        opacity_logit.sigmoid(),
        columns[SCALE] * outputs.log_scales.tanh().exp(),
        normal + _MAX_TILT * outputs.tilt.tanh(),
        _turn(twist, outputs.twist[0]),
        columns[TRUST],
    ]
    return torch.cat(corrected_columns).T, logits + _MAX_LOGIT_SHIFT * outputs.confidence[0].tanh()


def _turn(directions: torch.Tensor, radians: torch.Tensor) -> torch.Tensor:
    """[2,N] cosines and sines, with [N] angles added."""
    cos, sin = directions
    turn_cos = radians.cos()
    turn_sin = radians.sin()
    return torch.stack([cos * turn_cos - sin * turn_sin, sin * turn_cos + cos * turn_sin])


def _load_head(weights: Path, channels: int, device: torch.device) -> GaussianHead:
    return GaussianHead.load(weights, channels).to(device, network_dtype(device))


@torch.no_grad()
def run_head(weights: Path, features: FeatureMap, runtime: Runtime) -> FeatureMap:
    """The output of a trained head for one view's features."""
    channels = features.data.shape[2]
    head = runtime.networks.get(_load_head, weights, channels, runtime.device)
    return head([features])[0]


def correct_prior(prior: Prior, head_output: FeatureMap) -> Prior:
    """A view's Gaussians as the head has them."""
    values, logits = apply_head(
        values=torch.from_numpy(prior.values),
        logits=torch.from_numpy(prior.logits),
        detail=torch.from_numpy(prior.detail()),
        sampled=head_output.at(torch.from_numpy(prior.places)),
    )
    return prior._replace(values=values.numpy(), logits=logits.numpy())
