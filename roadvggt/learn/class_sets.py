"""Sets of picture classes, for labels that do not settle a pixel's class.

A set is a bit mask: bit `i` stands for the class with id `i`. An [H,W] uint16 array of them is called `allowed`.
"""

import cv2
import numpy as np

from roadvggt.core import classes


def class_set(*class_ids: int) -> int:
    return sum(1 << class_id for class_id in class_ids)


def complement(left_out: int) -> int:
    """All classes that are not in a set."""
    return ANY & ~left_out


ANY = class_set(*range(len(classes.PICTURE_NAMES)))
CARRIAGEWAY = class_set(*classes.CARRIAGEWAY)

_MIN_ROAD_SHARE = 0.01
"""Of a row, for the road to have begun there. Stray labels in the sky have less."""
_HORIZON_ABOVE_ROAD = 0.012
"""Of the picture's width. Labelled road ends short of the horizon."""

_DENOISE_SIGMA_PX = 0.8
_PAINT_WINDOW_PX = (15, 31)
"""Rows and columns. It is wider than a painted line, so that an opening by it leaves the road's brightness."""
_PAINT_GAIN = 1.25
_PAINT_OFFSET = 10
"""Paint is brighter than this gain on the road's brightness, by so many grey levels."""
_CURB_SURELY_WITHIN = 0.05
"""Camera heights from the road's edge, which is less than a kerb stone's width."""
_CURB_NEVER_BEYOND = 0.13
"""Camera heights from the road's edge, which is more than that."""


def is_carriageway(allowed: np.ndarray) -> np.ndarray:
    """[H,W] whether cars drive on each pixel, whichever of its allowed classes it is."""
    return (allowed & complement(CARRIAGEWAY)) == 0


def horizon_row(allowed: np.ndarray) -> float:
    """A guess from [H,W] labels: a little above where the carriageway ends, or else the middle."""
    height, width = allowed.shape
    road_rows = np.flatnonzero(is_carriageway(allowed).mean(1) > _MIN_ROAD_SHARE)
    if not len(road_rows):
        return height / 2
    return float(road_rows[0]) - _HORIZON_ABOVE_ROAD * width


def narrow_by_picture(allowed: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """[H,W] with what is safe to settle settled: paint is bright, and a kerb lies along the road's edge."""
    allowed = allowed.copy()
    may_be_road = is_carriageway(allowed) & ((allowed & class_set(classes.ROAD)) > 0)
    allowed[may_be_road & ~_is_bright(rgb)] &= complement(class_set(classes.MARKING))

    distance = _distance_from_road(allowed)
    is_sidewalk_or_curb = allowed == class_set(classes.SIDEWALK, classes.CURB)
    is_terrain_or_curb = allowed == class_set(classes.TERRAIN, classes.CURB)
    allowed[is_sidewalk_or_curb & (distance < _CURB_SURELY_WITHIN)] = class_set(classes.CURB)
    is_too_far = (is_sidewalk_or_curb | is_terrain_or_curb) & (distance > _CURB_NEVER_BEYOND)
    allowed[is_too_far] &= complement(class_set(classes.CURB))
    return allowed


def _is_bright(rgb: np.ndarray) -> np.ndarray:
    """[H,W] whether each pixel, or one beside it, stands out from its surroundings as paint would."""
    grey = cv2.GaussianBlur(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (0, 0), _DENOISE_SIGMA_PX)
    background = cv2.morphologyEx(grey, cv2.MORPH_OPEN, np.ones(_PAINT_WINDOW_PX, np.uint8))
    is_bright = grey > _PAINT_GAIN * background + _PAINT_OFFSET
    return cv2.dilate(is_bright.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0


def _distance_from_road(allowed: np.ndarray) -> np.ndarray:
    """[H,W] in camera heights. On level ground, one spans as many pixels as a pixel lies below the horizon."""
    below_horizon_px = np.maximum(np.arange(len(allowed)) - horizon_row(allowed), 1)
    distance_px = cv2.distanceTransform((~is_carriageway(allowed)).astype(np.uint8), cv2.DIST_L2, 3)
    return distance_px / below_horizon_px[:, None]
