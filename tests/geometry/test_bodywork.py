"""The car's own body is found with no mask file, and nothing else is taken for it."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from street_truth import spoiled

from roadvggt import open_log
from roadvggt.core.classes import NONE
from roadvggt.core.pictures import read_rgb, write_picture
from roadvggt.core.settings import PredictionSettings
from roadvggt.geometry.bodywork import telling_pairs
from roadvggt.pipeline.drive import open_drive
from roadvggt.pipeline.models import choose_models
from roadvggt.pipeline.views import read_pictures
from roadvggt.runtime.context import default_runtime


def views_of(log, *without):
    runtime = default_runtime()
    settings = PredictionSettings(without=without)
    return read_pictures(open_drive(log, settings, choose_models(log, settings, runtime), runtime))


def lost_share(found, plain, number):
    """Of the pixels that a view's labels call ground."""
    is_ground = plain.small_photo(number).labels != NONE
    return np.mean(found.small_photo(number).labels[is_ground] == NONE)


def test_a_boot_that_the_labels_call_road_is_masked_up_to_its_outline(own_log):
    for path in own_log.glob("cameras/back/*.jpg"):
        rgb = read_rgb(path)
        height, width = rgb.shape[:2]
        boot = cv2.ellipse(np.zeros((height, width), np.uint8), (width // 2, height), (300, 45), 0, 0, 360, 1, -1)
        rgb[boot > 0] = (120, 25, 30)
        write_picture(path, rgb)
    log = open_log(own_log)
    found = views_of(log)
    plain = views_of(log, "body")

    for number, view in enumerate(found.used):
        if view.camera == "front":
            assert lost_share(found, plain, number) < 0.02
            continue
        is_ground = found.photo(number).labels != NONE
        was_ground = plain.photo(number).labels != NONE
        is_boot = boot[-len(is_ground) :] > 0
        is_clear = cv2.dilate(boot, np.ones((17, 17), np.uint8))[-len(is_ground) :] == 0
        assert was_ground[is_boot].mean() > 0.9
        assert not is_ground[is_boot].any()
        np.testing.assert_array_equal(is_ground[is_clear], was_ground[is_clear])
        assert lost_share(found, plain, number) > 0.2


def test_lines_and_kerbs_that_wrong_poses_leave_standing_still_are_no_body(street_log):
    log = spoiled(replace(street_log, frames=street_log.frames[:6]), 0)
    found = views_of(log)
    plain = views_of(log, "body")
    assert [lost_share(found, plain, number) for number in range(6)] == [0] * 6


def test_ddads_glossy_roof_is_masked_and_its_road_is_not(real_data):
    views = views_of(open_log(real_data / "ddad"))
    ground = {view.camera: views.small_photo(number).labels != NONE for number, view in enumerate(views.used)}
    # Rows and columns of the half-size photos, counted from the bottom left.
    assert not ground["CAMERA_07"][-150:, :400].any()
    assert not ground["CAMERA_08"][-140:, 750:].any()
    assert ground["CAMERA_07"][-150:-110, 800:950].mean() > 0.9
    assert ground["CAMERA_01"][-200:].mean() > 0.99


def test_a_bridges_rails_are_no_body_and_the_boot_before_them_is(real_data):
    log = open_log(real_data / "nuscenes", "scene-0103")
    log = replace(log, frames=log.frames[:2])
    found = views_of(log)
    plain = views_of(log, "body")
    for number, view in enumerate(found.used):
        assert lost_share(found, plain, number) <= (0.15 if view.camera == "CAM_BACK" else 0)
        if view.camera == "CAM_BACK":
            assert not found.small_photo(number).labels[-30:, 300:500].any()


def test_a_headlights_pool_is_no_body(real_data):
    log = open_log(real_data / "nuscenes-singapore", "scene-1077")
    assert lost_share(views_of(log), views_of(log, "body"), 5) == 0


@pytest.mark.parametrize(
    ("travel_m", "pairs"),
    [([0, 0, 0], []), ([0, 0, 0, 0.6, 1.2, 3], [(0, 4), (4, 5)]), ([0, 1000, 1002], [(1, 2)]), ([0], [])],
)
def test_pictures_are_paired_only_across_a_few_metres_of_driving(travel_m, pairs):
    assert telling_pairs(np.array(travel_m, float)) == pairs
