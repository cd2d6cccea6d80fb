"""Grid fusion: many dense Gaussians become one for each cell and group.

`rule.py` says which classes are fused together. `reduction.py` applies it in torch, and `tiles.py` in compiled kernels
on the CPU. A reconstruction enters at `finishing.fuse_surface`, which gives a map's `Surface`. `fuse`, below, is the
bare rule for a user's own Gaussians.
"""

import math

from roadvggt.core.errors import RoadError
from roadvggt.core.gaussians import Gaussians, collect_gaussians
from roadvggt.fusion.dense import DenseCache, ground_only
from roadvggt.fusion.reduction import dense_rows, grouped
from roadvggt.fusion.rows import values_of
from roadvggt.fusion.rule import Rule
from roadvggt.fusion.sums import sums_of
from roadvggt.runtime.context import Runtime, default_runtime

_MIN_RESOLUTION_M = 0.0001
"""A tile's cells are numbered in one integer, so they cannot be arbitrarily many."""


def fuse(
    dense: Gaussians | DenseCache,
    resolution: float = 0.05,
    category_grouping: bool = True,
    junction_protection: bool = True,
    *,
    runtime: Runtime | None = None,
) -> Gaussians:
    """One Gaussian for each grid cell and group, by the paper's rule. Gaussians of class `none` are dropped.

    Gaussians are fused on their own device, with gradients. A cache is fused by the CPU's tile kernel, and
    remembers its last resolution, so that a change of grouping alone is quicker still.
    """
    if not _MIN_RESOLUTION_M <= resolution < math.inf:
        raise RoadError(f"The resolution is in metres, from {_MIN_RESOLUTION_M} up; got {resolution}.")
    rule = Rule(category_grouping=category_grouping, junction_protection=junction_protection)

    if isinstance(dense, DenseCache):
        sums = sums_of(dense, resolution, rule.deck_gap_m)
        threads = (runtime or default_runtime()).threads
        blocks = sums.map_blocks(rule, lambda _, rows: rows.gaussians(), threads)
        return collect_gaussians(blocks, sums.size)

    ground = ground_only(dense)
    rows = dense_rows(values_of(ground), ground.confidences.float(), ground.labels, resolution)
    return grouped(rows, rule).gaussians()
