"""The table and plot of the settings tried, and the command that makes the current map."""

from html import escape

import numpy as np
import viser

from roadvggt.core.settings import FusionSettings, as_flags
from roadvggt.evaluate.targets import Target
from roadvggt.evaluate.trials import megabytes, score, source_targets
from roadvggt.maps.identity import MERGED
from roadvggt.render.backend import Rasterizer
from roadvggt_view.latest import Latest
from roadvggt_view.panels import text
from roadvggt_view.scene_workspace import SceneWorkspace
from roadvggt_view.state import Snapshot, State, Trial

_IDLE_S, _ROWS = 2.0, 30
_HEADINGS = ("Settings", "Gaussians", "MB", "s", "Coverage", "PSNR")
_HINT = "MB, coverage and PSNR follow once a setting has stood for two seconds. All rows are scored on the same pixels."


def _row(settings: FusionSettings, trial: Trial) -> tuple[str, ...]:
    return (
        " ".join(as_flags(settings)).replace("--", "") or "defaults",
        f"{trial.gaussians:,}",
        "" if trial.megabytes is None else f"{trial.megabytes:.2f}",
        f"{trial.seconds:.2f}",
        f"{trial.score.coverage:.0%}" if trial.score else "",
        f"{trial.score.psnr:.2f}" if trial.score else "",
    )


class TrialsPanel:
    def __init__(self, gui: viser.GuiApi, state: State, workspace: SceneWorkspace, rasterizer: Rasterizer) -> None:
        self._state = state
        self._workspace = workspace
        self._rasterizer = rasterizer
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
        state.watch(("trials",), self._redraw)
        state.watch(("shown",), self._record)

    def _record(self, now: Snapshot) -> None:
        if now.shown is None or not now.shown.final:
            return
        road = now.shown.road
        trials = dict(now.trials)
        trials.setdefault(road.fusion_settings, Trial(road.surface.size, road.survey.timings.get("fuse", 0)))
        if len(trials) > _ROWS:  # a dragged slider passes many settings, which go first
            del trials[min(list(trials)[:-1], key=lambda settings: trials[settings].megabytes is not None)]
        self._state.set(trials=trials)
        self._command.visible = road.source.format != MERGED
        self._command.content = text.box(f'<code style="user-select:all">{escape(road.command())}</code>')
        self.scoring.request()

    def _score(self) -> None:
        now = self._state.now
        trial = now.trials.get(now.shown.road.fusion_settings) if now.shown else None
        if now.shown is None or not now.shown.final or trial is None or trial.megabytes is not None:
            return
        road = now.shown.road
        with self._state.reporting("Scoring"):
            trial = trial._replace(megabytes=megabytes(road.surface))
            if self._state.now.shown is not now.shown:  # the cores are wanted for the next
                return
            try:
                if now.log:
                    self._targets = self._targets or source_targets(self._workspace.sources(), road.origin)
                    trial = trial._replace(score=score(road.surface, self._targets, self._rasterizer))
            finally:
                self._state.set_item("trials", road.fusion_settings, trial)

    def _redraw(self, now: Snapshot) -> None:
        rows = [_row(settings, trial) for settings, trial in now.trials.items()]
        self._table.content = text.box(text.table([_HEADINGS, *rows]) + text.line(_HINT, "gray"))
        scored = sorted((trial.megabytes, trial.score.psnr) for trial in now.trials.values() if trial.score)
        if len(scored) > 1:
            self._plot.data = tuple(np.array(scored).T)
        self._plot.visible = len(scored) > 1
