"""Laying one map roughly on another, by a wide search at several sites where the two come near."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from roadvggt.calibrate.poses.texture import PAVED, PER_METRE, Sighting
from roadvggt.calibrate.poses.wide_search import MIN_OVERLAP_M2, REACH_M, Doubt, Fit, best_of, search_widely
from roadvggt.core.columns import MEAN
from roadvggt.core.poses import nudge, transform
from roadvggt.fleet.placed import PlacedMap
from roadvggt.fusion.rule import DECK_GAP_M
from roadvggt.fusion.surface import Surface
from roadvggt.maps.decks import Decks, Overhead
from roadvggt.maps.rasters import Rasters

_SITE_SPACING_M = 25.0
_SITE_REACH_M = 18.0
"""From a site to the sides of the square that is searched for. It holds a junction, and is too small to be bent."""
_MAX_SITES = 24
"""Plenty for one rigid motion, and it bounds the time that a long overlap takes."""
_MAX_DECKS = 3
"""Of the fixed map, at one site. The nearest in height are tried."""
_ARMS = np.array([(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0)]) * _SITE_REACH_M / 2
"""[4,3] points about a fit's centre that stand for it, so that its yaw counts beside its shift."""


class RoughPlacement(NamedTuple):
    """Two maps that agree to some decimetres, each showing the deck that they share."""

    fixed: PlacedMap
    moving: PlacedMap
    fits: list[Fit]
    """Of the sites that have a clear one. If none has, the maps fit as logged, and have not been moved."""


