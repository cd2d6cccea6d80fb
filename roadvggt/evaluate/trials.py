"""Quick figures and pictures for comparing fusion settings."""

import io
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from roadvggt.core.classes import ROAD, SIDEWALK
from roadvggt.core.columns import COLOR
from roadvggt.core.grid import keys_of, run_starts
from roadvggt.core.poses import rigid
from roadvggt.core.settings import FusionSettings
from roadvggt.evaluate.image_metrics import match_exposure, psnr
from roadvggt.evaluate.targets import COVERED_ALPHA, MIN_PIXELS, Target
from roadvggt.fusion.rows import Rows
from roadvggt.fusion.surface import Surface
from roadvggt.maps.packing import write_surface
from roadvggt.pipeline.source_photos import SourcePhotos
from roadvggt.render.backend import Rasterizer
from roadvggt.render.detail import Pyramid

CATEGORY_COLOR, JUNCTION_COLOR = (255, 150, 30), (40, 170, 255)
_VIEWS = 4


def megabytes(surface: Surface) -> float:
    write_surface(surface, file := io.BytesIO())
    return file.getbuffer().nbytes / 1e6


class Score(NamedTuple):
    psnr: float
    coverage: float
    """The share of the scored pixels that the map covers."""


def source_targets(sources: SourcePhotos, origin: tuple[float, float, float]) -> list[Target]:
    """A few of the map's own photos, from all along the drive. Which pixels count depends on no fusion."""
    numbers = np.unique(np.linspace(0, len(sources.views) - 1, _VIEWS + 2)[1:-1].astype(int)).tolist()
    local_from_world = rigid(None, np.negative(origin))
    targets = []
    for number in numbers:
        target = Target.of(sources.photo(number).halved(), local_from_world @ sources.views[number].world_from_camera)
        if target:
            near = target.ground & target.within_reach(sources.camera_height_m(number))
            if near.sum() >= MIN_PIXELS:
                targets.append(replace(target, ground=near))
    return targets


def score(surface: Surface, targets: list[Target], rasterizer: Rasterizer) -> Score | None:
    """On the same pixels for any surface. Where it has no road it counts as the photo's mean, which says nothing."""
    pyramid = Pyramid(surface)
    psnrs, coverages = [], []
    for target in targets:
        image = torch.from_numpy(rasterizer(pyramid.visible(target.camera), target.camera))
        alpha = image[..., 4:]
        covered = target.ground & (alpha[..., 0] > COVERED_ALPHA)
        render = image[..., :3] / alpha.clamp_min(COVERED_ALPHA)
        if covered.sum() >= MIN_PIXELS:
            render = match_exposure(render, target.rgb, covered)
        filled = torch.where(covered[..., None], render, target.rgb[target.ground].mean(0))
        psnrs.append(psnr(filled, target.rgb, target.ground))
        coverages.append(float(covered.sum() / target.ground.sum()))
    return Score(float(np.mean(psnrs)), float(np.mean(coverages))) if targets else None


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
