"""The built-in segmenter: our own head on the encoder's features."""

from pathlib import Path

import cv2
import numpy as np
import torch

from roadvggt.networks.hub import load_tensors
from roadvggt.runtime.device import network_dtype
from roadvggt.segment.encoder import resize_picture
from roadvggt.segment.head import CHANNEL_CLASSES, TOKEN_PX, SegmentHead
from roadvggt.segment.paint import with_true_paint

WEIGHTS = Path(__file__).parent.parent / "weights" / "segmenter.safetensors"


class BuiltinSegmenter:
    def __init__(self, weights: Path, device: torch.device) -> None:
        head = SegmentHead()
        load_tensors(head, weights)
        self._head = head.to(device, network_dtype(device), memory_format=torch.channels_last).eval()  # type: ignore[call-overload]

    @torch.no_grad()
    def __call__(self, rgb: np.ndarray, features: torch.Tensor) -> np.ndarray:
        """Picture classes for the band of a photo that lies below, and just above, the horizon."""
        picture = resize_picture(rgb, features.shape[0] * TOKEN_PX, features.shape[1] * TOKEN_PX)
        logits = self._head(features[None], torch.from_numpy(picture).to(features.device)[None])[0]
        scores = logits.permute(1, 2, 0).float().cpu().numpy()
        channels = cv2.resize(scores, picture.shape[1::-1], interpolation=cv2.INTER_LINEAR).argmax(2)
        labels = np.array(CHANNEL_CLASSES, np.uint8)[channels]
        return with_true_paint(cv2.resize(labels, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT), rgb)
