"""Mask2Former, with its classes mapped to ours by name."""

from pathlib import Path
from threading import Lock

import numpy as np
import torch
from torch.nn import functional

from roadvggt.core.classes import ROAD, class_of_vistas_name
from roadvggt.core.errors import RoadError
from roadvggt.segment.encoder import network_input

MODEL = "facebook/mask2former-swin-large-mapillary-vistas-semantic"
_MAX_WIDTH_PX = 1920
"""A wider picture is shrunk, to bound memory. The model's own processor would go to 384 px, and lose thin paint."""
_STRIDE_PX = 32
"""Of the backbone's coarsest level. Each side of its input is a multiple of this."""


def _input_side_px(side_px: float) -> int:
    return max(1, round(side_px / _STRIDE_PX)) * _STRIDE_PX


class Mask2Former:
    """The large segmenter, for a GPU: the published Mapillary Vistas model, or one from the user's folder."""

    def __init__(self, folder: Path | None, device: torch.device) -> None:
        from transformers import Mask2FormerForUniversalSegmentation  # seconds to import

        source = str(folder or MODEL)
        try:
            model = Mask2FormerForUniversalSegmentation.from_pretrained(source, local_files_only=bool(folder))
        except (OSError, ValueError, RuntimeError) as error:
            raise RoadError(
                f"Mask2Former could not be loaded from {source}. Name a folder that holds it with "
                f"--segmenter-weights, or use --segmenter builtin. ({str(error).splitlines()[0]})"
            ) from error
        names = model.config.id2label or {}
        self._channel_classes = np.array([class_of_vistas_name(name) for _, name in sorted(names.items())], np.uint8)
        if ROAD not in self._channel_classes:
            raise RoadError(f"{source}: none of this model's classes is named Road.")
        self._device = device
        self._lock = Lock()
        self._model = torch.nn.Module.to(model, device).eval()

    @torch.no_grad()
    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        """[H,W] uint8 picture classes, from [H,W,3] uint8."""
        height, width = rgb.shape[:2]
        shrink = min(1, _MAX_WIDTH_PX / width)
        pixels = network_input(rgb, _input_side_px(height * shrink), _input_side_px(width * shrink))
        with self._lock:  # one picture at a time, for the sake of memory
            channels = self._best_channels(pixels, height, width)
        return self._channel_classes[channels]

    def _best_channels(self, pixels: torch.Tensor, height: int, width: int) -> np.ndarray:
        """[height,width] the model's own class ids, from its [1,3,h,w] input."""
        queries = self._model(pixels.to(self._device))
        probabilities = queries.class_queries_logits.softmax(2)[..., :-1]  # the last class is "no object"
        masks = queries.masks_queries_logits.sigmoid()
        scores = torch.einsum("bqc,bqhw->bchw", probabilities, masks)
        scores = functional.interpolate(scores, (height, width), mode="bilinear")
        return scores[0].argmax(0).cpu().numpy()
