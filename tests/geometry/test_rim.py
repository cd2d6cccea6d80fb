"""Where a map ends, for made-up shapes of seen ground."""

import numpy as np
import pytest

from roadvggt.geometry.rim import Rim

POINTS = np.c_[(np.mgrid[-160:160, -160:160].reshape(2, -1).T + 0.5) / 4, np.zeros(320**2)].astype(np.float32)
X, Y, _ = POINTS.T


def kept_of(views):
    """Which points are inside the rim, after views that each have a mask of the points and an eye."""
    rim = Rim(4)
    for is_seen, eye in views:
        rim.add(POINTS[is_seen], np.array(eye))
    return rim.holds(POINTS) & np.any([is_seen for is_seen, _ in views], 0)


@pytest.mark.parametrize(("eyes_x", "is_kept"), [((0,), False), ((0, 14), True)])
def test_a_sliver_stays_only_if_a_camera_came_near_it(eyes_x, is_kept):
    is_sliver = (X > 16) & (X < 20) & (np.abs(Y) < 0.4)
    is_around_car = np.hypot(X, Y) < 10
    kept = kept_of([(is_sliver | is_around_car, (x, 0, 1.5)) for x in eyes_x])
    assert (kept[is_sliver] == is_kept).all()
    assert kept[is_around_car].all()


def test_the_corners_of_successive_views_make_no_saw_and_the_road_ahead_stays():
    def view_from(x):
        return (np.abs(Y) < 0.6 * (X - x)) & (np.hypot(X - x, Y) < 25), (x, 0, 1.5)

    def depth_of_teeth_m(is_ground):
        return np.ptp([Y[is_ground & (x == X)].max() for x in np.arange(-5.125, 10, 0.25)])

    views = [view_from(x) for x in range(-42, 7, 6)]
    kept = kept_of(views)
    assert depth_of_teeth_m(np.any([is_seen for is_seen, _ in views], 0)) > 2.5
    assert depth_of_teeth_m(kept) <= 1.25
    assert kept[(np.abs(Y) < 4) & (X > -30) & (X < 27)].all()
