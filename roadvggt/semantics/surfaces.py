"""Deciding between road, sidewalk, terrain and kerb: votes spread until they meet a step or an edge of colour."""

from typing import NamedTuple

import cv2
import numpy as np
from numba import njit

from roadvggt.core.classes import CARRIAGEWAY, CURB, ROAD, SIDEWALK, TERRAIN
from roadvggt.geometry.height_field import CELL_M
from roadvggt.semantics.evidence import Evidence, square_window

FINER = 2
"""Classes are given on a grid this much finer than the evidence."""

# Votes.
_DRIVEN_VOTE = 2
"""The vote for road of a cell that the car drove over, which outweighs all of that cell's labels."""
_KERB_VOTE = 0.3
"""A kerb is not road, so its label counts a little for both sidewalk and terrain."""
_LANE_SPREAD_M = 6.0
"""What the segmenter made of the car's lane is carried this far, which takes in the lanes beside it."""
_ALL_MISTAKEN_SHARE = 0.5
"""Where this share of the lane is called sidewalk, all the sidewalk that is level with it is taken for road."""
_MIN_LANE_WEIGHT = 0.01
"""Where less of the lane than this reaches, as beyond a kerb, it says little."""
_OUTLINE_SIGMA_CELLS = 0.8
"""Rounds off the cells' corners before the votes are enlarged."""

# Spreading.
_SPREAD_M = 1.0
"""Over even ground a vote falls by e in this distance, so smaller patches of a wrong label are outvoted."""
_ROUND_REACHES = (1, 0.5, 0.25)
"""Each round of the filter reaches half as far, which hides the streaks of the one before."""
_STEP_M = 0.03
"""A rise that weakens a vote by e, so that little crosses a kerb."""
_COLOR_EDGE = 0.35
"""A change of log colour, summed over the channels, that does the same."""
_HEIGHT_NOISE_M = 0.01
_COLOR_NOISE = 0.05
"""Differences between neighbours up to these cost nothing."""
_HEIGHT_MEDIAN_CELLS = 3
_COLOR_MEDIAN_CELLS = 5
"""Median filters first take out stray heights and lines of paint, which are no boundaries."""

# Kerbs.
_KERB_WIDTH_M = 0.2
"""Of the band that is drawn beside the road."""
_KERB_SLACK_M = 0.01
"""Keeps the cells that lie at just that distance in the band."""
_KERB_WINDOW_CELLS = 5
"""A step or a kerb's label counts for the road's edge anywhere in this window."""
_MIN_KERB_HEIGHT_M = 0.04
_SURE_KERB_HEIGHT_M = 0.08
"""Between these, a step goes from no sign of a kerb to a sure one."""
_SURE_KERB_SHARE = 0.5
"""So is this share of a cell's votes."""
_KERB_SIGMA_M = 1.0
"""The signs are averaged along so much of the edge, so that a kerb does not flicker."""
_MIN_KERB_SIGN = 0.45
"""An edge is a kerb where their mean is about half way to sure."""


class _Barriers(NamedTuple):
    """What it costs a vote to cross from each cell to the next. Noise and paint cost nothing."""

    along_x: np.ndarray
    """[X-1,Y]."""
    along_y: np.ndarray
    """[Y-1,X]: transposed, as the filter always runs along the first axis."""


def classify_surfaces(evidence: Evidence) -> np.ndarray:
    """[FINER*X, FINER*Y] uint8: road, sidewalk, terrain or kerb for every cell."""
    barriers = _find_barriers(evidence)
    votes = _spread(_surface_votes(evidence, barriers), barriers, _SPREAD_M)
    votes = cv2.GaussianBlur(votes, (0, 0), _OUTLINE_SIGMA_CELLS)
    road, sidewalk, terrain = cv2.split(_enlarge(votes, cv2.INTER_LINEAR))
    is_road = road >= np.maximum(sidewalk, terrain)
    is_kerb = _kerb_band(evidence, is_road)
    return np.select([is_road, is_kerb, sidewalk > terrain], [ROAD, CURB, SIDEWALK], TERRAIN).astype(np.uint8)


def _surface_votes(evidence: Evidence, barriers: _Barriers) -> np.ndarray:
    """[X,Y,3] each cell's own votes for road, sidewalk and terrain."""
    shares = evidence.shares
    driven = evidence.driven * evidence.strength
    mistaken = _road_called_sidewalk(shares[..., SIDEWALK], driven, barriers)
    kerb = _KERB_VOTE * shares[..., CURB]
    road = shares[..., CARRIAGEWAY].sum(2) + mistaken + _DRIVEN_VOTE * driven
    sidewalk = shares[..., SIDEWALK] - mistaken + kerb
    terrain = shares[..., TERRAIN] + kerb
    return np.dstack([road, sidewalk, terrain]) * evidence.strength[..., None]


