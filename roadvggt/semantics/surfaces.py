"""Road, sidewalk, terrain and kerb: votes spread until they meet a step or an edge."""

import cv2
import numpy as np
from numba import njit

from roadvggt.core import classes as c
from roadvggt.geometry.height_field import CELL_M
from roadvggt.semantics.evidence import Evidence

FINER = 2
"""Classes are given on a grid this much finer than the evidence."""
_SPREAD_M, _DRIVEN_SPREAD_M = 1.0, 6.0
_STEP_M, _EDGE = 0.03, 0.35  # the rise, and the change of log colour, that each count as far as a spread
_KERB_WIDTH_M = 0.2


@njit(nogil=True, cache=True, fastmath=True)
def _sweep(image: np.ndarray, links: np.ndarray) -> None:
    """Smooth [x, y, K] along x, there and back. `links[i]` is how much of row i passes to or from row i + 1."""
    for i in range(len(links)):
        for j in range(image.shape[1]):
            for k in range(image.shape[2]):
                image[i + 1, j, k] += links[i, j] * (image[i, j, k] - image[i + 1, j, k])
    for i in range(len(links) - 1, -1, -1):
        for j in range(image.shape[1]):
            for k in range(image.shape[2]):
                image[i, j, k] += links[i, j] * (image[i + 1, j, k] - image[i, j, k])


def _barriers(evidence: Evidence) -> list[np.ndarray]:
    """For each axis, what it costs to cross between neighbours. Noise and paint cost nothing."""
    heights = cv2.medianBlur(np.nan_to_num(evidence.heights), 3)
    colors = cv2.medianBlur(evidence.log_colors, 5)
    barriers = []
    for turned_heights, turned_colors in ((heights, colors), (heights.T, colors.transpose(1, 0, 2))):
        rise, change = np.abs(np.diff(turned_heights, axis=0)), np.abs(np.diff(turned_colors, axis=0)).sum(2)
        barriers.append(
            np.ascontiguousarray(np.maximum(rise - 0.01, 0) / _STEP_M + np.maximum(change - 0.05, 0) / _EDGE)
        )
    return barriers


def _spread(image: np.ndarray, barriers: list[np.ndarray], metres: float) -> np.ndarray:
    """A recursive edge-aware filter. Each round reaches half as far, which hides the streaks of the one before."""
    image = np.array(image, np.float32, order="C")
    for reach in (1, 0.5, 0.25):
        for barrier in barriers:
            _sweep(image, np.exp(-(CELL_M / metres + barrier) / reach))
            image = cv2.transpose(image)
    return image


def _kerbed(evidence: Evidence, road: np.ndarray) -> np.ndarray:
    """Where the road's edge is a kerb, judged over a metre of it so that a kerb does not flicker."""
    square = np.ones((5, 5), np.uint8)
    heights = np.nan_to_num(evidence.heights)
    stepped = np.clip((cv2.morphologyEx(heights, cv2.MORPH_GRADIENT, square) - 0.04) / 0.04, 0, 1)
    voted = cv2.dilate(2 * evidence.shares[..., c.CURB], square)
    edge = cv2.morphologyEx(road.astype(np.uint8), cv2.MORPH_GRADIENT, square[:3, :3]) * evidence.seen
    total, count = (
        cv2.GaussianBlur(np.asarray(image, np.float32), (0, 0), 1 / CELL_M)
        for image in (edge * np.maximum(voted.clip(0, 1), stepped), edge)
    )
    return total > 0.45 * count


def surfaces(evidence: Evidence) -> np.ndarray:
    shares, barriers = evidence.shares, _barriers(evidence)
    road, sidewalk, terrain = shares[..., c.CARRIAGEWAY].sum(2), shares[..., c.SIDEWALK], shares[..., c.TERRAIN]
    # Where the segmenter takes the car's own lane for sidewalk, so it does the level ground around that lane.
    driven = evidence.driven * evidence.strength
    fooled, total = cv2.split(_spread(np.dstack([driven * sidewalk, driven]), barriers, _DRIVEN_SPREAD_M))
    mistaken = sidewalk * np.clip(2 * fooled / (total + 0.01), 0, 1)
    kerb = 0.3 * shares[..., c.CURB]
    votes = (
        np.dstack([road + mistaken + 2 * driven, sidewalk - mistaken + kerb, terrain + kerb])
        * evidence.strength[..., None]
    )
    votes = _spread(votes, barriers, _SPREAD_M)

    size = (FINER * votes.shape[1], FINER * votes.shape[0])
    road, sidewalk, terrain = cv2.split(cv2.resize(cv2.GaussianBlur(votes, (0, 0), 0.8), size))
    on_road = road >= np.maximum(sidewalk, terrain)
    seen, kerbed = (
        cv2.resize(mask.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST) > 0
        for mask in (evidence.seen, _kerbed(evidence, on_road[::FINER, ::FINER]))
    )
    away = cv2.distanceTransform((~(on_road & seen)).astype(np.uint8), cv2.DIST_L2, 5) * CELL_M / FINER
    classes = [on_road, kerbed & (away < _KERB_WIDTH_M + 0.01), sidewalk > terrain]
    return np.select(classes, [c.ROAD, c.CURB, c.SIDEWALK], c.TERRAIN).astype(np.uint8)
