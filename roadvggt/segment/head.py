"""The built-in segmenter's trained part. Attribute names are those in its files of weights."""

import torch
from torch import nn
from torch.nn import functional

from roadvggt.core import classes
from roadvggt.segment.encoder import FEATURE_CHANNELS

CHANNEL_CLASSES = (
    classes.NONE,
    classes.MARKING,
    classes.CURB,
    classes.ROAD,
    classes.SIDEWALK,
    classes.TERRAIN,
    classes.CROSSWALK,
    classes.MANHOLE,
    classes.MOVABLE,
    classes.VEGETATION,
)
"""The class of each output channel. Trained weights hold this order, whatever is added to the class table."""
TOKEN_PX = 24
"""The U-Net sees this many pixels across each of the encoder's patches."""
LOGIT_STRIDE_PX = 2
"""The logits are at half the size of the U-Net's picture."""

_TYPICAL_GREY = 96
"""Of 255. Dividing by it puts the log brightness of a road near 0."""
_BLACK_OFFSET = 0.15
"""It keeps the log of black finite, and the noise of dark pixels small."""


def _conv_block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    padding = (kernel - stride + 1) // 2
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _add_enlarged(fine: torch.Tensor, coarse: torch.Tensor) -> torch.Tensor:
    """[B,C,H,W] plus a smaller [B,C,h,w] that is enlarged to fit."""
    return fine + functional.interpolate(coarse, fine.shape[2:], mode="bilinear")


class SegmentHead(nn.Module):
    """A segmentation head: the encoder's patches say what is there, and a U-Net on the pixels says where it ends."""

    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Sequential(nn.Dropout2d(0.15), _conv_block(FEATURE_CHANNELS, 160, kernel=1))
        self.context = nn.Sequential(_conv_block(160, 160), nn.Dropout2d(0.1))
        self.narrow = nn.Conv2d(160, 64, 1)
        # A U-Net layer's number is how many times smaller than the picture its output is.
        self.down2 = _conv_block(3, 16, kernel=4, stride=2)
        self.down4 = _conv_block(16, 32, kernel=4, stride=2)
        self.down8 = _conv_block(32, 64, kernel=4, stride=2)
        self.up8 = nn.Sequential(_conv_block(64, 64), _conv_block(64, 64), nn.Conv2d(64, 32, 1))
        self.up4 = nn.Sequential(_conv_block(32, 32), nn.Conv2d(32, 16, 1))
        self.up2 = nn.Sequential(_conv_block(16, 16), nn.Conv2d(16, len(CHANNEL_CLASSES), 1))
        self.coarse = nn.Conv2d(160, len(CHANNEL_CLASSES), 1)

    def forward(self, features: torch.Tensor, pictures: torch.Tensor) -> torch.Tensor:
        """[B,channels,H/2,W/2] logits, from [B,rows,columns,C] features and [B,H,W,3] uint8 pictures."""
        tokens = self.tokens(features.permute(0, 3, 1, 2))
        tokens = tokens + self.context(tokens)

        # In log brightness, paint has the same contrast in sun and in shade.
        log_brightness = torch.log(pictures.permute(0, 3, 1, 2) / _TYPICAL_GREY + _BLACK_OFFSET)
        half = self.down2(log_brightness.to(features.dtype))
        quarter = self.down4(half)
        eighth = self.down8(quarter)

        eighth = self.up8(_add_enlarged(eighth, self.narrow(tokens)))
        quarter = self.up4(_add_enlarged(quarter, eighth))
        logits = self.up2(_add_enlarged(half, quarter))
        return _add_enlarged(logits, self.coarse(tokens))
