"""Levels of detail, so that a render costs what the picture needs and not what the drive holds."""

from collections.abc import Callable
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
import torch
from numba import njit

from roadvggt.core.camera import Camera
from roadvggt.core.columns import COVER, OPACITY, OPAQUE, SCALE, TRUST
from roadvggt.core.gaussians import Gaussians
from roadvggt.fusion.rows import Key
from roadvggt.fusion.surface import Surface
from roadvggt.render.layers import Palette
from roadvggt.runtime.memo import shared_cache

EVERYWHERE_M = 1e9
"""A reach with no limit. It is finite, as planes are computed from it."""

_COARSEST_M = 3.0
"""Levels end at cells about as wide as a lane. The last level draws all that lies beyond the others."""
_OVERLAP_CELLS = 2
"""A level starts so many of its cells before the finer one ends, so that no seam shows."""
_SIDE_MARGIN_CELLS = 3
"""A Gaussian whose centre is this far outside the view may still reach into it."""
_CACHED_BLOCKS = 96
"""So many blocks are kept ready to draw, so that a moving camera unpacks only those that come into view."""

# The columns of a table of Gaussians that are ready to draw.
_MEAN = slice(0, 3)
_QUAT = slice(3, 7)
_SCALES = slice(7, 10)
_OPACITY = 10
_COLOR = slice(11, 14)
_LABEL = 14
_TRUST = slice(15, 18)
_COLUMNS = _TRUST.stop


class Detail(NamedTuple):
    """How much of the road a picture takes in."""

    cell_px: float = 0.8
    """A level is used for as long as its cells are this wide in the picture."""
    reach_m: float = EVERYWHERE_M
    """Nothing further ahead is drawn."""


FULL = Detail()
MOVING = Detail(cell_px=1.25)
"""Coarser and quicker, for a camera in motion."""


class _BlockId(NamedTuple):
    level: int
    key: Key


class _DrawableBlock(NamedTuple):
    table: np.ndarray
    """[N,_COLUMNS] float32."""
    means: np.ndarray
    """[3,N], which is quicker to test than the table."""


class Pyramid:
    """A surface at its own resolution and at doublings of it. Each block is made when a camera first needs it."""

    def __init__(self, surface: Surface, palette: Palette | None = None) -> None:
        self._palette = palette or Palette(surface)
        self._threads = surface.runtime.threads
        self._levels = [surface]
        while self._levels[-1].resolution < _COARSEST_M:
            self._levels.append(self._levels[-1].coarser)
        # Not a method: a cycle through self would keep old maps in memory.
        self._drawable = shared_cache(partial(_unpack_block, self._levels), _CACHED_BLOCKS)

    def prepare(self, tick: Callable[[], None] = lambda: None) -> None:
        """Make every level now, so that no later view waits for it. `tick` is called often, and may raise."""
        for level in self._levels[1:]:
            self._threads.map(level.packed, level.keys, lambda *_: tick())

    def visible(self, camera: Camera, layer: str = "RGB", detail: Detail = FULL) -> Gaussians:
        """The Gaussians in view, each part of the road at the level whose cells are about a pixel wide there."""
        table = self._gather(self._level_frustums(camera, detail))
        labels = table[:, _LABEL].byte()
        colors = table[:, _COLOR]
        if layer != "RGB":
            elevation = table[:, _MEAN][:, 2].numpy() + self._levels[0].origin[2]
            layer_colors = self._palette.colors(layer, labels.numpy(), elevation, table[:, _TRUST].numpy())
            colors = torch.from_numpy(layer_colors) / 255
        return Gaussians(
            means=table[:, _MEAN],
            colors=colors,
            opacities=table[:, _OPACITY],
            scales=table[:, _SCALES],
            quats=table[:, _QUAT],
            labels=labels,
            confidences=torch.zeros(1).expand(len(table)),
        )

    def _level_frustums(self, camera: Camera, detail: Detail) -> list[np.ndarray]:
        """For each level in use, finest first, the [6,4] planes around the slice of the view that it draws."""
        frustums = []
        near_m = 0.0
        for level in self._levels:
            is_coarsest = level is self._levels[-1]
            far_m = EVERYWHERE_M if is_coarsest else level.resolution * camera.fx / detail.cell_px
            planes = _frustum_planes(
                camera,
                near_m=near_m - _OVERLAP_CELLS * level.resolution,
                far_m=min(far_m, detail.reach_m),
                margin_m=_SIDE_MARGIN_CELLS * level.resolution,
            )
            frustums.append(planes)
            if far_m >= detail.reach_m:
                break
            near_m = far_m
        return frustums

    def _gather(self, frustums: list[np.ndarray]) -> torch.Tensor:
        """[N,_COLUMNS]: the Gaussians of each level that lie within its [6,4] planes."""
        block_ids = []
        for number, planes in enumerate(frustums):
            level = self._levels[number]
            keys = compress(level.keys, _may_be_inside(level.boxes, planes))
            block_ids += [_BlockId(number, key) for key in keys]
        blocks = self._threads.map(self._drawable, block_ids)

        table = np.empty((sum(len(block.table) for block in blocks), _COLUMNS), np.float32)
        used = 0
        for block_id, block in zip(block_ids, blocks, strict=True):
            planes = frustums[block_id.level].astype(np.float32)
            used = _append_inside(block.table, block.means, planes, table, used)
        return torch.from_numpy(table[:used])


