"""Previews, on a made-up drive whose answers can be worked out by hand."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest
import torch
from support import random_gaussians

from roadvggt import open_log
from roadvggt.core.classes import ROAD
from roadvggt.core.poses import nudge
from roadvggt.core.settings import FusionSettings, PredictionSettings
from roadvggt.fusion.dense import DenseCache
from roadvggt.fusion.finishing import dense_surface
from roadvggt.fusion.rows import Rows
from roadvggt.pipeline import preview
from roadvggt.pipeline.prediction import Prediction
from roadvggt.pipeline.reconstruction import predict
from roadvggt.runtime.context import default_runtime

ORIGIN = (1000.0, 2000.0, 50.0)
TILE_CENTRES_Y = np.arange(2, 80, 4)


@pytest.fixture(scope="module")
def northward(short_log):
    """A drive north along local x = 2, with frames at y = 2 and 42, and one Gaussian amid each 4 m tile on the way."""
    means = torch.tensor([(2.0, y, 0.0) for y in TILE_CENTRES_Y], dtype=torch.float32)
    gaussians = random_gaussians(len(means), means=means, labels=torch.full((len(means),), ROAD, dtype=torch.uint8))
    dense = replace(DenseCache.from_gaussians(gaussians), origin=ORIGIN)
    trajectory = [nudge(np.add(ORIGIN, (2, y, 0)), (0, 0, np.pi / 2)).tolist() for y in (2, 42)]
    real = predict(open_log(short_log), PredictionSettings(), default_runtime())
    survey = msgspec.structs.replace(real.prediction.survey, trajectory=trajectory)
    return replace(real, prediction=Prediction(dense, survey))


def northings(surface):
    return sorted(y for gaussians in surface.each(Rows.gaussians) for y in gaussians.means[:, 1].tolist())


@pytest.mark.parametrize(
    ("dense_count", "resolution_m", "sizes"),
    [
        (0, 0.05, []),
        (4_000_000, 0.05, []),  # the whole is no larger than a first circle
        (6_000_000, 0.05, [2_000_000]),  # a third of the whole
        (59_000_000, 0.05, [4_000_000]),
        (60_000_000, 0.05, [4_000_000, 20_000_000]),
        (10**9, 0.05, [4_000_000, 20_000_000, 100_000_000]),
        (10**9, 0.5, [4_000_000, 20_000_000, 100_000_000]),  # a coarse grid has as much to read
        (10**9, 0.025, [2_000_000, 10_000_000, 50_000_000]),
        (3_000_000, 0.025, [1_000_000]),
    ],
)
def test_circles_widen_while_they_are_small_beside_the_whole(dense_count, resolution_m, sizes):
    assert preview.circle_sizes(dense_count, resolution_m) == sizes


def test_the_first_circle_lies_ahead_of_the_start_in_local_coordinates(northward):
    assert preview.first_centre(northward) == pytest.approx([2, 14, 0])


def test_a_circle_holds_the_nearest_gaussians_and_all_within_its_radius(northward):
    circle = preview.fuse_circle(northward, np.array([2.0, 30, 0]), 5, FusionSettings(), tick=lambda: None)
    assert circle.road.dense_count == 5
    assert northings(circle.road.surface) == pytest.approx([22, 26, 30, 34, 38], abs=0.01)
    assert 8 < circle.radius_m <= 10  # the tiles that are left out begin 10 m away


@pytest.mark.parametrize(("frame", "expected_y"), [(0, [6, 10, 14]), (1, [46, 50, 54]), (99, [46, 50, 54])])
def test_the_dense_gaussians_are_those_ahead_of_a_frame_or_of_the_last(northward, monkeypatch, frame, expected_y):
    monkeypatch.setattr(preview, "_MAX_DENSE_GAUSSIANS", 3)
    dense = preview.dense_ahead(northward, frame, cameras_off=())
    assert northings(dense_surface(dense, northward.runtime)) == pytest.approx(expected_y, abs=0.01)


def test_cameras_that_are_off_are_off_in_the_dense_gaussians(northward):
    dense = preview.dense_ahead(northward, 0, cameras_off=("back",))
    is_back = [picture.camera == "back" for picture in northward.prediction.survey.pictures]
    assert np.isneginf(dense.view_logits).tolist() == is_back
