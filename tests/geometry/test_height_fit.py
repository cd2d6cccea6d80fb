"""Fitting height fields to points of a known ground."""

import numpy as np
import pytest

from roadvggt.core.poses import rigid
from roadvggt.geometry.height_field import CELL_M
from roadvggt.geometry.height_fit import fit_heights

KERB_M = 0.12
KERB_Y = 4.0


def street(x, y):
    """A slope along x, with a kerb."""
    return 2 + 0.03 * x + KERB_M * (y > KERB_Y)


def lattice(step_m):
    """The x and y of points in a 20 m square about the car."""
    return np.mgrid[-10:10:step_m, -10:10:step_m].reshape(2, -1) + step_m / 2


def fit(x, y, z, find_road=None):
    return fit_heights(np.c_[x, y, z], np.ones(len(x)), rigid()[None], find_road)


def cell_centres(field):
    return (np.indices(field.heights.shape) + 0.5) * CELL_M + field.corner[:, None, None]


def test_a_kerb_keeps_its_height_and_is_one_cell_wide():
    x, y = lattice(0.05)
    noise = np.random.default_rng(0).normal(0, 0.005, len(x))
    field = fit(x, y, street(x, y) + noise)
    x, y = cell_centres(field)
    errors = (field.heights - street(x, y))[(np.abs(x) < 9.5) & (np.abs(y) < 9.5)]
    assert np.abs(errors).max() < 0.008


def test_between_rings_the_kerb_is_put_where_the_pictures_show_it():
    x, y = lattice(0.05)
    on_rings = np.abs(np.abs(y - KERB_Y + 0.3) % 1.5 - 0.75) < 0.05  # the nearest are 1.05 m and 0.45 m from the kerb
    x, y = x[on_rings], y[on_rings]
    first_fit = fit(x, y, street(x, y))
    sharpened = fit(x, y, street(x, y), find_road=lambda field: cell_centres(field)[1] < KERB_Y)
    x, y = cell_centres(sharpened)
    is_near_kerb = (np.abs(x) < 8) & (np.abs(y - KERB_Y) < 0.3)
    is_face = np.abs(y - KERB_Y) < CELL_M
    assert np.abs(first_fit.heights - street(x, y))[is_near_kerb].max() > KERB_M / 2
    errors = np.abs(sharpened.heights - street(x, y))
    assert errors[is_near_kerb & ~is_face].max() < 0.015
    assert errors[is_near_kerb & is_face].max() < KERB_M / 4


@pytest.mark.parametrize("bend_per_m", [0, 1 / 12])
def test_a_slanting_kerb_that_noisy_rings_cross_comes_out_smooth_and_in_its_place(bend_per_m):
    def beyond_kerb_m(x, y):
        return y - 2 - 0.4 * x - bend_per_m * x**2 / 2

    def ground(x, y):
        return np.interp(beyond_kerb_m(x, y), (-0.05, 0.05), (0, 0.15))

    rng = np.random.default_rng(0)
    x, y = np.mgrid[-10:10:0.45, -10:10:0.02].reshape(2, -1)
    z = ground(x, y + rng.normal(0, 0.02, len(y))) + rng.normal(0, 0.005, len(y))
    field = fit(x, y, z, find_road=lambda field: beyond_kerb_m(*cell_centres(field)) < 0.15)  # labels are not exact

    x, y = cell_centres(field)
    beyond_m = np.abs(beyond_kerb_m(x, y))
    errors_m = np.abs(field.heights - ground(x, y))
    assert np.sqrt(np.mean(errors_m[(np.abs(x) < 6) & (beyond_m < 0.2)] ** 2)) < 0.02
    assert errors_m[(np.abs(x) < 6) & (beyond_m > 0.2) & (beyond_m < 1)].max() < 0.015


@pytest.mark.parametrize(("drop_m", "is_bridged"), [(0, True), (1.5, False)])
def test_a_gap_is_bridged_unless_it_is_the_shadow_of_a_drop(drop_m, is_bridged):
    x, y = lattice(0.1)
    is_seen = np.abs(x) > 1.5
    x, y = x[is_seen], y[is_seen]
    field = fit(x, y, -drop_m * (x > 0))
    x, y = cell_centres(field)
    has_height = np.isfinite(field.heights)
    assert (has_height[(np.abs(x) < 0.3) & (np.abs(y) < 8)] == is_bridged).all()
    assert has_height[(np.abs(x) > 1.5) & (np.abs(x) < 10) & (np.abs(y) < 10)].all()
    assert not has_height[(np.abs(x) > 11.5) | (np.abs(y) > 11.5)].any()


def test_a_field_with_no_points_in_it_has_no_heights_and_still_covers_the_reach():
    field = fit(x=[100.0], y=[0.0], z=[0.0])
    assert np.isnan(field.heights).all()
    x, y = cell_centres(field)
    assert max(x.min(), y.min()) < -26
    assert min(x.max(), y.max()) > 26
