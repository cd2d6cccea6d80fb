"""Fusing a cache into a map's surface: votes, decks, views' corrections and finishing."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import torch
from support import needs_cuda, random_gaussians

from roadvggt import CancelledError
from roadvggt.core.classes import MARKING, ROAD, TERRAIN
from roadvggt.core.columns import COLOR, COVER, FLAT_SCALE, OPACITY, Z
from roadvggt.core.settings import FusionSettings
from roadvggt.fusion import finishing
from roadvggt.fusion.dense import DenseCache, DenseChunk
from roadvggt.fusion.finishing import finish_rows, fuse_surface
from roadvggt.fusion.records import encode_records
from roadvggt.fusion.reduction import TorchSums, dense_rows, grouped
from roadvggt.fusion.rows import join_rows, values_of
from roadvggt.fusion.rule import Rule
from roadvggt.fusion.tiles import TileSums
from roadvggt.runtime.context import default_runtime


def one_cell(labels, logits, heights=0.0):
    """A compact chunk of grey Gaussians in one cell, each from its own view."""
    size = len(labels)
    grey = random_gaussians(size, colors=torch.full((size, 3), 0.5), scales=torch.full((size, 2), 0.01))
    values = values_of(grey).numpy()
    values[:, :2] = 0.01
    values[:, Z] = heights
    values[:, OPACITY] = 1
    views = [encode_records(values[[i]], np.float32(logits[i]), labels[i], view=i, compact=True) for i in range(size)]
    return DenseChunk.of(views)


def fused(cache, **settings):
    return fuse_surface(cache, FusionSettings(**settings), default_runtime()).whole()


def test_one_near_view_outvotes_two_far_ones():
    assert fused(DenseCache((one_cell([ROAD, ROAD, TERRAIN], [0, 0, 2]),))).labels.tolist() == [TERRAIN]


def test_a_small_group_is_smaller_and_fainter_than_the_one_that_covers_the_cell():
    rows = fused(DenseCache((one_cell([MARKING, ROAD], [0, 2]),)), resolution=0.5)
    paint, road = rows.values[rows.labels.argsort()]
    assert road[FLAT_SCALE].min() >= 0.25
    assert paint[FLAT_SCALE].max() < road[FLAT_SCALE].min() / 2
    assert paint[OPACITY] < 0.3 < 0.9 < road[OPACITY]
    assert rows.shares.sum() == pytest.approx(1)


def test_two_decks_in_one_cell_stay_two():
    rows = fused(DenseCache((one_cell([ROAD] * 4, [0] * 4, [0, 0.2, 5, 5.2]),)))
    assert rows.values[:, Z].tolist() == pytest.approx([0.1, 5.1])
    assert rows.shares.tolist() == [1, 1]


def test_a_views_gain_and_switch_apply_at_fusion():
    cache = DenseCache(
        (one_cell([ROAD, MARKING], [0, 9]),), gains=np.array([[1, 0.5, 2.0]]), view_logits=np.array([0, -np.inf])
    )
    rows = fused(cache)
    assert rows.labels.tolist() == [ROAD]
    assert rows.values[0, COLOR].tolist() == pytest.approx([0.5, 0.25, 1], abs=0.01)


def test_cells_are_anchored_to_the_world_not_the_origin():
    rows = fused(DenseCache((one_cell([ROAD], [0]),), origin=(458800, 5429000, 0)), resolution=0.03)
    assert rows.cells.tolist() == [[int(458800.01 / 0.03), int(5429000.01 / 0.03)]]


def test_finishing_keeps_gradients_to_the_scales():
    dense = random_gaussians(40, spread=0.1)
    dense.scales.requires_grad_()
    rows = grouped(dense_rows(values_of(dense), dense.confidences, dense.labels, 0.05), Rule())
    finish_rows(rows, 0.05).values[:, FLAT_SCALE].sum().backward()
    assert (dense.scales.grad > 0).any()


def test_a_lone_gaussians_scale_is_the_4_norm_of_its_own_and_the_cells():
    covering_m = COVER * 0.05
    dense = random_gaussians(1, scales=torch.full((1, 2), covering_m, requires_grad=True))
    rows = dense_rows(values_of(dense), dense.confidences, dense.labels, 0.05)
    scales = finish_rows(rows, 0.05).values[0, FLAT_SCALE]
    scales.sum().backward()
    assert scales.tolist() == pytest.approx([2**0.25 * covering_m] * 2, rel=1e-5)
    assert dense.scales.grad[0].tolist() == pytest.approx([2**-0.75] * 2, rel=1e-5)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("resolution", [0.07, 0.5])
def test_torch_and_tiles_agree_on_a_cache_on_disk(device, resolution, tmp_path):
    chunks = []
    for view in range(3):
        dense = random_gaussians(4000, view, 0.8)
        values = values_of(dense).numpy()
        values[:, Z] = 0.1 * values[:, Z] + 5 * (np.arange(4000) % 2)
        dense_records = encode_records(values, dense.confidences.numpy(), dense.labels.numpy(), view, compact=True)
        chunks.append(DenseChunk.saved([DenseChunk.of([dense_records])], tmp_path / f"{view}.bin"))
    gains = np.array([[1.0, 1.1, 0.9]] * 3)
    cache = DenseCache(tuple(chunks), origin=(100, -300, 0), gains=gains, view_logits=np.array([1, -np.inf, 0]))
    rule = Rule(weighted_vote=True, deck_gap_m=2)

    def table(sums):
        rows = join_rows(list(sums.map_blocks(rule, lambda _, rows: rows, default_runtime().threads)))
        order = np.lexsort((rows.labels, rows.values[:, Z] > 2, *rows.cells.T))
        return np.column_stack([column.numpy() for column in rows])[order]

    by_tiles = TileSums(cache, resolution, rule.deck_gap_m)
    by_torch = TorchSums(cache, resolution, rule.deck_gap_m, torch.device(device))
    np.testing.assert_allclose(table(by_tiles), table(by_torch), atol=1e-4)


def test_the_same_surface_comes_of_sums_made_in_torch(monkeypatch):
    cache = DenseCache.from_gaussians(random_gaussians(20_000, spread=0.9))
    expected = fused(cache)
    monkeypatch.setattr(finishing, "sums_of", TorchSums)
    found = fused(cache)
    assert torch.equal(found.cells, expected.cells)
    assert torch.allclose(found.values, expected.values, atol=0.01)


def test_a_fusion_that_was_stopped_leaves_no_half_sums():
    cache = DenseCache.from_gaussians(random_gaussians(5000, spread=30))
    ticks = count()

    def tick():
        if next(ticks) == 150:
            raise CancelledError

    with pytest.raises(CancelledError):
        fuse_surface(cache, FusionSettings(), default_runtime(), tick=tick)
    assert fused(cache).size == fused(replace(cache)).size > 4900
