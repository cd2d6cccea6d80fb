"""Tracing the centrelines of thin bands of cells, such as painted lines and kerbs.

From a seed where the band is most like a line, the tracer walks both ways in short steps. Each step takes the free
cells around it, and centres itself on them.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from roadvggt.core.grid import cell_keys

_SEED_SPACING_M = 0.5
"""One cell in each square of this side is tried as a seed."""
_SEED_RADIUS_M = 0.7
"""The cells within this distance give a seed its direction and width. It is several times the width of a line."""
_MIN_SEED_LENGTH_M = 0.5
"""Cells that would make no longer a row than this are too few to give a direction."""
_MIN_ELONGATION = 5
"""The least ratio of the variance along a band to that across it. Blobs and junctions are rounder."""
_VARIANCE_FLOOR_M2 = 0.003
"""Added to the variance across when seeds are ranked, so that a sliver does not come before a whole line."""
_UNIFORM_VARIANCE_DIVISOR = 12
"""What is spread evenly over a width w has the variance w^2 / 12."""

_STEP_M = 0.4
"""Long enough to hold several cells of a thin line, and short enough to follow a bend."""
_SIDE_MARGIN_M = 0.1
"""A step takes cells this far outside the band's width, so that it can follow a band that bends or widens."""
_MIN_FILL = 0.15
"""A step that finds less than this share of the band's area is in a gap."""
_MAX_GAP_M = 0.9
"""A stroke ends once a gap is this long. Longer gaps are for `chaining` to judge."""
_STEERING_STEPS = 4
"""The tracer steers by the chord over this many steps. A shorter chord is noisier, and counts for less."""
_MIN_LENGTH_M = 0.8
"""A shorter stroke is too short to have a direction that others could be chained to."""


@dataclass(frozen=True, eq=False)
class Stroke:
    """The centreline of one unbroken stretch of a band, such as a dash."""

    points: np.ndarray
    """[N,2] metres."""
    width_m: float
    cells: np.ndarray
    """[M] indices of the cells that it took."""

    @property
    def length_m(self) -> float:
        return float(np.linalg.norm(np.diff(self.points, axis=0), axis=1).sum())

    def reversed(self) -> "Stroke":
        return replace(self, points=self.points[::-1])


def trace_strokes(centres: np.ndarray, cell_m: float) -> list[Stroke]:
    """The centrelines of the bands among [N,2] cell centres, in metres. No cell belongs to two."""
    if not len(centres):
        return []
    tracer = _Tracer(centres, cell_m)
    strokes = [tracer.trace(seed) for seed in tracer.find_seeds()]
    return [stroke for stroke in strokes if stroke and stroke.length_m >= _MIN_LENGTH_M]


class _Seed(NamedTuple):
    """A cell at which the band looks like a line."""

    cell: int
    direction: np.ndarray
    """[2] unit vector along the band."""
    width_m: float
    score: float
    """Higher where the band is more like a line."""


class _Walk(NamedTuple):
    """The steps that found cells, going one way from a seed."""

    points: list[np.ndarray]
    """[2] metres for each step."""
    cells: list[np.ndarray]
    """[M] indices of the cells that each step took."""


