"""The compiled loop that samples a photo on the ground, with the table that it fills and the skyline that it reads.

They share a file because Numba's cache of a kernel is renewed only when the kernel's own file changes.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from roadvggt.core.classes import NONE
from roadvggt.geometry import photo
from roadvggt.geometry.height_field import CELL_M, HeightField

# The columns of `Samples.table`, whose properties say what each holds.
POINT = slice(0, 3)
_X, _Y, _Z = range(POINT.start, POINT.stop)
COLOR = slice(3, 6)
_RED, _GREEN, _BLUE = range(COLOR.start, COLOR.stop)
LABEL = 6
FADE = 7
PLACE = slice(8, 10)
_ACROSS, _DOWN = range(PLACE.start, PLACE.stop)
AREA = 10
SLOPE = slice(11, 13)
_SLOPE_X, _SLOPE_Y = range(SLOPE.start, SLOPE.stop)
SPACING = 13
COLUMNS = 14

_WALL_M = 0.3
"""Cells that differ by more than a kerb lie on two sides of a wall, and heights are not interpolated between them."""
_SLOPE_CELLS = 3
"""A slope is taken between cells this far each way, which evens out the noise of single cells."""
_MIN_DEPTH_M = 0.3
"""A nearer point is behind the camera, or on the car."""
_MIN_PX_PER_M2 = 1e-6
"""Keeps a pixel's area finite where the ground is seen edge-on."""

# The skyline is a polar table about the camera. Its bearings are measured round a square, which needs no arctangent:
# 0 is south, and 1, 2 and 3 quarters are east, north and west.
_BEARINGS_PER_QUARTER = 64
_SKYLINE_STEP_M = 0.3
_SKYLINE_SETBACK_M = 0.5
"""Only ground that is this much nearer than a point can hide it, so that it never hides itself."""
_SKYLINE_MIN_DISTANCE_M = 0.1
"""Keeps the first gradients finite."""
_SKYLINE_OVERSHOOT_M = 2.0
"""The skyline goes on beyond the reach, as do the corners of blocks whose centres are within it."""
_HIDDEN_M = 0.08
"""A point must be this far under the skyline to be hidden, so that noise in the heights hides nothing."""
_TINY_M = 1e-9
"""Gives the point right under the camera a bearing."""

# The steps of the kernel are inlined, so that it stays one loop and they take its options.
_inlined = njit(inline="always")


def trace_skyline(field: HeightField, eye: np.ndarray, reach_m: float) -> np.ndarray:
    """[bearings,distances] the gradient from a [3] eye below which nearer ground hides the view."""
    quarters = (np.arange(4 * _BEARINGS_PER_QUARTER + 1) + 0.5) / _BEARINGS_PER_QUARTER
    north = 1 - np.abs(quarters - 2)
    east = (1 - np.abs(north)) * np.sign(2 - quarters)
    directions = np.stack([east, north]) / np.hypot(east, north)  # [2,bearings]
    steps_m = np.arange(0, reach_m + _SKYLINE_OVERSHOOT_M, _SKYLINE_STEP_M)
    distances_m = np.maximum(steps_m - _SKYLINE_SETBACK_M, _SKYLINE_MIN_DISTANCE_M)

    from_corner_m = directions[..., None] * distances_m + (eye[:2] - field.corner)[:, None, None]
    i, j = (from_corner_m / CELL_M).astype(int)
    heights = field.heights.take(np.ravel_multi_index((i, j), field.heights.shape, mode="clip"))
    return np.fmax.accumulate((heights - eye[2]) / distances_m, 1)


@_inlined
def _is_hidden(skyline: np.ndarray, east: float, north: float, up: float) -> bool:
    """Whether a point, at these metres from the eye, lies under a [bearings,distances] skyline."""
    distance = math.sqrt(east * east + north * north)
    northness = north / (abs(east) + abs(north) + _TINY_M)
    quarters = 1 + northness if east > 0 else 3 - northness
    gradient = skyline[int(quarters * _BEARINGS_PER_QUARTER), int(distance / _SKYLINE_STEP_M)]
    return up + _HIDDEN_M < distance * gradient


@_inlined
def _interpolate_height(heights: np.ndarray, cell_x: float, cell_y: float) -> float:
    """Bilinear in [X,Y] heights, among the cells on the nearest one's side of any wall. NaN if that one has none."""
    i = int(cell_x)
    j = int(cell_y)
    nearest = heights[int(cell_x + 0.5), int(cell_y + 0.5)]
    weighted_height = 0.0
    total_weight = 0.0
    for di in range(2):
        for dj in range(2):
            height = heights[i + di, j + dj]
            if abs(height - nearest) < _WALL_M:
                weight = (1 - abs(cell_x - i - di)) * (1 - abs(cell_y - j - dj))
                weighted_height += weight * height
                total_weight += weight
    return weighted_height / total_weight


@_inlined
def _dot_point(matrix: np.ndarray, row: int, x: float, y: float, z: float) -> float:
    """One row of a [3,4] matrix, times x, y, z and 1."""
    return matrix[row, 0] * x + matrix[row, 1] * y + matrix[row, 2] * z + matrix[row, 3]


class _Footprint(NamedTuple):
    """How a lattice point's square of ground lies in the photo."""

    half_width_px: float
    half_height_px: float
    pixel_area_m2: float


