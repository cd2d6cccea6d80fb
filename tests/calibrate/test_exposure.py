"""Gains and consensus on made-up observations, whose gains, vignetting and shadows are known."""

import numpy as np
import pytest

from roadvggt.calibrate.exposure.consensus import LOG_GAINS, LOGIT, TRUST, Consensus
from roadvggt.calibrate.exposure.gains import Exposure
from roadvggt.calibrate.exposure.headroom import with_headroom
from roadvggt.calibrate.exposure.observations import DARK, PER_METRE, Observations, ObservationTiles
from roadvggt.core.classes import ROAD
from roadvggt.geometry import sampling_kernel
from roadvggt.geometry.sampling import Samples
from roadvggt.runtime.context import default_runtime

SIDE = 32
"""Cells along each side of what a view sees."""


def view_of(corner, *, area_m2=1e-3, faces_back=False):
    """The true colours of a square of ground that starts at a [2] cell, and fills the picture."""
    offsets = np.mgrid[:SIDE, :SIDE].reshape(2, -1).T + 0.5
    samples = Samples(np.zeros((len(offsets), 14), np.float32, order="F"))
    samples.points[:, :2] = (offsets + corner) / PER_METRE
    x, y, _ = samples.points.T
    samples.colors[:] = np.outer(0.35 + 0.08 * np.sin(3 * x) * np.cos(2 * y), (1, 0.9, 0.8))
    samples.places[:] = 1 - offsets / SIDE if faces_back else offsets / SIDE
    samples.table[:, sampling_kernel.LABEL] = ROAD
    samples.fades[:] = 1
    samples.areas[:] = area_m2
    return samples


def darken(samples, log_amounts):
    samples.colors[:] = (samples.colors + DARK) * np.exp(-log_amounts) - DARK


def vignetting(samples, strength):
    """[N,1] log darkening, which is `strength` in the picture's corners."""
    return 2 * strength * ((samples.places - 0.5) ** 2).sum(1, keepdims=True)


def is_within(samples, centre, half_side_m):
    return (np.abs(samples.points[:, :2] - centre) < half_side_m).all(1)


def test_each_pictures_gain_and_each_cameras_vignetting_are_found_despite_a_shadow():
    rng = np.random.default_rng(0)
    cameras = np.arange(24) % 2
    strengths = np.array([0.3, 0.1])[cameras]
    true_gains = rng.normal(0, 0.15, (len(cameras), 3))
    # They straddle four tiles. Were all to face one way, a slope in the field could be one in the ground's colour.
    views = [view_of(rng.integers(-28, -4, 2), faces_back=rng.random() < 0.5) for _ in cameras]
    for view, gains, strength in zip(views, true_gains, strengths, strict=True):
        darken(view, gains + vignetting(view, strength))
    darken(views[0], 0.7 * is_within(views[0], (0, 0), 1.5)[:, None])

    exposure = Exposure.neutral(cameras).solved(ObservationTiles(views, default_runtime()))

    # Only the sum of a picture's gain and its camera's field is fixed, and that only up to one tint for the drive.
    errors = []
    for number, view in enumerate(views):
        observations = Observations(samples=view, views=np.full(len(view), number), spots=np.arange(len(view)))
        found = exposure.log_gains[number] + exposure.field_log_gains(observations)
        errors.append(found - true_gains[number] - vignetting(view, strengths[number]))
    errors = np.array(errors) - np.mean(errors, (0, 1))
    assert np.abs(errors.mean(1)).max() < 0.015  # each picture as a whole; the prior keeps a little tint
    assert errors.std() < 0.007
    assert np.abs(errors).max() < 0.05  # the corners, where the smoothness flattens the field
    np.testing.assert_allclose(exposure.log_gains.mean(0), 0, atol=1e-4)


def consensus_of(views, *, correct=True):
    runtime = default_runtime()
    exposure = Exposure.neutral(np.zeros(len(views), int))
    return Consensus(ObservationTiles(views, runtime), exposure, runtime, correct=correct)


IN_SHADOW = np.array([[0.125, 0.125, 0]], np.float32)
IN_SUN = np.array([[-3.125, -3.125, 0]], np.float32)


def shadowed_views(depth):
    """The sharpest view has a shadow that three others lack. A fifth sees only the shadow's half of the ground."""
    views = [view_of((-16, -16), area_m2=0.02**2), *(view_of((-16, -16), area_m2=0.08**2) for _ in range(3))]
    views.append(view_of((-8, -16), area_m2=0.08**2))
    darken(views[0], depth * is_within(views[0], (0, 0), 1.5)[:, None])
    return views


@pytest.mark.parametrize(("depth", "penalty"), [(0.21, 1.5**2), (0.7, 7)])
def test_a_view_loses_weight_only_under_a_shadow_that_the_others_lack(depth, penalty):
    consensus = consensus_of(shadowed_views(depth))
    assert consensus.correction(0).at(IN_SHADOW)[LOGIT] == pytest.approx(-penalty, abs=0.001)
    assert consensus.correction(0).at(IN_SUN)[LOGIT] == pytest.approx(0, abs=0.001)
    assert consensus.correction(1).at(IN_SHADOW)[LOGIT] == pytest.approx(0, abs=0.001)


@pytest.mark.parametrize("correct", [True, False])
def test_a_spot_knows_its_views_its_sharpest_footprint_and_their_disagreement(correct):
    correction = consensus_of(shadowed_views(0.3), correct=correct).correction(1)
    # The sharp view has two votes of six, and the photos were halved.
    assert correction.at(IN_SHADOW)[TRUST, 0] == pytest.approx([5, 0.01, 0.3 * np.sqrt(2 / 6)], abs=1e-4)
    assert correction.at(IN_SUN)[TRUST, 0] == pytest.approx([4, 0.01, 0], abs=1e-4)


