"""Ground segmentation of LiDAR: telling a frame's returns on the ground from those on things that stand on it.

A smooth surface is grown outwards from the car through the lowest returns. Each return's height above it decides.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

REACH_M = 26.0
"""Ground further than this from a sensor is too coarse to use."""
NO_POINTS = np.empty((0, 3), np.float32)

# Sorting returns by their height above the surface.
_MIN_RETURNS = 100
"""A frame with fewer has too few to fit a surface to."""
_GROUND_BAND_M = 0.28
"""A return this near the surface may be ground. That takes in a kerb, which the smooth surface does not follow."""
_OVERHEAD_M = 2.0
"""What is higher, such as a branch or a sign, may have open ground under it."""
_SUNKEN_M = 1.0
"""What is this far below the surface lies beyond a drop, and is not the ground that the car is on."""
_CLEARANCE_CELL_M = 0.1
_CLEARANCE_WINDOW_CELLS = 5
"""No return is ground within a square of this side about a standing one."""

# Picking the returns that the surface is fitted to.
_SEED_CELL_M = 0.75
"""The lowest return in each cell of this side is a seed: it is ground, if any return in that cell is."""
_MAX_SEEDS = 20_000
"""Returns of equal height are all lowest, so on perfectly flat ground the number of cells is no bound."""

# Finding the ground's level beside the car, from which the surface starts.
_NEAR_PERCENTILE = 15
_NEAR_MARGIN_M = 2.0
"""Seeds are near up to this far beyond that percentile of their ranges, as each LiDAR is blind to its own radius."""
_LEVEL_RANGE_M = (-3.5, 1.5)
"""The heights that are searched. They reach further down, in case a log has its ego origin at a sensor."""
_LEVEL_BIN_M = 0.1
_MIN_SEEDS_AT_LEVEL = 10
"""If no bin holds so many, nothing beside the car is level enough to be ground."""

# The surface: a plane plus a grid of Gaussian bumps.
_KNOT_SPACING_M = 6.0
"""Also a bump's standard deviation: narrow enough to follow a hill, and too wide to climb onto a car."""
_KNOTS_M = _KNOT_SPACING_M * np.arange(-4.5, 5)
"""[knots] the bumps' centres along x and along y, which span `REACH_M` each way."""
_TILT_RUN_M = 5.0
"""The plane's coefficients are rises over this run, so that they are in metres as the bumps' are."""
_RIDGE = 1.5
"""Pulls each coefficient to 0 as so many seeds would, which keeps the surface calm where there are none."""
_RASTER_CELL_M = 0.25
"""The surface is evaluated on a raster and looked up, which is far quicker than evaluating it at every return."""


class _Round(NamedTuple):
    """One round of the fit. It takes the seeds within a range of the car, and within a band about the last surface."""

    range_m: float
    above_m: float


_ROUNDS = (
    _Round(range_m=8, above_m=0.25),
    _Round(range_m=12, above_m=0.2),
    _Round(range_m=16, above_m=0.2),
    _Round(range_m=21, above_m=0.2),
    _Round(range_m=np.inf, above_m=0.2),
    _Round(range_m=np.inf, above_m=0.15),
)
"""The range grows by less than a bump's width at a time, so the surface follows a slope that leaves the first band."""
_BELOW_PER_ABOVE = 1.5
"""The band is wider downwards, as most of what is not ground lies above it."""


@dataclass(frozen=True, eq=False)
class Returns:
    """One frame's LiDAR returns in its ego frame, split into ground and clutter."""

    ground: np.ndarray
    """[N,3] float32 metres."""
    clutter: np.ndarray
    """[M,3] float32 metres: returns that stand on the ground, or lie far below it."""
    clutter_heights: np.ndarray
    """[M] metres above the ground."""
    measured: bool = True
    """False if the ground is only assumed."""

    @classmethod
    def of_ground(cls, ground: np.ndarray, *, measured: bool = True) -> "Returns":
        """With these [N,3] points and no clutter."""
        return cls(ground, clutter=NO_POINTS, clutter_heights=NO_POINTS[:, 0], measured=measured)


def split_returns(points: np.ndarray) -> Returns:
    """Split [N,3] float32 points in the ego frame, all within `REACH_M`. If no ground is found, none is kept."""
    surface = _fit_surface(_lowest_in_each_cell(points)) if len(points) >= _MIN_RETURNS else None
    if surface is None:
        return Returns.of_ground(NO_POINTS)
    heights = (points[:, 2] - surface.heights_at(points)).astype(np.float32)
    is_standing = (heights > _GROUND_BAND_M) & (heights < _OVERHEAD_M)
    # The foot of a wall or a tyre is as low as a kerb, so ground must be clear of what stands above it.
    is_ground = (np.abs(heights) < _GROUND_BAND_M) & _is_clear_of(points, is_standing)
    is_clutter = is_standing | (heights < -_SUNKEN_M)
    return Returns(ground=points[is_ground], clutter=points[is_clutter], clutter_heights=heights[is_clutter])


