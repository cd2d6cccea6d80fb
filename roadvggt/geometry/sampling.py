"""What a photo shows at the points of a world-anchored lattice on the ground.

Every view samples the same points, so views can be compared point by point. Each point takes the mean of the pixels
that its square of ground covers: near pixels are averaged, and far ones are spread.
"""

import math
from dataclasses import dataclass

import numpy as np
from numba import njit

from roadvggt.core.poses import transform
from roadvggt.geometry.height_field import CELL_M, HeightField
from roadvggt.geometry.photo import Photo

_KERB_M = 0.04
_SLOPE_CELLS = 3
_MAX_SLOPE = 0.35
_QUARTER_BEARINGS, _SKYLINE_STEP_M, _HIDDEN_M = 64, 0.3, 0.08


@dataclass(frozen=True, eq=False)
class Samples:
    table: np.ndarray
    """[N,14] float32, stored by column."""

    @classmethod
    def joined(cls, parts: list["Samples"]) -> "Samples":
        return cls(np.concatenate([part.table.T for part in parts], 1).T)

    def where(self, keep: np.ndarray) -> "Samples":
        return self if keep.all() else Samples(self.table.T.compress(keep, 1).T)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def points(self) -> np.ndarray:
        return self.table[:, :3]

    @property
    def colors(self) -> np.ndarray:
        return self.table[:, 3:6]

    @property
    def labels(self) -> np.ndarray:
        return self.table[:, 6].astype(np.uint8)

    @property
    def fades(self) -> np.ndarray:
        return self.table[:, 7]

    @property
    def places(self) -> np.ndarray:
        """[N,2]: where in the photo, from 0 to 1."""
        return self.table[:, 8:10]

    @property
    def areas(self) -> np.ndarray:
        """Square metres of ground in one pixel."""
        return self.table[:, 10]

    @property
    def slopes(self) -> np.ndarray:
        return self.table[:, 11:13]

    @property
    def spacings(self) -> np.ndarray:
        return self.table[:, 13]


@njit(nogil=True, cache=True, fastmath={"contract", "reassoc", "arcp", "nsz"}, error_model="numpy")
def _sample(
    blocks: np.ndarray,
    corner: np.ndarray,
    heights: np.ndarray,
    p: np.ndarray,
    eye: np.ndarray,
    skyline: np.ndarray,
    pixels: np.ndarray,
    out: np.ndarray,
) -> int:
    """`blocks` holds the x, y and points per side of 1 m squares. `p` is the 3x4 projection."""
    height, width, count = pixels.shape[0], pixels.shape[1], 0
    for block in range(len(blocks)):
        side = blocks[block, 2]
        spacing = 1 / side
        for a in range(side):
            x = blocks[block, 0] + (a + 0.5) * spacing
            fi = (x - corner[0]) / CELL_M - 0.5
            i = int(fi)
            for b in range(side):
                y = blocks[block, 1] + (b + 0.5) * spacing
                fj = (y - corner[1]) / CELL_M - 0.5
                j = int(fj)
                # Interpolate among the cells on this side of any step.
                nearest, z, total = heights[int(fi + 0.5), int(fj + 0.5)], 0.0, 0.0
                for di in range(2):
                    for dj in range(2):
                        if abs(heights[i + di, j + dj] - nearest) < _KERB_M:
                            weight = (1 - abs(fi - i - di)) * (1 - abs(fj - j - dj))
                            z, total = z + weight * heights[i + di, j + dj], total + weight
                if total == 0:
                    continue
                z /= total
                depth = p[2, 0] * x + p[2, 1] * y + p[2, 2] * z + p[2, 3]
                if depth < 0.3:
                    continue
                u = (p[0, 0] * x + p[0, 1] * y + p[0, 2] * z + p[0, 3]) / depth
                v = (p[1, 0] * x + p[1, 1] * y + p[1, 2] * z + p[1, 3]) / depth
                if not (0 < u < width - 1 and 0 < v < height - 1) or pixels[int(v + 0.5), int(u + 0.5), 3] == 0:
                    continue
                east, north = x - eye[0], y - eye[1]
                distance = math.sqrt(east * east + north * north)
                # The bearing is measured round a square, which needs no arctangent.
                slant = north / (abs(east) + abs(north) + 1e-9)
                bearing = int((1 + slant if east > 0 else 3 - slant) * _QUARTER_BEARINGS)
                if z - eye[2] + _HIDDEN_M < distance * skyline[bearing, int(distance / _SKYLINE_STEP_M)]:
                    continue
                ux, uy = (p[0, 0] - u * p[2, 0]) / depth, (p[0, 1] - u * p[2, 1]) / depth
                vx, vy = (p[1, 0] - v * p[2, 0]) / depth, (p[1, 1] - v * p[2, 1]) / depth
                half_u = max(0.5, 0.5 * spacing * math.sqrt(ux * ux + uy * uy))
                half_v = max(0.5, 0.5 * spacing * math.sqrt(vx * vx + vy * vy))
                red = green = blue = total = 0.0
                for row in range(int(max(v - half_v + 0.5, 0.0)), int(min(v + half_v + 1.5, height))):
                    tall = min(row + 0.5, v + half_v) - max(row - 0.5, v - half_v)
                    for column in range(int(max(u - half_u + 0.5, 0.0)), int(min(u + half_u + 1.5, width))):
                        weight = tall * (min(column + 0.5, u + half_u) - max(column - 0.5, u - half_u))
                        red += weight * pixels[row, column, 0]
                        green += weight * pixels[row, column, 1]
                        blue += weight * pixels[row, column, 2]
                        total += weight
                total *= 255
                row, column, k = int(v + 0.5), int(u + 0.5), _SLOPE_CELLS
                out[count, 0], out[count, 1], out[count, 2] = x, y, z
                out[count, 3], out[count, 4], out[count, 5] = red / total, green / total, blue / total
                out[count, 6], out[count, 7] = pixels[row, column, 3], pixels[row, column, 4] / 255
                out[count, 8], out[count, 9], out[count, 10] = (
                    u / width,
                    v / height,
                    1 / (abs(ux * vy - uy * vx) + 1e-6),
                )
                out[count, 11] = (heights[i + k, j] - heights[i - k, j]) / (2 * k * CELL_M)
                out[count, 12] = (heights[i, j + k] - heights[i, j - k]) / (2 * k * CELL_M)
                out[count, 13] = spacing
                count += 1
    return count


