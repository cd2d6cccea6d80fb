"""Applying users' class corrections to a surface."""

from collections.abc import Iterable
from itertools import compress

import numpy as np
import shapely

from roadvggt.core.classes import NAMES, NONE
from roadvggt.core.columns import MEAN
from roadvggt.core.poses import Origin
from roadvggt.fusion.rows import Rows
from roadvggt.fusion.rule import DECK_GAP_M
from roadvggt.fusion.surface import Surface
from roadvggt.vectors.feature import Feature


def corrections_among(features: Iterable[Feature]) -> list[Feature]:
    """The class corrections that count, which are those that are not rejected."""
    return [feature for feature in features if feature.kind == "correction" and feature.status != "rejected"]


def apply_corrections(surface: Surface, features: Iterable[Feature]) -> Surface:
    """A surface with the corrections among some features applied.

    Later corrections win. Each touches only its own deck, and the class `none` removes the ground.
    """
    regions = [_Region(correction, surface.origin) for correction in corrections_among(features)]
    if not regions:
        return surface

    def relabel(rows: Rows) -> Rows:
        means = rows.values[:, MEAN].numpy()
        labels = rows.labels.numpy()  # shares the tensor's memory
        for region in regions:
            labels[region.inside(means)] = region.class_id
        return rows.take(rows.labels != NONE)

    is_touched = np.any([region.touches(surface.boxes) for region in regions], axis=0)
    return surface.changed(relabel, compress(surface.keys, is_touched))


class _Region:
    """The space that a correction covers: inside its outline, and on its own deck. Points are local."""

    def __init__(self, correction: Feature, origin: Origin) -> None:
        self.class_id = NAMES.index(correction.label)
        self._correction = correction
        self._origin = origin
        outline = np.array(correction.points) - origin
        margin = np.array([0, 0, DECK_GAP_M])
        self._low = outline.min(axis=0) - margin
        self._high = outline.max(axis=0) + margin

    def touches(self, boxes: np.ndarray) -> np.ndarray:
        """[N] whether each of [N,2,3] boxes, given by its low and high corner, may hold a part of it."""
        lows, highs = boxes.swapaxes(0, 1)
        return ((highs >= self._low) & (lows <= self._high)).all(axis=1)

    def inside(self, points: np.ndarray) -> np.ndarray:
        """[M] indices of those of [N,3] points that lie in it."""
        # Each test costs more than the one before, and is made on fewer points.
        in_strip = np.flatnonzero((points[:, 0] > self._low[0]) & (points[:, 0] < self._high[0]))
        candidates = points[in_strip]
        in_box = in_strip[((candidates > self._low) & (candidates < self._high)).all(axis=1)]
        x, y = (points[in_box, :2] + self._origin[:2]).T
        return in_box[shapely.contains_xy(self._correction.shape, x, y)]
