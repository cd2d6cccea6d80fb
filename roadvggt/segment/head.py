"""The built-in segmenter's trained part."""

import torch
from torch import nn
from torch.nn import functional

from roadvggt.core import classes as c
from roadvggt.segment.encoder import TAPS, WIDTH

CHANNEL_CLASSES = (
    c.NONE,
    c.MARKING,
    c.CURB,
    c.ROAD,
    c.SIDEWALK,
    c.TERRAIN,
    c.CROSSWALK,
    c.MANHOLE,
    c.MOVABLE,
    c.VEGETATION,
)
"""The class of each output channel. Trained weights hold this order, whatever is added to the class table."""
TOKEN_PX = 24
"""The detail branch sees this many pixels across each of the encoder's patches."""


def _conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride + 1) // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _enlarged(features: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    return functional.interpolate(features, like.shape[2:], mode="bilinear")


class SegmentHead(nn.Module):
    """The encoder's patches say what is there, and a U-Net on the pixels says where it ends."""

    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Sequential(nn.Dropout2d(0.15), _conv(len(TAPS) * WIDTH, 160, 1))
        self.context = nn.Sequential(_conv(160, 160), nn.Dropout2d(0.1))
        self.narrow = nn.Conv2d(160, 64, 1)
        self.down2, self.down4, self.down8 = _conv(3, 16, 4, 2), _conv(16, 32, 4, 2), _conv(32, 64, 4, 2)
        self.up8 = nn.Sequential(_conv(64, 64), _conv(64, 64), nn.Conv2d(64, 32, 1))
        self.up4 = nn.Sequential(_conv(32, 32), nn.Conv2d(32, 16, 1))
        self.up2 = nn.Sequential(_conv(16, 16), nn.Conv2d(16, len(CHANNEL_CLASSES), 1))
        self.coarse = nn.Conv2d(160, len(CHANNEL_CLASSES), 1)

    def forward(self, features: torch.Tensor, pictures: torch.Tensor) -> torch.Tensor:
        """Logits at half the pictures' size, from [B,rows,columns,C] features and [B,H,W,3] uint8 pictures."""
        tokens = self.tokens(features.permute(0, 3, 1, 2))
        tokens = tokens + self.context(tokens)
        # In log brightness, paint has the same contrast in sun and in shade.
        half = self.down2(torch.log(pictures.permute(0, 3, 1, 2) / 96 + 0.15).to(features.dtype))
        quarter = self.down4(half)
        eighth = self.down8(quarter)
        eighth = self.up8(eighth + _enlarged(self.narrow(tokens), eighth))
        quarter = self.up4(quarter + _enlarged(eighth, quarter))
        return self.up2(half + _enlarged(quarter, half)) + _enlarged(self.coarse(tokens), half)
