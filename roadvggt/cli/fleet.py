"""`roadvggt batch` and `roadvggt merge`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from tyro.conf import OmitArgPrefixes

from roadvggt.cli.console import command_runtime, progress_bars
from roadvggt.core.errors import RoadError
from roadvggt.core.settings import FusionSettings, PredictionSettings

if TYPE_CHECKING:
    from roadvggt.fleet.registration import Registration

_CM_PER_M = 100
_NOTABLE_GAP_M = 0.3
"""A smaller gap at one site may be the wide search's own error."""


@dataclass(frozen=True)
class Batch:
    """Reconstruct every scene of these logs, on Ray."""

    log: tuple[Path, ...]
    out: Path
    """It gets one map folder for each scene. A second run does only what is missing or out of date."""
    address: str | None = None
    """A Ray cluster that sees the same files. By default Ray is started on this machine."""
    cores: int = 2
    """For each scene. A scene takes up to 4 GB of memory."""
    sweeps: bool = False
    """Use the pictures between nuScenes' or Argoverse's keyframes too."""
    overwrite: bool = False
    """Replace a map of another drive that has a scene's name."""
    fusion: OmitArgPrefixes[FusionSettings] = field(default_factory=FusionSettings)
    prediction: OmitArgPrefixes[PredictionSettings] = field(default_factory=PredictionSettings)

    def run(self) -> None:
        from roadvggt.fleet.batch import SUMMARY, run_batch

        with progress_bars() as progress:
            outcomes = run_batch(
                list(self.log),
                self.out,
                self.prediction,
                self.fusion,
                sweeps=self.sweeps,
                overwrite=self.overwrite,
                address=self.address,
                cores=self.cores,
                progress=progress,
            )
        for outcome in outcomes:
            print(f"{outcome.scene or outcome.log}: {outcome.status}. {outcome.message}".strip())
        if failed := sum(outcome.status == "failed" for outcome in outcomes):
            raise RoadError(f"{failed} of {len(outcomes)} failed. {self.out / SUMMARY} lists each outcome.")


@dataclass(frozen=True)
class Merge:
    """Join maps that share a world frame into one."""

    map: tuple[Path, ...]
    """The map folders. The others are laid on the first, which gives the grid and the exposure."""
    out: Path
    """A new folder."""

    def run(self) -> None:
        from roadvggt.fleet.merge import merge

        with command_runtime() as runtime:
            fits = merge(list(self.map), self.out, runtime)
        for folder, fit in fits.items():
            print(f"{folder}: {_describe(fit)}")


def _describe(fit: "Registration") -> str:
    """How a map was laid on the others."""
    if fit.caveat:
        return fit.caveat
    shift_cm = _CM_PER_M * fit.shift_m
    lift_cm = _CM_PER_M * fit.lift_m
    residual_cm = _CM_PER_M * fit.residual_m
    height_residual_cm = _CM_PER_M * fit.height_residual_m
    summary = (
        f"overlaps on {fit.overlap_m2:,.0f} square metres. "
        f"Moved by {shift_cm:.1f} cm, {fit.yaw_deg:+.2f} degrees and {lift_cm:+.1f} cm in height, "
        f"gain {fit.gains.mean():.2f}. "
        f"Residuals: {residual_cm:.1f} cm, {height_residual_cm:.1f} cm in height, "
        f"{fit.exposure_residual:.1%} in brightness."
    )
    if fit.worst_gap_m < _NOTABLE_GAP_M:
        return summary
    return f"{summary} In places the maps stay about {_CM_PER_M * fit.worst_gap_m:.0f} cm apart, as one is bent."
