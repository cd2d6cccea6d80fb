import shutil
from dataclasses import replace

import huggingface_hub
import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

from roadvggt import RoadError, open_log, reconstruct
from roadvggt.core.columns import COVER
from roadvggt.geometry.sources import omnivggt
from roadvggt.networks.omnivggt import Output


class Oracle:
    """Gives the street's true depths and poses, in a world moved by a random similarity."""

    def __init__(self, street, fits=99):
        self.street, self.fits, self.rng, self.calls = street, fits, np.random.default_rng(0), []

    def __call__(self, images, world_to_camera, intrinsics, depth):
        if len(images) > self.fits:
            raise torch.OutOfMemoryError
        self.calls.append(depth)
        scale, turn, shift = self.rng.uniform(0.02, 30), Rotation.random(random_state=self.rng), self.rng.normal(size=3)
        v, u = np.mgrid[: images.shape[2], : images.shape[3]]
        depths, encodings = [], []
        for view, k in zip(world_to_camera.numpy(), intrinsics.numpy(), strict=True):
            eye, rays = (
                -view[:, :3].T @ view[:, 3],
                np.tensordot(view[:, :3].T @ np.linalg.inv(k), [u, v, 0 * u + 1], 1),
            )
            length = np.linalg.norm(rays, axis=0)
            depths.append(np.minimum(self.street.hit(eye, (rays / length).astype(np.float32))[0] / length, 99) * scale)
            rotation = Rotation.from_matrix(view[:, :3]) * turn.inv()
            encodings.append([*-rotation.apply(scale * turn.apply(eye) + shift), *rotation.as_quat(), 1, 1])
        depths = torch.tensor(np.array(depths))
        return Output(depths, depths, torch.tensor(encodings), torch.zeros(len(images), 2, 2, 8))


def front_only(log):
    return replace(log, frames=[replace(frame, views=frame.views[:1], sweeps=()) for frame in log.frames])


LOGS = {
    "with LiDAR": lambda log: log,
    "one camera": front_only,
    "parked": lambda log: replace(log, frames=[replace(front_only(log).frames[1], time_s=k / 2) for k in range(3)]),
}


@pytest.mark.parametrize("name", LOGS)
def test_the_true_road_comes_back_from_any_similarity(name, own_log, short_street, small_checkpoint, monkeypatch):
    oracle = Oracle(short_street)
    monkeypatch.setattr(omnivggt, "load_omnivggt", lambda *_: oracle)
    road = reconstruct(LOGS[name](open_log(own_log)), preset="paper", backbone_weights=small_checkpoint)
    g, points = road.gaussians, road.gaussians.means.double().numpy()
    heights, labels, _ = short_street.truth(points)
    # A parked car's scale rests on the ground being level with its wheels, which the kerbs are not.
    assert np.median(np.abs(points[:, 2] - heights)) < (0.06 if name == "parked" else 0.015)
    assert (g.labels.numpy() == labels).mean() > 0.8
    normals = Rotation.from_quat(np.roll(g.quats.numpy(), -1, 1)).apply([0, 0, 1])
    np.testing.assert_allclose(np.median(normals, 0), short_street.pose(0, 0)[:3, 2], atol=0.015)
    assert g.scales.median() == pytest.approx(COVER * 0.05, rel=0.25)
    assert bool(oracle.calls[0].any()) == (name == "with LiDAR")
    assert not road.warnings


def test_a_chunk_that_does_not_fit_is_shrunk(own_log, short_street, small_checkpoint, monkeypatch):
    oracle = Oracle(short_street, fits=3)
    monkeypatch.setattr(omnivggt, "load_omnivggt", lambda *_: oracle)
    assert (
        reconstruct(open_log(own_log), backbone="omnivggt", backbone_weights=small_checkpoint).counts["pictures"] == 8
    )
    assert [len(call) for call in oracle.calls] == [2, 2, 2, 2]


def test_cameras_of_other_sizes_and_centres_share_a_chunk(own_log, short_street, small_checkpoint, monkeypatch):
    log = open_log(own_log)
    for view in log.views[1::2]:
        for path in (view.loader.file, view.labels):
            Image.open(path).crop((90, 40, 480, 270)).save(path)
    shift = np.outer([90, 40, 0], [0, 0, 1])
    frames = [replace(f, views=(f.views[1], f.views[0])) for f in log.frames]
    frames = [
        replace(f, views=(replace(f.views[0], size=(390, 230), intrinsics=f.views[0].intrinsics - shift), f.views[1]))
        for f in frames
    ]
    monkeypatch.setattr(omnivggt, "load_omnivggt", lambda *_: Oracle(short_street))
    road = reconstruct(replace(log, frames=frames), preset="paper", backbone_weights=small_checkpoint)
    points = road.gaussians.means.double().numpy()
    assert road.counts["pictures"] == 8
    assert (road.gaussians.labels.numpy() == short_street.truth(points)[1]).mean() > 0.85


def test_the_network_itself_runs_a_drive_once(own_log, small_checkpoint, monkeypatch):
    shutil.rmtree(own_log / "lidar")
    road = reconstruct(open_log(own_log), backbone="omnivggt", backbone_weights=small_checkpoint)
    assert road.survey.models["backbone"] == "omnivggt"
    monkeypatch.setattr(omnivggt, "load_omnivggt", lambda *_: pytest.fail("its depths are in the cache"))
    assert len(reconstruct(open_log(own_log), preset="paper", backbone_weights=small_checkpoint).gaussians) > 0


def test_weights_that_cannot_be_had_are_named(short_log, monkeypatch):
    def offline(*_):
        raise OSError("no network")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    with pytest.raises(RoadError, match=r"OmniVGGT\.safetensors of Livioni/OmniVGGT.*--backbone-weights"):
        reconstruct(open_log(short_log), backbone="omnivggt")
