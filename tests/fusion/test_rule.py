"""Both reductions against a slow, literal reading of the rule."""

import math
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from support import needs_cuda, random_gaussians

from roadvggt import DenseCache, RoadError, fuse
from roadvggt.core.classes import CROSSWALK, CURB, MANHOLE, MARKING, ROAD, SIDEWALK
from roadvggt.fusion import tiles

PATHS = {"torch": lambda dense: dense, "tiles": DenseCache.from_gaussians}
each_path = pytest.mark.parametrize("path", PATHS.values(), ids=PATHS)


def attributes(gaussians):
    """[N,K]: the numbers that fusion averages, starting with the mean."""
    columns = [gaussians.means, gaussians.colors, gaussians.opacities, gaussians.scales]
    return torch.column_stack(columns).double().cpu().numpy()


def literal(dense, resolution=0.05, category_grouping=True, junction_protection=True):
    """[M,K+1]: each fused Gaussian's attributes and label."""
    table = attributes(dense)
    labels = dense.labels.tolist()
    logits = dense.confidences.double().numpy()
    cells = defaultdict(list)
    for i, (x, y) in enumerate(table[:, :2]):
        cells[math.floor(x / resolution), math.floor(y / resolution)].append(i)

    fused = []
    for members in cells.values():
        is_junction = junction_protection and {ROAD, SIDEWALK} <= {labels[i] for i in members}
        groups = defaultdict(list)
        for i in members:
            is_fine = category_grouping and labels[i] in (MARKING, CURB, CROSSWALK, MANHOLE)
            is_protected = is_junction and labels[i] in (ROAD, SIDEWALK)
            groups[labels[i] if is_fine or is_protected else "base"].append(i)
        for group in groups.values():
            weights = np.exp(logits[group] - logits[group].max())
            mean = weights @ table[group] / weights.sum()
            votes = Counter(labels[i] for i in group)
            winner = min(votes, key=lambda label: (-votes[label], label))
            fused.append([*mean, winner])
    return np.array(fused)


def assert_same_set(fused, expected):
    found = np.c_[attributes(fused), fused.labels.cpu().numpy()]
    assert found.shape == expected.shape
    nearest = np.abs(found[:, None] - expected).max(2).argmin(0)
    assert len(set(nearest)) == len(expected)
    np.testing.assert_allclose(found[nearest], expected, rtol=1e-6, atol=2e-4)


@each_path
@given(
    seed=st.integers(0, 10**6),
    count=st.integers(1, 400),
    resolution=st.floats(0.001, 12) | st.sampled_from([0.02, 0.03, 0.05, 0.5, 4.0]),
    cells=st.floats(0.3, 8),
    centre=st.sampled_from([0, -4, 4, -1000]),
    sharpness=st.sampled_from([0, 1, 100]),
    toggles=st.tuples(st.booleans(), st.booleans()),
)
def test_equals_the_literal_rule(path, seed, count, resolution, cells, centre, sharpness, toggles):
    dense = random_gaussians(count, seed, resolution * cells)
    dense = replace(dense, means=dense.means + centre, confidences=dense.confidences * sharpness)
    assert_same_set(fuse(path(dense), resolution, *toggles), literal(dense, resolution, *toggles))


def test_a_cache_answers_each_setting_whatever_came_before(monkeypatch):
    monkeypatch.setattr(tiles, "_BATCH_RECORDS", 7)  # so that a cell's highest logit comes after some of its sums
    dense = random_gaussians(600, spread=0.5)
    dense = replace(dense, confidences=100 * dense.confidences)
    cache = DenseCache.from_gaussians(dense)
    for settings in ((0.3, True, True), (0.3, False, True), (0.2, False, True), (0.2, True, False), (0.3, True, True)):
        fused = fuse(cache, *settings)
        assert_same_set(fused, literal(dense, *settings))
        fused.colors.zero_()


def test_cells_that_tiles_and_blocks_share_are_fused_once():
    dense = random_gaussians(300_000, spread=20)
    by_tiles = fuse(DenseCache.from_gaussians(dense), 0.07)
    by_torch = fuse(dense, 0.07)
    assert len(by_tiles) == len(by_torch)
    np.testing.assert_allclose(np.sort(attributes(by_tiles), 0), np.sort(attributes(by_torch), 0), atol=1e-4)


