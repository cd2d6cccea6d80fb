"""The settings of training, apart from torch so that the command line can show them at once."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from tyro.conf import OmitArgPrefixes

from roadvggt.core.errors import RoadError
from roadvggt.core.settings import PredictionSettings

_MIN_SEGMENTER_STEPS = 40
"""The learning rate warms up over a twentieth of the steps, and needs two to do so."""
_MIN_CROP_PX = 48
"""A smaller window seldom shows enough ground to be a target."""


@dataclass(frozen=True)
class SegmenterTraining:
    """The settings of training the built-in segmenter."""

    data: tuple[Path, ...]
    """Folders of images/, labels/ and classes.json."""
    out: Path
    """A folder for segmenter.safetensors, the checkpoint and the encoded crops. A second run resumes from it."""
    hold_out: tuple[str, ...] = ()
    """Pictures whose names start with one of these are scored, not trained on."""
    crops: int = 3600
    """Random crops to encode, at 2.7 MB each."""
    steps: int = 6000
    """Optimiser steps, of 8 crops each."""

    def __post_init__(self) -> None:
        if self.crops < 1 or self.steps < _MIN_SEGMENTER_STEPS:
            raise RoadError(f"Training needs at least 1 crop and {_MIN_SEGMENTER_STEPS} steps.")

    def holds_out(self, picture: Path) -> bool:
        return picture.name.startswith(self.hold_out)


@dataclass(frozen=True)
class HeadTraining:
    """The settings of training the Gaussian head. The defaults are the paper's."""

    log: tuple[Path, ...]
    """Logs to train on, with all their scenes."""
    out: Path
    """A folder for head.safetensors, the checkpoint, the curve and prepared drives. A second run resumes from it."""
    hold_out: tuple[str, ...] = ()
    """Scenes to leave out."""
    epochs: int = 8
    instances: int = 20_000
    """In each epoch."""
    views: int = 16
    """Input pictures in an instance."""
    crop: tuple[int, int] = (512, 192)
    """The width and height of the window rendered, in a photo of half size."""
    learning_rate: float = 4e-5
    weight_decay: float = 0.01
    warmup_steps: int = 100
    """Of the learning rate and of the LPIPS weight."""
    lpips_weight: float = 0.05
    prediction: OmitArgPrefixes[PredictionSettings] = field(default_factory=PredictionSettings)

    def __post_init__(self) -> None:
        if min(self.epochs, self.instances, self.views) < 1 or min(self.crop) < _MIN_CROP_PX:
            raise RoadError(
                f"Training needs at least 1 epoch, instance and view, and a crop of {_MIN_CROP_PX} x {_MIN_CROP_PX}."
            )

    def learning_rate_share(self, step: int, steps: int) -> float:
        """The share of the learning rate at a step: a linear warm-up, then a cosine."""
        if step < self.warmup_steps:
            return (step + 1) / self.warmup_steps
        cosine_steps = max(steps - self.warmup_steps, 1)
        angle = math.pi * (step - self.warmup_steps) / cosine_steps
        return (1 + math.cos(angle)) / 2

    def lpips_weight_at(self, step: int) -> float:
        """It rises from 0 during the warm-up."""
        return self.lpips_weight * min(1, step / max(self.warmup_steps, 1))
