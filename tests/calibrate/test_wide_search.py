"""The wide search, on drawn roads whose every part is known."""

import numpy as np
import pytest
from drawn_roads import HEADING, seen_road

from roadvggt.calibrate.poses.wide_search import Doubt, search_widely
from roadvggt.core.poses import nudge, transform


def search(shift, yaw_deg=0, asphalts=(None, None), **road):
    """The outcome for a later pass that is so far off, and the metres in the road's axes by which it is left off."""
    motion = nudge(shift, (0, 0, np.radians(yaw_deg)), about=(25, 0, 0))
    fixed = seen_road((-10, 60), asphalt=asphalts[0], **road)
    moving = seen_road((10, 40), motion=motion, asphalt=asphalts[1], noise_seed=1, **road)
    outcome = search_widely([fixed], [moving])
    if isinstance(outcome, Doubt):
        return outcome, None
    ends = np.array([[15.0, 0, 0], [35, 0, 0]])
    return outcome, transform(np.linalg.inv(HEADING) @ outcome.motion @ HEADING @ motion, ends) - ends


@pytest.mark.parametrize(
    ("shift", "yaw_deg"), [((3, 0, 0), 0), ((6, 3.5, 0), 0), ((-9.5, 2, 2.5), 2), ((0, -10, -9), -1), ((0, 0, 0), 0)]
)
def test_stains_tell_one_dash_or_lane_from_the_next(shift, yaw_deg):
    fit, left_m = search(shift, yaw_deg, asphalts=(1, 1))
    assert fit.across is None
    assert np.abs(left_m).max() < 0.15


def test_arrows_are_enough_when_the_asphalt_has_changed():
    fit, left_m = search((7, 1, 0.5), asphalts=(1, 2), arrow=True)
    assert fit.across is None
    assert np.abs(left_m).max() < 0.15


def test_plain_lines_give_no_fit():
    assert search((4, 2, 0), dashes=False)[0] is Doubt.UNLIKE


def test_dashes_alone_place_a_pass_only_across_the_road():
    fit, left_m = search((4, 2, 0))
    assert abs(fit.across @ HEADING[:2, 1]) > 0.999
    np.testing.assert_allclose(left_m, [(4, 0, 0)] * 2, atol=0.15)


def test_lines_alone_never_move_a_pass_by_a_lane():
    assert search((0, 3.5, 0))[0] is Doubt.REPEATS


def test_a_pass_beyond_the_reach_is_not_laid_on_a_nearer_dash():
    _, left_m = search((20, 0, 0), asphalts=(1, 1))
    assert left_m is None or np.abs(left_m - (20, 0, 0)).max() < 0.15


def test_the_next_floor_is_not_the_same_road_though_it_is_painted_alike():
    assert search((0.5, 0.5, 2.8), asphalts=(1, 2), arrow=True)[0] is Doubt.TWIN_DECK


def test_nor_is_the_next_aisle():
    assert search((0, 12.2, 0), asphalts=(1, 2), arrow=True)[0] is Doubt.APART


def test_a_bridge_is_another_deck():
    assert search((0, 0, 6), yaw_deg=80, asphalts=(1, 2))[0] is Doubt.OTHER_DECK
