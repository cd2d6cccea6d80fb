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
from roadvggt.core.poses import Origin, local_from_world
from roadvggt.core.settings import FusionSettings
from roadvggt.evaluate.image_metrics import match_exposure, psnr
from roadvggt.evaluate.targets import COVERED_ALPHA, MIN_PIXELS, Rendering, Target
from roadvggt.fusion.rows import Rows
from roadvggt.fusion.surface import Surface
from roadvggt.maps.packing import write_surface
from roadvggt.pipeline.source_photos import SourcePhotos
from roadvggt.render.backend import Rasterizer
from roadvggt.render.detail import Pyramid

BYTES_PER_MB = 1e6
CATEGORY_COLOR = (255, 150, 30)
"""Of the cells that category grouping protects."""
JUNCTION_COLOR = (40, 170, 255)
"""Of the cells that junction protection does."""
_DIMMING = 0.5
_VIEWS = 4
"""Few, because the viewer scores each setting while its user waits."""


def megabytes(surface: Surface) -> float:
    """The size that a surface's Gaussians have when they are saved."""
    file = io.BytesIO()
    write_surface(surface, file)
    return file.getbuffer().nbytes / BYTES_PER_MB


class Score(NamedTuple):
    """How well a surface renders some of its own photos."""

    psnr: float
    coverage: float
    """The share of the scored pixels that the map covers."""


def source_targets(sources: SourcePhotos, origin: Origin) -> list[Target]:
    """A few of the map's own photos, from all along the drive. Which pixels count depends on no fusion."""
    without_ends = np.linspace(0, len(sources.views) - 1, _VIEWS + 2)[1:-1]
    targets = []
    for number in np.unique(without_ends.astype(int)).tolist():
        local_from_camera = local_from_world(origin) @ sources.views[number].world_from_camera
        target = Target.below_horizon(sources.photo(number).halved(), local_from_camera)
        if target is None:
            continue
        near_ground = target.ground_within_reach(sources.camera_height_m(number))
        if near_ground.sum() >= MIN_PIXELS:
            targets.append(replace(target, ground=near_ground))
    return targets


def score(surface: Surface, targets: list[Target], rasterizer: Rasterizer) -> Score | None:
    """The mean over the targets, on the same pixels for any surface. None without targets."""
    if not targets:
        return None
    pyramid = Pyramid(surface)
    scores = []
    for target in targets:
        image = rasterizer(pyramid.visible(target.camera), target.camera)
        scores.append(_score_view(target, Rendering.of(image)))
    return Score(
        psnr=float(np.mean([view.psnr for view in scores])),
        coverage=float(np.mean([view.coverage for view in scores])),
    )


def _score_view(target: Target, rendering: Rendering) -> Score:
    covered = target.ground & rendering.covered()
    render = rendering.color(min_alpha=COVERED_ALPHA)
    if covered.sum() >= MIN_PIXELS:
        render = match_exposure(render, target.rgb, covered)
    # A gap counts as the photo's mean colour, which says nothing, so that a map gains nothing by leaving road out.
    mean_color = target.rgb[target.ground].mean(0)
    filled = torch.where(covered[..., None], render, mean_color)
    return Score(psnr=psnr(filled, target.rgb, target.ground), coverage=float(covered.sum() / target.ground.sum()))


def with_protection_shown(surface: Surface, settings: FusionSettings) -> Surface:
    """Dimmed, but for the cells that each grouping rule kept from being fused into one Gaussian."""
    return surface.changed(partial(_show_protection, settings))


def _show_protection(settings: FusionSettings, rows: Rows) -> Rows:
    """Recolour one block's rows in place. They come cell by cell."""
    starts = run_starts(keys_of(*rows.cells.numpy().T))
    rows_per_cell = np.diff(starts, append=rows.size)
    labels = rows.labels.numpy()

    def cell_has(*class_ids: int) -> np.ndarray:
        """[N] whether any row in each row's cell is of one of these classes."""
        return np.repeat(np.logical_or.reduceat(np.isin(labels, class_ids), starts), rows_per_cell)

    # A row that has all the weight of its deck shares its cell only with another deck.
    is_kept_apart = np.repeat(rows_per_cell > 1, rows_per_cell) & (rows.shares.numpy() < 1)
    colors = rows.values.numpy()[:, COLOR]
    colors *= _DIMMING
    if settings.category_grouping:
        colors[is_kept_apart & cell_has(*settings.fine_ids)] = np.divide(CATEGORY_COLOR, 255)
    if settings.junction_protection:
        colors[is_kept_apart & cell_has(ROAD) & cell_has(SIDEWALK)] = np.divide(JUNCTION_COLOR, 255)
    return rows