def test_a_cast_is_corrected_to_the_mean_of_the_views():
    views = [view_of((-16, -16)) for _ in range(4)]
    darken(views[0], np.array([0.04, 0, -0.04]))
    consensus = consensus_of(views)
    assert consensus.correction(0).at(IN_SUN)[LOG_GAINS, 0] == pytest.approx([0.03, 0, -0.03], abs=1e-4)
    assert consensus.correction(1).at(IN_SUN)[LOG_GAINS, 0] == pytest.approx([-0.01, 0, 0.01], abs=1e-4)


def test_without_correcting_a_shadow_changes_neither_colour_nor_weight():
    layers = consensus_of(shadowed_views(0.3), correct=False).correction(0).at(IN_SHADOW)
    assert not layers[LOG_GAINS].any()
    assert not layers[LOGIT].any()


def plain_view(corner=(-16, -16), color=0.3, **settings):
    view = view_of(corner, **settings)
    view.colors[:] = color
    return view


def corrected(views, exposure):
    """[views,N,3] log colours, with their pictures' gains and their cameras' fields."""
    found = []
    for number, view in enumerate(views):
        observations = Observations(samples=view, views=np.full(len(view), number), spots=np.arange(len(view)))
        found.append(observations.log_colors() + exposure.log_gains[number] + exposure.field_log_gains(observations))
    return np.array(found)


def test_a_headlights_pool_leaves_no_band_and_its_tint_does_not_drift_along_the_drive():
    views = [plain_view((8 * number, 0)) for number in range(20)]
    for view in views:
        ahead = view.places[:, :1]
        darken(view, 0.5 - 0.5 * np.exp(-(((ahead - 0.3) / 0.2) ** 2)) + ahead * np.array([0.2, 0, -0.2]))
    exposure = Exposure.neutral(np.zeros(len(views), int)).solved(ObservationTiles(views, default_runtime()))

    log_colors = corrected(views, exposure)
    one_step = 8 * SIDE  # the rows by which a view is ahead of the last
    seams = log_colors[:-1, one_step:] - log_colors[1:, :-one_step]
    assert np.abs(seams).mean() < 0.02  # of 0.25 in the pictures
    red_less_blue = (log_colors[..., 0] - log_colors[..., 2]).mean(1)
    assert np.ptp(red_less_blue) < 0.05


def test_sunlit_ground_stays_under_white_and_distant_ground_keeps_its_brightness():
    views = [plain_view(color=0.8), plain_view(color=0.8), plain_view((1600, 0))]
    exposure = Exposure.neutral(np.zeros(3, int))
    exposure.log_gains[:2] = 0.7  # the camera had stopped down
    eyes = np.array([view.points.mean(0) for view in views])
    lowered = with_headroom(exposure, ObservationTiles(views, default_runtime()), eyes)
    colors = np.exp(corrected(views, lowered)) - DARK
    np.testing.assert_allclose(colors.mean((1, 2)), [1, 1, 0.3], atol=0.01)


def test_a_shadow_one_cell_wide_loses_its_weight_and_the_asphalt_beside_blurred_paint_does_not():
    views = [plain_view(area_m2=0.02**2), *(plain_view(area_m2=0.08**2) for _ in range(3))]
    x, y, _ = views[0].points.T
    darken(views[0], 0.5 * (y == 0.125)[:, None] * (x > -2)[:, None])
    views[0].colors[x == -3.125] = 0.8
    for far_view in views[1:]:
        far_view.colors[np.isin(x, (-3.125, -2.875))] = 0.55
    correction = consensus_of(views).correction(0)
    assert correction.at(IN_SHADOW)[LOGIT] < -6
    assert correction.at(IN_SUN)[LOGIT] > -0.1


def test_white_out_costs_weight_where_it_is_broad_and_not_on_a_line():
    view = plain_view()
    view.colors[is_within(view, (0, 0), 1.5) | (view.points[:, 0] == -3.125)] = 1
    correction = consensus_of([view]).correction(0)
    assert correction.at(IN_SHADOW)[LOGIT] == pytest.approx(np.log(0.1), abs=0.01)
    assert correction.at(IN_SUN)[LOGIT] == pytest.approx(0, abs=0.001)


def lit(view, centre_y):
    """With a streak of light that swells to a peak."""
    x, y, _ = view.points.T
    darken(view, -np.exp(-((x / 3) ** 2) - (y - centre_y) ** 2)[:, None])
    return view


def test_glare_that_moves_from_view_to_view_is_dimmed_and_outvoted():
    consensus = consensus_of([lit(plain_view(area_m2=0.02**2), 0), lit(plain_view(area_m2=0.08**2), 2.5)])
    with_glare = consensus.correction(0).at(IN_SHADOW)
    clear = consensus.correction(1).at(IN_SHADOW)
    assert (with_glare[LOG_GAINS] < -0.6).all()
    assert with_glare[LOGIT] < clear[LOGIT] - 5


def test_a_lamps_pool_that_all_views_share_is_left_as_it_is():
    correction = consensus_of([lit(plain_view(), 0), lit(plain_view(), 0)]).correction(0)
    np.testing.assert_allclose(correction.at(IN_SHADOW)[: LOGIT + 1], 0, atol=0.001)


def test_a_sunlit_patch_is_no_glare_even_where_views_differ():
    views = [plain_view(color=0.15), plain_view(color=0.15)]
    for view, color in zip(views, (0.75, 0.6), strict=True):
        view.colors[is_within(view, (0, 0), 2)] = color
    assert (consensus_of(views).correction(0).at(IN_SHADOW)[LOG_GAINS] > -0.2).all()
