"""The same street, in every format and with every kind of sensor, gives the same map."""

import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from writers import write_kitti_odometry, write_kitti_raw, write_nuscenes
from writers_tables import write_argoverse, write_waymo_v1, write_waymo_v2

from roadvggt import open_log, reconstruct
from roadvggt.core.poses import transform
from roadvggt.logs import READERS

OPEN_AS = {
    "nuscenes": lambda log, root, street: open_log(write_nuscenes(log, root), "scene-0001", sweeps=True),
    "kitti-raw": lambda log, root, street: open_log(write_kitti_raw(log, root)),
    "kitti-odometry": lambda log, root, street: open_log(write_kitti_odometry(log, root)),
    "argoverse2": lambda log, root, street: open_log(write_argoverse(log, root)),
    "waymo-v1": lambda log, root, street: open_log(write_waymo_v1(log, root, street)),
    "waymo-v2": lambda log, root, street: open_log(write_waymo_v2(log, root, street)),
}
"""For each format but the plain folder, what writes a log in it and opens that."""

FIRST_IDS = {
    "folder": ["cameras/front/000.000.jpg", "cameras/back/000.000.jpg", "lidar/top/000.000.bin"],
    "nuscenes": ["samples/CAM_FRONT/n015+0800__0.jpg", "samples/LIDAR_TOP/0.pcd.bin"],
    "kitti-raw": ["image_02/data/0000000000.jpg", "velodyne_points/data/0000000000.bin"],
    "kitti-odometry": ["sequences/07/image_2/000000.jpg", "sequences/07/velodyne/000000.bin"],
    "argoverse2": [
        "val/7fab/sensors/cameras/ring_front_center/315966253000000000.jpg",
        "val/7fab/sensors/lidar/315966253000000000.feather",
    ],
    "waymo-v1": ["segment-1.tfrecord/FRONT/1553735852950000.jpg", "segment-1.tfrecord/TOP/1553735852950000"],
    "waymo-v2": ["camera_image/123.parquet/FRONT/1553735852950000.jpg", "lidar/123.parquet/TOP/1553735852950000"],
}
"""Of the first frame's pictures and sweep."""


@pytest.fixture(scope="module")
def original(short_log):
    return open_log(short_log)


def assert_is_the_street(road, log, original, street):
    """In height, colour and class, on the stretch of road that the front camera sees well."""
    street_from_world = original.views[0].world_from_camera @ np.linalg.inv(log.views[0].world_from_camera)
    points = transform(street_from_world, road.gaussians.means.double().numpy() + road.origin)
    truth = street.truth(points)
    along, across = street.coordinates(points)
    near = (along > 5) & (along < 18) & (np.abs(across) < 3.8)
    assert near.sum() > 25_000
    assert np.percentile(np.abs(points[:, 2] - truth.heights)[near], 75) < 0.015
    assert np.corrcoef(road.gaussians.colors.numpy()[near].ravel(), truth.colors[near].ravel())[0, 1] > 0.8
    assert (road.gaussians.labels.numpy() == truth.labels)[near].mean() > 0.85


@pytest.mark.parametrize("name", OPEN_AS)
def test_each_format(name, original, short_street, tmp_path):
    log = OPEN_AS[name](original, tmp_path, short_street)
    assert log.format == name
    assert len(log.frames) == 4
    road = reconstruct(log)
    assert_is_the_street(road, log, original, short_street)
    assert not road.warnings


@pytest.mark.parametrize("name", FIRST_IDS)
def test_each_format_gives_unique_ids(name, original, short_street, tmp_path):
    assert len(FIRST_IDS) == len(READERS), "a new format belongs in this test"
    log = original if name == "folder" else OPEN_AS[name](original, tmp_path, short_street)
    ids = [record.id for frame in log.frames for record in (*frame.views, *frame.sweeps)]
    per_frame = len(FIRST_IDS[name])
    assert ids[:per_frame] == FIRST_IDS[name]
    assert len(set(ids)) == len(ids) == 4 * per_frame


def keep_front_camera(folder, **changed_fields):
    rig = json.loads((folder / "rig.json").read_text())
    rig["cameras"] = {"front": rig["cameras"]["front"] | changed_fields}
    (folder / "rig.json").write_text(json.dumps(rig))


def distort_front_pictures(folder, camera, model, distortion):
    """And their labels."""
    u, v = np.meshgrid(np.arange(camera.width), np.arange(camera.height))
    pixels = np.stack([u, v], 2).reshape(-1, 1, 2).astype(float)
    lens = cv2.fisheye if model == "fisheye" else cv2
    sources = lens.undistortPoints(pixels, camera.intrinsics, np.array(distortion), P=camera.intrinsics)
    sources = sources.reshape(camera.height, camera.width, 2).astype(np.float32)
    for path in folder.glob("*/front/*"):
        interpolation = cv2.INTER_NEAREST if path.suffix == ".png" else cv2.INTER_CUBIC
        distorted = cv2.remap(np.asarray(Image.open(path)), sources, None, interpolation)
        Image.fromarray(distorted).save(path, quality=95)


@pytest.mark.parametrize(
    ("model", "distortion"), [("pinhole", [-0.3, 0.1, 0.002, -0.001, 0]), ("fisheye", [0.05, -0.01, 0, 0])]
)
def test_a_distorting_lens(model, distortion, own_log, original, short_street):
    distort_front_pictures(own_log, original.views[0].pinhole(), model, distortion)
    keep_front_camera(own_log, model=model, distortion=distortion)
    log = open_log(own_log)
    assert_is_the_street(reconstruct(log), log, original, short_street)


def true_depth_mm(street, camera):
    """[H,W] uint16, with 0 beyond 60 m."""
    rays = np.moveaxis(camera.rays(np.arange(camera.width), np.arange(camera.height)[:, None]), -1, 0)
    lengths = np.linalg.norm(rays, axis=0)
    depth_m = street.hit(camera.eye, (rays / lengths).astype(np.float32)).distance / lengths
    return np.where(depth_m < 60, 1000 * depth_m, 0).astype(np.uint16)


def test_depth_maps_and_an_ego_mask_in_place_of_lidar(own_log, original, short_street):
    keep_front_camera(own_log)
    shutil.rmtree(own_log / "lidar")
    (own_log / "depth/front").mkdir(parents=True)
    for view in original.views:
        if view.camera == "front":
            depth_map = Image.fromarray(true_depth_mm(short_street, view.pinhole()))
            depth_map.save(own_log / f"depth/front/{view.loader.file.stem}.png")
    log = open_log(own_log)
    whole = reconstruct(log)
    assert_is_the_street(whole, log, original, short_street)
    assert not any("assumed" in warning for warning in whole.warnings)

    right_half = np.tile(np.arange(480) > 240, (270, 1))
    (own_log / "masks").mkdir()
    Image.fromarray(right_half).save(own_log / "masks/front.png")
    masked = reconstruct(open_log(own_log))
    assert 0.3 < len(masked.gaussians) / len(whole.gaussians) < 0.7