def _unpack_block(levels: list[Surface], block_id: _BlockId) -> _DrawableBlock:
    level = levels[block_id.level]
    rows = level.rows(block_id.key)
    if block_id.level > 0:  # averaged scales are those of the finest cells
        rows.values[:, SCALE] = COVER * level.resolution * (rows.values[:, SCALE] > 0)
        rows.values[:, OPACITY] = OPAQUE  # the one Gaussian of a cell and deck must hide what is behind it
    gaussians = rows.gaussians()
    columns = [
        gaussians.means,
        gaussians.quats,
        gaussians.scales_3d,
        gaussians.opacities,
        gaussians.colors,
        gaussians.labels,
        rows.values[:, TRUST],
    ]
    return _DrawableBlock(torch.column_stack(columns).numpy(), gaussians.means.T.contiguous().numpy())


def _frustum_planes(camera: Camera, near_m: float, far_m: float, margin_m: float) -> np.ndarray:
    """The [6,4] planes of a slice of the camera's view, facing inwards, with a margin at its sides."""
    sides = camera.frustum_sides() + np.array([0, 0, 0, margin_m])
    ends = np.array([(0, 0, 1, -near_m), (0, 0, -1, far_m)]) @ camera.camera_from_world
    return np.concatenate([sides, ends])


def _may_be_inside(boxes: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """[B] whether each of [B,2,3] boxes has some corner on the inner side of each of [K,4] planes."""
    terms = boxes[:, :, None] * planes[:, :3]  # [B,2,K,3]
    innermost_m = terms.max(1).sum(2) + planes[:, 3]
    return (innermost_m > 0).all(1)


@njit(nogil=True, cache=True, fastmath=True)
def _append_inside(table: np.ndarray, means: np.ndarray, planes: np.ndarray, out: np.ndarray, used: int) -> int:
    """Append to `out` the rows whose [3,N] means lie inside all [K,4] planes. Returns the rows in use."""
    is_inside = np.ones(len(table), np.bool_)
    for k in range(len(planes)):  # plane by plane, so that the inner loop compiles to vector instructions
        x, y, z = planes[k, 0], planes[k, 1], planes[k, 2]
        offset = planes[k, 3]
        for i in range(len(table)):
            is_inside[i] &= x * means[0, i] + y * means[1, i] + z * means[2, i] + offset > 0
    for i in range(len(table)):
        if is_inside[i]:
            for column in range(_COLUMNS):
                out[used, column] = table[i, column]
            used += 1
    return used
