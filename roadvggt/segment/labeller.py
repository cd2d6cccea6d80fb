"""Each view's picture and labels, from the user's files or from a segmenter whose answers are cached."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch

from roadvggt.core.camera import Camera
from roadvggt.core.classes import FROM_VISTAS, MOVABLE, UNLABELLED_ID
from roadvggt.core.errors import RoadError
from roadvggt.core.pictures import read_ids, write_picture
from roadvggt.core.settings import PredictionSettings
from roadvggt.logs.log import Frame, View
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.fingerprint import all_but
from roadvggt.segment.builtin import WEIGHTS, BuiltinSegmenter
from roadvggt.segment.encoder import Encoder
from roadvggt.segment.mask2former import Mask2Former

_MAX_RAY_RISE = 0.18
"""Per metre of depth. So much above the horizon is kept for hills, and for the segmenter's sense of the scene."""
_MIN_BAND_ROWS = 32
"""A camera that looks at the sky still gives the networks a picture."""
_BAND_STEP_ROWS = 8
"""The band starts on a multiple of this, so that a hair's change of pose keeps its cached labels."""
"""No Vistas class has it, so it becomes `none`."""


class PictureError(RoadError):
    """One view cannot be used. The others can."""


@dataclass(frozen=True, eq=False)
class LabelledPicture:
    """The band of a picture that can show ground, with a class for each pixel."""

    rgb: np.ndarray
    """[H,W,3] uint8."""
    labels: np.ndarray
    """[H,W] uint8 picture classes: ids of `classes.PICTURE_NAMES`."""
    intrinsics: np.ndarray
    """[3,3] of the band."""
    size: tuple[int, int]
    """The width and height of the whole picture."""
    features: Callable[[], torch.Tensor]
    """The encoder's [rows,columns,C], computed at most once for the segmenter and the Gaussian head."""


def _first_ground_row(camera: Camera, up: np.ndarray) -> int:
    """The top of the band that can show ground. `up` is the car's [3] vertical, in the camera's world."""
    left_middle_right = [0, camera.width / 2, camera.width]
    rays = camera.rays(left_middle_right, np.arange(camera.height)[:, None])
    is_low = (rays @ up < _MAX_RAY_RISE).any(1)
    row = int(is_low.argmax()) if is_low.any() else camera.height
    row = max(0, min(row, camera.height - _MIN_BAND_ROWS))
    return row - row % _BAND_STEP_ROWS


def _require_label_files(views: list[View]) -> None:
    missing = [view for view in views if view.labels is None]
    if missing:
        raise RoadError(
            f"{missing[0].loader.location}: has no label file ({len(missing)} of {len(views)} pictures have none). "
            "docs/logs.md says where they go; --segmenter auto labels the rest itself."
        )


def _choose_network(settings: PredictionSettings, device: torch.device) -> str:
    """The segmenter for pictures whose labels do not come from files."""
    if settings.segmenter in ("builtin", "mask2former"):
        return settings.segmenter
    if settings.segmenter_weights:
        return "mask2former" if settings.segmenter_weights.is_dir() else "builtin"
    return "mask2former" if device.type == "cuda" else "builtin"


class Labeller:
    """Reads a drive's pictures and labels them, as the settings say. A network is loaded only when it is needed."""

    def __init__(self, settings: PredictionSettings, views: list[View], runtime: Runtime) -> None:
        if settings.segmenter == "files":
            _require_label_files(views)
        self._runtime = runtime
        self._prefers_files = settings.segmenter in ("auto", "files")
        self._network = _choose_network(settings, runtime.device)
        self._weights = settings.segmenter_weights
        self.sources = sorted({self.source(view) for view in views})
        """Each `source` that these views have."""

    def source(self, view: View) -> str:
        """Where a view's labels come from: "files", "builtin" or "mask2former"."""
        return "files" if self._prefers_files and view.labels is not None else self._network

    def inputs(self, view: View) -> tuple[object, ...]:
        """All that a view's labels depend on. They outlast a change of its pose or time."""
        return all_but(view, "id", "world_from_camera", "time_s", "size"), self.source(view), self._weights

    def label(self, view: View, frame: Frame) -> LabelledPicture:
        """Read a view's picture, crop off the sky and label the rest. An unusable file raises `PictureError`."""
        try:
            rgb = view.read()
            height, width = rgb.shape[:2]
            size = (width, height)
            vistas_ids = self._read_label_file(view, size)
            hidden = view.read_hidden(size) if view.mask or view.distortion else None
        except RoadError as error:
            raise PictureError(str(error)) from error

        camera = view.pinhole(size)
        top = _first_ground_row(camera, up=frame.world_from_ego[:3, 2])
        band = rgb[top:]
        features = cache(lambda: self._encode(band))
        if vistas_ids is None:
            labels = self._segment_cached(view, band, features)
        else:
            labels = cv2.LUT(vistas_ids[top:], FROM_VISTAS)
        if hidden is not None:
            labels[hidden[top:]] = MOVABLE
        intrinsics = camera.cropped(left=0, top=top, width=width, height=height - top).intrinsics
        return LabelledPicture(rgb=band, labels=labels, intrinsics=intrinsics, size=size, features=features)

    def _read_label_file(self, view: View, size: tuple[int, int]) -> np.ndarray | None:
        """[H,W] Mapillary Vistas ids, or None where a network is to label the view."""
        if view.labels is None or not self._prefers_files:
            return None
        return view.read_ids(view.labels, size, UNLABELLED_ID)

    def _encode(self, band: np.ndarray) -> torch.Tensor:
        """[rows,columns,C] features of [H,W,3]."""
        return self._runtime.networks.get(Encoder, self._runtime.device).encode_band(band)

    def _segment_cached(self, view: View, band: np.ndarray, features: Callable[[], torch.Tensor]) -> np.ndarray:
        """[H,W] picture classes of [H,W,3], from the cache if it has them."""

        def write(path: Path) -> None:
            write_picture(path, self._segment(band, features), ".png")

        return self._runtime.cache.cached_file("labels", (self.inputs(view), band.shape), read=read_ids, write=write)

    def _segment(self, band: np.ndarray, features: Callable[[], torch.Tensor]) -> np.ndarray:
        """[H,W] picture classes of [H,W,3]."""
        networks = self._runtime.networks
        device = self._runtime.device
        if self._network == "builtin":
            builtin = networks.get(BuiltinSegmenter, self._weights or WEIGHTS, device)
            return builtin(band, features())
        mask2former = networks.get(Mask2Former, self._weights, device)
        return mask2former(band)
