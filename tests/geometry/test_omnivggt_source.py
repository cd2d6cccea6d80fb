"""The OmniVGGT backbone as a source of ground, mostly with an oracle in the network's place."""

import shutil
from dataclasses import replace

import huggingface_hub
import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

from roadvggt import RoadError, open_log, reconstruct
from roadvggt.core.camera import Camera, shift_intrinsics
from roadvggt.core.columns import COVER
from roadvggt.core.poses import rigid
from roadvggt.geometry.sources import omnivggt
from roadvggt.networks.omnivggt import Output

SKY_DEPTH_M = 99


class Oracle:
    """Gives the street's true depths and poses, in a world moved by a random similarity."""

    def __init__(self, street, max_pictures=np.inf):
        self.street = street
        self.max_pictures = max_pictures
        self.rng = np.random.default_rng(0)
        self.measured_depths = []
        """What each call was given."""

    def __call__(self, images, cameras_from_world, intrinsics, measured_depth):
        count, _, height, width = images.shape
        if count > self.max_pictures:
            raise torch.OutOfMemoryError
        self.measured_depths.append(measured_depth)
        scale = self.rng.uniform(0.02, 30)
        turn = Rotation.random(random_state=self.rng)
        shift = self.rng.normal(size=3)

        depths = []
        encodings = []
        for pose, camera_intrinsics in zip(cameras_from_world.numpy(), intrinsics.numpy(), strict=True):
            world_from_camera = np.linalg.inv(rigid(pose[:, :3], pose[:, 3]))
            camera = Camera(world_from_camera, camera_intrinsics, width, height)
            depths.append(scale * self.true_depth(camera))
            rotation = Rotation.from_matrix(pose[:, :3]) * turn.inv()
            translation = -rotation.apply(scale * turn.apply(camera.eye) + shift)
            fields_of_view = (1, 1)
            encodings.append([*translation, *rotation.as_quat(), *fields_of_view])
        depths = torch.tensor(np.array(depths))
        return Output(
            depth=depths,
            depth_confidence=depths,
            pose_encoding=torch.tensor(encodings),
            features=torch.zeros(count, 2, 2, 8),
        )

    def true_depth(self, camera):
        v, u = np.indices((camera.height, camera.width))
        rays = np.moveaxis(camera.rays(u, v), -1, 0)
        lengths = np.linalg.norm(rays, axis=0)
        distances = self.street.hit(camera.eye, (rays / lengths).astype(np.float32))[0]
        return np.minimum(distances / lengths, SKY_DEPTH_M)


def front_only(log):
    return replace(log, frames=[replace(frame, views=frame.views[:1], sweeps=()) for frame in log.frames])


def parked(log):
    frame = front_only(log).frames[1]
    return replace(log, frames=[replace(frame, time_s=time_s) for time_s in (0.0, 0.5, 1.0)])


LOGS = {"with LiDAR": lambda log: log, "one camera": front_only, "parked": parked}


@pytest.mark.parametrize("name", LOGS)
def test_the_true_road_comes_back_from_any_similarity(name, own_log, short_street, small_checkpoint, monkeypatch):
    oracle = Oracle(short_street)
    monkeypatch.setattr(omnivggt, "load_omnivggt", lambda *_: oracle)
    road = reconstruct(LOGS[name](open_log(own_log)), preset="paper", backbone_weights=small_checkpoint)
    gaussians = road.gaussians
    points = gaussians.means.double().numpy()
    heights, labels, _ = short_street.truth(points)
    # A parked car's scale rests on the ground being level with its wheels, which the kerbs are not.
    assert np.median(np.abs(points[:, 2] - heights)) < (0.06 if name == "parked" else 0.015)
    assert (gaussians.labels.numpy() == labels).mean() > 0.8
    normals = Rotation.from_quat(np.roll(gaussians.quats.numpy(), -1, 1)).apply([0, 0, 1])
    np.testing.assert_allclose(np.median(normals, 0), short_street.pose(0, 0)[:3, 2], atol=0.015)
    assert gaussians.scales.median() == pytest.approx(COVER * 0.05, rel=0.25)
    assert bool(oracle.measured_depths[0].any()) == (name == "with LiDAR")
    assert not road.warnings


def test_a_chunk_that_does_not_fit_is_shrunk(own_log, short_street, small_checkpoint, monkeypatch):
    oracle = Oracle(short_street, max_pictures=3)
    monkeypatch.setattr(omnivggt, "load_omnivggt", lambda *_: oracle)
    road = reconstruct(open_log(own_log), backbone="omnivggt", backbone_weights=small_checkpoint)
    assert road.counts["pictures"] == 8
    assert [len(depths) for depths in oracle.measured_depths] == [2, 2, 2, 2]


def cut_off_left_and_top(view):
    """Crops the view's files too."""
    left, top, right, bottom = box = (90, 40, 480, 270)
    for path in (view.loader.file, view.labels):
        Image.open(path).crop(box).save(path)
    return replace(view, size=(right - left, bottom - top), intrinsics=shift_intrinsics(view.intrinsics, -left, -top))


def test_cameras_of_other_sizes_and_centres_share_a_chunk(own_log, short_street, small_checkpoint, monkeypatch):
    log = open_log(own_log)
    frames = [replace(frame, views=(cut_off_left_and_top(frame.views[1]), frame.views[0])) for frame in log.frames]
    monkeypatch.setattr(omnivggt, "load_omnivggt", lambda *_: Oracle(short_street))
    road = reconstruct(replace(log, frames=frames), preset="paper", backbone_weights=small_checkpoint)
    _, labels, _ = short_street.truth(road.gaussians.means.double().numpy())
    assert road.counts["pictures"] == 8
    assert (road.gaussians.labels.numpy() == labels).mean() > 0.85


def test_the_network_itself_runs_a_drive_once(own_log, small_checkpoint, monkeypatch):
    shutil.rmtree(own_log / "lidar")
    first = reconstruct(open_log(own_log), backbone="omnivggt", backbone_weights=small_checkpoint)
    assert first.survey.models["backbone"] == "omnivggt"
    monkeypatch.setattr(omnivggt, "load_omnivggt", lambda *_: pytest.fail("its depths are in the cache"))
    other_settings = reconstruct(open_log(own_log), preset="paper", backbone_weights=small_checkpoint)
    assert other_settings.counts["pictures"] == first.counts["pictures"] == 8
    again = reconstruct(open_log(own_log), backbone="omnivggt", backbone_weights=small_checkpoint)
    assert torch.equal(again.gaussians.means, first.gaussians.means)


def test_weights_that_cannot_be_had_are_named(short_log, monkeypatch):
    def offline(*_):
        raise OSError("no network")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    with pytest.raises(RoadError, match=r"OmniVGGT\.safetensors of Livioni/OmniVGGT.*--backbone-weights"):
        reconstruct(open_log(short_log), backbone="omnivggt")
