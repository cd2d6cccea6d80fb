"""One scene's background work: it keeps the shown road in step with the predictions and the wanted settings."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Lock

from roadvggt.core.errors import CancelledError, RoadError
from roadvggt.core.settings import FusionSettings, PredictionSettings
from roadvggt.evaluate.trials import with_protection_shown
from roadvggt.fusion.finishing import dense_surface
from roadvggt.fusion.surface import Surface
from roadvggt.maps.road import RoadMap
from roadvggt.pipeline import preview
from roadvggt.pipeline.reconstruction import Reconstruction
from roadvggt.render.backend import Rasterizer
from roadvggt.render.detail import EVERYWHERE_M
from roadvggt.render.painter import Painter
from roadvggt.runtime.context import Runtime
from roadvggt.vectors.corrections import apply_corrections
from roadvggt_view.coalescing import CoalescingThread
from roadvggt_view.inference import InferenceRunner, LogSource, Predictions
from roadvggt_view.snapshot import Display, Inference, ShownRoad, Snapshot
from roadvggt_view.state import State

_Tick = Callable[[], None]
"""Called often during long work. It raises `CancelledError` to stop that work."""

_PREVIEW_PAUSE_S = 0.35
"""After each preview, rendering it has the cores to itself for this long."""
_FIRST_REACH_M = 60.0
"""A saved map is drawn only this far at first, since the distance needs coarser levels that take time to make."""
_FIRST_PICTURE_S = 0.6
"""Making those levels waits this long, so that the first picture has the cores to itself."""
_GROWTH_SHARE = 0.25
"""Of the time, this much may go to fusing a map that is still growing. The rest is left to inference."""
_POLL_S = 0.05
"""How often an action that waits for predictions looks for them."""


class Worker:
    """Fuses a scene's predictions in the background, and puts the result in the state as the shown road.

    Inference has a thread of its own; see `Inference` for its states. Each run of the fusion thread takes the newest
    predictions and settings, shows previews in widening circles, and then shows the whole. A run that gives way to
    newer settings leaves `is_fusing` and its preview to the run that follows.
    """

    def __init__(
        self,
        state: State,
        *,
        source: LogSource | None,
        settings: PredictionSettings,
        rasterizer: Rasterizer,
        runtime: Runtime,
    ) -> None:
        self.rasterizer = rasterizer
        self._state = state
        self._runtime = runtime
        self._next_growth_at_s = 0.0
        """Until then, a provisional result is not worth a fusion."""
        self._whole_fusion_lock = Lock()
        self._last_fused: RoadMap | None = None
        """Of the final predictions. Saving and showing both ask for it."""
        self._fusion_thread = CoalescingThread(self._run_fusion)
        self._levels_thread = CoalescingThread(self._prepare_levels, idle_s=_FIRST_PICTURE_S)
        self.inference = InferenceRunner(
            state,
            source=source,
            settings=settings,
            runtime=runtime,
            on_growth=self._on_growth,
            on_end=self._fusion_thread.request,
        )
        state.watch(("wanted", "display", "corrections"), self._on_settings)
        state.watch(("frame",), self._on_frame)

    def show_saved(self, road: RoadMap) -> None:
        """Show a saved map. Its predictions are fetched or rebuilt when the user first asks for another fusion."""
        self._state.set(shown=self._for_showing(road, road.surface, is_final=True), reach_m=_FIRST_REACH_M)
        self._levels_thread.request()

    def road_at(self, settings: FusionSettings) -> RoadMap:
        """The finished road at these settings. If it is not the one that is shown, this waits for it."""
        while True:
            inference = self._state.now.inference  # read first: it ends only after its predictions are there
            road = self._state.finished().road
            if road.fusion_settings == settings:
                return road
            predictions = self.inference.predictions
            if predictions and predictions.is_final:
                return self._fuse_whole(predictions, settings, tick=lambda: None)
            if not inference.is_under_way:
                raise RoadError("Inference was stopped before the map could be fused at these settings.")
            time.sleep(_POLL_S)  # a saved map's predictions are being rebuilt

    def shown_at(self, settings: FusionSettings) -> ShownRoad:
        """As `road_at`, ready to be rendered."""
        road = self.road_at(settings)
        shown = self._state.finished()
        if shown.road is road:
            return shown
        surface = apply_corrections(road.surface, self._state.now.corrections)
        return self._for_showing(road, surface, is_final=True)

    def stop(self) -> None:
        """Have all work stop soon, for good."""
        self.inference.stop()

    def close(self) -> None:
        """Stop, and wait for the threads."""
        self.inference.close()
        self._fusion_thread.close()
        self._levels_thread.close()

    # What asks for a fusion

    def _on_settings(self, now: Snapshot) -> None:
        needs_predictions = now.shown is not None and (now.display == "Dense" or not now.shows_wanted)
        if needs_predictions and self.inference.predictions is None:
            self.inference.start()
        self._fusion_thread.request()

    def _on_frame(self, now: Snapshot) -> None:
        if now.display == "Dense":
            self._fusion_thread.request()

    def _on_growth(self) -> None:
        if time.monotonic() > self._next_growth_at_s:
            self._fusion_thread.request()

    # The fusion thread

    def _run_fusion(self) -> None:
        predictions = self.inference.predictions
        now = self._state.now
        if now.inference is Inference.CLOSED or not (predictions or now.shown):
            return
        started_at_s = time.monotonic()
        with self._state.reporting_errors("Fusion"):
            self._state.set(is_fusing=True)
            try:
                self._update_shown(predictions, now)
            except CancelledError:
                return
        self._state.set(is_fusing=False, preview=None)
        duration_s = time.monotonic() - started_at_s
        self._next_growth_at_s = started_at_s + duration_s / _GROWTH_SHARE

    def _update_shown(self, predictions: Predictions | None, now: Snapshot) -> None:
        """Show what this snapshot asks for. Raises `CancelledError` to give way to a newer request."""
        tick = partial(self._raise_if_outdated, predictions, now)
        circle_sizes = _circle_sizes(predictions, now)
        if predictions:
            self._show_previews(predictions.reconstruction, now, circle_sizes, tick)
        shown = self._next_shown(predictions, now, tick)
        if shown is None:
            return
        if circle_sizes:  # the preview stays until any view of the whole is quick
            shown.painter.pyramid.prepare(tick)
        self._state.set(shown=shown, preview=None)

    def _show_previews(self, reconstruction: Reconstruction, now: Snapshot, sizes: list[int], tick: _Tick) -> None:
        for number, size in enumerate(sizes):
            # The first circle is always finished, so that a dragged slider shows something.
            circle_tick = self._raise_if_closed if number == 0 else tick
            self._show_circle(reconstruction, now, size, circle_tick)
            if self._fusion_thread.wait_for_request(_PREVIEW_PAUSE_S):
                raise CancelledError

    def _show_circle(self, reconstruction: Reconstruction, now: Snapshot, size: int, tick: _Tick) -> None:
        focus = self._state.focus
        if now.shown is None:  # a drive from the cache: its start comes first
            circle = preview.fuse_circle(reconstruction, preview.first_centre(reconstruction), size, now.wanted, tick)
            self._state.set(shown=self._for_showing(circle.road, circle.road.surface, is_final=False))
        elif focus is not None:
            circle = preview.fuse_circle(reconstruction, focus, size, now.wanted, tick)
            surface = apply_corrections(circle.road.surface, now.corrections)
            self._state.set(preview=now.shown.painter.patched(surface, focus, circle.radius_m))

    def _next_shown(self, predictions: Predictions | None, now: Snapshot, tick: _Tick) -> ShownRoad | None:
        """The whole road in its display, or None if that is what is shown."""
        if predictions and not (now.is_final and now.shows_wanted):
            road = self._fuse_whole(predictions, now.wanted, tick)
            is_final = predictions.is_final
        else:
            assert now.shown is not None
            road = now.shown.road
            is_final = now.shown.is_final

        if now.display == "Dense" and predictions:
            dense = preview.dense_ahead(predictions.reconstruction, now.frame, now.wanted.cameras_off)
            return self._for_showing(road, dense_surface(dense, self._runtime), is_final=is_final, display="Dense")
        surface = apply_corrections(road.surface, now.corrections)
        if now.display == "Protected cells":
            marked = with_protection_shown(surface, road.fusion_settings)
            return self._for_showing(road, marked, is_final=is_final, display="Protected cells")
        if now.shown and now.shown.painter.rasters.surface is surface:
            return None
        return self._for_showing(road, surface, is_final=is_final)

    def _raise_if_outdated(self, predictions: Predictions | None, started_with: Snapshot) -> None:
        self._raise_if_closed()
        newest = self._state.now
        if newest.wanted == started_with.wanted:
            return
        # Without previews, a dragged slider would show nothing if each fusion gave way to the next.
        if _circle_sizes(predictions, started_with) or _circle_sizes(predictions, newest):
            raise CancelledError

    # Any thread

    def _fuse_whole(self, predictions: Predictions, settings: FusionSettings, tick: _Tick) -> RoadMap:
        with self._whole_fusion_lock:
            if self._last_fused and self._last_fused.fusion_settings == settings:
                return self._last_fused
            road = predictions.reconstruction.fuse(settings, tick)
            self._last_fused = road if predictions.is_final else None
            return road

    def _for_showing(self, road: RoadMap, surface: Surface, *, is_final: bool, display: Display = "Fused") -> ShownRoad:
        painter = Painter(surface, road.fusion_settings.deck, self.rasterizer)
        return ShownRoad(road=road, painter=painter, is_final=is_final, display=display)

    def _prepare_levels(self) -> None:
        """Make a saved map's coarser levels of detail, and then show it to any distance."""
        with self._state.reporting_errors("Preparing the view"), suppress(CancelledError):
            if shown := self._state.now.shown:
                shown.painter.pyramid.prepare(self._raise_if_closed)
        self._state.set(reach_m=EVERYWHERE_M)

    def _raise_if_closed(self) -> None:
        if self._state.now.inference is Inference.CLOSED:
            raise CancelledError


def _circle_sizes(predictions: Predictions | None, now: Snapshot) -> list[int]:
    """Of the previews that this snapshot calls for. Only new settings of the plain display get any."""
    if predictions is None or now.display != "Fused" or now.shows_wanted:
        return []
    dense_count = len(predictions.reconstruction.prediction.dense)
    return preview.circle_sizes(dense_count, now.wanted.resolution)
