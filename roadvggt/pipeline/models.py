"""Choosing the networks that a log and its settings call for."""

from dataclasses import dataclass
from pathlib import Path

from roadvggt.core.settings import PredictionSettings
from roadvggt.logs.log import Log
from roadvggt.networks.omnivggt import checkpoint_file
from roadvggt.predict.head import SHIPPED
from roadvggt.runtime.context import Runtime
from roadvggt.segment.labeller import Labeller


@dataclass(frozen=True, eq=False, kw_only=True)
class Models:
    """The networks of one reconstruction. None is loaded until it is needed."""

    labeller: Labeller
    omnivggt_weights: Path | None
    """None for the `surface` backbone, which takes the ground from LiDAR or the trajectory, with no network."""
    head_weights: Path | None
    """None for the bare prior."""

    @property
    def backbone(self) -> str:
        return "omnivggt" if self.omnivggt_weights else "surface"

    def inputs(self) -> tuple[object, ...]:
        """All that these networks' outputs depend on, beside the pictures and the settings."""
        return self.omnivggt_weights, self.head_weights, self.labeller.sources

    def names(self) -> dict[str, str]:
        """As the manifest lists them."""
        names = {
            "backbone": self.backbone,
            "segmenter": ", ".join(self.labeller.sources),
            "head": self.head_weights.name if self.head_weights else "none",
        }
        if self.omnivggt_weights:
            names["backbone_weights"] = self.omnivggt_weights.name
        return names


def choose_models(log: Log, settings: PredictionSettings, runtime: Runtime) -> Models:
    labeller = Labeller(settings, log.views, runtime)
    if settings.backbone == "auto":
        is_camera_only = not any(frame.sweeps for frame in log.frames)
        uses_omnivggt = is_camera_only and runtime.device.type == "cuda"
    else:
        uses_omnivggt = settings.backbone == "omnivggt"
    shipped_head = SHIPPED if settings.head and not uses_omnivggt else None
    return Models(
        labeller=labeller,
        omnivggt_weights=checkpoint_file(settings.backbone_weights) if uses_omnivggt else None,
        head_weights=settings.head_weights or shipped_head,
    )
