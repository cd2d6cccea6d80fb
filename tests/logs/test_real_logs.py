"""The readers on the data sets' own files."""

import shutil

import numpy as np
import pytest
from PIL import Image
from support import unavailable

from roadvggt import RoadError, list_scenes, open_log, reconstruct
from roadvggt.core import classes


@pytest.mark.parametrize("name", ["nuscenes", "kitti-raw", "semantic-kitti", "waymo"])
def test_ids_are_unique_with_several_cameras_too(name, real_data):
    for scene in list_scenes(real_data / name):
        log = open_log(real_data / name, scene)
        ids = [record.id for frame in log.frames for record in (*frame.views, *frame.sweeps)]
        assert len(set(ids)) == len(ids)


def test_our_nuscenes_reader_agrees_with_the_devkit(real_data):
    try:
        from nuscenes.nuscenes import NuScenes
        from nuscenes.utils.geometry_utils import transform_matrix
        from pyquaternion import Quaternion
    except ImportError:
        unavailable("nuscenes-devkit is not installed")
    devkit = NuScenes("v1.0-mini", str(real_data / "nuscenes"), verbose=False)

    def devkit_pose(table, sample_data):
        row = devkit.get(table, sample_data[f"{table}_token"])
        return transform_matrix(row["translation"], Quaternion(row["rotation"]))

    (scene_token,) = devkit.field2token("scene", "name", "scene-0103")
    samples = [sample for sample in devkit.sample if sample["scene_token"] == scene_token]
    samples.sort(key=lambda sample: sample["timestamp"])
    log = open_log(real_data / "nuscenes", "scene-0103")
    for sample, frame in zip(samples, log.frames, strict=True):
        sweep = frame.sweeps[0]
        files = {view.camera: view.loader.file for view in frame.views} | {"LIDAR_TOP": sweep.loader.file}
        poses = {view.camera: view.world_from_camera for view in frame.views} | {"LIDAR_TOP": sweep.world_from_lidar}
        assert set(files) == set(sample["data"])
        for channel, token in sample["data"].items():
            sample_data = devkit.get("sample_data", token)
            expected = devkit_pose("ego_pose", sample_data) @ devkit_pose("calibrated_sensor", sample_data)
            assert str(files[channel]) == devkit.get_sample_data_path(token)
            np.testing.assert_allclose(poses[channel], expected, atol=1e-9)


def test_the_real_waymo_frame_gives_a_camera_only_map(real_data):
    road = reconstruct(open_log(real_data / "waymo"))
    assert road.counts["pictures"] == 5
    assert "heights are assumed" in road.warnings[0]
    carriageway_m2 = np.isin(road.gaussians.labels, classes.CARRIAGEWAY).sum() * 0.05**2
    assert carriageway_m2 > 100


def test_real_argoverse_sweeps_put_the_ground_under_the_wheels(real_data, tmp_path):
    folder = shutil.copytree(next(real_data.glob("argoverse2/*")), tmp_path / "log", copy_function=shutil.copyfile)
    with pytest.raises(RoadError, match="no usable picture"):
        open_log(folder)
    (folder / "sensors").chmod(0o755)
    (folder / "sensors/cameras/ring_front_center").mkdir(parents=True)
    Image.new("RGB", (1550, 2048)).save(folder / "sensors/cameras/ring_front_center/315966265259836000.jpg")

    frame = open_log(folder).frames[0]
    points, _ = frame.ego_points(frame.sweeps[0])
    x, y, z = points.T
    assert abs(np.percentile(z[np.hypot(x, y) < 8], 15)) < 0.1
    camera_in_ego = frame.views[0].pinhole().moved(np.linalg.inv(frame.world_from_ego))
    assert camera_in_ego.ahead[0] > 0.99