class _SearchedMap:
    """A map's paving and its decks, in the world."""

    def __init__(self, surface: Surface) -> None:
        sample = surface.sample
        is_paved = np.isin(sample.labels.numpy(), PAVED)
        self.points = sample.values[:, MEAN].double().numpy()[is_paved] + surface.origin
        """[N,3] from all over its paving."""
        self.point_m2 = surface.size / max(sample.size, 1) * surface.resolution**2
        """The ground that each of them stands for."""
        self.plan_tree = KDTree(self.points[:, :2])
        self._origin = surface.origin
        self._decks = Decks(surface)
        self._whole = PlacedMap(Rasters(surface, "upper"), np.eye(4))

    def on_deck(self, points: np.ndarray) -> PlacedMap:
        """Showing the deck that [N,3] points lie on."""
        return self._uncovered(self._decks.over(points - self._origin))

    def decks_near(self, site: np.ndarray) -> Iterator[PlacedMap]:
        """Showing in turn each deck that the search can reach from a [3] point."""
        near = self.points[self.plan_tree.query_ball_point(site[:2], REACH_M)]
        near = near[np.argsort(np.linalg.norm(near - site, axis=1))]
        _, nearest_at_each_height = np.unique(near[:, 2] // DECK_GAP_M, return_index=True)
        overheads = [self._decks.over(point[None] - self._origin) for point in near[np.sort(nearest_at_each_height)]]
        distinct = {overhead.ceilings.tobytes(): overhead for overhead in overheads}
        return map(self._uncovered, list(distinct.values())[:_MAX_DECKS])

    def _uncovered(self, overhead: Overhead) -> PlacedMap:
        return PlacedMap(Rasters(overhead.removed(), "upper"), np.eye(4)) if overhead else self._whole


def place_roughly(fixed_surface: Surface, moving_surface: Surface) -> RoughPlacement | Doubt:
    """Lay the second map on the first, or say why no site has a clear fit."""
    fixed = _SearchedMap(fixed_surface)
    moving = _SearchedMap(moving_surface)

    def search_at(site: np.ndarray) -> Fit | Doubt:
        sought = _sight(moving.on_deck(site[None]), site, _SITE_REACH_M)
        decks = (_sight(deck, site, _SITE_REACH_M + REACH_M) for deck in fixed.decks_near(site))
        outcome = best_of([search_widely([deck], [sought]) for deck in decks])
        is_partial = isinstance(outcome, Fit) and outcome.across is not None
        return Doubt.REPEATS if is_partial else outcome

    sites = _choose_sites(fixed, moving)
    outcomes = fixed_surface.runtime.threads.map(search_at, sites)
    best = best_of(outcomes)
    if isinstance(best, Doubt):
        as_logged = np.array([site for site, each in zip(sites, outcomes, strict=True) if each is Doubt.UNPROVEN])
        if len(as_logged) <= outcomes.count(Doubt.REPEATS) + outcomes.count(Doubt.UNLIKE):
            return best
        return RoughPlacement(fixed=fixed.on_deck(as_logged), moving=moving.on_deck(as_logged), fits=[])

    fits = [outcome for outcome in outcomes if isinstance(outcome, Fit)]
    centres = np.array([fit.centre for fit in fits])
    shifts = np.array([fit.shift for fit in fits])
    return RoughPlacement(
        fixed=fixed.on_deck(centres + shifts), moving=moving.on_deck(centres).moved(_common_motion(fits)), fits=fits
    )


def _choose_sites(fixed: _SearchedMap, moving: _SearchedMap) -> list[np.ndarray]:
    """[3] points on each deck of the moving map's paving, spread over all of it that is near the fixed map's."""
    distances_m, _ = fixed.plan_tree.query(moving.points[:, :2], distance_upper_bound=REACH_M)
    near = moving.points[np.isfinite(distances_m)]
    boxes = np.floor(near / (_SITE_SPACING_M, _SITE_SPACING_M, DECK_GAP_M))
    _, box_numbers, counts = np.unique(boxes, axis=0, return_inverse=True, return_counts=True)
    filled = np.flatnonzero(counts * moving.point_m2 >= MIN_OVERLAP_M2)

    sites = []
    for number in filled[:: 1 + len(filled) // _MAX_SITES]:
        points = near[box_numbers.ravel() == number]
        sites.append(points[np.linalg.norm(points - points.mean(0), axis=1).argmin()])
    return sites


def _sight(placed: PlacedMap, site: np.ndarray, reach_m: float) -> Sighting:
    """The ground in a square about a [3] point."""
    reach_px = round(reach_m * PER_METRE)
    cells = np.mgrid[-reach_px:reach_px, -reach_px:reach_px].reshape(2, -1).T + np.rint(site[:2] * PER_METRE)
    xy = (cells + 0.5) / PER_METRE
    ground = placed.look_up(xy, near_z=site[2])
    sighting = Sighting(np.c_[xy, ground.heights], ground.colors, ground.labels, weights=np.ones(len(xy)))
    return sighting.where(ground.is_seen)


def widest_gap_m(fits: list[Fit], motion: np.ndarray) -> float:
    """How far over the ground a [4,4] motion leaves any site from where its own fit puts it."""
    if not fits:
        return 0
    before, after = _moved_points(fits)
    return float(np.linalg.norm((transform(motion, before) - after)[:, :2], axis=1).max())


def _moved_points(fits: list[Fit]) -> tuple[np.ndarray, np.ndarray]:
    """[N,3] points about each fit's centre, and [N,3] where that fit puts them."""
    before = [fit.centre + _ARMS for fit in fits]
    after = [transform(fit.motion, points) for fit, points in zip(fits, before, strict=True)]
    return np.concatenate(before), np.concatenate(after)


def _common_motion(fits: list[Fit]) -> np.ndarray:
    """[4,4] the shift and yaw that come nearest to them all."""
    before, after = _moved_points(fits)
    x, y, _ = (before - before.mean(0)).T
    new_x, new_y, _ = (after - after.mean(0)).T
    yaw = np.arctan2(x @ new_y - y @ new_x, x @ new_x + y @ new_y)
    return nudge(after.mean(0) - before.mean(0), (0, 0, yaw), about=before.mean(0))
