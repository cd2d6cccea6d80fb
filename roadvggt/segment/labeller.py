"""Each view's photo and labels, from the user's files or from a segmenter whose answers are cached."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch

from roadvggt.core.classes import FROM_VISTAS, MOVABLE
from roadvggt.core.errors import RoadError
from roadvggt.core.pictures import read_ids, write_picture
from roadvggt.core.settings import PredictionSettings
from roadvggt.logs.log import Frame, View
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.fingerprint import all_but
from roadvggt.segment.builtin import WEIGHTS, BuiltinSegmenter
from roadvggt.segment.encoder import Encoder
from roadvggt.segment.mask2former import Mask2Former

_ABOVE_HORIZON = 0.18  # radians kept for hills, and for the segmenter's sense of the scene
_MIN_ROWS = 32


class PictureError(RoadError):
    """One view cannot be used. The others can."""


@dataclass(frozen=True, eq=False)
class LabelledPicture:
    """The band of a picture that can show ground."""

    rgb: np.ndarray
    labels: np.ndarray
    intrinsics: np.ndarray
    size: tuple[int, int]
    """Of the whole picture."""
    features: Callable[[], torch.Tensor]
    """The encoder's, computed at most once for the segmenter and the Gaussian head."""


def _first_ground_row(view: View, frame: Frame, width: int, height: int) -> int:
    up = view.world_from_camera[:3, :3].T @ frame.world_from_ego[:3, 2]
    pixels = np.stack(np.broadcast_arrays([0, width / 2, width], np.arange(height)[:, None], 1), 2)
    rays = pixels @ np.linalg.inv(view.intrinsics).T
    low = (rays @ up < _ABOVE_HORIZON).any(1)
    row = int(low.argmax()) if low.any() else height
    return max(0, min(row, height - _MIN_ROWS)) // 8 * 8  # rounded, so that a hair's change of pose keeps its labels


class Labeller:
    def __init__(self, settings: PredictionSettings, views: list[View], runtime: Runtime) -> None:
        self._runtime = runtime
        self._choice, self._weights = settings.segmenter, settings.segmenter_weights
        if self._choice == "files" and (bare := [view for view in views if view.labels is None]):
            raise RoadError(
                f"{bare[0].loader.location}: has no label file ({len(bare)} of {len(views)} pictures have none). "
                "docs/logs.md says where they go; --segmenter auto labels the rest itself."
            )
        self._network: str = self._choice
        if self._choice in ("auto", "files"):
            large = self._weights.is_dir() if self._weights else runtime.device.type == "cuda"
            self._network = "mask2former" if large else "builtin"
        self.sources = sorted({self.source(view) for view in views})

    def source(self, view: View) -> str:
        return "files" if view.labels is not None and self._choice in ("auto", "files") else self._network

    def inputs(self, view: View) -> tuple[object, ...]:
        """All that a view's labels depend on. They outlast a change of its pose or time."""
        return all_but(view, "id", "world_from_camera", "time_s", "size"), self.source(view), self._weights

    def label(self, view: View, frame: Frame) -> LabelledPicture:
        try:
            rgb = view.read()
            ids = (
                view.read_ids(view.labels, (rgb.shape[1], rgb.shape[0]), 255)
                if view.labels and self.source(view) == "files"
                else None
            )
            hidden = view.hidden((rgb.shape[1], rgb.shape[0])) if view.mask or view.distortion else None
        except RoadError as error:
            raise PictureError(str(error)) from error
        height, width = rgb.shape[:2]
        top = _first_ground_row(view, frame, width, height)
        features = cache(lambda: self._runtime.networks.get(Encoder, self._runtime.device).of_band(rgb[top:]))
        labels = self._segmented(view, rgb[top:], features) if ids is None else cv2.LUT(ids[top:], FROM_VISTAS)
        if hidden is not None:
            labels[hidden[top:]] = MOVABLE
        return LabelledPicture(
            rgb[top:], labels, view.intrinsics - np.outer([0, top, 0], [0, 0, 1]), (width, height), features
        )

    def _segmented(self, view: View, rgb: np.ndarray, features: Callable[[], torch.Tensor]) -> np.ndarray:
        def segment(path: Path) -> None:
            if self._network == "builtin":
                labels = self._runtime.networks.get(BuiltinSegmenter, self._weights or WEIGHTS, self._runtime.device)(
                    rgb, features()
                )
            else:
                labels = self._runtime.networks.get(Mask2Former, self._weights, self._runtime.device)(rgb)
            write_picture(path, labels, ".png")

        return self._runtime.cache.cached_file("labels", (self.inputs(view), rgb.shape), read_ids, segment)
