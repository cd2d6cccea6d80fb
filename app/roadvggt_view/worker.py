"""Inference and fusion, each in its own background thread."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from threading import Event

import numpy as np

from roadvggt.errors import CancelledError
from roadvggt.fusion.finishing import dense_surface
from roadvggt.fusion.surface import Surface
from roadvggt.learn.trials import with_protection_shown
from roadvggt.logs.log import Log
from roadvggt.maps.road import RoadMap
from roadvggt.pipeline import Reconstruction, predict
from roadvggt.progress import Progress
from roadvggt.render.backend import Rasterizer
from roadvggt.render.detail import EVERYWHERE_M
from roadvggt.render.painter import Painter
from roadvggt.settings import PredictionSettings
from roadvggt.vectors.corrections import corrected
from roadvggt_view.latest import Latest
from roadvggt_view.scene import local_poses
from roadvggt_view.state import Shown, Snapshot, State

LogSource = Callable[[Progress], Log]
_DENSE_LIMIT = 3_000_000
_PREVIEW_S = 0.35  # the preview has the cores to itself for this long
_FIRST_REACH_M, _FIRST_PICTURE_S = 60.0, 0.6
_GROWTH_SHARE = 0.25  # of the time that may go to fusing a map that is still growing


class Worker:
    def __init__(self, state: State, settings: PredictionSettings) -> None:
        self._state, self._settings = state, settings
        self.rasterizer = Rasterizer()
        self._source: LogSource | None = None
        self._dense: tuple[Reconstruction, bool] | None = None
        """The newest predictions, and whether they are final."""
        self._cancel, self._next_growth, self._closing = Event(), 0.0, False
        self._inference, self._fusion = Latest(self._infer), Latest(self._fuse)
        self._levels = Latest(self._complete_view, _FIRST_PICTURE_S)
        state.watch(("wanted", "display", "corrections"), self._fuse_again)
        state.watch(("frame",), lambda now: self._fusion.request() if now.display == "Dense" else None)

    def start(self, source: LogSource | None = None) -> None:
        """Reconstruct another log in place of what is shown, or with no argument carry on with the last."""
        with self._state.lock:
            if source is not None:
                self._source, self._dense = source, None
                self._state.set(
                    shown=None, preview=None, log=None, pinned=None, home=None, features=(), corrections=(), blend=None
                )
            self._cancel.set()
            self._inference.request()

    def show(self, road: RoadMap, source: LogSource | None) -> None:
        """Show a saved map. Its predictions are fetched or rebuilt when the user first asks for another fusion."""
        shown = self._shown(road, road.surface, final=True)
        self._state.set(wanted=road.fusion_settings, shown=shown, reach_m=_FIRST_REACH_M)
        self._source = source
        self._levels.request()

    def _complete_view(self) -> None:
        with self._state.reporting("Rendering"), suppress(CancelledError):
            if shown := self._state.now.shown:
                shown.painter.pyramid.prepare(self._stop_if_closing)
        self._state.set(reach_m=EVERYWHERE_M)

    def _stop_if_closing(self) -> None:
        if self._closing:
            raise CancelledError

    def cancel(self) -> None:
        self._cancel.set()

    def close(self) -> None:
        self._closing = True
        self.cancel()
        self._inference.close()
        self._fusion.close()
        self._levels.close()

    def _shown(self, road: RoadMap, surface: Surface, final: bool) -> Shown:
        return Shown(road, Painter(surface, road.fusion_settings.deck, self.rasterizer), final)

    def _fuse_again(self, now: Snapshot) -> None:
        needs_dense = now.shown is not None and (now.wanted != now.shown.road.fusion_settings or now.display == "Dense")
        if needs_dense and self._dense is None and self._source is not None and now.progress is None:
            self.start()
        self._fusion.request()

    def _infer(self) -> None:
        with self._state.lock:
            self._cancel.clear()
            source, shown = self._source, self._state.now.shown
        if source is None:
            return

        def progress(stage: str, done: int, total: int) -> None:
            if self._cancel.is_set():
                raise CancelledError
            self._state.set(progress=(stage, done, total))

        def offer(dense: Reconstruction, final: bool = False) -> None:
            with self._state.lock:
                if source is self._source:
                    self._dense = (dense, final)
            if final or time.monotonic() > self._next_growth:
                self._fusion.request()

        finished = False
        self._state.set(progress=("Opening the log", 0, 1), stopped=False, error=None)
        with self._state.reporting("Inference"):
            try:
                self._state.set(log=(log := source(progress)))
                offer(predict(log, self._settings, progress, None if shown and shown.final else offer), True)
                finished = True
            except CancelledError:
                self._fusion.request()
        self._state.set(progress=None, stopped=not finished)

    def _fuse(self) -> None:
        with self._state.lock:
            dense, source, now = self._dense, self._source, self._state.now
        started = time.monotonic()
        with self._state.reporting("Fusion"):
            self._state.set(fusing=True)
            previewed = dense is not None and self._previewed(dense[0], now)
            if previewed and self._fusion.superseded(_PREVIEW_S):
                return  # a dragged slider gets previews alone

            def tick() -> None:
                self._stop_if_closing()
                if previewed and self._fusion.superseded(0) and self._state.now.wanted != now.wanted:
                    raise CancelledError

            try:
                shown = self._next(dense, now, tick)
                if shown and previewed:  # the preview stays until any view of the whole is quick
                    shown.painter.pyramid.prepare(tick)
            except CancelledError:
                return
            with self._state.lock:
                if shown and source is self._source:
                    self._state.set(shown=shown, preview=None)
        self._state.set(fusing=False, preview=None)
        self._next_growth = started + (time.monotonic() - started) / _GROWTH_SHARE

    def _previewed(self, dense: Reconstruction, now: Snapshot) -> bool:
        """Show a new setting where the user is looking, in a time that does not depend on the drive's length."""
        shown, focus = now.shown, self._state.focus
        if len(dense.prediction.cache) < 2 * _DENSE_LIMIT or now.display != "Fused":
            return False
        if shown is None:  # a drive from the cache: its start comes first
            start = np.array(dense.prediction.survey.trajectory[0]) @ (12, 0, 0, 1)
            part = replace(
                dense.prediction,
                cache=dense.prediction.cache.near(start[:3] - dense.prediction.cache.origin, _DENSE_LIMIT)[0],
            )
            road = Reconstruction(dense.log, dense.settings, part).fuse(now.wanted)
            self._state.set(shown=self._shown(road, road.surface, final=False))
            return True
        if focus is None or now.wanted == shown.road.fusion_settings:
            return False
        surface, radius = dense.preview(now.wanted, focus, _DENSE_LIMIT)
        self._state.set(preview=shown.painter.patched(corrected(surface, now.corrections), focus, radius))
        return True

    def _next(self, dense: tuple[Reconstruction, bool] | None, now: Snapshot, tick: Callable[[], None]) -> Shown | None:
        if dense and not (now.shown and now.shown.final and now.shown.road.fusion_settings == now.wanted):
            road, final = dense[0].fuse(now.wanted, tick), dense[1]
        elif now.shown:
            road, final = now.shown.road, now.shown.final
        else:
            return None
        if now.display == "Dense" and dense:
            ahead = local_poses(road)[min(now.frame, len(road.survey.trajectory) - 1)] @ (8, 0, 0, 1)
            return self._shown(
                road, dense_surface(dense[0].cache(now.wanted.cameras_off).near(ahead, _DENSE_LIMIT)[0]), final
            )
        surface = corrected(road.surface, now.corrections)
        if now.display == "Protected cells":
            surface = with_protection_shown(surface, road.fusion_settings)
        same = now.shown is not None and now.shown.painter.rasters.surface is surface
        return None if same else self._shown(road, surface, final)
