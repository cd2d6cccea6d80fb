"""Training the built-in segmenter's head on a frozen encoder."""

from pathlib import Path

import numpy as np
import torch

from roadvggt.core.classes import CROSSWALK, CURB, MANHOLE, MARKING, ROAD, SIDEWALK, TERRAIN
from roadvggt.core.errors import RoadError
from roadvggt.learn.checkpoint import TrainingState
from roadvggt.learn.crops import draw_batch, encode_crops
from roadvggt.learn.jobs import SegmenterTraining
from roadvggt.learn.label_sets import Example, read_label_set
from roadvggt.networks.hub import save_tensors
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.device import network_dtype
from roadvggt.runtime.fingerprint import fingerprint
from roadvggt.segment.head import CHANNEL_CLASSES, SegmentHead

# The recipe of the shipped weights.
_BATCH = 8
_PEAK_LEARNING_RATE = 4e-3
_WARMUP_SHARE = 0.05
_WEIGHT_DECAY = 0.05

_CHECKPOINT_STEPS = 250
_FOLDER_NAME_DIGITS = 12
_LOSS_STRIDE = 5
"""Neighbouring pixels teach much the same, so one in so many is enough for the loss."""

_RARE_CHANNELS = [CHANNEL_CLASSES.index(class_id) for class_id in (CROSSWALK, MANHOLE)]
_RARE_CREDIT = 0.3
"""For a rare class where it is merely allowed. With full credit it could serve as a second name for road."""
_IOU_CHANNELS = [CHANNEL_CLASSES.index(class_id) for class_id in (MARKING, CURB, ROAD, SIDEWALK, TERRAIN, CROSSWALK)]
"""The ground's, but for manholes, which most batches lack."""
_IOU_WEIGHT = 0.15
"""Of each of those channels, beside the cross-entropy."""
_IOU_SMOOTHING_PX = 20
"""Added above and below, so that a class that a batch neither has nor predicts scores 1."""
# These keep a division and a log finite where the network rules out every allowed class.
_MIN_DIVISOR = 1e-9
_LOG_OFFSET = 1e-6


def train_segmenter(job: SegmenterTraining, runtime: Runtime) -> Path:
    """Returns the file of trained weights."""
    sets = _training_sets(job)
    # Named by its inputs, so that other data is never answered from old crops or an old checkpoint.
    folder = job.out / fingerprint(sets)[:_FOLDER_NAME_DIGITS]
    folder.mkdir(parents=True, exist_ok=True)
    crops = encode_crops(sets, job.crops, folder, runtime)
    head = _fit(crops, job.steps, folder / f"checkpoint-{job.crops}-{job.steps}.pt", runtime)
    weights = job.out / "segmenter.safetensors"
    save_tensors(head, weights)
    return weights


def _training_sets(job: SegmenterTraining) -> list[list[Example]]:
    """The pictures to train on, of each folder that has any."""
    sets = []
    for folder in job.data:
        examples = [example for example in read_label_set(folder) if not job.holds_out(example.picture)]
        if examples:
            sets.append(examples)
    if not sets:
        raise RoadError("No picture is left to train on.")
    return sets


def partial_label_loss(logits: torch.Tensor, allowed_channels: torch.Tensor) -> torch.Tensor:
    """Cross-entropy on the allowed channels' joint probability, plus soft IoU, which keeps thin classes alive.

    `logits` is [N,channels], and `allowed_channels` is [N] bit masks over those channels.
    """
    channels = torch.arange(len(CHANNEL_CLASSES), device=logits.device)
    credits = ((allowed_channels[:, None] >> channels) & 1).float()
    is_ambiguous = credits.sum(1, keepdim=True) > 1
    credits[:, _RARE_CHANNELS] *= torch.where(is_ambiguous, _RARE_CREDIT, 1.0)

    probabilities = logits.float().softmax(1)
    credited = probabilities * credits
    joint = credited.sum(1, keepdim=True)
    # The target shares each pixel between its allowed classes as the network itself does.
    target = (credited / joint.clamp_min(_MIN_DIVISOR)).detach()
    intersections = (probabilities * target).sum(0)
    unions = (probabilities.square() + target.square()).sum(0) - intersections
    ious = (intersections + _IOU_SMOOTHING_PX) / (unions + _IOU_SMOOTHING_PX)

    cross_entropy = -(joint + _LOG_OFFSET).log().mean()
    return cross_entropy + _IOU_WEIGHT * (1 - ious[_IOU_CHANNELS]).sum()


def _fit(crops: list[Path], steps: int, checkpoint: Path, runtime: Runtime) -> SegmentHead:
    device = runtime.device
    dtype = network_dtype(device)
    torch.manual_seed(0)
    head = SegmentHead().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(head.parameters(), weight_decay=_WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, _PEAK_LEARNING_RATE, total_steps=steps, pct_start=_WARMUP_SHARE
    )
    state = TrainingState(head, optimiser, schedule)
    state.resume(checkpoint)

    for step in range(state.steps_done, steps):
        batch = draw_batch(crops, _BATCH, np.random.default_rng(step), device)
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            logits = head(batch.features.to(dtype), batch.picture)
        pixel_logits = logits.permute(0, 2, 3, 1).flatten(0, 2)
        scored = slice(step % _LOSS_STRIDE, None, _LOSS_STRIDE)
        loss = partial_label_loss(pixel_logits[scored], batch.allowed.flatten()[scored])

        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if state.steps_done % _CHECKPOINT_STEPS == 0:
            state.save(checkpoint)
        runtime.progress("Training", state.steps_done, steps)
    return head