class _Surface(NamedTuple):
    """The smooth ground around the car."""

    level_m: float
    coefficients: np.ndarray
    """[knots * knots + 2] metres, for the columns of `_design_matrix`."""

    def heights_at(self, points: np.ndarray) -> np.ndarray:
        """[N] metres: its height at the x and y of [N,3] points."""
        bump_heights = self.coefficients[:-2].reshape(len(_KNOTS_M), len(_KNOTS_M))
        rise_x, rise_y = self.coefficients[-2:]
        centres = np.arange(-REACH_M, REACH_M, _RASTER_CELL_M) + _RASTER_CELL_M / 2
        bumps = _bumps(centres)
        raster = bumps @ bump_heights @ bumps.T
        raster += self.level_m + (rise_x * centres[:, None] + rise_y * centres) / _TILT_RUN_M
        i, j = np.minimum(_cells(points, _RASTER_CELL_M), len(centres) - 1)
        return raster[i, j]


def _fit_surface(seeds: np.ndarray) -> _Surface | None:
    """Grow a surface outwards from the car through [N,3] seeds. None if there is no level ground to start from."""
    x, y, z = seeds.T.astype(float)
    ranges_m = np.hypot(x, y)
    level_m = _level_beside_car(z, ranges_m)
    if level_m is None:
        return None
    design = _design_matrix(x, y)
    ridge = _RIDGE * np.eye(design.shape[1])
    above_level = z - level_m
    errors = above_level
    for range_m, above_m in _ROUNDS:
        is_inlier = (ranges_m < range_m) & (errors < above_m) & (errors > -_BELOW_PER_ABOVE * above_m)
        inliers = design[is_inlier]
        coefficients = np.linalg.solve(inliers.T @ inliers + ridge, inliers.T @ above_level[is_inlier])
        errors = above_level - design @ coefficients
    return _Surface(level_m, coefficients)


def _level_beside_car(z: np.ndarray, ranges_m: np.ndarray) -> float | None:
    """The commonest of [N] seeds' heights near the car, if enough of them share it."""
    is_near = ranges_m < np.percentile(ranges_m, _NEAR_PERCENTILE) + _NEAR_MARGIN_M
    lowest_m, highest_m = _LEVEL_RANGE_M
    counts, edges = np.histogram(z[is_near], np.arange(lowest_m, highest_m, _LEVEL_BIN_M))
    if counts.max() < _MIN_SEEDS_AT_LEVEL:
        return None
    smoothed = np.convolve(counts, [1, 2, 1], "same")  # the ground may straddle two bins
    return edges[smoothed.argmax()] + _LEVEL_BIN_M / 2


def _design_matrix(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """[N, knots * knots + 2] float32: at each of [N] places, the value of every bump and then of the two tilts."""
    bumps = _bumps(x)[:, :, None] * _bumps(y)[:, None]
    return np.c_[bumps.reshape(len(x), -1), x / _TILT_RUN_M, y / _TILT_RUN_M].astype(np.float32)


def _bumps(along_m: np.ndarray) -> np.ndarray:
    """[N,knots] each knot's Gaussian, at [N] places along one axis."""
    return np.exp(-0.5 * ((along_m[:, None] - _KNOTS_M) / _KNOT_SPACING_M) ** 2)


def _lowest_in_each_cell(points: np.ndarray) -> np.ndarray:
    """[M,3] seeds among [N,3] points."""
    shape = _grid_shape(_SEED_CELL_M)
    cells = np.ravel_multi_index(tuple(_cells(points, _SEED_CELL_M)), shape, mode="clip")
    lowest = np.full(shape, np.inf, np.float32).ravel()
    np.minimum.at(lowest, cells, points[:, 2])
    return points[points[:, 2] == lowest[cells]][:_MAX_SEEDS]


def _is_clear_of(points: np.ndarray, is_standing: np.ndarray) -> np.ndarray:
    """[N] whether each of [N,3] points is, seen from above, away from all that an [N] mask marks."""
    i, j = _cells(points, _CLEARANCE_CELL_M)
    blocked = np.zeros(_grid_shape(_CLEARANCE_CELL_M), np.uint8)
    blocked[i[is_standing], j[is_standing]] = 1
    blocked = cv2.dilate(blocked, np.ones((_CLEARANCE_WINDOW_CELLS, _CLEARANCE_WINDOW_CELLS), np.uint8))
    return blocked[i, j] == 0


def _grid_shape(cell_m: float) -> tuple[int, int]:
    """Of a grid that reaches `REACH_M` each way from the car."""
    side = int(2 * REACH_M / cell_m) + 1
    return side, side


def _cells(points: np.ndarray, cell_m: float) -> np.ndarray:
    """[2,N] the cells of such a grid that [N,3] points lie in."""
    return ((points[:, :2] + REACH_M) / cell_m).astype(int).T
