"""Mask2Former, with its classes mapped to ours by name."""

from pathlib import Path
from threading import Lock

import numpy as np
import torch
from torch.nn import functional

from roadvggt.core import classes as c
from roadvggt.core.classes import class_of_vistas_name
from roadvggt.core.errors import RoadError
from roadvggt.networks.vit import normalise
from roadvggt.segment.encoder import resize_picture

MODEL = "facebook/mask2former-swin-large-mapillary-vistas-semantic"
_MAX_WIDTH_PX, _STRIDE_PX = 1920, 32


class Mask2Former:
    def __init__(self, folder: Path | None, device: torch.device) -> None:
        from transformers import Mask2FormerForUniversalSegmentation  # seconds to import

        try:
            model = Mask2FormerForUniversalSegmentation.from_pretrained(
                str(folder or MODEL), local_files_only=bool(folder)
            )
        except (OSError, ValueError, RuntimeError) as error:
            raise RoadError(
                f"Mask2Former could not be loaded from {folder or MODEL}. Name a folder that holds it with "
                f"--segmenter-weights, or use --segmenter builtin. ({str(error).splitlines()[0]})"
            ) from error
        names = model.config.id2label or {}
        self._classes = np.array([class_of_vistas_name(name) for _, name in sorted(names.items())], np.uint8)
        if c.ROAD not in self._classes:
            raise RoadError(f"{folder or MODEL}: none of this model's classes is named Road.")
        self._device, self._lock = device, Lock()
        self._model = torch.nn.Module.to(model, self._device).eval()

    @torch.no_grad()
    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        # Its own processor would shrink pictures to 384 px, and lose thin paint.
        shrink = min(1, _MAX_WIDTH_PX / rgb.shape[1])
        height, width = (max(1, round(n * shrink / _STRIDE_PX)) * _STRIDE_PX for n in rgb.shape[:2])
        pixels = normalise(torch.from_numpy(resize_picture(rgb, height, width)).permute(2, 0, 1)[None] / 255)
        with self._lock:  # one picture at a time, for the sake of memory
            found = self._model(pixels.to(self._device))
            chances = found.class_queries_logits.softmax(2)[..., :-1]
            scores = torch.einsum("bqc,bqhw->bchw", chances, found.masks_queries_logits.sigmoid())
            return self._classes[
                functional.interpolate(scores, rgb.shape[:2], mode="bilinear")[0].argmax(0).cpu().numpy()
            ]
