"""Stepping through the review lists, and the source photos of a point."""

import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest

from roadvggt import Workspace, open_map
from roadvggt.core.columns import DISAGREEMENT
from roadvggt.pipeline.review import Rank, ReviewStop, next_stop, review_stops


@pytest.mark.parametrize(
    ("last", "before", "after"), [(None, 2, 0), (Rank(10), 2, 1), (Rank(15), 0, 1), (Rank(30), 1, 0)]
)
def test_a_review_goes_on_from_the_last_stop_even_if_that_has_left_the_list(last, before, after):
    stops = [ReviewStop(Rank(frame), np.zeros(3), feature=None) for frame in (10, 20, 30)]
    assert next_stop(stops, last, forward=False) == before
    assert next_stop(stops, last, forward=True) == after


def test_the_one_place_where_views_disagree_is_the_one_disputed_spot(short_map, short_street):
    work = Workspace(short_map)
    (place,) = short_street.point(along=np.array([7.0]), across=np.array([-2.0]))

    def disagree_only_there(rows):
        values = rows.values.numpy()
        distances_m = np.linalg.norm(values[:, :2] - work.road.to_local(place)[:2], axis=1)
        values[:, DISAGREEMENT] = np.where(distances_m < 0.5, 0.3, 0)
        return rows

    work.show(replace(work.road, surface=work.road.surface.changed(disagree_only_there)))
    (stop,) = review_stops(work, "Disputed spots")
    assert stop.point == pytest.approx(place, abs=1.5)


def test_a_road_that_was_reviewed_is_freed_once_another_is_shown(short_map):
    work = Workspace(short_map)
    review_stops(work, "Disputed spots")
    review_stops(work, "Proposals")
    surface = weakref.ref(work.road.surface)
    work.show(open_map(short_map))
    gc.collect()
    assert surface() is None


def test_source_photos_are_cropped_around_the_point_and_the_nearest_is_first(short_map, short_street):
    (point,) = short_street.point(along=np.array([7.0]), across=np.array([-2.0]))
    photos = Workspace(short_map).sources.sightings(point, count=2)
    first_m, second_m = (np.linalg.norm(photo.view.pinhole().eye - point) for photo in photos)
    assert first_m <= second_m

    for photo in photos:
        assert photo.is_checked
        on_crosshair = np.argwhere((photo.crop == (255, 40, 200)).all(axis=2))
        row, column = np.median(on_crosshair, axis=0).astype(int)
        (true_row,), (true_column,) = photo.view.pinhole().project(point[None]).nearest_pixels()
        around_point = photo.view.read()[true_row - 2 : true_row + 3, true_column - 2 : true_column + 3]
        np.testing.assert_array_equal(photo.crop[row - 2 : row + 3, column - 2 : column + 3], around_point)
