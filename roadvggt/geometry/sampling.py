"""Sampling a photo at the points of a world-anchored lattice on the ground.

Every view samples the same points, so views can be compared point by point. Each point takes the mean of the pixels
that its square of ground covers: near pixels are averaged, and far ones are spread.

The lattice is laid out in blocks of one square metre, which are not a map's blocks. This module picks them, and
`sampling_kernel` fills them.
"""

from dataclasses import dataclass

import numpy as np

from roadvggt.core.camera import Camera
from roadvggt.geometry import sampling_kernel as kernel
from roadvggt.geometry.height_field import CELL_M, HeightField
from roadvggt.geometry.photo import Photo

_MAX_SLOPE = 0.35
"""A steeper slope is taken to be a step's, and must not stand a Gaussian on end."""
_FIELD_MARGIN_M = 0.5
"""Blocks keep this far inside the field, as the kernel reads the cells around a point without checking bounds."""
_FRUSTUM_MARGIN_M = 1.0
"""A block whose centre is this far out of view may still have a corner in it."""
_USUAL_CAMERA_HEIGHT_M = 1.5
"""Gives a height to a block whose centre has none, since the rest of it may have."""
_MIN_CAMERA_HEIGHT_M = 0.3
"""Ground that is less far below the camera is seen edge-on, if at all."""
_SPARE_ROWS = 2
"""A table with fewer rows would also count as stored by row, and Numba would compile the kernel again for it."""


@dataclass(frozen=True, eq=False)
class Samples:
    """What a photo shows at points on the ground. The properties are views of the table, but for `labels`."""

    table: np.ndarray
    """[N,COLUMNS] float32, laid out in `sampling_kernel`. It is stored by column, as it is mostly read by column."""

    @classmethod
    def joined(cls, parts: list["Samples"]) -> "Samples":
        return cls(np.concatenate([part.table.T for part in parts], 1).T)

    def where(self, keep: np.ndarray) -> "Samples":
        """Those that an [N] mask keeps."""
        return self if keep.all() else Samples(self.table.T.compress(keep, 1).T)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def points(self) -> np.ndarray:
        """[N,3] metres."""
        return self.table[:, kernel.POINT]

    @property
    def colors(self) -> np.ndarray:
        """[N,3] RGB from 0 to 1."""
        return self.table[:, kernel.COLOR]

    @property
    def labels(self) -> np.ndarray:
        """[N] uint8 map classes."""
        return self.table[:, kernel.LABEL].astype(np.uint8)

    @property
    def fades(self) -> np.ndarray:
        """[N] weights that fall from 1 towards any edge of the photo or of its mask."""
        return self.table[:, kernel.FADE]

    @property
    def places(self) -> np.ndarray:
        """[N,2] how far across and down the photo, from 0 to 1."""
        return self.table[:, kernel.PLACE]

    @property
    def areas(self) -> np.ndarray:
        """[N] square metres of ground in one pixel."""
        return self.table[:, kernel.AREA]

    @property
    def slopes(self) -> np.ndarray:
        """[N,2] the ground's rise for each metre along x and along y."""
        return self.table[:, kernel.SLOPE]

    @property
    def spacings(self) -> np.ndarray:
        """[N] metres between the lattice's points there."""
        return self.table[:, kernel.SPACING]


def sample_ground(photo: Photo, world_from_camera: np.ndarray, field: HeightField, rings: dict[float, int]) -> Samples:
    """Sample the ground that a photo shows from a [4,4] pose.

    `rings` gives, for each distance from the camera in rising order, the points per metre up to it.
    """
    camera = photo.camera(world_from_camera)
    reach_m = max(rings)
    blocks = _blocks_around(camera.eye, reach_m, field)
    centres = blocks + 0.5
    ring_numbers = np.searchsorted(list(rings), np.linalg.norm(centres - camera.eye[:2], axis=1))
    is_wanted = (ring_numbers < len(rings)) & _may_be_seen(centres, camera, field)
    points_per_m = np.array(list(rings.values()))[ring_numbers[is_wanted]]

    table = np.empty(((points_per_m**2).sum() + _SPARE_ROWS, kernel.COLUMNS), np.float32, order="F")
    count = kernel.sample_blocks(
        blocks=np.ascontiguousarray(blocks[is_wanted]),
        points_per_m=points_per_m,
        corner=field.corner,
        heights=field.heights,
        pixels_from_world=camera.pixels_from_world,
        eye=camera.eye.copy(),  # contiguous, as the kernel was compiled for
        skyline=kernel.trace_skyline(field, camera.eye, reach_m),
        pixels=photo.pixels,
        table=table,
    )
    samples = Samples(table[:count])
    samples.slopes[:] = np.nan_to_num(samples.slopes).clip(-_MAX_SLOPE, _MAX_SLOPE)
    return samples


def _blocks_around(eye: np.ndarray, reach_m: float, field: HeightField) -> np.ndarray:
    """[B,2] the least x and y, in whole metres, of each block of the field in a square about a [3] position."""
    far_corner = field.corner + CELL_M * np.array(field.heights.shape)
    field_low = np.ceil(field.corner + _FIELD_MARGIN_M)
    field_high = far_corner - (_FIELD_MARGIN_M + 1)  # a metre more, as the cast below rounds a negative number up
    low_x, low_y = np.maximum(np.floor(eye[:2] - reach_m), field_low).astype(int)
    high_x, high_y = np.minimum(np.ceil(eye[:2] + reach_m), field_high).astype(int)
    return np.mgrid[low_x:high_x, low_y:high_y].reshape(2, -1).T


def _may_be_seen(centres: np.ndarray, camera: Camera, field: HeightField) -> np.ndarray:
    """[B] whether any of the block about each of [B,2] centres may be in view. The kernel tests each point."""
    eye_z = camera.eye[2]
    i, j = field.cells_of(centres).T
    heights = field.heights[i, j]
    z = np.where(np.isnan(heights), eye_z - _USUAL_CAMERA_HEIGHT_M, heights)
    left, right, _, bottom = camera.frustum_sides()  # the top is about the horizon, which the test of height covers
    inside_m = np.c_[centres, z, np.ones(len(z))] @ np.array([left, right, bottom]).T
    return (inside_m > -_FRUSTUM_MARGIN_M).all(1) & (z <= eye_z - _MIN_CAMERA_HEIGHT_M)
