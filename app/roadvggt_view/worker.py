"""One scene's inference and fusion, each in its own background thread."""

import time
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Lock
from typing import NamedTuple

import numpy as np

from roadvggt.core.errors import CancelledError, RoadError
from roadvggt.core.settings import FusionSettings, PredictionSettings
from roadvggt.evaluate.trials import with_protection_shown
from roadvggt.fusion.finishing import dense_surface
from roadvggt.fusion.surface import Surface
from roadvggt.logs.log import Log
from roadvggt.maps.road import RoadMap
from roadvggt.pipeline.reconstruction import Reconstruction, predict
from roadvggt.render.backend import Rasterizer
from roadvggt.render.detail import EVERYWHERE_M
from roadvggt.render.painter import Painter
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.device import CPU
from roadvggt.runtime.progress import Progress
from roadvggt.vectors.corrections import apply_corrections
from roadvggt_view.latest import Latest
from roadvggt_view.state import Display, Shown, Snapshot, State

LogSource = Callable[[Progress], Log]
Tick = Callable[[], None]
_DENSE_LIMIT, _PREVIEW_LIMIT = 3_000_000, 4_000_000
_PREVIEW_S = 0.35  # the preview has the cores to itself for this long
_FIRST_REACH_M, _FIRST_PICTURE_S = 60.0, 0.6
_GROWTH_SHARE = 0.25  # of the time that may go to fusing a map that is still growing
_POLL_S = 0.05


class _Predictions(NamedTuple):
    dense: Reconstruction
    final: bool


def _preview_limits(dense: Reconstruction, now: Snapshot) -> list[int]:
    """How many dense Gaussians each preview takes, in widening circles. There are none where the whole is quick."""
    if now.display != "Fused" or (now.shown and now.wanted == now.shown.road.fusion_settings):
        return []
    total, first = len(dense.prediction.dense), _PREVIEW_LIMIT * min(1, now.wanted.resolution / 0.05)
    return [int(limit) for limit in (min(first, total / 3), 5 * first, 25 * first) if first / 3 < limit <= total / 3]


