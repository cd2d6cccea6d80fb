"""Telling apart the roads of a map that lie above one another.

The deck that is meant, in each place, is the one that is the shortest drive from a given point. That follows slopes and
ramps, and finds the middle floor of a car park, as no rule of height could.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from roadvggt.core.columns import MEAN
from roadvggt.core.grid import cell_keys, keys_of, run_starts
from roadvggt.fusion.rows import Key, Rows
from roadvggt.fusion.rule import DECK_GAP_M
from roadvggt.fusion.surface import Surface
from roadvggt.maps.viewpoints import Viewpoint

_MIN_CELL_M = 1.5
"""Decks are traced on cells this wide or wider, which span the holes that parked cars and pillars leave."""
_MAX_STEP_M = DECK_GAP_M / 2
"""Ground in neighbouring cells that differs by more is not joined."""
_REACH_M = 300
"""Of driving. It bounds the cost of a question, and a deck further off is a few pixels in any view from the road."""
_ON_GROUND_M = 0.5
"""A point that is this near to a deck in height lies on it."""


@dataclass(frozen=True, eq=False)
class Overhead:
    """The parts of a map that cover one of its decks."""

    surface: Surface
    cell_m: float
    keys: np.ndarray
    """[C] in rising order, of the world's cells in which there is a choice of decks."""
    ceilings: np.ndarray
    """[C] local heights, between the deck and the next above it."""

    def __bool__(self) -> bool:
        return len(self.keys) > 0

    def holds(self, points: np.ndarray) -> np.ndarray:
        """[N] whether each of [N,3] local points is in them."""
        if not self:
            return np.zeros(len(points), bool)
        keys = cell_keys(points[:, :2] + np.array(self.surface.origin[:2]), self.cell_m)
        found = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return (self.keys[found] == keys) & (points[:, 2] > self.ceilings[found])

    def removed(self) -> Surface:
        """The surface without them, whose upper deck is then the one that is meant."""
        if not self:
            return self.surface

        def uncover(rows: Rows) -> Rows:
            is_overhead = self.holds(rows.values[:, MEAN].numpy())
            return rows.take(torch.from_numpy(~is_overhead))

        return self.surface.changed(uncover, _tall_blocks(self.surface))


class Decks:
    """A surface as a graph, with a node for each deck in each coarse cell. Points are relative to the local origin."""

    def __init__(self, surface: Surface) -> None:
        self._surface = surface
        coarse = surface
        while coarse.resolution < _MIN_CELL_M:
            coarse = coarse.coarser
        self._cell_m = coarse.resolution

        # Most maps have one deck, and are spared the making of their coarse levels.
        self._cells = np.empty((0, 2), np.int64)
        self._points = np.empty((0, 3))
        if _tall_blocks(surface):
            rows = coarse.whole()
            self._cells = rows.cells.numpy()
            self._points = rows.values[:, MEAN].double().numpy()

        self._keys = keys_of(*self._cells.T)
        _, cell_numbers, deck_counts = np.unique(self._keys, return_inverse=True, return_counts=True)
        self._stacked = np.flatnonzero(deck_counts[cell_numbers] > 1)
        """[S] the nodes that share their cell with another."""

    def over(self, points: np.ndarray) -> Overhead:
        """What covers the deck that [N,3] points lie on."""
        nodes = self._stacked
        if len(nodes):
            _, starts = self._tree.query(points)
            driven_m = dijkstra(self._graph, directed=False, indices=starts, limit=_REACH_M, min_only=True)
            reached = nodes[np.isfinite(driven_m[nodes])]
            nearest_first = reached[np.lexsort((driven_m[reached], self._keys[reached]))]
            nodes = nearest_first[run_starts(self._keys[nearest_first])]
        return Overhead(self._surface, self._cell_m, self._keys[nodes], self._points[nodes, 2] + _MAX_STEP_M)

    def over_view(self, viewpoint: Viewpoint) -> Overhead:
        """What covers the deck that a camera drives on or looks at."""
        point = self._point_meant(viewpoint) if len(self._stacked) else viewpoint.target
        return self.over(point[None])

    def _point_meant(self, viewpoint: Viewpoint) -> np.ndarray:
        """[3] the target if it is on the ground, and otherwise the ground that the eye drives on, if there is any.

        The eye alone would not do, as it may fly over a bridge. Nor would the target, which at the head of a ramp can
        be nearer to the next floor.
        """
        eye, target = viewpoint
        if (np.abs(self._ground_near(target)[:, 2] - target[2]) < _ON_GROUND_M).any():
            return target
        near_eye = self._ground_near(eye)
        is_below = near_eye[:, 2] < eye[2]
        is_level_with_target = np.abs(near_eye[:, 2] - target[2]) < DECK_GAP_M
        driven_on = near_eye[is_below & is_level_with_target]
        return driven_on[driven_on[:, 2].argmax()] if len(driven_on) else target

    def _ground_near(self, point: np.ndarray) -> np.ndarray:
        """[N,3] the nodes of all decks that are about under or over a [3] point."""
        return self._points[self._plan_tree.query_ball_point(point[:2], self._cell_m)]

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._points)

    @cached_property
    def _plan_tree(self) -> KDTree:
        return KDTree(self._points[:, :2])

    @cached_property
    def _graph(self) -> sparse.csr_matrix:
        """[nodes,nodes] metres between those that a car could pass between."""
        in_steps = np.c_[self._cells, self._points[:, 2] / _MAX_STEP_M]
        first, second = KDTree(in_steps).query_pairs(1, p=np.inf, output_type="ndarray").T
        lengths_m = np.linalg.norm(self._points[first] - self._points[second], axis=1)
        return sparse.csr_matrix((lengths_m, (first, second)), shape=(len(self._points),) * 2)


def _tall_blocks(surface: Surface) -> list[Key]:
    """The keys of the blocks whose heights differ enough for them to hold two decks."""
    return [key for key, heights in surface.height_ranges.items() if heights.highest - heights.lowest >= DECK_GAP_M]
