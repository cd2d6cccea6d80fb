"""Saving and resuming training."""

import io
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from roadvggt.core.errors import RoadError
from roadvggt.runtime.atomic import write_bytes_atomically


def save_checkpoint(parts: dict[str, Any], path: Path) -> None:
    content = io.BytesIO()  # torch's own writer does not say that a disk is full
    torch.save({name: part.state_dict() for name, part in parts.items()}, content)
    write_bytes_atomically(path, content.getvalue())


def resume(parts: dict[str, Any], path: Path) -> None:
    if path.exists():
        try:
            for name, state in torch.load(path, "cpu", weights_only=True).items():
                parts[name].load_state_dict(state)
        except (RuntimeError, UnpicklingError, EOFError, KeyError, OSError) as error:
            raise RoadError(f"{path}: is not a whole checkpoint. Delete it to start again.") from error