class _Tracer:
    """Traces one stroke after another, and remembers which cells they have taken."""

    def __init__(self, centres: np.ndarray, cell_m: float) -> None:
        """`centres` is [N,2] metres."""
        self._centres = centres
        self._cell_m = cell_m
        self._tree = KDTree(centres)
        self._is_free = np.ones(len(centres), bool)

    def find_seeds(self) -> list[_Seed]:
        """The best first."""
        _, candidates = np.unique(cell_keys(self._centres, _SEED_SPACING_M), return_index=True)
        neighbourhoods = self._tree.query_ball_point(self._centres[candidates], _SEED_RADIUS_M)
        covariance_of_a_cell = np.eye(2) * self._cell_m**2 / _UNIFORM_VARIANCE_DIVISOR
        seeds = []
        for cell, neighbours in zip(candidates.tolist(), neighbourhoods, strict=True):
            if len(neighbours) * self._cell_m <= _MIN_SEED_LENGTH_M:
                continue
            covariance = np.cov(self._centres[neighbours].T, bias=True) + covariance_of_a_cell
            variances, axes = np.linalg.eigh(covariance)
            across, along = variances
            if along > _MIN_ELONGATION * across:
                width_m = float(np.sqrt(_UNIFORM_VARIANCE_DIVISOR * across))
                score = along / (across + _VARIANCE_FLOOR_M2)
                seeds.append(_Seed(cell, direction=axes[:, 1], width_m=width_m, score=score))
        return sorted(seeds, key=lambda seed: -seed.score)

    def trace(self, seed: _Seed) -> Stroke | None:
        """The stroke through a seed. None if an earlier stroke has taken the seed, or no step finds cells."""
        if not self._is_free[seed.cell]:
            return None
        # The seed may lie at the band's edge, so twice the width is taken to find the middle.
        seed_cells = self._take(self._centres[seed.cell], seed.direction, 2 * seed.width_m)
        start = self._centres[seed_cells].mean(axis=0)
        back = self._walk(start, -seed.direction, seed.width_m)
        forth = self._walk(start, seed.direction, seed.width_m)
        if not back.points and not forth.points:
            return None

        points = np.array([*back.points[::-1], start, *forth.points])
        points[1:-1] = (points[:-2] + 2 * points[1:-1] + points[2:]) / 4  # smooths the jitter of single steps
        cells = np.concatenate([seed_cells, *back.cells, *forth.cells])
        return Stroke(points, self._mean_width_m(back, forth), cells)

    def _mean_width_m(self, back: _Walk, forth: _Walk) -> float:
        """The area that a typical step took, over its length. A walk's first and last steps may be partly empty."""
        inner_steps = back.cells[1:-1] + forth.cells[1:-1]
        steps = inner_steps or back.cells + forth.cells
        cells_per_step = float(np.median([len(cells) for cells in steps]))
        return cells_per_step * self._cell_m**2 / _STEP_M

    def _walk(self, start: np.ndarray, ahead: np.ndarray, width_m: float) -> _Walk:
        """Follow the band from a [2] point, at first along a [2] unit vector, until it ends."""
        points = [start]
        taken = []
        position = start
        gap_m = 0.0
        while gap_m < _MAX_GAP_M:
            position = position + _STEP_M * ahead
            cells = self._take(position, ahead, width_m)
            if len(cells) * self._cell_m**2 < _MIN_FILL * width_m * _STEP_M:
                gap_m += _STEP_M
                continue
            gap_m = 0.0
            left = _left_of(ahead)
            position = position + left * ((self._centres[cells] - position) @ left).mean()
            points.append(position)
            taken.append(cells)
            ahead = _steer(ahead, points)

        if taken:  # end at the far edge of the last cell
            overhang_m = ((self._centres[taken[-1]] - points[-1]) @ ahead).max() + self._cell_m / 2
            points[-1] = points[-1] + ahead * overhang_m
        return _Walk(points[1:], taken)

    def _take(self, position: np.ndarray, ahead: np.ndarray, width_m: float) -> np.ndarray:
        """Take the free cells from a step behind a [2] position to half a step `ahead`. Returns their [M] indices."""
        reach_m = width_m / 2 + _SIDE_MARGIN_M
        near = np.array(self._tree.query_ball_point(position, np.hypot(reach_m, _STEP_M)), int)
        axes = np.array([ahead, _left_of(ahead)])
        along_m, across_m = ((self._centres[near] - position) @ axes.T).T
        is_in_step = (along_m < _STEP_M / 2) & (along_m > -_STEP_M) & (np.abs(across_m) < reach_m)
        cells = near[self._is_free[near] & is_in_step]
        self._is_free[cells] = False
        return cells


def _left_of(direction: np.ndarray) -> np.ndarray:
    """A [2] direction, turned a quarter anticlockwise."""
    x, y = direction
    return np.array([-y, x])


def _steer(ahead: np.ndarray, points: list[np.ndarray]) -> np.ndarray:
    """A [2] unit vector, turned towards the way that the last of a walk's [2] points have gone."""
    chord_start = max(len(points) - 1 - _STEERING_STEPS, 0)
    chord = points[-1] - points[chord_start]
    weight = min(len(points) / _STEERING_STEPS, 1)
    turned = ahead + chord / np.linalg.norm(chord) * weight
    return turned / np.linalg.norm(turned)
