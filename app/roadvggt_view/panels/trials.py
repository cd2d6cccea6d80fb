"""The table and plot of the settings tried, and the command that makes the current map."""

from dataclasses import dataclass
from html import escape

import numpy as np
import viser

from roadvggt.learn.targets import Target
from roadvggt.learn.trials import megabytes, score, source_targets
from roadvggt.logs.identity import MERGED
from roadvggt.render.backend import Rasterizer
from roadvggt.settings import FusionSettings, as_flags
from roadvggt_view.desk import Desk
from roadvggt_view.latest import Latest
from roadvggt_view.panels import text
from roadvggt_view.state import Snapshot, State

_IDLE_S, _ROWS = 2.0, 30


@dataclass
class _Trial:
    gaussians: int
    seconds: float
    megabytes: float | None = None
    psnr: float | None = None


class TrialsPanel:
    def __init__(self, gui: viser.GuiApi, state: State, desk: Desk, rasterizer: Rasterizer) -> None:
        self._state, self._desk, self._rasterizer = state, desk, rasterizer
        self._trials: dict[FusionSettings, _Trial] = {}
        self._targets: list[Target] | None = None
        self._table = gui.add_html("")
        self._plot = gui.add_uplot(
            (np.zeros(1), np.zeros(1)),
            ({"label": "MB"}, {"label": "PSNR", "stroke": "#fab005", "points": {"show": True}}),
            scales={"x": {"time": False}},
            aspect=1.8,
            visible=False,
        )
        self._command = gui.add_html("")
        self.scoring = Latest(self._score, _IDLE_S)
        state.watch(("shown",), self._record)

    def _record(self, now: Snapshot) -> None:
        if now.shown is None:
            self._trials, self._targets = {}, None
        elif now.shown.final:
            road = now.shown.road
            self._trials.setdefault(road.fusion_settings, _Trial(road.surface.size, road.survey.timings.get("fuse", 0)))
            if len(self._trials) > _ROWS:  # a dragged slider passes many settings, which go first
                del self._trials[min(list(self._trials)[:-1], key=lambda key: self._trials[key].megabytes is not None)]
            self._command.visible = road.source.format != MERGED
            self._command.content = text.box(f'<code style="user-select:all">{escape(road.command())}</code>')
            self.scoring.request()
        self._redraw()

    def _score(self) -> None:
        now = self._state.now
        trial = self._trials.get(now.shown.road.fusion_settings) if now.shown else None
        if now.shown is None or trial is None or trial.megabytes is not None:
            return
        with self._state.reporting("Scoring"):
            road = now.shown.road
            trial.megabytes = megabytes(road.surface)
            if now.log and self._state.now.shown is now.shown:
                self._targets = self._targets or source_targets(self._desk.sources(), road.origin)
                result = score(road.surface, self._targets, self._rasterizer)
                trial.psnr = result.psnr if result else None
            with self._state.lock:
                self._redraw()

    def _redraw(self) -> None:
        rows = [
            (
                " ".join(as_flags(settings)).replace("--", "") or "defaults",
                f"{t.gaussians:,}",
                *("" if v is None else f"{v:.2f}" for v in (t.megabytes, t.seconds, t.psnr)),
            )
            for settings, t in self._trials.items()
        ]
        hint = "MB and PSNR (against four source photos) follow once a setting has stood for two seconds."
        self._table.content = text.box(
            text.table([("Settings", "Gaussians", "MB", "s", "PSNR"), *rows]) + text.line(hint, "gray")
        )
        scored = sorted((t.megabytes, t.psnr) for t in self._trials.values() if t.megabytes and t.psnr)
        if len(scored) > 1:
            self._plot.data = tuple(np.array(scored).T)
        self._plot.visible = len(scored) > 1
