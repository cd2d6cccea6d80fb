"""The stages in order: the one path that every front end takes."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch

from roadvggt import store
from roadvggt.check import refuse_nonsense
from roadvggt.device import best_device
from roadvggt.errors import RoadError
from roadvggt.fusion.dense import DenseCache
from roadvggt.fusion.finishing import fused_surface
from roadvggt.logs.log import Frame, Log
from roadvggt.maps.manifest import Source
from roadvggt.maps.road import RoadMap
from roadvggt.predict.drive import Drive
from roadvggt.predict.prediction import Prediction
from roadvggt.predict.views import Models
from roadvggt.progress import Progress, silent, timed
from roadvggt.settings import FusionSettings, PredictionSettings

_PREDICTING_CODE = (
    "*.py",
    "logs/*.py",
    "segment/*.py",
    "calibrate/*.py",
    "tidy/*.py",
    "networks/*.py",
    "predict/*.py",
    "fusion/*.py",
)


class Reconstruction:
    """A drive's dense predictions, ready to be fused at any settings."""

    def __init__(self, log: Log, settings: PredictionSettings, prediction: Prediction) -> None:
        self.log, self.settings, self.prediction = log, settings, prediction
        self._caches: dict[tuple[str, ...], DenseCache] = {}

    def cache(self, cameras_off: tuple[str, ...]) -> DenseCache:
        """The last one asked for is kept, with the sums that it remembers."""
        if (cache := self._caches.get(cameras_off)) is None:
            known = {view.camera for view in self.log.views}
            if not set(cameras_off) < known:
                raise RoadError(f"--cameras-off takes some, and not all, of {', '.join(sorted(known))}.")
            off = np.isin([picture.camera or "" for picture in self.prediction.survey.pictures], cameras_off)
            cache = replace(self.prediction.cache, view_logits=np.where(off, -np.inf, 0))
            self._caches = {cameras_off: cache}
        return cache

    def near(self, point: np.ndarray, limit: int) -> tuple["Reconstruction", float]:
        """With only about `limit` dense Gaussians around a point, and the radius within which none is missing."""
        cache, radius = self.prediction.cache.near(point, limit)
        return Reconstruction(self.log, self.settings, replace(self.prediction, cache=cache)), radius

    def fuse(
        self, settings: FusionSettings, tick: Callable[[], None] = lambda: None, device: torch.device | None = None
    ) -> RoadMap:
        """`tick` is called often, and may raise to stop the work."""
        log, survey, cache = self.log, self.prediction.survey, self.cache(settings.cameras_off)
        timings = dict(survey.timings)
        with timed(timings, "fuse"):
            surface = fused_surface(cache, settings, device or best_device(), self.settings.uses("vote"), tick)
        source = Source(str(log.root), log.format, log.scene, log.options)
        survey = msgspec.structs.replace(survey, timings=timings)
        return RoadMap(surface, survey, source, log.crs, self.settings, settings, len(cache))


def selected(log: Log, settings: PredictionSettings) -> Log:
    """The frames that the settings ask for."""
    part = replace(log, frames=log.frames[settings.frame_slice()])
    if not part.views:
        raise RoadError(
            f"{log.root}: --frames {settings.frames} selects no picture; {log.scene} has {len(log.frames)} frames."
        )
    return part


def inputs_of(log: Log, models: Models) -> list[object]:
    """All but the settings that a prediction depends on."""
    frames, labels = map(Frame.fingerprint, log.frames), map(models.labeller.fingerprint, log.views)
    return [store.code_version(*_PREDICTING_CODE), models.fingerprint(), str(log.root), log.warnings, *frames, *labels]


def predict(
    log: Log,
    settings: PredictionSettings,
    progress: Progress = silent,
    on_chunk: Callable[[Reconstruction], None] | None = None,
    into: Path | None = None,
) -> Reconstruction:
    """Everything up to fusion, from the cache if it is there. `on_chunk` gets the provisional result as it grows.

    `into` is an empty folder that takes a new result in place of the cache.
    """
    log = selected(log, settings)
    models = Models(settings, log.frames)
    try:
        folder = store.entry("dense", settings, inputs_of(log, models))
        with suppress(OSError, ValueError, EOFError):  # not there yet, or damaged
            return Reconstruction(log, settings, Prediction.open(folder))
        refuse_nonsense(log, settings)
        store.discard(folder)
        store.trim()
        provisional = (lambda prediction: on_chunk(Reconstruction(log, settings, prediction))) if on_chunk else None
        with nullcontext(into) if into else store.building(folder) as draft:
            draft.mkdir(exist_ok=True)
            Drive(log, settings, models, progress, provisional).predict(draft)
    except OSError as error:
        raise RoadError(f"{error.filename or 'The cache folder'}: {error.strerror or error}.") from error
    return Reconstruction(log, settings, Prediction.open(into or folder))


def reconstruct(log: Log, *, progress: Progress = silent, **settings: Any) -> RoadMap:
    """Make a log's road map. `settings` are the fields of `FusionSettings` and `PredictionSettings`."""
    fusion = FusionSettings(**{f.name: settings.pop(f.name) for f in fields(FusionSettings) if f.name in settings})
    return predict(log, PredictionSettings(**settings), progress).fuse(fusion)