@each_path
def test_the_most_extreme_confidences_still_weigh(path):
    limits = torch.finfo(torch.float32)
    dense = random_gaussians(60, spread=0.1, confidences=torch.tensor([limits.min] * 50 + [limits.max] * 10))
    # Of one class: between classes a cache weighs by float32 logs of sums, which at this size round the count away.
    dense = replace(dense, labels=torch.full((60,), ROAD, dtype=torch.uint8))
    assert_same_set(fuse(path(dense)), literal(dense))


def test_solid_gaussians_keep_their_third_scale():
    dense = random_gaussians(200, spread=30, scales=torch.full((200, 3), 0.1))
    assert_same_set(fuse(DenseCache.from_gaussians(dense)), literal(dense))


@needs_cuda
def test_cuda_equals_the_literal_rule():
    dense = random_gaussians(2000, spread=0.3)
    assert_same_set(fuse(dense.to("cuda")), literal(dense))


@each_path
def test_points_on_cell_and_tile_edges_go_to_the_cell_above(path):
    xy = torch.cartesian_prod(*[torch.tensor([-4.0, -0.5, 0.0, 0.25, 3.75, 4.0, 4.25])] * 2)
    dense = random_gaussians(len(xy), means=torch.nn.functional.pad(xy, (0, 1)))
    assert_same_set(fuse(path(dense), 0.5), literal(dense, 0.5))


@each_path
@pytest.mark.parametrize("heading", [0, 44, 45, 89, 90, 135, 180])
def test_every_form_of_one_flat_gaussian_fuses_to_that_gaussian(path, heading):
    turn = Rotation.from_euler("ZYX", [heading, 20, -10], degrees=True)
    half_turns = Rotation.from_quat(np.eye(4))  # about each axis, and none
    forms = np.roll((turn * half_turns).as_quat(), 1, axis=1)  # SciPy has w last
    quats = torch.tensor(np.r_[forms, -forms], dtype=torch.float32)
    dense = random_gaussians(8, means=torch.zeros(8, 3), quats=quats, labels=torch.full((8,), ROAD, dtype=torch.uint8))
    (quat,) = fuse(path(dense)).quats.numpy()
    difference = Rotation.from_quat(np.roll(quat, -1)).inv() * turn
    np.testing.assert_allclose(np.abs(difference.as_matrix()), np.eye(3), atol=1e-4)


@each_path
def test_background_is_dropped_and_nothing_gives_nothing(path):
    dense = random_gaussians(3, spread=50, labels=torch.tensor([0, ROAD, 0], dtype=torch.uint8))
    assert torch.allclose(fuse(path(dense)).means, dense.means[1:2])
    assert len(fuse(path(dense[:0]))) == 0


def test_gradients_reach_every_predicted_attribute():
    dense = random_gaussians(50, spread=0.04)
    learned = [dense.colors, dense.opacities, dense.scales, dense.quats, dense.confidences]
    for tensor in learned:
        tensor.requires_grad_()
    fused = fuse(dense)
    loss = fused.colors.sum() + fused.opacities.sum() + fused.scales.sum() + fused.quats.sum()
    loss.backward()
    for tensor in learned:
        assert tensor.grad.isfinite().all()
        assert tensor.grad.abs().sum() > 0


def test_a_groups_gradients_are_those_of_a_softmax_mean():
    dense = random_gaussians(5, means=torch.zeros(5, 3), labels=torch.full((5,), ROAD, dtype=torch.uint8))
    opacities = dense.opacities.requires_grad_()
    logits = dense.confidences.requires_grad_()
    found = torch.autograd.grad(fuse(dense).opacities.sum(), [opacities, logits])
    expected = torch.autograd.grad(logits.softmax(0) @ opacities, [opacities, logits])
    torch.testing.assert_close(found, expected)


@each_path
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"means": torch.full((1, 3), math.nan)}, "not finite"),
        ({"labels": torch.tensor([24], dtype=torch.uint8)}, "0 to 7"),
    ],
)
def test_bad_gaussians_are_refused(path, change, message):
    with pytest.raises(RoadError, match=message):
        fuse(path(random_gaussians(1, **change)))
