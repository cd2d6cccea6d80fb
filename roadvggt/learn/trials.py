"""Quick figures and pictures for comparing fusion settings."""

import io
from functools import partial

import numpy as np
import torch

from roadvggt.classes import ROAD, SIDEWALK
from roadvggt.fusion.rows import COLOR, Rows
from roadvggt.fusion.surface import Surface
from roadvggt.geometry import keys_of, rigid, run_starts
from roadvggt.learn.likeness import psnr
from roadvggt.learn.targets import Target
from roadvggt.maps.packing import write_surface
from roadvggt.maps.sources import Sources
from roadvggt.render.backend import Rasterizer
from roadvggt.render.detail import Pyramid
from roadvggt.settings import FusionSettings

CATEGORY_COLOR, JUNCTION_COLOR = (255, 150, 30), (40, 170, 255)
_VIEWS = 4


def megabytes(surface: Surface) -> float:
    write_surface(surface, file := io.BytesIO())
    return file.getbuffer().nbytes / 1e6


def source_targets(sources: Sources, origin: tuple[float, float, float]) -> list[Target]:
    """A few of the map's own photos, from all along the drive."""
    numbers = np.unique(np.linspace(0, len(sources.views) - 1, _VIEWS + 2)[1:-1].astype(int)).tolist()
    local = rigid(None, np.negative(origin))
    return [
        t for n in numbers if (t := Target.of(sources.photo(n).halved(), local @ sources.views[n].world_from_camera))
    ]


def mean_psnr(surface: Surface, targets: list[Target], rasterizer: Rasterizer) -> float | None:
    pyramid = Pyramid(surface)
    pairs = [t.compared(torch.from_numpy(rasterizer(pyramid.visible(t.camera), t.camera))) for t in targets]
    scores = [psnr(*pair) for pair in pairs if pair]
    return float(np.mean(scores)) if scores else None


def with_protection_shown(surface: Surface, settings: FusionSettings) -> Surface:
    """Dimmed, but for the cells that each grouping rule kept from being fused into one Gaussian."""
    return surface.changed(partial(_protection_shown, settings))


def _protection_shown(settings: FusionSettings, rows: Rows) -> Rows:
    cells = rows.cells.numpy()
    starts = run_starts(keys_of(*cells.T))
    sizes = np.diff(starts, append=rows.size)
    present = np.repeat(np.bitwise_or.reduceat(1 << rows.labels.numpy().astype(int), starts), sizes)
    shared = np.repeat(sizes > 1, sizes) & (rows.shares.numpy() < 1)
    values = rows.values.numpy()
    values[:, COLOR] *= 0.5
    values[shared & settings.category_grouping & (present & sum(1 << i for i in settings.fine_ids) > 0), COLOR] = (
        np.divide(CATEGORY_COLOR, 255)
    )
    values[shared & settings.junction_protection & (present >> ROAD & present >> SIDEWALK & 1 > 0), COLOR] = np.divide(
        JUNCTION_COLOR, 255
    )
    return rows
