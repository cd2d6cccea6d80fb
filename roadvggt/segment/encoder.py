"""The frozen DINOv2-small image encoder."""

import math

import cv2
import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn import functional

from roadvggt.networks.hub import fetch
from roadvggt.networks.vit import PATCH_PX, Dinov2, normalise
from roadvggt.runtime.device import network_dtype

MODEL = "facebook/dinov2-small"
TAPS = (2, 5, 8, 11)
"""The blocks whose tokens are kept: every third, as DPT takes them."""
_WIDTH = 384
FEATURE_CHANNELS = len(TAPS) * _WIDTH

_BAND_PATCHES = 600
"""About how many patches a picture is cut into, whatever its size. It sets the encoder's time."""
_MIN_SIDE_PATCHES = 2

_OUR_TENSOR_NAMES = {
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.": "",
    "encoder.layer": "blocks",
    "attention.attention.query": "attn.qkv",
    "attention.output.dense": "attn.proj",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
}
"""For each part of a name in the transformers library. They are replaced in this order."""


def resize_picture(rgb: np.ndarray, height: int, width: int) -> np.ndarray:
    """[height,width,3] from [H,W,3], without aliasing where it shrinks."""
    is_shrinking = width < rgb.shape[1]
    return cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA if is_shrinking else cv2.INTER_LINEAR)


def network_input(rgb: np.ndarray, height: int, width: int) -> torch.Tensor:
    """[1,3,height,width] normalised as for ImageNet, from [H,W,3] uint8."""
    pixels = torch.from_numpy(resize_picture(rgb, height, width))
    return normalise(pixels.permute(2, 0, 1)[None] / 255)


def _convert_tensors(published: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Tensors of any shape under our names, and with queries, keys and values in one.

    This spares us the transformers library, which takes longer to import than a short drive does to label.
    """
    tensors = {}
    for name, tensor in published.items():
        if ".query." in name:
            tensor = torch.cat([published[name.replace("query", part)] for part in ("query", "key", "value")])
        for theirs, ours in _OUR_TENSOR_NAMES.items():
            name = name.replace(theirs, ours)
        tensors[name] = tensor
    return tensors


class Encoder:
    """DINOv2-small's patch features, which the built-in segmenter and the Gaussian head share."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._dtype = network_dtype(device)
        advice = "Connect once (it is 88 MB), or set HF_HOME to a cache that holds it."
        tensors = _convert_tensors(load_file(fetch(MODEL, "model.safetensors", advice)))
        with torch.device("meta"):  # no time goes on random weights
            model = Dinov2(_WIDTH, heads=6, depth=12)
        model.load_state_dict(tensors, strict=False, assign=True)  # the separate keys and values are left over
        self._model = model.to(device, self._dtype).eval()

    @torch.no_grad()
    def __call__(self, rgb: np.ndarray, rows: int, columns: int) -> torch.Tensor:
        """[rows,columns,FEATURE_CHANNELS] of an [H,W,3] uint8 picture: the tapped layers, normed and stacked."""
        pixels = network_input(rgb, rows * PATCH_PX, columns * PATCH_PX)
        layers = self._model(pixels.to(self._device, self._dtype), TAPS)
        normed = [functional.layer_norm(tokens[0], (_WIDTH,)) for tokens in layers]
        return torch.cat(normed, 1).reshape(rows, columns, FEATURE_CHANNELS)

    def encode_band(self, rgb: np.ndarray) -> torch.Tensor:
        """[rows,columns,FEATURE_CHANNELS] of an [H,W,3] uint8 picture of any shape, at a fixed cost."""
        height, width = rgb.shape[:2]
        patch_side_px = math.sqrt(height * width / _BAND_PATCHES)
        rows = max(_MIN_SIDE_PATCHES, round(height / patch_side_px))
        columns = max(_MIN_SIDE_PATCHES, round(width / patch_side_px))
        return self(rgb, rows, columns)
