"""Tidying, on hand-built stretches of road whose right labels are known."""

import numpy as np
import pytest

from roadvggt.core.classes import CROSSWALK, CURB, MANHOLE, MARKING, ROAD, SIDEWALK, TERRAIN
from roadvggt.core.grid import run_starts
from roadvggt.geometry import sampling_kernel as columns
from roadvggt.geometry.height_field import CELL_M, HeightField
from roadvggt.geometry.sampling import Samples
from roadvggt.runtime.context import Runtime
from roadvggt.semantics.atlas import LabelAtlas
from roadvggt.semantics.evidence import Evidence, road_cells

CORNER = np.array([-32.0, 64.0])
SHAPE = (200, 160)
X, Y = (np.indices(SHAPE) + 0.5) * CELL_M
"""Each cell's centre, in metres from the corner."""
ATLAS_CELL_M = 0.05
LANE_Y = 3.0
ASPHALT = (0.3, 0.3, 0.3)
WHITE_PAINT = (0.8, 0.8, 0.8)


class Stretch:
    """Level asphalt, labelled as road, that a test draws on. The car drives along x."""

    def __init__(self):
        self.labels = np.full(SHAPE, ROAD)
        self.colors = np.full((*SHAPE, 3), ASPHALT)
        self.field = HeightField(CORNER, np.zeros(SHAPE, np.float32))

    def draw(self, where, label, color=None):
        self.labels[where] = label
        if color:
            self.colors[where] = color

    def view(self, pixel_m=0.01):
        """One sample of each cell."""
        table = np.zeros((X.size, columns.COLUMNS), np.float32, order="F")
        table[:, columns.POINT] = np.c_[X.ravel() + CORNER[0], Y.ravel() + CORNER[1], self.field.heights.ravel()]
        table[:, columns.COLOR] = self.colors.reshape(-1, 3)
        table[:, columns.LABEL] = self.labels.ravel()
        table[:, columns.FADE] = 1
        table[:, columns.AREA] = pixel_m**2
        return Samples(table)

    def evidence(self, views, log_gains=0):
        path = CORNER + np.array([[0, LANE_Y], [X.max(), LANE_Y]])
        return Evidence.of(views, np.zeros((len(views), 3)) + log_gains, self.field, path)

    def atlas(self):
        return LabelAtlas.of(self.evidence([self.view()] * 2), Runtime().spill_store())

    def tidied(self):
        return self.atlas().labels(self.view()).reshape(SHAPE)

    def bands(self):
        """The classes across a stretch that is the same all along, and the y at which each gives way to the next."""
        surfaces = self.atlas().classes()[..., ROAD]
        assert (surfaces == surfaces[0]).all()
        starts = run_starts(surfaces[0])
        return surfaces[0, starts].tolist(), starts[1:] * ATLAS_CELL_M


def between(values, low, high):
    return (values > low) & (values < high)


def disc(x, y, radius):
    return np.hypot(X - x, Y - y) < radius


def bars(count, skew_degrees=0, heading_degrees=0, width_m=0.5):
    """Masks of bars that are 3 m long and 1 m apart, and of their outline grown by a margin."""
    heading = np.radians(heading_degrees)
    along = (X - 10) * np.cos(heading) + (Y - 8) * np.sin(heading)
    across = (Y - 8) * np.cos(heading) - (X - 10) * np.sin(heading)
    along -= across * np.tan(np.radians(skew_degrees))
    half_span = count / 2 - 0.25

    def outline(margin):
        return (np.abs(along) < 1.5 + margin) & between(across, -half_span - margin - 0.01, half_span + margin - 0.01)

    return outline(0) & ((across + half_span + 0.01) % 1 < width_m), outline


# Labels that stop short of the step are carried up to it. Labels that overrun it are pulled only half way back.
@pytest.mark.parametrize(("label_error_m", "tolerance_m"), [(-0.3, 0.001), (0, 0.001), (0.3, 0.151)])
def test_the_road_ends_at_the_step_with_a_kerb_20_cm_wide(label_error_m, tolerance_m):
    stretch = Stretch()
    stretch.field.heights[Y > 8] = 0.12
    stretch.draw(Y - label_error_m > 8, SIDEWALK)
    classes, (road_end, kerb_end) = stretch.bands()
    assert classes == [ROAD, CURB, SIDEWALK]
    assert road_end == pytest.approx(8, abs=tolerance_m)
    assert kerb_end - road_end == pytest.approx(0.2)


def test_a_level_verge_has_no_kerb_and_starts_where_the_colour_changes():
    stretch = Stretch()
    stretch.colors[Y > 8] = (0.2, 0.6, 0.05)
    stretch.draw(Y > 7.7, TERRAIN)
    classes, (road_end,) = stretch.bands()
    assert classes == [ROAD, TERRAIN]
    assert road_end == pytest.approx(8)


def test_a_level_edge_has_a_kerb_if_the_views_say_so():
    stretch = Stretch()
    stretch.draw(Y > 8, SIDEWALK, color=(0.6, 0.6, 0.6))
    stretch.draw(between(Y, 8, 8.4), CURB)
    np.testing.assert_array_equal(stretch.tidied(), np.select([Y < 8, Y < 8.2], [ROAD, CURB], SIDEWALK))


def test_a_stray_patch_is_outvoted_but_a_manhole_stays():
    stretch = Stretch()
    stretch.draw(disc(5, 10, radius=0.4), TERRAIN)
    stretch.draw(disc(15, 10, radius=0.4), MANHOLE)
    np.testing.assert_array_equal(stretch.tidied(), np.where(disc(15, 10, radius=0.4), MANHOLE, ROAD))


