"""From a log to a map, through the cache: the one path that every front end takes."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch

from roadvggt.check import refuse_nonsense
from roadvggt.core.errors import RoadError
from roadvggt.core.settings import FusionSettings, PredictionSettings
from roadvggt.fusion.dense import DenseCache
from roadvggt.fusion.finishing import fuse_surface
from roadvggt.logs.log import Log
from roadvggt.maps.identity import DriveIdentity
from roadvggt.maps.manifest import Source
from roadvggt.maps.road import RoadMap
from roadvggt.pipeline.drive import open_drive
from roadvggt.pipeline.gaussians import predict_gaussians
from roadvggt.pipeline.identify import identify_drive
from roadvggt.pipeline.method import solve_drive
from roadvggt.pipeline.models import Models, choose_models
from roadvggt.pipeline.prediction import Prediction
from roadvggt.runtime.context import Runtime, default_runtime
from roadvggt.runtime.fingerprint import all_but, fingerprint
from roadvggt.runtime.progress import Progress, Report, silent


@dataclass(frozen=True, eq=False, kw_only=True)
class Reconstruction:
    """A drive's `Prediction` with its log and settings. It is not yet a map: `fuse` makes one, at any settings."""

    log: Log
    """The frames that were used."""
    settings: PredictionSettings
    source: Source
    identity: DriveIdentity
    prediction: Prediction
    runtime: Runtime
    _last_dense: dict[tuple[str, ...], DenseCache] = field(default_factory=dict, init=False)

    def dense(self, cameras_off: tuple[str, ...]) -> DenseCache:
        """The dense Gaussians with some cameras switched off. The last asked for is kept, with its sums."""
        if (dense := self._last_dense.get(cameras_off)) is None:
            known = {view.camera for view in self.log.views}
            if not set(cameras_off) < known:
                raise RoadError(f"--cameras-off takes some, and not all, of {', '.join(sorted(known))}.")
            is_off = [picture.camera in cameras_off for picture in self.prediction.survey.pictures]
            dense = replace(self.prediction.dense, view_logits=np.where(is_off, -np.inf, 0))
            self._last_dense.clear()
            self._last_dense[cameras_off] = dense
        return dense

    def near(self, point: np.ndarray, limit: int) -> tuple["Reconstruction", float]:
        """With about `limit` dense Gaussians around a [3] local point, and the radius within which none is missing."""
        dense, radius_m = self.prediction.dense.near(point, limit)
        return replace(self, prediction=replace(self.prediction, dense=dense)), radius_m

    def fuse(
        self, settings: FusionSettings, tick: Callable[[], None] = lambda: None, device: torch.device | None = None
    ) -> RoadMap:
        """The map at these settings. `tick` is called often, and may raise to stop the work."""
        dense = self.dense(settings.cameras_off)
        runtime = replace(self.runtime, device=device or self.runtime.device)
        report = Report()
        with report.timing("fuse"):
            surface = fuse_surface(dense, settings, runtime, weighted_vote=self.settings.uses("vote"), tick=tick)
        survey = self.prediction.survey.without_left_out()
        return RoadMap(
            surface=surface,
            survey=msgspec.structs.replace(survey, timings=survey.timings | report.timings),
            source=self.source,
            identity=self.identity,
            crs=self.log.crs,
            prediction_settings=self.settings,
            fusion_settings=settings,
            dense_count=len(dense),
        )


def reconstruct(log: Log, *, progress: Progress = silent, runtime: Runtime | None = None, **settings: Any) -> RoadMap:
    """Make a log's road map. `settings` are the fields of `FusionSettings` and `PredictionSettings`."""
    fusion_names = {setting.name for setting in fields(FusionSettings)}
    fusion = FusionSettings(**{name: value for name, value in settings.items() if name in fusion_names})
    prediction = PredictionSettings(**{name: value for name, value in settings.items() if name not in fusion_names})
    return predict(log, prediction, (runtime or default_runtime()).for_job(progress)).fuse(fusion)


def predict(
    whole_log: Log,
    settings: PredictionSettings,
    runtime: Runtime,
    on_growth: Callable[[Reconstruction], None] | None = None,
    into: Path | None = None,
) -> Reconstruction:
    """Run every stage up to fusion, or take their result from the cache.

    `on_growth` gets the provisional result as it grows. `into` is an empty folder to use in place of the cache.
    """
    identity = identify_drive(whole_log)
    log = select_frames(whole_log, settings)
    runtime = runtime.for_job(runtime.progress)  # a drive's findings are its own
    models = choose_models(log, settings, runtime)
    source = Source(str(log.root), log.format, log.scene, log.options, fingerprint_inputs(log, settings, models))

    def reconstruction_of(prediction: Prediction) -> Reconstruction:
        return Reconstruction(
            log=log,
            settings=settings,
            source=source,
            identity=identity,
            prediction=prediction,
            runtime=runtime.for_job(),  # it outlives this job and its progress
        )

    def write(folder: Path) -> None:
        refuse_nonsense(log, settings)
        drive = open_drive(log, settings, models, runtime)
        offer = (lambda provisional: on_growth(reconstruction_of(provisional))) if on_growth else None
        predict_gaussians(solve_drive(drive, offer), folder)

    try:
        if into:
            write(into)
            return reconstruction_of(Prediction.open(into))
        prediction, lease = runtime.cache.cached_folder("dense", source.inputs, Prediction.open, write)
    except OSError as error:
        raise RoadError(f"{error.filename or 'The cache folder'}: {error.strerror or error}.") from error
    return reconstruction_of(replace(prediction, lease=lease))


def select_frames(log: Log, settings: PredictionSettings) -> Log:
    """The frames that the settings ask for."""
    part = replace(log, frames=log.frames[settings.frame_slice()])
    if not part.views:
        raise RoadError(
            f"{log.root}: --frames {settings.frames} selects no picture; {log.scene} has {len(log.frames)} frames."
        )
    return part


def fingerprint_inputs(log: Log, settings: PredictionSettings, models: Models) -> str:
    """A fingerprint of all that a prediction depends on, but for our own code."""
    # The root counts by its name: as a path, it would stand for every file of a whole data set.
    return fingerprint(str(log.root), all_but(log, "root"), settings, models.inputs())
