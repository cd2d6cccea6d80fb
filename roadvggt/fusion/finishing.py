"""From the paper's rule to a good surface: near views outvote far ones, decks stay apart, and cells are covered."""

from collections.abc import Callable

import torch

from roadvggt.device import CPU
from roadvggt.fusion.dense import DenseCache
from roadvggt.fusion.quantised import Grid
from roadvggt.fusion.reduction import unfused
from roadvggt.fusion.rows import COLOR, OPACITY, SCALE, Rows, joined
from roadvggt.fusion.rule import DECK_GAP_M, Rule
from roadvggt.fusion.sums import sums_of
from roadvggt.fusion.surface import Surface, pack
from roadvggt.settings import FusionSettings
from roadvggt.shelf import Shelf

COVER = 0.5
"""A Gaussian's scale, in cells, at which it closes up with its neighbours."""
_MIN_SHARE = 0.05


def finished(rows: Rows, resolution: float) -> Rows:
    """Size each Gaussian to its share of its cell. Gradients to the predicted scales pass through."""
    rows = rows.take(rows.shares >= _MIN_SHARE)
    values, shares = rows.values, rows.shares
    # The largest group must close the cell even when it holds only half of it.
    part = (2 * shares).clamp_max(1).square()
    scales = values[:, SCALE].clone()
    covering = (scales.square().square() + (COVER * resolution) ** 4).sqrt().sqrt()
    values[:, SCALE] = covering * part.sqrt().sqrt()[:, None] * (scales > 0)  # a flat Gaussian stays flat
    values[:, OPACITY] = values[:, OPACITY].clone() * part.sqrt()
    values[:, COLOR] = values[:, COLOR].clone().clamp(0, 1)
    return rows


def dense_surface(cache: DenseCache) -> Surface:
    """Every dense Gaussian as it is, to look at or to score."""
    grid = Grid(FusionSettings().resolution, cache.origin)
    return Surface.of_rows(grid, joined(list(unfused(cache, grid.resolution, CPU))))


def fused_surface(
    cache: DenseCache,
    settings: FusionSettings,
    device: torch.device = CPU,
    weighted_vote: bool = True,
    tick: Callable[[], None] = lambda: None,
) -> Surface:
    """`tick` is called often, and may raise to stop the work."""
    rule = Rule(
        category_grouping=settings.category_grouping,
        junction_protection=settings.junction_protection,
        fine=settings.fine_ids,
        weighted_vote=weighted_vote,
        deck_gap_m=DECK_GAP_M,
    )
    grid, shelf = Grid(settings.resolution, cache.origin), Shelf()
    sums = sums_of(cache, grid.resolution, DECK_GAP_M, device)
    return Surface.of_packed(
        grid, sums.grouped(rule, lambda key, rows: pack(grid, shelf, key, finished(rows, grid.resolution)), tick)
    )