def test_a_road_that_was_taken_for_sidewalk_is_road_up_to_its_kerb():
    stretch = Stretch()
    stretch.field.heights[Y > 8] = 0.15
    stretch.labels[:] = SIDEWALK
    np.testing.assert_array_equal(stretch.tidied(), np.select([Y < 8, Y < 8.2], [ROAD, CURB], SIDEWALK))


def test_paint_on_a_sidewalk_is_no_marking():
    stretch = Stretch()
    stretch.field.heights[Y > 8] = 0.12
    stretch.draw(Y > 8, SIDEWALK)
    stretch.draw(between(Y, 5, 5.2) | between(Y, 11, 11.2), MARKING, WHITE_PAINT)
    tidied = stretch.tidied()
    np.testing.assert_array_equal(tidied == MARKING, between(Y, 5, 5.2))
    assert (tidied[Y > 8.2] == SIDEWALK).all()


@pytest.mark.parametrize(("heading_degrees", "skew_degrees"), [(0, 0), (40, 0), (90, 20)])
def test_a_zebra_is_a_crosswalk_with_its_gaps(heading_degrees, skew_degrees):
    stretch = Stretch()
    paint, outline = bars(7, skew_degrees, heading_degrees)
    stretch.draw(paint, MARKING, WHITE_PAINT)
    tidied = stretch.tidied()
    assert (tidied[outline(margin=-0.3)] == CROSSWALK).all()
    assert (tidied[~outline(margin=0.3)] == ROAD).all()


@pytest.mark.parametrize("label", [MARKING, CROSSWALK])
@pytest.mark.parametrize(
    "paint", [bars(7, skew_degrees=45, width_m=0.3)[0], bars(3)[0]], ids=["a hatch", "too few bars"]
)
def test_other_bars_are_markings_whatever_the_views_call_them(paint, label):
    stretch = Stretch()
    stretch.draw(paint, label, WHITE_PAINT)
    np.testing.assert_array_equal(stretch.tidied(), np.where(paint, MARKING, ROAD))


@pytest.mark.parametrize(("side_m", "expected"), [(4, CROSSWALK), (3, ROAD)])
def test_bare_ground_that_views_call_crosswalk_is_one_only_if_large(side_m, expected):
    stretch = Stretch()
    square = between(X, 8, 8 + side_m) & between(Y, 8, 8 + side_m)
    stretch.draw(square, CROSSWALK)
    np.testing.assert_array_equal(stretch.tidied(), np.where(square, expected, ROAD))


SUNLIT_ASPHALT = (0.42, 0.4, 0.36)
SHADED_ASPHALT = (0.14, 0.15, 0.18)
BLOBS = {
    "a sun fleck": (disc(5, 10, radius=0.3), SUNLIT_ASPHALT, ROAD),
    "white paint in shade": (disc(5, 10, radius=0.3), (0.33, 0.36, 0.43), MARKING),
    "white paint in a sun fleck": (disc(5, 10, radius=0.3), (0.84, 0.8, 0.72), MARKING),
    "a yellow line in shade": (between(X, 2, 6) & between(Y, 10, 10.2), (0.4, 0.36, 0.1), MARKING),
    "dull yellow paint in the sun": (disc(15, 10, radius=0.3), (0.48, 0.44, 0.2), MARKING),
}


@pytest.mark.parametrize("name", BLOBS)
def test_of_all_that_is_called_marking_only_a_sun_fleck_is_dropped(name):
    blob, color, expected = BLOBS[name]
    stretch = Stretch()
    stretch.colors[X < 10] = SHADED_ASPHALT
    stretch.colors[X > 10] = SUNLIT_ASPHALT
    stretch.draw(blob, MARKING, color)
    np.testing.assert_array_equal(stretch.tidied(), np.where(blob, expected, ROAD))


def test_views_are_pooled_by_their_sharpness_with_exposure_evened():
    stretch = Stretch()
    near = stretch.view(pixel_m=0.03)  # half a vote
    stretch.draw(X > 0, SIDEWALK, color=(0.13, 0.13, 0.13))  # half as bright, once 0.04 is added to both
    far = stretch.view(pixel_m=0.09)  # a tenth of a vote
    evidence = stretch.evidence([near, far], log_gains=np.log([[1], [2]]))
    np.testing.assert_allclose(evidence.shares[..., ROAD], 5 / 6, rtol=1e-5)
    np.testing.assert_allclose(evidence.shares[..., SIDEWALK], 1 / 6, rtol=1e-5)
    np.testing.assert_allclose(evidence.log_colors, np.log(0.34), rtol=1e-5)
    assert evidence.driven[np.abs(Y - LANE_Y) < 0.8].all()
    assert not evidence.driven[np.abs(Y - LANE_Y) > 1].any()


def test_road_cells_follow_the_nearest_view_and_fill_in_under_a_parked_car():
    stretch = Stretch()
    far = stretch.view(pixel_m=0.05)
    stretch.draw(Y > 8, SIDEWALK)
    stretch.draw(between(Y, 5, 5.5), MARKING)
    near = stretch.view()
    is_seen = ~(between(X, 8, 12) & between(Y, 2, 4)).ravel()
    views = [view.where(is_seen) for view in (far, far, near)]
    np.testing.assert_array_equal(road_cells(views, stretch.field), Y < 8)
