"""Applying users' class corrections to a surface."""

from collections.abc import Iterable
from itertools import compress

import numpy as np
import shapely

from roadvggt.core.classes import NAMES, NONE
from roadvggt.core.columns import MEAN
from roadvggt.fusion.rows import Rows
from roadvggt.fusion.rule import DECK_GAP_M
from roadvggt.fusion.surface import Surface
from roadvggt.vectors.feature import Feature


def apply_corrections(surface: Surface, features: Iterable[Feature]) -> Surface:
    """Later corrections win. Each touches only its own deck, and the class `none` removes the ground."""
    corrections = [f for f in features if f.kind == "correction" and f.status != "rejected"]
    if not corrections:
        return surface
    margin, outlines = np.array([0, 0, DECK_GAP_M]), [np.array(f.points) - surface.origin for f in corrections]
    boxes = [(points.min(0) - margin, points.max(0) + margin) for points in outlines]

    def change(rows: Rows) -> Rows:
        means, labels = rows.values[:, MEAN].numpy(), rows.labels.numpy()
        for correction, (low, high) in zip(corrections, boxes, strict=True):
            near = np.flatnonzero((means[:, 0] > low[0]) & (means[:, 0] < high[0]))
            near = near[((means[near] > low) & (means[near] < high)).all(1)]
            inside = shapely.contains_xy(correction.shape, *(means[near, :2] + surface.origin[:2]).T)
            labels[near[inside]] = NAMES.index(correction.label)
        return rows.take(rows.labels != NONE)

    touched = [((surface.boxes[:, 1] >= low) & (surface.boxes[:, 0] <= high)).all(1) for low, high in boxes]
    return surface.changed(change, compress(surface.heights, np.any(touched, 0)))
