"""The segmenter's training data: augmented crops, which the frozen encoder sees once and the disk keeps."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file, save

from roadvggt.learn.augment import augment
from roadvggt.learn.class_sets import narrow_by_picture
from roadvggt.learn.label_sets import Example
from roadvggt.runtime.atomic import write_bytes_atomically
from roadvggt.runtime.context import Runtime
from roadvggt.segment.encoder import Encoder
from roadvggt.segment.head import CHANNEL_CLASSES, LOGIT_STRIDE_PX, TOKEN_PX

_CROP_ROWS = 13
_CROP_COLUMNS = 42
"""In patches: about the shape and the count that the encoder sees of a photo's band."""
_WINDOW_ROWS = 10
_WINDOW_COLUMNS = 16
"""In patches. A step takes only a window of each crop, so that one batch draws on many pictures."""
_SET_SIZE_POWER = 0.6
"""A data set is drawn by this power of its size, so that a large one does not drown the others."""
_SPARSE_SET_WEIGHT = 0.35
"""One that labels few of its pixels teaches less, and is drawn less often."""


class Crop(NamedTuple):
    """A crop or a window of one. In a batch, each tensor has one more axis in front."""

    features: torch.Tensor
    """[rows,columns,C] bfloat16, from the encoder."""
    picture: torch.Tensor
    """[H,W,3] uint8, at `TOKEN_PX` pixels a patch."""
    allowed: torch.Tensor
    """[H/2,W/2] int16 bit masks over the head's output channels, and not over class ids."""


def channel_sets(allowed: np.ndarray) -> np.ndarray:
    """Sets of the head's channels as int16, from sets of class ids of any shape.

    A pixel whose classes have no channel allows every channel, so that it teaches nothing wrong.
    """
    channels = np.zeros(allowed.shape, np.int16)
    for channel, class_id in enumerate(CHANNEL_CLASSES):
        channels[(allowed >> class_id) & 1 > 0] |= 1 << channel
    channels[channels == 0] = (1 << len(CHANNEL_CLASSES)) - 1
    return channels


def encode_crops(sets: list[list[Example]], count: int, folder: Path, runtime: Runtime) -> list[Path]:
    """The files of so many random crops. Those that the folder already has are kept."""
    encoder = Encoder(runtime.device)
    weights = np.array([_set_weight(examples) for examples in sets])
    paths = [folder / f"{number:05}.safetensors" for number in range(count)]
    for number, path in enumerate(paths):
        if not path.exists():
            rng = np.random.default_rng(number)
            examples = sets[rng.choice(len(sets), p=weights / weights.sum())]
            crop = _make_crop(examples[rng.integers(len(examples))], encoder, rng)
            write_bytes_atomically(path, save(crop._asdict()))
        runtime.progress("Encoding crops", number + 1, count)
    return paths


def _set_weight(examples: list[Example]) -> float:
    by_labels = _SPARSE_SET_WEIGHT if examples[0].is_sparsely_labelled else 1
    return len(examples) ** _SET_SIZE_POWER * by_labels


def _make_crop(example: Example, encoder: Encoder, rng: np.random.Generator) -> Crop:
    rgb, allowed = example.read()
    size = (_CROP_COLUMNS * TOKEN_PX, _CROP_ROWS * TOKEN_PX)
    rgb, allowed = augment(rgb, narrow_by_picture(allowed, rgb), size, rng)
    return Crop(
        features=encoder(rgb, _CROP_ROWS, _CROP_COLUMNS).to("cpu", torch.bfloat16),
        picture=torch.from_numpy(rgb),
        allowed=torch.from_numpy(channel_sets(allowed[::LOGIT_STRIDE_PX, ::LOGIT_STRIDE_PX])),
    )


def draw_batch(crops: list[Path], size: int, rng: np.random.Generator, device: torch.device) -> Crop:
    """Random windows of random crops, stacked."""
    windows = [_draw_window(crops[number], rng) for number in rng.integers(len(crops), size=size)]
    return Crop(
        features=torch.stack([window.features for window in windows]).to(device),
        picture=torch.stack([window.picture for window in windows]).to(device),
        allowed=torch.stack([window.allowed for window in windows]).to(device),
    )


def _draw_window(path: Path, rng: np.random.Generator) -> Crop:
    crop = Crop(**load_file(path))
    top = rng.integers(_CROP_ROWS - _WINDOW_ROWS + 1)
    left = rng.integers(_CROP_COLUMNS - _WINDOW_COLUMNS + 1)

    def window(per_patch: int) -> tuple[slice, slice]:
        rows = slice(top * per_patch, (top + _WINDOW_ROWS) * per_patch)
        columns = slice(left * per_patch, (left + _WINDOW_COLUMNS) * per_patch)
        return rows, columns

    return Crop(
        features=crop.features[window(1)],
        picture=crop.picture[window(TOKEN_PX)],
        allowed=crop.allowed[window(TOKEN_PX // LOGIT_STRIDE_PX)],
    )
