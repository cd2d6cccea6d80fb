"""Real files through the readers, the shipped segmenter and the whole pipeline."""

import json

import numpy as np
import pyproj
import pytest
import rasterio

from roadvggt import Workspace, list_scenes, open_log, reconstruct
from roadvggt.core import classes
from roadvggt.core.settings import FusionSettings, PredictionSettings
from roadvggt.evaluate.trials import score, source_targets
from roadvggt.pipeline.reconstruction import predict
from roadvggt.pipeline.source_photos import SourcePhotos
from roadvggt.render.backend import Rasterizer
from roadvggt.runtime.context import default_runtime


@pytest.mark.parametrize(
    ("path", "scene", "frames"),
    [("nuscenes", "scene-0103", "0:6"), ("kitti-raw", None, "0:6"), ("semantic-kitti", "04", ":")],
)
def test_the_car_drives_on_road_with_paint_beside_it(real_data, path, scene, frames, tmp_path):
    road = reconstruct(open_log(real_data / path, scene), frames=frames)
    road.save(tmp_path)
    last = np.array(road.survey.trajectory[-1])
    lane = [(last @ (ahead, 0, 0, 1))[:3] for ahead in (2, 4, 6, 8)]
    with (
        rasterio.open(tmp_path / "bev/semantic.tif") as semantic,
        rasterio.open(tmp_path / "bev/elevation.tif") as elevation,
    ):
        spots = [point[:2] for point in lane]
        assert {label for (label,) in semantic.sample(spots)} <= {classes.ROAD, classes.MARKING, classes.CROSSWALK}
        np.testing.assert_allclose(np.ravel(list(elevation.sample(spots))), np.array(lane)[:, 2], atol=0.3)
        counts = np.bincount(semantic.read(1).ravel())
    assert 0.003 < counts[classes.MARKING] / counts[classes.ROAD] < 0.15
    assert not json.loads((tmp_path / "manifest.json").read_text())["warnings"]
    assert {stretch.verdict for stretch in road.agreement.stretches} == {"passed"}
    assert road.agreement.views_cm < 3


def test_kitti_raw_is_where_its_gps_says(real_data):
    log = open_log(real_data / "kitti-raw")
    latitude, longitude = np.loadtxt(min(real_data.glob("kitti-raw/*/*/oxts/data/*.txt")))[:2]
    east, north = pyproj.Transformer.from_crs("EPSG:4326", log.crs).transform(latitude, longitude)
    np.testing.assert_allclose(log.frames[0].position[:2], (east, north), atol=0.05, rtol=0)


def test_nuscenes_gives_every_camera_of_a_keyframe(real_data):
    assert "scene-0103" in list_scenes(real_data / "nuscenes")
    frame = open_log(real_data / "nuscenes", "scene-0103").frames[0]
    assert (len({view.camera for view in frame.views}), len(frame.sweeps)) == (6, 1)


@pytest.fixture(scope="module")
def boston(real_data):
    return predict(open_log(real_data / "nuscenes", "scene-0103"), PredictionSettings(frames=":10"), default_runtime())


def test_no_photo_is_offered_in_which_a_car_hides_the_point(boston, tmp_path):
    work = Workspace(tmp_path, boston.log, boston.fuse(FusionSettings()))
    (point,) = work.rasters.on_ground(np.array([[644.12, 1623.39]]))
    # A silver car passes in front of it at 3.5 s.
    assert [round(photo.seconds * 2) / 2 for photo in work.sources.sightings(point)] == [4.0, 3.0, 2.5]


def test_a_map_with_less_road_scores_lower(boston):
    whole = boston.fuse(FusionSettings())
    targets = source_targets(SourcePhotos(whole, boston.log), whole.origin)
    without_front = FusionSettings(cameras_off=("CAM_FRONT", "CAM_FRONT_LEFT", "CAM_FRONT_RIGHT"))
    all_cameras, rear_only = (
        score(road.surface, targets, Rasterizer(default_runtime())) for road in (whole, boston.fuse(without_front))
    )
    assert all_cameras.coverage > 0.9 > 0.6 > rear_only.coverage
    assert all_cameras.psnr > rear_only.psnr + 3
