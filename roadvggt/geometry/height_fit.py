"""Fitting a height field to points on the ground: a plane, plus a relief in which kerbs stay steps."""

from collections.abc import Callable

import cv2
import numpy as np

from roadvggt.geometry.height_field import CELL_M, HeightField
from roadvggt.geometry.kerbs import sharpen_kerbs
from roadvggt.geometry.membrane import COARSEST_CELLS, CellSums, fit_membrane
from roadvggt.geometry.returns import REACH_M
from roadvggt.geometry.step_tracing import GroundPoints, trace_steps

_MARGIN_M = 4.0
"""A field reaches this much further than the car's sensors, as they are not at its origin."""
_PLANE_STRIDE = 7
"""The plane is fitted to every so many points. It need only take out the slope, which would pass for steps."""

# The support: the cells that returns vouch for.
_SUPPORT_CELLS = 4
"""It is worked out on cells that are so many times wider, for speed."""
_GROW_M = 3.5
"""It grows this far from the returns, which closes gaps of twice that, such as those between a LiDAR's rings."""
_SHRINK_M = 2.7
"""Then it shrinks by a little less, which leaves a rim beyond the outermost returns."""
_DROP_M = 0.35
"""A difference in height that is more than a kerb's. A gap across one is a LiDAR's shadow, and is not closed."""
_DROP_WINDOW_CELLS = 9
"""A drop is looked for in a window of so many of the wider cells."""
_RIM_AT_DROP_M = 0.5
"""At a drop, only cells this near a return are supported."""


def fit_heights(
    points: np.ndarray,
    weights: np.ndarray,
    world_from_egos: np.ndarray,
    find_road: Callable[[HeightField], np.ndarray | None] | None = None,
) -> HeightField:
    """Fit [N,3] points with [N] weights, over all that a car at [F,4,4] poses can see.

    `find_road` takes a first fit to an [X,Y] mask of its road, at whose edge kerbs are then sharpened.
    """
    corner, shape = _grid_around(world_from_egos[:, :2, 3])
    places = (points[:, :2] - corner) / CELL_M
    is_inside = ((places >= 0) & (places < shape)).all(1)
    if not is_inside.any():
        return HeightField(corner, np.full(shape, np.nan, np.float32))
    places = places[is_inside]
    z = points[is_inside, 2]

    design = np.c_[np.ones(len(z)), places]
    plane = np.linalg.lstsq(design[::_PLANE_STRIDE], z[::_PLANE_STRIDE], rcond=None)[0]
    returns = GroundPoints(places, z - design @ plane, weights[is_inside])
    sums = _sum_by_cell(returns, shape)
    relief = fit_membrane(sums)
    is_supported = _find_support(sums.weights > 0, relief)
    plane_heights = np.where(is_supported, _plane_raster(plane, shape), np.nan).astype(np.float32)
    first_fit = HeightField(corner, plane_heights + relief)

    is_road = find_road(first_fit) if find_road else None
    if is_road is None:
        return first_fit
    middle_pose = world_from_egos[len(world_from_egos) // 2]
    with_kerbs = sharpen_kerbs(sums, relief, is_road, ahead=middle_pose[:2, 0])
    return HeightField(corner, plane_heights + trace_steps(with_kerbs, returns))


def _grid_around(path_xy: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
    """The [2] corner and the shape of a grid about [F,2] positions, in whole cells of the membrane's coarsest level."""
    low = path_xy.min(0) - REACH_M - _MARGIN_M
    high = path_xy.max(0) + REACH_M + _MARGIN_M
    coarsest_m = CELL_M * COARSEST_CELLS
    corner = np.floor(low / coarsest_m) * coarsest_m
    cells_x, cells_y = (np.ceil((high - corner) / coarsest_m).astype(int) * COARSEST_CELLS).tolist()
    return corner, (cells_x, cells_y)


def _sum_by_cell(returns: GroundPoints, shape: tuple[int, int]) -> CellSums:
    places, heights, weights = returns
    cells = np.ravel_multi_index(tuple(places.astype(int).T), shape)

    def summed(values: np.ndarray) -> np.ndarray:  # [N] to [X,Y]
        return np.bincount(cells, values, shape[0] * shape[1]).astype(np.float32).reshape(shape)

    return CellSums(weights=summed(weights), weighted_heights=summed(weights * heights))


def _plane_raster(plane: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """[X,Y] heights at the cells' centres of a [3] plane: its height at the corner, and its rises for each cell."""
    at_corner, rise_x, rise_y = plane
    x = np.arange(shape[0]) + 0.5
    y = np.arange(shape[1]) + 0.5
    return at_corner + rise_x * x[:, None] + rise_y * y


def _find_support(has_returns: np.ndarray, relief: np.ndarray) -> np.ndarray:
    """[X,Y] cells just beside those of an [X,Y] mask, or between some whose [X,Y] relief is about the same."""
    cells_x, cells_y = has_returns.shape
    blocks = has_returns.reshape(cells_x // _SUPPORT_CELLS, _SUPPORT_CELLS, -1, _SUPPORT_CELLS)
    is_empty = np.asarray(~blocks.any((1, 3)))
    to_returns_m = _metres_to_outside(is_empty)
    # Both are distances inside an outline, and negative outside it, so that the outline stays smooth when enlarged.
    inside_closed_m = _metres_to_outside(to_returns_m < _GROW_M) - _SHRINK_M
    inside_rim_m = _RIM_AT_DROP_M - to_returns_m

    window = np.ones((_DROP_WINDOW_CELLS, _DROP_WINDOW_CELLS), np.uint8)
    drop_m = cv2.morphologyEx(relief[::_SUPPORT_CELLS, ::_SUPPORT_CELLS], cv2.MORPH_GRADIENT, window)
    inside_m = np.where(drop_m > _DROP_M, inside_rim_m, inside_closed_m)
    return cv2.resize(inside_m, (cells_y, cells_x), interpolation=cv2.INTER_LINEAR) > 0


def _metres_to_outside(mask: np.ndarray) -> np.ndarray:
    """For each of the support's wider cells, how far the nearest one is that a [rows,columns] mask leaves out."""
    return cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5) * (_SUPPORT_CELLS * CELL_M)
