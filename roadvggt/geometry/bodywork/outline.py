"""The outline of the car's body: the line across a picture that has most evidence for the body under it."""

import numpy as np
from scipy import ndimage

from roadvggt.geometry.bodywork.evidence import Evidence

_REFLECTION_PX = 41
"""Evidence is averaged over this width, as what moves in a glossy body's reflections looks like ground."""
_AMPLE_EVIDENCE = 2.0
"""In one column. Beyond this, more evidence adds less and less."""
_EDGE_EVIDENCE = 6.0
"""For each column in which the outline lies on such an edge."""
_CLIMB_COST = 0.8
"""For the square of the rows that the outline rises or falls from one column to the next."""
_MIN_EDGE_SHARE = 0.6
"""A body's outline has at least this mean strength. A headlight's pool and a row of parked cars have none."""
_MIN_USUAL_EVIDENCE = 0.15
"""The median under the outline. Under a kerb or a wall's foot, only a few lines seem to stand still."""
_MIN_LOOSE_EVIDENCE = 0.12
"""The mean of what is for the body under the outline, and holds even with wrong poses."""
_MIN_MOTION_EVIDENCE = 0.045
"""The same without the labels. A guard rail has an outline and is no ground, but moves as the ground does."""
_MIN_WIDTH_PX = 24
"""A narrower part is the end of a line."""


def find_outline(evidence: Evidence) -> np.ndarray:
    """[W] the body's height in pixels, and 0 where there is none."""
    return _keep_sure_parts(_best_outline(evidence.tight, evidence.edges), evidence)


def _best_outline(evidence: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """[W] heights in pixels that take in most [H,W] evidence along [H,W] edges, by dynamic programming."""
    under = ndimage.uniform_filter1d(np.cumsum(evidence[::-1], 0), _REFLECTION_PX)
    most_under = np.maximum.accumulate(under.clip(0), 0)
    # Were the gain linear, a car ahead would pull the outline up over the road. Ground under it costs in full.
    gains = 2 * _AMPLE_EVIDENCE * np.log1p(most_under / _AMPLE_EVIDENCE) - (most_under - under)
    gains += _EDGE_EVIDENCE * (edges[::-1] - 1)
    gains = np.r_[np.zeros_like(gains[:1]), gains].T  # [W,heights]
    heights = np.arange(gains.shape[1])
    climbs = np.abs(heights[:, None] - heights)
    climb_costs = _CLIMB_COST * climbs**2

    totals = gains[0]
    came_from = []
    for column_gains in gains[1:]:
        options = totals - climb_costs  # [height here,height before]
        came_from.append(options.argmax(1))
        totals = options.max(1) + column_gains
    outline = [totals.argmax()]
    for choices in reversed(came_from):
        outline.append(choices[outline[-1]])
    return np.array(outline[::-1])


def _keep_sure_parts(heights_px: np.ndarray, evidence: Evidence) -> np.ndarray:
    """[W] heights, without the stretches of them that have too weak an outline or too little evidence."""
    kept = heights_px.copy()
    rows = len(evidence.edges)
    tops = rows - heights_px
    is_under = np.arange(rows)[:, None] >= tops
    parts, count = ndimage.label(heights_px > 0)
    for part in range(1, count + 1):
        columns = np.flatnonzero(parts == part)
        is_inside = is_under & (parts == part)
        is_sure = (
            len(columns) >= _MIN_WIDTH_PX
            and evidence.edges[tops[columns], columns].mean() >= _MIN_EDGE_SHARE
            and np.median(evidence.tight[is_inside]) >= _MIN_USUAL_EVIDENCE
            and evidence.loose()[is_inside].clip(0).mean() >= _MIN_MOTION_EVIDENCE
            and (evidence.loose() + evidence.by_labels)[is_inside].clip(0).mean() >= _MIN_LOOSE_EVIDENCE
        )
        if not is_sure:
            kept[columns] = 0
    return kept
