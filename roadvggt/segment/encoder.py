"""The frozen DINOv2-small image encoder."""

import math

import cv2
import numpy as np
import torch
from safetensors.torch import load_file

from roadvggt.networks.hub import fetch
from roadvggt.networks.vit import PATCH_PX, Dinov2, normalise
from roadvggt.runtime.device import network_dtype

MODEL = "facebook/dinov2-small"
WIDTH = 384
_TOKENS = 600
TAPS = (2, 5, 8, 11)
_NAMES = {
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


def resize_picture(rgb: np.ndarray, height: int, width: int) -> np.ndarray:
    return cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA if width < rgb.shape[1] else cv2.INTER_LINEAR)


def _renamed(published: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """From the names of the transformers library, which takes longer to import than a short drive does to label."""
    tensors = {}
    for name, tensor in published.items():
        if ".query." in name:
            tensor = torch.cat([published[name.replace("query", part)] for part in ("query", "key", "value")])
        for theirs, ours in _NAMES.items():
            name = name.replace(theirs, ours)
        tensors[name] = tensor
    return tensors


class Encoder:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.dtype = network_dtype(self.device)
        weights = fetch(
            MODEL, "model.safetensors", "Connect once (it is 88 MB), or set HF_HOME to a cache that holds it."
        )
        with torch.device("meta"):
            model = Dinov2(WIDTH, 6, 12)
        model.load_state_dict(_renamed(load_file(weights)), strict=False, assign=True)
        self._model = model.to(self.device, self.dtype).eval()

    @torch.no_grad()
    def __call__(self, rgb: np.ndarray, rows: int, columns: int) -> torch.Tensor:
        """Four layers' patch features of a uint8 picture, stacked as [rows, columns, 4 * WIDTH]."""
        pixels = torch.from_numpy(resize_picture(rgb, rows * PATCH_PX, columns * PATCH_PX)).permute(2, 0, 1)[None] / 255
        taps = self._model(normalise(pixels).to(self.device, self.dtype), TAPS)
        return torch.cat([torch.nn.functional.layer_norm(tap[0], (WIDTH,)) for tap in taps], 1).reshape(
            rows, columns, -1
        )

    def of_band(self, rgb: np.ndarray) -> torch.Tensor:
        """The features of a picture of any shape, at a fixed cost."""
        side = math.sqrt(rgb.shape[0] * rgb.shape[1] / _TOKENS)
        return self(rgb, max(2, round(rgb.shape[0] / side)), max(2, round(rgb.shape[1] / side)))
