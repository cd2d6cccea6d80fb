"""Checking that the cameras keep the LiDAR's time, by finding the offset at which returns fit the labels best."""

import numpy as np

from roadvggt.check.overlay import Overlay
from roadvggt.core import classes
from roadvggt.core.findings import Finding

_OFFSETS_S = np.linspace(-1, 1, 101)
"""[101] those that are tried, with 0 in the middle."""
_MIN_OFFSET_S = 0.07
"""A smaller offset is not reported: a LiDAR takes about this long for one turn."""
_MAX_REMAINING_MISMATCH = 0.7
"""An offset counts only if it clearly helps: it must cut the mismatch to this share of what it is with none."""
_MIN_MISMATCH = 0.002
"""With fewer mismatched returns than this share, there is nothing to explain."""
_GROUND_STRIDE = 3
"""Ground returns are many, so they are thinned."""

_OPEN_GROUND = (*classes.CARRIAGEWAY, classes.SIDEWALK, classes.TERRAIN)
_NOT_GROUND = (classes.NONE, classes.MOVABLE)


def check_clock(overlays: list[Overlay]) -> list[Finding]:
    if not overlays:
        return []
    mismatches = np.array([_mismatch(overlays, offset_s) for offset_s in _OFFSETS_S])
    best_offset_s = _OFFSETS_S[mismatches.argmin()]
    as_logged = mismatches[len(mismatches) // 2]
    clearly_helps = as_logged >= _MIN_MISMATCH and mismatches.min() <= _MAX_REMAINING_MISMATCH * as_logged
    if abs(best_offset_s) < _MIN_OFFSET_S or not clearly_helps:
        return []
    problem = (
        f"The cameras' clock seems to be off: pictures fit the LiDAR best {best_offset_s:+.2f} s from their times."
    )
    return [Finding(problem, "Add that to the pictures' times.")]


def _mismatch(overlays: list[Overlay], later_s: float) -> float:
    """The share of returns that land on the wrong labels: standing things on ground, or ground on something else."""
    wrong = 0
    total = 0
    for overlay in overlays:
        returns = overlay.returns
        under_standing = overlay.labels_under(returns.clutter[returns.clutter_heights > 0], later_s)
        under_ground = overlay.labels_under(returns.ground[::_GROUND_STRIDE], later_s)
        wrong += int(np.isin(under_standing, _OPEN_GROUND).sum())
        wrong += int(np.isin(under_ground, _NOT_GROUND).sum())
        total += len(under_standing) + len(under_ground)
    return wrong / max(total, 1)
