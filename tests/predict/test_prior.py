"""The prior's Gaussians for known samples, and what the head's outputs do to them."""

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from roadvggt.calibrate.exposure.consensus import ViewCorrection
from roadvggt.core.classes import ROAD
from roadvggt.core.columns import COLOR, MEAN, OPACITY, ORIENTATION, SCALE, TRUST
from roadvggt.core.gaussians import quaternions
from roadvggt.geometry import sampling_kernel as columns
from roadvggt.geometry.sampling import Samples
from roadvggt.networks.feature_map import FeatureMap
from roadvggt.predict.head import GaussianHead, correct_prior
from roadvggt.predict.prior import make_prior


def prior_of(points=((1, 2, 3),), *, color=0.46, fade=1, area=0.0, slope=0, spacing=0.05, correction=None, flat=True):
    table = np.zeros((len(points), columns.COLUMNS), np.float32, order="F")
    table[:, columns.POINT] = points
    table[:, columns.COLOR] = color
    table[:, columns.FADE] = fade
    table[:, columns.AREA] = area
    table[:, columns.SLOPE] = slope
    table[:, columns.SPACING] = spacing
    return make_prior(Samples(table), np.full(len(points), ROAD, np.uint8), correction, flat=flat)


@pytest.mark.parametrize(("flat", "thickness"), [(True, 0), (False, 0.025)])
def test_a_gaussian_lies_on_the_ground_and_covers_its_square(flat, thickness):
    values = prior_of(color=(0.1, 0.2, 0.3), slope=(0.3, -0.1), flat=flat).values
    np.testing.assert_allclose(values[0, MEAN], (1, 2, 3))
    np.testing.assert_allclose(values[0, COLOR], (0.1, 0.2, 0.3), rtol=1e-6)
    np.testing.assert_allclose(values[0, SCALE], (0.025, 0.025, thickness), rtol=1e-6)
    wxyz = quaternions(torch.from_numpy(values[:, ORIENTATION]))[0].numpy()
    normal = Rotation.from_quat(np.roll(wxyz, -1)).apply([0, 0, 1])
    along_the_ground = np.array([[1, 0, 0.3], [0, 1, -0.1]])
    np.testing.assert_allclose(along_the_ground @ normal, 0, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "weight"),
    [
        ({"spacing": 0.025}, 1 / 4),  # so four of them weigh as one
        ({"fade": 0.5}, 1 / 4),
        ({"area": 3e-4}, 1 / 32),
    ],
)
def test_weight_falls_with_spacing_fade_and_footprint(change, weight):
    assert np.exp(prior_of(**change).logits - prior_of().logits) == pytest.approx(weight, rel=1e-4)


def test_a_views_correction_sets_colour_confidence_and_trust():
    log_gains = np.log([2, 1, 0.5])
    trust = (5, 0.02, 0.1)
    layers = torch.tensor([*log_gains, -3, *trust], dtype=torch.float32)[:, None, None].repeat(1, 16, 16)
    prior = prior_of(correction=ViewCorrection(np.zeros(2), layers))
    np.testing.assert_allclose(prior.values[0, COLOR], (0.96, 0.46, 0.21), rtol=1e-5)  # gains act on colour + 0.04
    np.testing.assert_allclose(prior.values[0, TRUST], trust, rtol=1e-5)
    assert prior.logits - prior_of().logits == pytest.approx(-3, abs=1e-5)


def test_detail_is_a_samples_brightness_above_its_surround_even_at_an_edge():
    points = (np.indices((20, 20, 1)).reshape(3, -1).T + 0.5) * 0.05
    is_spot = np.linalg.norm(points[:, :2] - 0.525, axis=1) < 0.01
    is_far_from_spot = np.abs(points[:, :2] - 0.525).max(1) > 0.11
    colors = np.where(is_spot, 0.5 * np.exp(0.2), 0.5)[:, None] - 0.04
    detail = prior_of(points, color=colors).detail()
    np.testing.assert_allclose(detail[is_far_from_spot], 0, atol=1e-5)
    own_share_of_blur = 1 / np.exp(-0.5 * np.arange(-2, 3) ** 2).sum() ** 2
    assert detail[is_spot] == pytest.approx(0.2 * (1 - own_share_of_blur), abs=1e-4)


def test_an_untrained_head_leaves_the_prior_as_it_is():
    prior = prior_of(slope=(0.3, -0.1))
    with torch.no_grad():
        (output,) = GaussianHead(channels=32)([FeatureMap(torch.ones(2, 3, 32))])
    corrected = correct_prior(prior, output)
    np.testing.assert_allclose(corrected.values, prior.values, rtol=1e-6)
    np.testing.assert_array_equal(corrected.logits, prior.logits)


def test_each_channel_of_the_head_moves_its_own_column_by_a_bounded_amount():
    prior = prior_of()
    huge = 100
    log_gain = (huge, 0, -huge)
    sharpening = 0
    opacity = -np.log(99) / 4  # from 0.99 to a half
    log_scales = (huge, -huge, huge)
    tilt = (huge, -huge)
    twist = np.pi / 2
    confidence = -huge
    channels = torch.tensor([*log_gain, sharpening, opacity, *log_scales, *tilt, twist, confidence])
    corrected = correct_prior(prior, FeatureMap(channels[:, None, None]))
    values = corrected.values[0]
    np.testing.assert_allclose(values[MEAN], (1, 2, 3))
    np.testing.assert_allclose(values[COLOR], 0.46 * np.exp([0.1, 0, -0.1]), rtol=1e-5)
    assert values[OPACITY] == pytest.approx(0.5, abs=1e-4)
    np.testing.assert_allclose(values[SCALE], (0.025 * np.e, 0.025 / np.e, 0), rtol=1e-5)  # flat stays flat
    np.testing.assert_allclose(values[ORIENTATION], (0.2, -0.2, 0, 1), atol=1e-6)
    assert corrected.logits - prior.logits == pytest.approx(-4, abs=1e-5)


def test_sharpening_raises_a_lines_contrast_and_leaves_plain_road_as_it_is():
    points = np.c_[(np.mgrid[:20, :20].reshape(2, -1).T + 0.5) / 20, np.zeros(400)]
    is_line = np.isclose(points[:, 0], 0.525)
    prior = prior_of(points, color=np.where(is_line, 0.6, 0.4)[:, None])
    prior.sharpen()
    reds = prior.values[:, COLOR][:, 0]
    np.testing.assert_allclose(reds[is_line], 0.66, atol=0.002)
    np.testing.assert_allclose(reds[np.abs(points[:, 0] - 0.525) > 0.12], 0.4, atol=1e-5)