class Worker:
    def __init__(
        self,
        state: State,
        settings: PredictionSettings,
        source: LogSource | None,
        rasterizer: Rasterizer,
        runtime: Runtime,
    ) -> None:
        self._runtime = runtime
        self.rasterizer = rasterizer
        self._state = state
        self._settings = settings
        self._source = source
        self._predictions: _Predictions | None = None
        self._cancel = Event()
        self._stopping = False
        self._next_growth = 0.0
        self._fusing = Lock()
        self._last_fused: RoadMap | None = None
        """Of the final predictions. Saving and showing both ask for it."""
        self._inference = Latest(self._infer)
        self._fusion = Latest(self._fuse)
        self._levels = Latest(self._complete_view, _FIRST_PICTURE_S)
        state.watch(("wanted", "display", "corrections"), self._fuse_again)
        state.watch(("frame",), lambda now: self._fusion.request() if now.display == "Dense" else None)

    def start(self) -> None:
        """Reconstruct the log, or carry on with it."""
        with self._state.lock:
            if self._state.now.progress is None and not self._stopping:
                self._cancel.clear()
                self._state.set(progress=("Opening the log", 0, 1), stopped=False)
                self._state.set_item("errors", "Inference", None)
                self._inference.request()

    def show(self, road: RoadMap) -> None:
        """Show a saved map. Its predictions are fetched or rebuilt when the user first asks for another fusion."""
        self._state.set(shown=self._shown(road, road.surface, final=True), reach_m=_FIRST_REACH_M)
        self._levels.request()

    def road_at(self, settings: FusionSettings) -> RoadMap:
        """The finished road at these settings. If it is not the one that is shown, this waits for it."""
        while True:
            now = self._state.now
            shown = self._state.road().road
            if shown.fusion_settings == settings:
                return shown
            if self._predictions and self._predictions.final:
                return self._fused(self._predictions, settings, lambda: None)
            if now.progress is None:
                raise RoadError("Inference was stopped before the map could be fused at these settings.")
            time.sleep(_POLL_S)  # a saved map's predictions are being rebuilt

    def shown_at(self, settings: FusionSettings) -> Shown:
        road, shown = self.road_at(settings), self._state.road()
        if shown.road is road:
            return shown
        return self._shown(road, apply_corrections(road.surface, self._state.now.corrections), final=True)

    def cancel(self) -> None:
        """Stop inference."""
        self._cancel.set()

    def stop(self) -> None:
        """Stop all work soon, for good."""
        self._stopping = True
        self.cancel()

    def close(self) -> None:
        self.stop()
        for thread in (self._inference, self._fusion, self._levels):
            thread.close()

    def _raise_if_stopping(self) -> None:
        if self._stopping:
            raise CancelledError

    def _complete_view(self) -> None:
        with self._state.reporting("Preparing the view"), suppress(CancelledError):
            if shown := self._state.now.shown:
                shown.painter.pyramid.prepare(self._raise_if_stopping)
        self._state.set(reach_m=EVERYWHERE_M)

    def _shown(self, road: RoadMap, surface: Surface, final: bool, display: Display = "Fused") -> Shown:
        return Shown(road, Painter(surface, road.fusion_settings.deck, self.rasterizer), final, display)

    def _fuse_again(self, now: Snapshot) -> None:
        needs_dense = now.shown is not None and (now.wanted != now.shown.road.fusion_settings or now.display == "Dense")
        if needs_dense and self._predictions is None and self._source is not None:
            self.start()
        self._fusion.request()

    def _infer(self) -> None:
        assert self._source is not None

        def progress(stage: str, done: int, total: int) -> None:
            if self._cancel.is_set():
                raise CancelledError
            self._state.set(progress=(stage, done, total))

        def offer(dense: Reconstruction, final: bool = False) -> None:
            self._predictions = _Predictions(dense, final)
            if final or time.monotonic() > self._next_growth:
                self._fusion.request()

        finished = False
        with self._state.reporting("Inference"):
            try:
                log = self._source(progress)
                self._state.set(log=log)
                offer(
                    predict(
                        log,
                        self._settings,
                        self._runtime.for_job(progress),
                        None if self._state.now.is_final else offer,
                    ),
                    True,
                )
                finished = True
            except CancelledError:
                self._fusion.request()
        self._state.set(progress=None, stopped=not finished)

    def _fused(self, predictions: _Predictions, settings: FusionSettings, tick: Tick) -> RoadMap:
        with self._fusing:
            if self._last_fused and self._last_fused.fusion_settings == settings:
                return self._last_fused
            road = predictions.dense.fuse(settings, tick)
            self._last_fused = road if predictions.final else None
            return road

    def _fuse(self) -> None:
        predictions, now = self._predictions, self._state.now
        if self._stopping or not (predictions or now.shown):
            return
        started = time.monotonic()
        limits = _preview_limits(predictions.dense, now) if predictions else []

        def tick() -> None:
            self._raise_if_stopping()
            # Without previews, a dragged slider would show nothing if each fusion gave way to the next.
            newest = self._state.now
            if predictions and newest.wanted != now.wanted and (limits or _preview_limits(predictions.dense, newest)):
                raise CancelledError

        with self._state.reporting("Fusion"):
            self._state.set(fusing=True)
            try:
                for limit in limits:
                    assert predictions is not None
                    self._preview(predictions.dense, now, limit, tick if limit > limits[0] else self._raise_if_stopping)
                    if self._fusion.superseded(_PREVIEW_S):
                        return  # a dragged slider gets previews alone
                shown = self._next(predictions, now, tick)
                if shown and limits:  # the preview stays until any view of the whole is quick
                    shown.painter.pyramid.prepare(tick)
            except CancelledError:
                return
            if shown:
                self._state.set(shown=shown, preview=None)
        self._state.set(fusing=False, preview=None)
        self._next_growth = started + (time.monotonic() - started) / _GROWTH_SHARE

    def _preview(self, dense: Reconstruction, now: Snapshot, limit: int, tick: Tick) -> None:
        """Show a new setting where the user is looking, in a time that does not depend on the drive's length."""
        if now.shown is None:  # a drive from the cache: its start comes first
            start = (np.array(dense.prediction.survey.trajectory[0]) @ (12, 0, 0, 1))[:3]
            road = dense.near(start - dense.prediction.dense.origin, limit)[0].fuse(now.wanted, tick, CPU)
            self._state.set(shown=self._shown(road, road.surface, final=False))
        elif (focus := self._state.focus) is not None:
            part, radius = dense.near(focus, limit)
            surface = apply_corrections(part.fuse(now.wanted, tick, CPU).surface, now.corrections)
            self._state.set(preview=now.shown.painter.patched(surface, focus, radius))

    def _next(self, predictions: _Predictions | None, now: Snapshot, tick: Tick) -> Shown | None:
        """What to show, or None if that is what is shown."""
        if now.shown and (not predictions or (now.shown.final and now.shown.road.fusion_settings == now.wanted)):
            road, final = now.shown.road, now.shown.final
        else:
            assert predictions is not None
            road, final = self._fused(predictions, now.wanted, tick), predictions.final
        if now.display == "Dense" and predictions:
            ahead = road.local_trajectory()[min(now.frame, len(road.survey.trajectory) - 1)] @ (8, 0, 0, 1)
            near, _ = predictions.dense.dense(now.wanted.cameras_off).near(ahead, _DENSE_LIMIT)
            return self._shown(road, dense_surface(near, self._runtime), final, "Dense")
        surface = apply_corrections(road.surface, now.corrections)
        if now.display == "Protected cells":
            return self._shown(road, with_protection_shown(surface, road.fusion_settings), final, now.display)
        is_shown = now.shown is not None and now.shown.painter.rasters.surface is surface
        return None if is_shown else self._shown(road, surface, final)
