"""Inference and fusion, each in its own background thread."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Event

import numpy as np

from roadvggt.device import CPU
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
_DENSE_LIMIT, _PREVIEW_LIMIT = 3_000_000, 4_000_000
_PREVIEW_S = 0.35  # the preview has the cores to itself for this long
_FIRST_REACH_M, _FIRST_PICTURE_S = 60.0, 0.6
_GROWTH_SHARE = 0.25  # of the time that may go to fusing a map that is still growing


def _preview_limits(dense: Reconstruction, now: Snapshot) -> list[int]:
    """How many dense Gaussians each preview takes, in widening circles. There are none where the whole is quick."""
    if now.display != "Fused" or (now.shown and now.wanted == now.shown.road.fusion_settings):
        return []
    total, first = len(dense.prediction.cache), _PREVIEW_LIMIT * min(1, now.wanted.resolution / 0.05)
    return [int(limit) for limit in (min(first, total / 3), 5 * first, 25 * first) if first / 3 < limit <= total / 3]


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
        self._source, shown = source, self._shown(road, road.surface, final=True)
        self._state.set(wanted=road.fusion_settings, shown=shown, reach_m=_FIRST_REACH_M)
        self._levels.request()

    def _complete_view(self) -> None:
        with self._state.reporting("Rendering"), suppress(CancelledError):
            if shown := self._state.now.shown:
                shown.painter.pyramid.prepare(partial(self._stop_if_left, self._source))
        self._state.set(reach_m=EVERYWHERE_M)

    def _stop_if_left(self, source: LogSource | None) -> None:
        if self._closing or source is not self._source:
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
        limits = _preview_limits(dense[0], now) if dense else []
        stop_if_left = partial(self._stop_if_left, source)

        def tick() -> None:
            stop_if_left()
            # Without previews, a dragged slider would show nothing if each fusion gave way to the next.
            newest = self._state.now
            if dense and newest.wanted != now.wanted and (limits or _preview_limits(dense[0], newest)):
                raise CancelledError

        with self._state.reporting("Fusion"):
            self._state.set(fusing=True)
            try:
                for limit in limits:
                    assert dense is not None
                    self._preview(dense[0], now, limit, tick if limit > limits[0] else stop_if_left)
                    if self._fusion.superseded(_PREVIEW_S):
                        return  # a dragged slider gets previews alone
                shown = self._next(dense, now, tick)
                if shown and limits:  # the preview stays until any view of the whole is quick
                    shown.painter.pyramid.prepare(tick)
            except CancelledError:
                return
            with self._state.lock:
                if shown and source is self._source:
                    self._state.set(shown=shown, preview=None)
        self._state.set(fusing=False, preview=None)
        self._next_growth = started + (time.monotonic() - started) / _GROWTH_SHARE

    def _preview(self, dense: Reconstruction, now: Snapshot, limit: int, tick: Callable[[], None]) -> None:
        """Show a new setting where the user is looking, in a time that does not depend on the drive's length."""
        if now.shown is None:  # a drive from the cache: its start comes first
            start = (np.array(dense.prediction.survey.trajectory[0]) @ (12, 0, 0, 1))[:3]
            road = dense.near(start - dense.prediction.cache.origin, limit)[0].fuse(now.wanted, tick, CPU)
            self._state.set(shown=self._shown(road, road.surface, final=False))
        elif (focus := self._state.focus) is not None:
            part, radius = dense.near(focus, limit)
            surface = corrected(part.fuse(now.wanted, tick, CPU).surface, now.corrections)
            self._state.set(preview=now.shown.painter.patched(surface, focus, radius))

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