def _skyline(field: HeightField, eye: np.ndarray, reach: float) -> np.ndarray:
    """For each bearing and distance, the gradient from the eye below which nearer ground hides the view."""
    turn = (np.arange(4 * _QUARTER_BEARINGS + 1) + 0.5) / _QUARTER_BEARINGS
    north = 1 - np.abs(turn - 2)
    directions = np.stack([(1 - np.abs(north)) * np.sign(2 - turn), north])
    distances = np.maximum(np.arange(0, reach + 2, _SKYLINE_STEP_M) - 0.5, 0.1)
    places = (directions / np.hypot(*directions))[..., None] * distances + (eye[:2] - field.corner)[:, None, None]
    heights = field.heights.take(
        np.ravel_multi_index(tuple((places / CELL_M).astype(int)), field.heights.shape, "clip")
    )
    return np.fmax.accumulate((heights - eye[2]) / distances, 1)


def sample_ground(photo: Photo, world_from_camera: np.ndarray, field: HeightField, rings: dict[float, int]) -> Samples:
    """`rings` gives, for each distance from the camera in rising order, the points per metre up to it."""
    eye, reach = world_from_camera[:3, 3], max(rings)
    low = np.maximum(np.floor(eye[:2] - reach), np.ceil(field.corner + 0.5)).astype(int)
    high = np.minimum(np.ceil(eye[:2] + reach), field.corner + CELL_M * np.array(field.heights.shape) - 1.5).astype(int)
    xy = np.mgrid[low[0] : high[0], low[1] : high[1]].reshape(2, -1).T
    under = field.heights[tuple(((xy + 0.5 - field.corner) / CELL_M).astype(int).T)]
    camera_from_world = np.linalg.inv(world_from_camera)
    seen = transform(camera_from_world, np.c_[xy + 0.5, np.where(np.isnan(under), eye[2] - 1.5, under)])
    (height, width, _), k = photo.pixels.shape, photo.intrinsics
    walls = np.array([k[0], width * k[2] - k[0], height * k[2] - k[1]])  # the frustum's sides and floor
    in_view = (seen @ (walls.T / np.linalg.norm(walls, axis=1)) > -1).all(1)
    ring = np.searchsorted(list(rings), np.linalg.norm(xy + 0.5 - eye[:2], axis=1))
    keep = in_view & (ring < len(rings)) & ~(under > eye[2] - 0.3)
    blocks = np.ascontiguousarray(np.c_[xy[keep], np.array(list(rings.values()))[ring[keep]]])
    out = np.empty(((blocks[:, 2] ** 2).sum() + 2, 14), np.float32, order="F")
    skyline = _skyline(field, eye, reach)
    count = _sample(
        blocks, field.corner, field.heights, k @ camera_from_world[:3], eye.copy(), skyline, photo.pixels, out
    )
    samples = Samples(out[:count])
    samples.slopes[:] = np.nan_to_num(samples.slopes).clip(-_MAX_SLOPE, _MAX_SLOPE)
    return samples
