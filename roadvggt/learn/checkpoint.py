"""Saving and resuming training."""

from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from roadvggt.errors import RoadError
from roadvggt.writing import replacing


def save_checkpoint(parts: dict[str, Any], path: Path) -> None:
    with replacing(path) as draft:
        torch.save({name: part.state_dict() for name, part in parts.items()}, draft)


def resume(parts: dict[str, Any], path: Path) -> None:
    if path.exists():
        try:
            for name, state in torch.load(path, "cpu", weights_only=True).items():
                parts[name].load_state_dict(state)
        except (RuntimeError, UnpicklingError, EOFError, KeyError, OSError) as error:
            raise RoadError(f"{path}: is not a whole checkpoint. Delete it to start again.") from error
