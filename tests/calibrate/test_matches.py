"""Matching orthophotos of a texture that is shifted by a known amount."""

import numpy as np

from roadvggt.calibrate.poses.matches import Search, match
from roadvggt.calibrate.poses.ortho import Ortho

SEARCH = Search(per_metre=20, radius_px=8)
SIDE_PX = 112
"""Four patches and the search's margins."""
CORNER = np.array([-40, 200])
SHIFT_M = np.array([2.4, -1.3]) / SEARCH.per_metre


def ortho_of(texture, shift_m, seed, height_m=3.0):
    """Of a function from [N,2] metres to [N] brightness, with a little noise."""
    cells = np.mgrid[:SIDE_PX, :SIDE_PX].reshape(2, -1).T + CORNER
    brightness = texture((cells + 0.5) / SEARCH.per_metre - shift_m)
    colors = brightness[:, None] + np.random.default_rng(seed).normal(0, 0.003, (len(cells), 3))
    return Ortho.of_cells(cells, colors, np.full(len(cells), height_m), corner=CORNER, shape=(SIDE_PX, SIDE_PX))


def mottled(xy):
    rng = np.random.default_rng(0)
    radians_per_metre = rng.normal(0, 10, (2, 200))
    phases = rng.uniform(0, 2 * np.pi, 200)
    return 0.4 + 0.005 * np.sin(xy @ radians_per_metre + phases).sum(1)


def lines_along_x(xy):
    """One through the middle of each row of patches."""
    from_line_m = (xy[:, 1] - 10.4) % 1.2 - 0.6
    return 0.3 + 0.4 * np.exp(-0.5 * (from_line_m / 0.06) ** 2)


def test_a_shift_is_found_to_a_fraction_of_a_pixel():
    matches = match(ortho_of(mottled, 0, seed=1), ortho_of(mottled, SHIFT_M, seed=2), SEARCH)
    centres = {(x, y, 3.0) for x in (-1.0, 0.2, 1.4, 2.6) for y in (11.0, 12.2, 13.4, 14.6)}
    assert set(map(tuple, matches.points.round(6).tolist())) == centres
    assert np.abs(matches.shifts - SHIFT_M).max() < 0.15 / SEARCH.per_metre
    sigmas_m = np.linalg.eigvalsh(matches.information) ** -0.5
    assert sigmas_m.max() < 0.5 / SEARCH.per_metre


def test_a_plain_line_tells_only_the_shift_across_it():
    matches = match(ortho_of(lines_along_x, 0, seed=1), ortho_of(lines_along_x, SHIFT_M, seed=2), SEARCH)
    assert len(matches) == 16
    assert np.abs(matches.shifts[:, 1] - SHIFT_M[1]).max() < 0.15 / SEARCH.per_metre
    covariances = np.linalg.inv(matches.information)
    assert np.sqrt(covariances[:, 0, 0]).min() > 9
    assert np.sqrt(covariances[:, 1, 1]).max() < 0.5 / SEARCH.per_metre


def test_the_same_texture_on_another_deck_is_no_match():
    assert not len(match(ortho_of(mottled, 0, seed=1), ortho_of(mottled, SHIFT_M, seed=2, height_m=8.0), SEARCH))
