"""Glare: lamps and the sun mirrored in the road.

It is a patch of road that is brighter than the rest, wider than paint, and different in each view. Sunlight and
concrete are the first two as well, but look alike from everywhere.
"""

import cv2
import numpy as np

_PAINT_WINDOW_CELLS = 5
"""No paint fills a square of this side."""
_MIN_EXCESS = 0.25
"""In log brightness. Asphalt varies by this much about its usual brightness."""
_MIN_SPREAD = 0.15
"""In log brightness. Views of sunlit ground seldom differ by more."""
_MIN_DIFFERING_SHARE = 0.4
"""Of a patch's cells. In the rest, two views may happen to have the same glare."""
_MIN_UNEVENNESS = 0.45
"""The deviation of a patch's excess brightness over its mean. Glare swells to a peak, and sunlight is a plateau."""
_USUAL_PERCENTILE = 35
"""Of the road's brightness. It is under the median, which glare lifts."""
_MIN_SHARED_CELLS = 64
"""A patch needs so many cells that another view shows too, or nothing can be said of it."""
_EDGE_SIGMA_CELLS = 1.0
"""Softens the glare's edge, so that the cells leave no seam in the map."""


def find_glare(brightness: np.ndarray, spreads: np.ndarray, is_road: np.ndarray) -> np.ndarray:
    """[X,Y] float32: how much log brightness glare adds to each cell of ground in one view.

    All arguments are [X,Y] rasters: the view's log `brightness`, and the `spreads` between the views of each cell,
    which are NaN where only one shows it.
    """
    glare = np.zeros_like(brightness)
    if not is_road.any():
        return glare
    window = np.ones((_PAINT_WINDOW_CELLS, _PAINT_WINDOW_CELLS), np.uint8)
    whole_road = cv2.morphologyEx(is_road.astype(np.uint8), cv2.MORPH_CLOSE, window)  # a white core may pass for a kerb
    usual = np.percentile(brightness[is_road], _USUAL_PERCENTILE)
    excess = np.fmax(brightness - usual - _MIN_EXCESS, 0) * whole_road
    is_bright = cv2.morphologyEx((excess > 0).astype(np.uint8), cv2.MORPH_OPEN, window)

    count, patches = cv2.connectedComponents(is_bright)
    is_glare = np.zeros(count, bool)
    for patch in range(1, count):  # 0 is all that lies between them
        inside = patches == patch
        is_glare[patch] = _is_glare(excess[inside], spreads[inside])

    # The opening cut off the patches' thin tips.
    in_glare = cv2.dilate(is_glare[patches].astype(np.uint8), window)
    return cv2.GaussianBlur(excess * in_glare, (0, 0), _EDGE_SIGMA_CELLS)


def _is_glare(excess: np.ndarray, spreads: np.ndarray) -> bool:
    """Of a bright patch, from the [N] excess brightness and the [N] spreads of its cells."""
    shared = spreads[np.isfinite(spreads)]
    if len(shared) < _MIN_SHARED_CELLS:
        return False
    differs = np.mean(shared > _MIN_SPREAD) > _MIN_DIFFERING_SHARE
    return bool(differs and excess.std() > _MIN_UNEVENNESS * excess.mean())
