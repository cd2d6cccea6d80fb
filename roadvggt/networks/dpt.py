"""The DPT decoder, for OmniVGGT's depth and for our Gaussians. Attribute names are the published checkpoint's."""

import math
from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import nn
from torch.nn import functional

_LEVELS = 4
"""Each decodes one tapped layer of the backbone, at half the resolution of the level before."""
_FUSED_PX_PER_PATCH = 8
"""The finest level has 4 pixels a patch, and its fusion block doubles that."""
_FREQUENCY_BASE = 100
_POSITION_STRENGTH = 0.1
"""Both as the published weights were trained."""


@lru_cache(32)  # every picture of a camera needs the same few
def _position_embedding(channels: int, height: int, width: int, aspect: float, device: torch.device) -> torch.Tensor:
    """[channels,height,width] sines and cosines of each pixel's place, in a picture whose half diagonal is 1."""
    count = channels // 4
    frequencies = _FREQUENCY_BASE ** -(torch.arange(count, device=device) / count)

    def phases(pixels: int, span: float) -> torch.Tensor:
        """[count,pixels] along one side."""
        edge_to_edge = frequencies[:, None] * torch.linspace(-1, 1, pixels, device=device)
        at_centres = edge_to_edge * (pixels - 1) / pixels
        return at_centres * span / math.hypot(aspect, 1)

    u = phases(width, aspect)
    v = phases(height, 1)
    waves = [u.sin()[:, None], u.cos()[:, None], v.sin()[..., None], v.cos()[..., None]]
    return _POSITION_STRENGTH * torch.cat([wave.expand(-1, height, width) for wave in waves])


def _add_position(planes: torch.Tensor, aspect: float) -> torch.Tensor:
    """[B,C,H,W] with the position embedding of a picture that is `aspect` times as wide as it is high."""
    channels, height, width = planes.shape[1:]
    return planes + _position_embedding(channels, height, width, aspect, planes.device).to(planes.dtype)


def _resize(planes: torch.Tensor, size: Sequence[int]) -> torch.Tensor:
    """[B,C,H,W] to another height and width."""
    if planes.shape[2:] == tuple(size):
        return planes
    return functional.interpolate(planes, tuple(size), mode="bilinear", align_corners=True)


class _ResidualUnit(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(width, width, 3, padding=1)
        self.conv2 = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, planes: torch.Tensor) -> torch.Tensor:
        """[B,width,H,W] in and out."""
        planes = planes.relu()
        return self.conv2(self.conv1(planes).relu()) + planes


class _FusionBlock(nn.Module):
    """Adds one level to what the coarser levels gave, and enlarges the sum for the next."""

    def __init__(self, width: int, is_coarsest: bool) -> None:
        super().__init__()
        self.resConfUnit1 = nn.Identity() if is_coarsest else _ResidualUnit(width)
        self.resConfUnit2 = _ResidualUnit(width)
        self.out_conv = nn.Conv2d(width, width, 1)

    def forward(self, level: torch.Tensor, coarser: torch.Tensor | None, size: Sequence[int]) -> torch.Tensor:
        """[B,width,*size] from two of [B,width,H,W]."""
        planes = self.resConfUnit1(level)
        if coarser is not None:
            planes = coarser + planes
        planes = self.resConfUnit2(planes)
        # A 1x1 convolution and a bilinear resize commute, and it is cheaper before the resize.
        return _resize(self.out_conv(planes), size)


class Dpt(nn.Module):
    """The dense prediction transformer's decoder: from four layers of patch tokens to values for each pixel."""

    def __init__(self, inputs: int, channels: tuple[int, int, int, int], width: int, outputs: int) -> None:
        """The channels of a token, of each level from the finest, of the fusion blocks, and of the result."""
        super().__init__()
        self.norm = nn.LayerNorm(inputs)
        self.projects = nn.ModuleList(nn.Conv2d(inputs, count, 1) for count in channels)
        finest, fine, _, coarsest = channels
        self.resize_layers = nn.ModuleList(
            [
                nn.ConvTranspose2d(finest, finest, 4, stride=4),
                nn.ConvTranspose2d(fine, fine, 2, stride=2),
                nn.Identity(),
                nn.Conv2d(coarsest, coarsest, 3, stride=2, padding=1),
            ]
        )
        self.scratch = nn.ModuleDict()
        for number, count in enumerate(channels, 1):
            self.scratch[f"layer{number}_rn"] = nn.Conv2d(count, width, 3, padding=1, bias=False)
        for number in range(1, _LEVELS + 1):
            self.scratch[f"refinenet{number}"] = _FusionBlock(width, is_coarsest=number == _LEVELS)
        self.scratch["output_conv1"] = nn.Conv2d(width, width // 2, 3, padding=1)
        self.scratch["output_conv2"] = nn.Sequential(
            nn.Conv2d(width // 2, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, outputs, 1)
        )

    def forward(self, features: torch.Tensor, patch_px: int) -> torch.Tensor:
        """From four layers' tokens, [B,rows,columns,4*inputs], to [B,outputs,H,W] at this many pixels a patch."""
        rows, columns = features.shape[1:3]
        aspect = columns / rows
        levels = [self._reassemble(i, tokens, aspect) for i, tokens in enumerate(features.chunk(_LEVELS, 3))]
        planes = self._fuse(levels, (_FUSED_PX_PER_PATCH * rows, _FUSED_PX_PER_PATCH * columns))
        planes = self.scratch["output_conv1"](planes)
        planes = _resize(planes, (patch_px * rows, patch_px * columns))
        return self.scratch["output_conv2"](_add_position(planes, aspect))

    def _reassemble(self, level: int, tokens: torch.Tensor, aspect: float) -> torch.Tensor:
        """One layer's [B,rows,columns,inputs] tokens as [B,width,H,W] at a level's resolution."""
        planes = self.norm(tokens).permute(0, 3, 1, 2)
        planes = _add_position(self.projects[level](planes), aspect)
        planes = self.resize_layers[level](planes)
        return self.scratch[f"layer{level + 1}_rn"](planes)

    def _fuse(self, levels: list[torch.Tensor], size: tuple[int, int]) -> torch.Tensor:
        """[B,width,*size] from all levels, starting at the coarsest."""
        fused = None
        for i in reversed(range(1, _LEVELS)):
            fused = self.scratch[f"refinenet{i + 1}"](levels[i], fused, levels[i - 1].shape[2:])
        return self.scratch["refinenet1"](levels[0], fused, size)
