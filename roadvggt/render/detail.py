"""Levels of detail, so that a render costs what the picture needs and not what the drive holds."""

from collections.abc import Callable
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
import torch
from numba import njit

from roadvggt.core.camera import Camera
from roadvggt.core.columns import COVER, OPACITY, SCALE, TRUST
from roadvggt.core.gaussians import Gaussians
from roadvggt.fusion.rows import Key
from roadvggt.fusion.surface import Surface
from roadvggt.render.layers import Palette
from roadvggt.runtime.memo import shared_cache

_COARSEST_M, EVERYWHERE_M = 3.0, 1e9
_READY_BLOCKS = 96
# The columns of a block that is ready to draw.
_WIDTHS = {"means": 3, "quats": 4, "scales": 3, "opacities": 1, "colors": 3, "labels": 1, "trust": 3}
_WIDTH = sum(_WIDTHS.values())


class Detail(NamedTuple):
    """How much of the road a picture takes in."""

    cell_px: float = 0.8
    """A level is used for as long as its cells are this wide in the picture."""
    reach_m: float = EVERYWHERE_M


FULL, MOVING = Detail(), Detail(1.25)


class _Ready(NamedTuple):
    table: np.ndarray
    means: np.ndarray
    """[3,N], which is quicker to test than the table."""


def _ready(levels: list[Surface], job: tuple[int, Key]) -> _Ready:
    level, key = job
    rows = levels[level].rows(key)
    if level:
        rows.values[:, SCALE] = COVER * levels[level].resolution * (rows.values[:, SCALE] > 0)
        rows.values[:, OPACITY] = 0.99
    g = rows.gaussians()
    columns = g.means, g.quats, g.scales_3d, g.opacities[:, None], g.colors, g.labels[:, None], rows.values[:, TRUST]
    return _Ready(torch.cat(columns, 1).numpy(), g.means.T.contiguous().numpy())


@njit(nogil=True, cache=True, fastmath=True)
def _select(table: np.ndarray, means: np.ndarray, planes: np.ndarray, out: np.ndarray, made: int) -> int:
    """Append the rows that lie above all [K,4] planes. Returns the rows in use."""
    inside = np.ones(len(table), np.bool_)
    for k in range(len(planes)):
        a, b, c, d = planes[k, 0], planes[k, 1], planes[k, 2], planes[k, 3]
        for i in range(len(table)):
            inside[i] &= a * means[0, i] + b * means[1, i] + c * means[2, i] + d > 0
    for i in range(len(table)):
        if inside[i]:
            for k in range(_WIDTH):
                out[made, k] = table[i, k]
            made += 1
    return made


def _bounds(camera: Camera, near: float, far: float, margin: float) -> np.ndarray:
    """The planes of a slice of the camera's view, facing inwards, with a margin at its sides."""
    sides = camera.frustum_sides() + np.array([0, 0, 0, margin])
    ends = np.array([(0, 0, 1, -near), (0, 0, -1, far)]) @ camera.camera_from_world
    return np.r_[sides, ends]


class Pyramid:
    """A surface at its own resolution and at doublings of it. Each block is made when a camera first needs it."""

    def __init__(self, surface: Surface, palette: Palette | None = None) -> None:
        self._levels, self._palette = [surface], palette or Palette(surface)
        self._threads = surface.runtime.threads
        while self._levels[-1].resolution < _COARSEST_M:
            self._levels.append(self._levels[-1].coarser)
        self._ready = shared_cache(partial(_ready, self._levels), _READY_BLOCKS)

    def prepare(self, tick: Callable[[], None] = lambda: None) -> None:
        """Make every level now, so that no later view waits for it. `tick` is called often, and may raise."""
        for level in self._levels[1:]:
            self._threads.map(level.packed, level.heights, lambda *_: tick())

    def visible(self, camera: Camera, layer: str = "RGB", detail: Detail = FULL) -> Gaussians:
        """The Gaussians in view, each part of the road at the level whose cells are about a pixel wide there."""
        jobs, slices, near = [], [], 0.0
        for number, level in enumerate(self._levels):
            far = (
                level.resolution * camera.intrinsics[0, 0] / detail.cell_px
                if level.resolution < _COARSEST_M
                else EVERYWHERE_M
            )
            planes = _bounds(camera, near - 2 * level.resolution, min(far, detail.reach_m), 3 * level.resolution)
            highest = (level.boxes[:, :, None] * planes[:, :3]).max(1).sum(2) + planes[:, 3]
            jobs += [(number, key) for key in compress(level.heights, (highest > 0).all(1))]
            slices.append(planes.astype(np.float32))
            if (near := far) >= detail.reach_m:
                break
        blocks, made = self._threads.map(self._ready, jobs), 0
        table = np.empty((sum(len(block.table) for block in blocks), _WIDTH), np.float32)
        for (number, _), block in zip(jobs, blocks, strict=True):
            made = _select(*block, slices[number], table, made)
        means, quats, scales, opacities, colors, ids, trust = torch.from_numpy(table[:made]).split(
            [*_WIDTHS.values()], 1
        )
        labels = ids[:, 0].byte()
        if layer != "RGB":
            heights = means[:, 2].numpy() + self._levels[0].origin[2]
            colors = torch.from_numpy(self._palette.colors(layer, labels.numpy(), heights, trust.numpy())) / 255
        return Gaussians(
            means=means,
            colors=colors,
            opacities=opacities[:, 0],
            scales=scales,
            quats=quats,
            labels=labels,
            confidences=torch.zeros(1).expand(made),
        )
