"""A segmenter's IoU on labelled pictures."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from roadvggt.core.classes import CROSSWALK, CURB, MARKING, MOVABLE, PICTURE_NAMES, ROAD, SIDEWALK, TERRAIN
from roadvggt.learn.class_sets import CARRIAGEWAY, class_set, complement, horizon_row
from roadvggt.learn.label_sets import Example
from roadvggt.segment.builtin import BuiltinSegmenter
from roadvggt.segment.encoder import Encoder

Segment = Callable[[np.ndarray], np.ndarray]
"""From an [H,W,3] uint8 picture to [H,W] picture class ids, and not a network's channels."""

_COUNTS_AS = {
    MARKING: class_set(MARKING, CROSSWALK),
    ROAD: CARRIAGEWAY,
    SIDEWALK: class_set(SIDEWALK, CURB),
    TERRAIN: class_set(TERRAIN, CURB),
    MOVABLE: class_set(MOVABLE),
}
"""Each scored class, and all that count as it: few data sets part paint from road or kerb from sidewalk."""
_BAND_ABOVE_HORIZON = 0.13
"""Of the picture's width. It gives about the band that the segmenter sees in a reconstruction."""


@dataclass
class _PixelCounts:
    """One class's true positives, false positives and false negatives so far."""

    class_id: int
    hits: int = 0
    false_alarms: int = 0
    misses: int = 0

    def add(self, predicted_sets: np.ndarray, allowed: np.ndarray) -> None:
        """Count the pixels of two [H,W] sets of classes. A label that leaves this class open counts for nothing."""
        group = _COUNTS_AS[self.class_id]
        is_predicted = (predicted_sets & group) > 0
        is_possible = (allowed & class_set(self.class_id)) > 0
        is_certain = is_possible & ((allowed & complement(group)) == 0)
        self.hits += int((is_certain & is_predicted).sum())
        self.false_alarms += int((~is_possible & is_predicted).sum())
        self.misses += int((is_certain & ~is_predicted).sum())

    @property
    def is_labelled(self) -> bool:
        return self.hits + self.misses > 0

    @property
    def iou(self) -> float:
        return self.hits / (self.hits + self.false_alarms + self.misses)


def load_segmenter(weights: Path, device: torch.device) -> Segment:
    """The built-in segmenter with these weights, and its encoder."""
    segmenter = BuiltinSegmenter(weights, device)
    encoder = Encoder(device)
    return lambda rgb: segmenter(rgb, encoder.encode_band(rgb))


def intersection_over_union(segment: Segment, examples: list[Example]) -> dict[str, float]:
    """By name, for the classes that these pictures label at all, over all pixels whose label settles the matter."""
    all_counts = [_PixelCounts(class_id) for class_id in _COUNTS_AS]
    for example in examples:
        rgb, allowed = example.read()
        top = max(0, int(horizon_row(allowed) - _BAND_ABOVE_HORIZON * rgb.shape[1]))
        predicted_sets = 1 << segment(rgb[top:]).astype(np.uint16)
        for counts in all_counts:
            counts.add(predicted_sets, allowed[top:])
    return {PICTURE_NAMES[counts.class_id]: counts.iou for counts in all_counts if counts.is_labelled}
