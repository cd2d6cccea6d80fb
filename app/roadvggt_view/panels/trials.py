"""The table and plot of the fusion settings that were tried, and the command that makes the current map."""

import numpy as np
import viser

from roadvggt.core.settings import FusionSettings, as_flags
from roadvggt.evaluate.targets import Target
from roadvggt.evaluate.trials import Score, megabytes, score, source_targets
from roadvggt.maps.identity import MERGED
from roadvggt.maps.road import RoadMap
from roadvggt.render.backend import Rasterizer
from roadvggt_view.coalescing import CoalescingThread
from roadvggt_view.panels import text
from roadvggt_view.panels.plot import add_plot
from roadvggt_view.scene_workspace import SceneWorkspace
from roadvggt_view.snapshot import Snapshot, Trial
from roadvggt_view.state import State

_IDLE_S = 2.0
"""Only a setting that has stood this long is worth scoring. The hint says so too."""
_MAX_ROWS = 30
_HEADINGS = ("Settings", "Gaussians", "MB", "s", "Coverage", "PSNR")
_HINT = "MB, coverage and PSNR follow once a setting has stood for two seconds. All rows are scored on the same pixels."


class TrialsPanel:
    """Records each finished fusion as a trial, and scores it in the background."""

    def __init__(self, gui: viser.GuiApi, state: State, workspace: SceneWorkspace, rasterizer: Rasterizer) -> None:
        self._state = state
        self._workspace = workspace
        self._rasterizer = rasterizer
        self._targets: list[Target] | None = None
        """The photos that all trials are scored on. The first score chooses them."""

        self._table = gui.add_html("")
        self._plot = add_plot(gui, x_label="MB", y_label="PSNR", marks_points=True)
        self._command = gui.add_html("")

        self._scoring_thread = CoalescingThread(self._complete_trial, idle_s=_IDLE_S)
        state.watch(("trials",), self._redraw)
        state.watch(("shown",), self._record_trial)

    def close(self) -> None:
        self._scoring_thread.close()

    def _record_trial(self, now: Snapshot) -> None:
        if now.shown is None or not now.shown.is_final:
            return
        road = now.shown.road
        trials = dict(now.trials)
        trial = Trial(gaussians=road.surface.size, seconds=road.survey.timings.get("fuse", 0))
        trials.setdefault(road.fusion_settings, trial)
        if len(trials) > _MAX_ROWS:
            del trials[_row_to_drop(trials)]
        self._state.set(trials=trials)
        self._command.visible = road.source.format != MERGED
        self._command.content = text.box(text.code(road.command()))
        self._scoring_thread.request()

    def _complete_trial(self) -> None:
        """Add the size and the score to the trial of the shown road."""
        now = self._state.now
        if now.shown is None or not now.shown.is_final:
            return
        road = now.shown.road
        trial = now.trials.get(road.fusion_settings)
        if trial is None or trial.megabytes is not None:
            return
        with self._state.reporting_errors("Scoring"):
            trial = trial._replace(megabytes=megabytes(road.surface))
            if self._state.now.shown is not now.shown:  # the cores are wanted for the next
                return
            try:
                if now.log:
                    trial = trial._replace(score=self._score(road))
            finally:  # the size is worth showing even without a score
                self._state.set_item("trials", road.fusion_settings, trial)

    def _score(self, road: RoadMap) -> Score | None:
        if not self._targets:
            self._targets = source_targets(self._workspace.sources(), road.origin)
        return score(road.surface, self._targets, self._rasterizer)

    def _redraw(self, now: Snapshot) -> None:
        rows = [_row(settings, trial) for settings, trial in now.trials.items()]
        self._table.content = text.box(text.table([_HEADINGS, *rows]), text.line(_HINT, "gray"))
        scored = sorted((trial.megabytes, trial.score.psnr) for trial in now.trials.values() if trial.score)
        has_curve = len(scored) > 1
        if has_curve:
            sizes_mb, psnrs = np.array(scored).T
            self._plot.data = (sizes_mb, psnrs)
        self._plot.visible = has_curve


def _row_to_drop(trials: dict[FusionSettings, Trial]) -> FusionSettings:
    """The oldest that a dragged slider only passed, or else the oldest of all. It is never the newest."""
    older = list(trials)[:-1]
    passed = [settings for settings in older if trials[settings].megabytes is None]
    return passed[0] if passed else older[0]


def _row(settings: FusionSettings, trial: Trial) -> tuple[str, ...]:
    return (
        " ".join(as_flags(settings)).replace("--", "") or "defaults",
        f"{trial.gaussians:,}",
        "" if trial.megabytes is None else f"{trial.megabytes:.2f}",
        f"{trial.seconds:.2f}",
        f"{trial.score.coverage:.0%}" if trial.score else "",
        f"{trial.score.psnr:.2f}" if trial.score else "",
    )
