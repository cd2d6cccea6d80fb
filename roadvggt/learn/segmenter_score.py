"""A segmenter's IoU on labelled pictures."""

from collections.abc import Callable

import numpy as np

from roadvggt.core import classes as c
from roadvggt.learn.label_sets import CARRIAGEWAY, Example, bits, horizon_row

# Each figure's own class, and all that count as it: few data sets part paint from road or kerb from sidewalk.
_FIGURES = {
    "marking": (c.MARKING, bits(c.MARKING, c.CROSSWALK)),
    "road": (c.ROAD, CARRIAGEWAY),
    "sidewalk": (c.SIDEWALK, bits(c.SIDEWALK, c.CURB)),
    "terrain": (c.TERRAIN, bits(c.TERRAIN, c.CURB)),
    "movable": (c.MOVABLE, bits(c.MOVABLE)),
}
_ABOVE_HORIZON = 0.13  # of the picture's width


def intersection_over_union(segment: Callable[[np.ndarray], np.ndarray], examples: list[Example]) -> dict[str, float]:
    """Over all pixels whose label settles the matter, for the figures that these pictures label at all."""
    tallies = {name: np.zeros(3) for name in _FIGURES}
    for example in examples:
        rgb, allowed = example.read()
        top = max(0, int(horizon_row(allowed) - _ABOVE_HORIZON * rgb.shape[1]))
        found, allowed = 1 << segment(rgb[top:]).astype(np.uint16), allowed[top:]
        for name, (own, group) in _FIGURES.items():
            possible, predicted = (allowed & bits(own)) > 0, (found & group) > 0
            true = possible & ((allowed | group) == group)
            tallies[name] += (true & predicted).sum(), (true | predicted & ~possible).sum(), true.sum()
    return {name: both / either for name, (both, either, true) in tallies.items() if true}