@_inlined
def _footprint(pixels_from_world: np.ndarray, u: float, v: float, depth: float, spacing_m: float) -> _Footprint:
    """From the Jacobian of a [3,4] projection along level ground. It is at least a pixel wide and high."""
    du_dx = (pixels_from_world[0, 0] - u * pixels_from_world[2, 0]) / depth
    du_dy = (pixels_from_world[0, 1] - u * pixels_from_world[2, 1]) / depth
    dv_dx = (pixels_from_world[1, 0] - v * pixels_from_world[2, 0]) / depth
    dv_dy = (pixels_from_world[1, 1] - v * pixels_from_world[2, 1]) / depth
    half_width_px = max(0.5, 0.5 * spacing_m * math.sqrt(du_dx * du_dx + du_dy * du_dy))
    half_height_px = max(0.5, 0.5 * spacing_m * math.sqrt(dv_dx * dv_dx + dv_dy * dv_dy))
    px_per_m2 = abs(du_dx * dv_dy - du_dy * dv_dx)
    return _Footprint(half_width_px, half_height_px, 1 / (px_per_m2 + _MIN_PX_PER_M2))


@_inlined
def _mean_color(pixels: np.ndarray, u: float, v: float, footprint: _Footprint) -> tuple[float, float, float]:
    """RGB from 0 to 1 of a box in a photo's [H,W,5] pixels. Each pixel counts by how much of it is in the box."""
    left = u - footprint.half_width_px
    right = u + footprint.half_width_px
    top = v - footprint.half_height_px
    bottom = v + footprint.half_height_px
    red = green = blue = total_weight = 0.0
    for row in range(int(max(top + 0.5, 0.0)), int(min(bottom + 0.5 + 1, pixels.shape[0]))):
        row_share = min(row + 0.5, bottom) - max(row - 0.5, top)
        for column in range(int(max(left + 0.5, 0.0)), int(min(right + 0.5 + 1, pixels.shape[1]))):
            weight = row_share * (min(column + 0.5, right) - max(column - 0.5, left))
            red += weight * pixels[row, column, photo.RED]
            green += weight * pixels[row, column, photo.GREEN]
            blue += weight * pixels[row, column, photo.BLUE]
            total_weight += weight
    white = 255 * total_weight
    return red / white, green / white, blue / white


@_inlined
def _slopes(heights: np.ndarray, i: int, j: int) -> tuple[float, float]:
    """Along x and y, at a cell of [X,Y] heights."""
    run_m = 2 * _SLOPE_CELLS * CELL_M
    rise_x = heights[i + _SLOPE_CELLS, j] - heights[i - _SLOPE_CELLS, j]
    rise_y = heights[i, j + _SLOPE_CELLS] - heights[i, j - _SLOPE_CELLS]
    return rise_x / run_m, rise_y / run_m


# Not all of fastmath, which would assume that no height is NaN.
@njit(nogil=True, cache=True, fastmath={"contract", "reassoc", "arcp", "nsz"}, error_model="numpy")
def sample_blocks(
    blocks: np.ndarray,  # [B,2] each block's least x and y, in whole metres
    points_per_m: np.ndarray,  # [B]
    corner: np.ndarray,  # [2] of the height field
    heights: np.ndarray,  # [X,Y] of the height field
    pixels_from_world: np.ndarray,  # [3,4]
    eye: np.ndarray,  # [3]
    skyline: np.ndarray,  # [bearings,distances]
    pixels: np.ndarray,  # [H,W,5] of the photo
    table: np.ndarray,  # [rows,COLUMNS], with room for every point
) -> int:
    """Fill a row of the table for each lattice point that the photo shows as ground. Returns the rows filled."""
    height, width = pixels.shape[:2]
    count = 0
    for block in range(len(blocks)):
        spacing_m = 1 / points_per_m[block]
        for step_x in range(points_per_m[block]):
            x = blocks[block, 0] + (step_x + 0.5) * spacing_m
            cell_x = (x - corner[0]) / CELL_M - 0.5  # whole at a cell's centre
            for step_y in range(points_per_m[block]):
                y = blocks[block, 1] + (step_y + 0.5) * spacing_m
                cell_y = (y - corner[1]) / CELL_M - 0.5
                z = _interpolate_height(heights, cell_x, cell_y)
                depth = _dot_point(pixels_from_world, 2, x, y, z)
                if math.isnan(z) or depth < _MIN_DEPTH_M:
                    continue
                u = _dot_point(pixels_from_world, 0, x, y, z) / depth
                v = _dot_point(pixels_from_world, 1, x, y, z) / depth
                if not (0 < u < width - 1 and 0 < v < height - 1):
                    continue
                row, column = int(v + 0.5), int(u + 0.5)
                if pixels[row, column, photo.LABEL] == NONE:
                    continue
                if _is_hidden(skyline, x - eye[0], y - eye[1], z - eye[2]):
                    continue

                footprint = _footprint(pixels_from_world, u, v, depth, spacing_m)
                table[count, _X], table[count, _Y], table[count, _Z] = x, y, z
                table[count, _RED], table[count, _GREEN], table[count, _BLUE] = _mean_color(pixels, u, v, footprint)
                table[count, LABEL] = pixels[row, column, photo.LABEL]
                table[count, FADE] = pixels[row, column, photo.FADE] / 255
                table[count, _ACROSS] = u / width
                table[count, _DOWN] = v / height
                table[count, AREA] = footprint.pixel_area_m2
                table[count, _SLOPE_X], table[count, _SLOPE_Y] = _slopes(heights, int(cell_x), int(cell_y))
                table[count, SPACING] = spacing_m
                count += 1
    return count
