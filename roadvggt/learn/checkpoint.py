"""Checkpoints: saving and resuming training."""

import io
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError

import torch

from roadvggt.core.errors import RoadError
from roadvggt.runtime.atomic import write_bytes_atomically


@dataclass(frozen=True, eq=False)
class TrainingState:
    """All that changes as a head is trained, which is what a checkpoint holds."""

    head: torch.nn.Module
    optimiser: torch.optim.Optimizer
    schedule: torch.optim.lr_scheduler.LRScheduler

    @property
    def steps_done(self) -> int:
        return self.schedule.last_epoch

    def save(self, path: Path) -> None:
        states = {
            "head": self.head.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "schedule": self.schedule.state_dict(),
        }
        content = io.BytesIO()  # torch's own writer does not say that a disk is full
        torch.save(states, content)
        write_bytes_atomically(path, content.getvalue())

    def resume(self, path: Path) -> None:
        """Take up the state of a checkpoint, if there is one."""
        if not path.exists():
            return
        try:
            states = torch.load(path, "cpu", weights_only=True)
            self.head.load_state_dict(states["head"])
            self.optimiser.load_state_dict(states["optimiser"])
            self.schedule.load_state_dict(states["schedule"])
        except (RuntimeError, UnpicklingError, EOFError, KeyError, OSError) as error:
            raise RoadError(f"{path}: is not a whole checkpoint. Delete it to start again.") from error
