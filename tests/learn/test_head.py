import csv
import os
import socket
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

from roadvggt import CancelledError, open_log, reconstruct
from roadvggt.core.settings import PredictionSettings
from roadvggt.learn import head
from roadvggt.learn.jobs import HeadTraining
from roadvggt.networks.hub import save_tensors
from roadvggt.predict.head import GaussianHead
from roadvggt.runtime.context import default_runtime
from roadvggt.segment.encoder import FEATURE_CHANNELS

SMALL = {"epochs": 1, "views": 2, "crop": (128, 48), "learning_rate": 2e-3, "warmup_steps": 2}
LAST_LAYER = "dpt.scratch.output_conv2.2"


def read_curve(folder):
    (path,) = folder.glob("curve-*.csv")
    return list(csv.DictReader(path.read_text().splitlines()))


def test_an_untrained_head_changes_nothing(short_log, tmp_path):
    save_tensors(GaussianHead(FEATURE_CHANNELS), tmp_path / "zero.safetensors")
    log = open_log(short_log)
    ours = reconstruct(log, frames=":2", head_weights=tmp_path / "zero.safetensors").gaussians
    bare = reconstruct(log, frames=":2", without=("sharpen",)).gaussians
    assert len(ours) == len(bare)
    assert torch.allclose(ours.colors, bare.colors, atol=0.005)
    assert torch.allclose(ours.scales, bare.scales, atol=5e-4)


def test_one_step_moves_the_head_by_its_learning_rate_and_the_map_with_it(short_log, short_road, tmp_path):
    """Adam's first step moves each weight by the learning rate, whatever the size of its gradient."""
    learning_rate = 0.5
    settings = SMALL | {"learning_rate": learning_rate, "warmup_steps": 1}
    job = HeadTraining((short_log,), tmp_path, instances=1, **settings)
    trained = GaussianHead.load(head.train_head(job, default_runtime()), FEATURE_CHANNELS)
    last_layer = trained.get_submodule(LAST_LAYER).requires_grad_(False)
    color_biases = last_layer.bias[:3]
    assert color_biases.abs().tolist() == pytest.approx([learning_rate] * 3, rel=0.01)

    # With these biases alone, the head changes each colour by a known gain, of about 5%.
    last_layer.weight.zero_()
    last_layer.bias[3:] = 0
    save_tensors(trained, tmp_path / "biases.safetensors")
    colors = reconstruct(open_log(short_log), head_weights=tmp_path / "biases.safetensors").gaussians.colors
    gains = colors.mean(0) / short_road.gaussians.colors.mean(0)
    assert torch.allclose(gains, torch.exp(0.1 * color_biases.tanh()), atol=0.003)


def test_training_resumes_to_the_same_weights(short_log, tmp_path, monkeypatch):
    """On a machine with a GPU this trains there, through gsplat."""

    def stop_after_step_5(stage, done, _):
        if (stage, done) == ("Training", 5):
            raise CancelledError

    monkeypatch.setattr(head, "_CHECKPOINT_STEPS", 4)
    unbroken = HeadTraining((short_log,), tmp_path / "unbroken", instances=8, **SMALL)
    stopped = HeadTraining((short_log,), tmp_path / "stopped", instances=8, **SMALL)
    expected = load_file(head.train_head(unbroken, default_runtime()))
    with pytest.raises(CancelledError):
        head.train_head(stopped, default_runtime(stop_after_step_5))
    resumed = load_file(head.train_head(stopped, default_runtime()))

    # The mean, because Adam turns rounding in a gradient near zero into a whole step for a few weights.
    gaps = torch.cat([(tensor - expected[name]).flatten() for name, tensor in resumed.items()])
    assert gaps.abs().mean() < 1e-4
    curve = read_curve(stopped.out)
    assert [row["step"] for row in curve] == list("12345678")
    assert [float(row["learning_rate"]) for row in curve[:6]] == pytest.approx(
        [1e-3, 2e-3, 2e-3, 1.866e-3, 1.5e-3, 1e-3], rel=1e-3
    )
    # The untrained head is the bare prior.
    assert float(curve[0]["l1"]) == pytest.approx(float(curve[0]["l1_of_prior"]), rel=0.1)
    assert float(curve[0]["l1"]) > 0


def test_two_processes_share_the_instances(short_log, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = os.environ | {
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "GLOO_SOCKET_IFNAME": "lo",
        "ACCELERATE_USE_CPU": "true",
        "OMP_NUM_THREADS": "1",
    }
    command = [sys.executable, "-m", "roadvggt", "train", "--log", short_log, "--out", tmp_path]
    command += ["--epochs", "1", "--instances", "6", "--views", "2", "--crop", "128", "48"]
    processes = [subprocess.Popen(command, env=environment | {"RANK": rank, "LOCAL_RANK": rank}) for rank in "01"]
    try:
        assert [process.wait(180) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    assert len(read_curve(tmp_path)) == 3
    assert load_file(tmp_path / "head.safetensors")[f"{LAST_LAYER}.weight"].any()


def test_the_same_head_trains_on_omnivggt_with_3d_gaussians(short_log, small_checkpoint, tmp_path):
    settings = {"backbone": "omnivggt", "backbone_weights": small_checkpoint, "gaussians": "3d"}
    job = HeadTraining((short_log,), tmp_path, instances=2, prediction=PredictionSettings(**settings), **SMALL)
    weights = head.train_head(job, default_runtime())
    road = reconstruct(open_log(short_log), head_weights=weights, **settings)
    assert road.gaussians.scales.shape[1] == 3


def test_the_defaults_are_the_papers():
    job = HeadTraining((), None)
    assert (job.learning_rate, job.weight_decay) == (4e-5, 0.01)
    assert (job.epochs, job.instances, job.views) == (8, 20_000, 16)
    assert [job.lpips_weight_at(step) for step in (0, 50, 100, 600)] == pytest.approx([0, 0.025, 0.05, 0.05])
    assert [job.learning_rate_share(step, 1100) for step in (49, 99, 600, 1100)] == pytest.approx([0.5, 1, 0.5, 0])
