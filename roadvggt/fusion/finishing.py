"""From the paper's rule to a good surface: near views outvote far ones, decks stay apart, and cells are covered."""

from collections.abc import Callable

from roadvggt.core.columns import COLOR, COVER, OPACITY, SCALE
from roadvggt.core.settings import FusionSettings
from roadvggt.fusion.dense import DenseCache
from roadvggt.fusion.quantised import Grid
from roadvggt.fusion.reduction import unfused
from roadvggt.fusion.rows import Rows, join_rows
from roadvggt.fusion.rule import DECK_GAP_M, Rule
from roadvggt.fusion.sums import sums_of
from roadvggt.fusion.surface import Surface, pack
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.device import CPU

_MIN_SHARE = 0.05


def finish_rows(rows: Rows, resolution: float) -> Rows:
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


def dense_surface(cache: DenseCache, runtime: Runtime) -> Surface:
    """Every dense Gaussian as it is, to look at or to score."""
    grid = Grid(FusionSettings().resolution, cache.origin)
    return Surface.of_rows(grid, join_rows(list(unfused(cache, grid.resolution, CPU))), runtime)


def fuse_surface(
    cache: DenseCache,
    settings: FusionSettings,
    runtime: Runtime,
    *,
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
    grid, store = Grid(settings.resolution, cache.origin), runtime.spill_store()
    sums = sums_of(cache, grid.resolution, DECK_GAP_M, runtime.device)
    return Surface.of_packed(
        grid,
        sums.grouped(
            rule, lambda key, rows: pack(grid, store, key, finish_rows(rows, grid.resolution)), runtime.threads, tick
        ),
        runtime,
    )
