"""The stages in order: the one path that every front end takes."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch

from roadvggt.check import refuse_nonsense
from roadvggt.device import best_device
from roadvggt.errors import RoadError
from roadvggt.fusion.dense import DenseCache
from roadvggt.fusion.finishing import fused_surface
from roadvggt.logs.identity import DriveIdentity
from roadvggt.logs.log import Log
from roadvggt.maps.manifest import Source
from roadvggt.maps.road import RoadMap
from roadvggt.predict.drive import Drive
from roadvggt.predict.prediction import Prediction
from roadvggt.predict.views import Models
from roadvggt.progress import Progress, silent, timed
from roadvggt.runtime.cache import cached_folder
from roadvggt.runtime.fingerprint import all_but, fingerprint
from roadvggt.settings import FusionSettings, PredictionSettings


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """A drive's dense predictions, ready to be fused at any settings."""

    log: Log
    """The frames that were used."""
    settings: PredictionSettings
    source: Source
    identity: DriveIdentity
    prediction: Prediction
    _caches: dict[tuple[str, ...], DenseCache] = field(default_factory=dict, init=False)

    def cache(self, cameras_off: tuple[str, ...]) -> DenseCache:
        """The last one asked for is kept, with the sums that it remembers."""
        if (cache := self._caches.get(cameras_off)) is None:
            known = {view.camera for view in self.log.views}
            if not set(cameras_off) < known:
                raise RoadError(f"--cameras-off takes some, and not all, of {', '.join(sorted(known))}.")
            off = np.isin([picture.camera or "" for picture in self.prediction.survey.pictures], cameras_off)
            cache = replace(self.prediction.cache, view_logits=np.where(off, -np.inf, 0))
            self._caches.clear()
            self._caches[cameras_off] = cache
        return cache

    def near(self, point: np.ndarray, limit: int) -> tuple["Reconstruction", float]:
        """With only about `limit` dense Gaussians around a point, and the radius within which none is missing."""
        cache, radius = self.prediction.cache.near(point, limit)
        return replace(self, prediction=replace(self.prediction, cache=cache)), radius

    def fuse(
        self, settings: FusionSettings, tick: Callable[[], None] = lambda: None, device: torch.device | None = None
    ) -> RoadMap:
        """`tick` is called often, and may raise to stop the work."""
        log, survey, cache = self.log, self.prediction.survey, self.cache(settings.cameras_off)
        timings = dict(survey.timings)
        with timed(timings, "fuse"):
            surface = fused_surface(cache, settings, device or best_device(), self.settings.uses("vote"), tick)
        survey = msgspec.structs.replace(survey, timings=timings)
        return RoadMap(surface, survey, self.source, self.identity, log.crs, self.settings, settings, len(cache))


def selected(log: Log, settings: PredictionSettings) -> Log:
    """The frames that the settings ask for."""
    part = replace(log, frames=log.frames[settings.frame_slice()])
    if not part.views:
        raise RoadError(
            f"{log.root}: --frames {settings.frames} selects no picture; {log.scene} has {len(log.frames)} frames."
        )
    return part


def inputs_of(log: Log, settings: PredictionSettings, models: Models) -> str:
    """A fingerprint of all that a prediction depends on, but for our own code."""
    # The root counts by its name: as a path, it would stand for every file of a whole data set.
    return fingerprint(str(log.root), all_but(log, "root"), settings, models.inputs(), models.labeller.sources)


def predict(
    log: Log,
    settings: PredictionSettings,
    progress: Progress = silent,
    on_chunk: Callable[[Reconstruction], None] | None = None,
    into: Path | None = None,
) -> Reconstruction:
    """Everything up to fusion, from the cache if it is there. `on_chunk` gets the provisional result as it grows.

    `into` is an empty folder that takes the result in place of the cache.
    """
    identity = DriveIdentity.of(log)
    log = selected(log, settings)
    models = Models(settings, log.frames)
    source = Source(str(log.root), log.format, log.scene, log.options, inputs_of(log, settings, models))
    reconstruction = partial(Reconstruction, log, settings, source, identity)

    def write(folder: Path) -> None:
        refuse_nonsense(log, settings)
        provisional = (lambda prediction: on_chunk(reconstruction(prediction))) if on_chunk else None
        Drive(log, settings, models, progress, provisional).predict(folder)

    try:
        if into:
            write(into)
            return reconstruction(Prediction.open(into))
        prediction, lease = cached_folder("dense", source.inputs, Prediction.open, write)
    except OSError as error:
        raise RoadError(f"{error.filename or 'The cache folder'}: {error.strerror or error}.") from error
    return reconstruction(replace(prediction, lease=lease))


def reconstruct(log: Log, *, progress: Progress = silent, **settings: Any) -> RoadMap:
    """Make a log's road map. `settings` are the fields of `FusionSettings` and `PredictionSettings`."""
    fusion = FusionSettings(**{f.name: settings.pop(f.name) for f in fields(FusionSettings) if f.name in settings})
    return predict(log, PredictionSettings(**settings), progress).fuse(fusion)