def _road_called_sidewalk(sidewalk: np.ndarray, driven: np.ndarray, barriers: _Barriers) -> np.ndarray:
    """The part of the [X,Y] sidewalk shares that is really road, given the [X,Y] weight of the car's lane.

    Where the segmenter takes the car's own lane for sidewalk, so it does the level ground around that lane.
    """
    spread = _spread(np.dstack([driven * sidewalk, driven]), barriers, _LANE_SPREAD_M)
    lane_called_sidewalk, lane = cv2.split(spread)
    mistaken_share = lane_called_sidewalk / (lane + _MIN_LANE_WEIGHT)
    return sidewalk * np.clip(mistaken_share / _ALL_MISTAKEN_SHARE, 0, 1)


def _find_barriers(evidence: Evidence) -> _Barriers:
    heights = cv2.medianBlur(np.nan_to_num(evidence.heights), _HEIGHT_MEDIAN_CELLS)
    log_colors = cv2.medianBlur(evidence.log_colors, _COLOR_MEDIAN_CELLS)
    return _Barriers(
        along_x=_costs_between_rows(heights, log_colors),
        along_y=_costs_between_rows(heights.T, log_colors.transpose(1, 0, 2)),
    )


def _costs_between_rows(heights: np.ndarray, log_colors: np.ndarray) -> np.ndarray:
    """[rows-1,columns] from [rows,columns] heights and [rows,columns,3] colours."""
    rises = np.abs(np.diff(heights, axis=0))
    color_changes = np.abs(np.diff(log_colors, axis=0)).sum(2)
    step_costs = np.maximum(rises - _HEIGHT_NOISE_M, 0) / _STEP_M
    color_costs = np.maximum(color_changes - _COLOR_NOISE, 0) / _COLOR_EDGE
    return np.ascontiguousarray(step_costs + color_costs)


def _spread(votes: np.ndarray, barriers: _Barriers, distance_m: float) -> np.ndarray:
    """[X,Y,K] votes after a recursive edge-aware filter (a domain transform)."""
    votes = np.array(votes, np.float32, order="C")
    for reach in _ROUND_REACHES:
        for costs in barriers:
            _smooth_down_and_up(votes, np.exp(-(CELL_M / distance_m + costs) / reach))
            votes = cv2.transpose(votes)
    return votes


@njit(nogil=True, cache=True, fastmath=True)
def _smooth_down_and_up(image: np.ndarray, links: np.ndarray) -> None:
    """Smooth [rows,columns,K] in place. [rows-1,columns] `links` are how much passes between a row and the next."""
    for i in range(len(links)):
        for j in range(image.shape[1]):
            for k in range(image.shape[2]):
                image[i + 1, j, k] += links[i, j] * (image[i, j, k] - image[i + 1, j, k])
    for i in range(len(links) - 1, -1, -1):
        for j in range(image.shape[1]):
            for k in range(image.shape[2]):
                image[i, j, k] += links[i, j] * (image[i + 1, j, k] - image[i, j, k])


def _kerb_band(evidence: Evidence, is_road: np.ndarray) -> np.ndarray:
    """The cells within a kerb's width of a [FINER*X, FINER*Y] mask of road, where its edge is a kerb."""
    is_seen = _enlarge(evidence.seen.astype(np.uint8), cv2.INTER_NEAREST) > 0
    is_off_road = ~(is_road & is_seen)
    to_road_m = cv2.distanceTransform(is_off_road.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5) * CELL_M / FINER
    has_kerb = _edge_has_kerb(evidence, is_road[::FINER, ::FINER])
    has_kerb = _enlarge(has_kerb.astype(np.uint8), cv2.INTER_NEAREST) > 0
    return has_kerb & (to_road_m < _KERB_WIDTH_M + _KERB_SLACK_M)


def _edge_has_kerb(evidence: Evidence, is_road: np.ndarray) -> np.ndarray:
    """[X,Y] whether the edge of an [X,Y] mask of road, near each cell, has a step or is labelled as a kerb."""
    window = square_window(_KERB_WINDOW_CELLS)
    steps_m = cv2.morphologyEx(np.nan_to_num(evidence.heights), cv2.MORPH_GRADIENT, window)
    step_signs = (steps_m - _MIN_KERB_HEIGHT_M) / (_SURE_KERB_HEIGHT_M - _MIN_KERB_HEIGHT_M)
    label_signs = cv2.dilate(evidence.shares[..., CURB] / _SURE_KERB_SHARE, window)
    signs = np.maximum(label_signs, step_signs).clip(0, 1)

    outline = cv2.morphologyEx(is_road.astype(np.uint8), cv2.MORPH_GRADIENT, square_window(3))
    edge = (outline * evidence.seen).astype(np.float32)
    sigma_cells = _KERB_SIGMA_M / CELL_M
    signs_nearby = cv2.GaussianBlur(np.asarray(edge * signs, np.float32), (0, 0), sigma_cells)
    edge_nearby = cv2.GaussianBlur(edge, (0, 0), sigma_cells)
    return signs_nearby > _MIN_KERB_SIGN * edge_nearby


def _enlarge(raster: np.ndarray, interpolation: int) -> np.ndarray:
    """[FINER*X, FINER*Y, ...] of an [X,Y,...] raster."""
    rows, columns = raster.shape[:2]
    return cv2.resize(raster, (FINER * columns, FINER * rows), interpolation=interpolation)
