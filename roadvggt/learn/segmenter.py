"""Training the built-in segmenter's head on a frozen encoder."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save

from roadvggt.core import classes as c
from roadvggt.core.errors import RoadError
from roadvggt.learn.augment import augmented
from roadvggt.learn.checkpoint import resume, save_checkpoint
from roadvggt.learn.jobs import SegmenterTraining
from roadvggt.learn.label_sets import ANY, Example, narrowed, read_label_set
from roadvggt.networks.hub import save_tensors
from roadvggt.runtime.atomic import write_bytes_atomically
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.device import network_dtype
from roadvggt.runtime.fingerprint import fingerprint
from roadvggt.segment.encoder import Encoder
from roadvggt.segment.head import CHANNEL_CLASSES, TOKEN_PX, SegmentHead

_ROWS, _COLUMNS = 13, 42
_WINDOW_ROWS, _WINDOW_COLUMNS = 10, 16
_BATCH = 8
_CHECKPOINT_STEPS = 250


def split(job: SegmenterTraining) -> tuple[list[list[Example]], list[list[Example]]]:
    """For each folder, the pictures to train on and the pictures to score."""
    sets = [read_label_set(folder) for folder in job.data]
    train = [[e for e in examples if not e.picture.name.startswith(job.hold_out)] for examples in sets]
    if not any(train):
        raise RoadError("No picture is left to train on.")
    return train, [[e for e in examples if e.picture.name.startswith(job.hold_out)] for examples in sets]


def train_segmenter(job: SegmenterTraining, runtime: Runtime) -> Path:
    """Returns the file of trained weights."""
    sets = [examples for examples in split(job)[0] if examples]
    # Named by its inputs, so that other data is never answered from old crops or an old checkpoint.
    work = job.out / fingerprint(sets)[:12]
    work.mkdir(parents=True, exist_ok=True)
    crops = _encode_crops(sets, job.crops, work, runtime)
    head = _fit(crops, job.steps, work / f"checkpoint-{job.crops}-{job.steps}.pt", runtime)
    weights = job.out / "segmenter.safetensors"
    save_tensors(head, weights)
    return weights


def _encode_crops(sets: list[list[Example]], count: int, work: Path, runtime: Runtime) -> list[Path]:
    encoder = Encoder(runtime.device)
    # A small set is drawn more often than its size, and one that labels few of its pixels less often.
    share = np.array([len(s) ** 0.6 * (0.35 if s[0].allowed_by_id[255] != ANY else 1) for s in sets])
    paths = [work / f"{i:05}.safetensors" for i in range(count)]
    for i, path in enumerate(paths):
        if not path.exists():
            rng = np.random.default_rng(i)
            examples = sets[rng.choice(len(sets), p=share / share.sum())]
            rgb, allowed = examples[rng.integers(len(examples))].read()
            rgb, allowed = augmented(rgb, narrowed(allowed, rgb), (_COLUMNS * TOKEN_PX, _ROWS * TOKEN_PX), rng)
            crop = {
                "features": encoder(rgb, _ROWS, _COLUMNS).to("cpu", torch.bfloat16),
                "picture": torch.from_numpy(rgb),
                "allowed": torch.from_numpy(allowed[::2, ::2].astype(np.int16)),
            }
            write_bytes_atomically(path, save(crop))
        runtime.progress("Encoding crops", i + 1, count)
    return paths


def _window(path: Path, rng: np.random.Generator) -> list[torch.Tensor]:
    crop = load_file(path)
    row, column = rng.integers(_ROWS - _WINDOW_ROWS + 1), rng.integers(_COLUMNS - _WINDOW_COLUMNS + 1)
    return [
        crop[name][row * k : (row + _WINDOW_ROWS) * k, column * k : (column + _WINDOW_COLUMNS) * k]
        for name, k in (("features", 1), ("picture", TOKEN_PX), ("allowed", TOKEN_PX // 2))
    ]


def set_loss(logits: torch.Tensor, allowed: torch.Tensor) -> torch.Tensor:
    """Cross-entropy on the allowed classes' joint probability, plus soft IoU, which keeps thin classes alive.

    `logits` is [N,classes] and `allowed` is [N] bit masks.
    """
    ids = torch.tensor(CHANNEL_CLASSES, device=logits.device)
    fits = ((allowed[:, None] >> ids) & 1).float()
    # A rare class that is merely allowed must not serve as a second name for road.
    fits[:, [c.CROSSWALK, c.MANHOLE]] *= torch.where(fits.sum(1, keepdim=True) > 1, 0.3, 1.0)
    chances = logits.float().softmax(1)
    joint = (chances * fits).sum(1, keepdim=True)
    # The target shares each pixel between its allowed classes as the network itself does.
    target = (chances * fits / joint.clamp_min(1e-9)).detach()
    both = (chances * target).sum(0)
    iou = (both + 20) / ((chances.square() + target.square()).sum(0) - both + 20)
    return -(joint + 1e-6).log().mean() + 0.15 * (1 - iou[c.MARKING : c.MANHOLE]).sum()


def _fit(crops: list[Path], steps: int, checkpoint: Path, runtime: Runtime) -> SegmentHead:
    torch.manual_seed(0)
    device = runtime.device
    dtype = network_dtype(device)
    head = SegmentHead().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(head.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps, pct_start=0.05)
    parts = {"head": head, "optimiser": optimiser, "schedule": schedule}
    resume(parts, checkpoint)
    for step in range(schedule.last_epoch, steps):
        rng = np.random.default_rng(step)
        windows = [_window(crops[i], rng) for i in rng.integers(len(crops), size=_BATCH)]
        features, pictures, allowed = (torch.stack(part).to(device) for part in zip(*windows, strict=True))
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            logits = head(features.to(dtype), pictures)
        # Neighbouring pixels teach much the same, so a fifth of them is enough for the loss.
        loss = set_loss(logits.permute(0, 2, 3, 1).flatten(0, 2)[step % 5 :: 5], allowed.flatten()[step % 5 :: 5])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if (step + 1) % _CHECKPOINT_STEPS == 0:
            save_checkpoint(parts, checkpoint)
        runtime.progress("Training", step + 1, steps)
    return head
