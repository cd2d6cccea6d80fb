"""From the paper's rule to a map's surface: near views outvote far ones, decks stay apart, and cells are covered."""

from collections.abc import Callable

from roadvggt.core.columns import COLOR, COVER, OPACITY, SCALE
from roadvggt.core.settings import FusionSettings
from roadvggt.fusion.dense import DenseCache
from roadvggt.fusion.quantised import Grid
from roadvggt.fusion.reduction import read_dense_rows
from roadvggt.fusion.rows import Key, Rows, join_rows
from roadvggt.fusion.rule import DECK_GAP_M, Rule
from roadvggt.fusion.sums import sums_of
from roadvggt.fusion.surface import Packed, Surface
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.device import CPU

_MIN_SHARE = 0.05
"""A group with less of its cell's weight would hardly show, and is dropped."""
_FULL_SHARE = 0.5
"""A group with this much is drawn in full: the larger of two must close the cell even when it holds only half."""


def finish_rows(rows: Rows, resolution: float) -> Rows:
    """Size each Gaussian to its share of its cell. Gradients to the predicted scales pass through."""
    rows = rows.take(rows.shares >= _MIN_SHARE)
    values = rows.values
    # Columns are cloned before they are overwritten, as autograd needs their old values.
    scales = values[:, SCALE].clone()
    opacities = values[:, OPACITY].clone()
    colors = values[:, COLOR].clone()

    # The 4-norm is a smooth maximum, so a scale too small to cover the cell still has a gradient.
    covering_scales = (scales.square().square() + (COVER * resolution) ** 4).sqrt().sqrt()
    # A lesser group's weight in a picture falls with the square of its share, half by its area and half by its opacity.
    strength = (rows.shares / _FULL_SHARE).clamp_max(1).square()
    area_factor = strength.sqrt()
    opacity_factor = strength.sqrt()

    values[:, SCALE] = covering_scales * area_factor.sqrt()[:, None] * (scales > 0)  # a flat Gaussian stays flat
    values[:, OPACITY] = opacities * opacity_factor
    values[:, COLOR] = colors.clamp(0, 1)
    return rows


def dense_surface(dense: DenseCache, runtime: Runtime) -> Surface:
    """Every dense Gaussian as it is, to look at or to score."""
    grid = Grid(FusionSettings().resolution, dense.origin)
    rows = join_rows(list(read_dense_rows(dense, grid.resolution, CPU)))
    return Surface.of_rows(grid, rows, runtime)


def fuse_surface(
    dense: DenseCache,
    settings: FusionSettings,
    runtime: Runtime,
    *,
    weighted_vote: bool = True,
    tick: Callable[[], None] = lambda: None,
) -> Surface:
    """Fuse dense Gaussians into a map's surface. `tick` is called often, and may raise to stop the work."""
    rule = Rule(
        category_grouping=settings.category_grouping,
        junction_protection=settings.junction_protection,
        fine=settings.fine_ids,
        weighted_vote=weighted_vote,
        deck_gap_m=DECK_GAP_M,
    )
    grid = Grid(settings.resolution, dense.origin)
    store = runtime.spill_store()

    def finish_block(key: Key, rows: Rows) -> tuple[Key, Packed]:
        return key, Packed.of_rows(finish_rows(rows, grid.resolution), grid, store)

    sums = sums_of(dense, grid.resolution, DECK_GAP_M, runtime.device)
    return Surface.of_packed(grid, sums.map_blocks(rule, finish_block, runtime.threads, tick), runtime)
