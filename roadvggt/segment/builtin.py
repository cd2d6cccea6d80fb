"""The built-in segmenter: our own head on the encoder's features."""

from pathlib import Path

import cv2
import numpy as np
import torch

from roadvggt.networks.hub import load_tensors
from roadvggt.runtime.device import network_dtype
from roadvggt.segment.encoder import resize_picture
from roadvggt.segment.head import CHANNEL_CLASSES, TOKEN_PX, SegmentHead
from roadvggt.segment.paint import refine_paint_edges

WEIGHTS = Path(__file__).parent.parent / "weights" / "segmenter.safetensors"


class BuiltinSegmenter:
    """A small segmenter that is quick on a CPU, with the shipped weights or the user's own."""

    def __init__(self, weights: Path, device: torch.device) -> None:
        head = SegmentHead()
        load_tensors(head, weights)
        self._head = head.to(device, network_dtype(device), memory_format=torch.channels_last).eval()  # type: ignore[call-overload]

    @torch.no_grad()
    def __call__(self, rgb: np.ndarray, features: torch.Tensor) -> np.ndarray:
        """[H,W] uint8 picture classes, from [H,W,3] uint8 and the encoder's [rows,columns,C] features of it.

        `rgb` is the band of a picture that lies below, and just above, the horizon.
        """
        rows, columns = features.shape[:2]
        height = rows * TOKEN_PX
        width = columns * TOKEN_PX
        picture = torch.from_numpy(resize_picture(rgb, height, width)).to(features.device)
        (logits,) = self._head(features[None], picture[None])

        scores = logits.permute(1, 2, 0).float().cpu().numpy()
        channels = cv2.resize(scores, (width, height), interpolation=cv2.INTER_LINEAR).argmax(2)
        labels = np.array(CHANNEL_CLASSES, np.uint8)[channels]
        labels = cv2.resize(labels, (rgb.shape[1], rgb.shape[0]), interpolation=cv2.INTER_NEAREST_EXACT)
        return refine_paint_edges(labels, rgb)
