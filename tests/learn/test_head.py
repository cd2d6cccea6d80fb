import csv
import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy.ndimage import gaussian_filter

from roadvggt import CancelledError, open_log, reconstruct
from roadvggt.cli.main import main
from roadvggt.core.settings import PredictionSettings
from roadvggt.evaluate.image_metrics import psnr, ssim
from roadvggt.learn import head
from roadvggt.learn.jobs import HeadTraining
from roadvggt.networks.hub import save_tensors
from roadvggt.predict.head import GaussianHead
from roadvggt.runtime.context import default_runtime

SMALL = {"epochs": 1, "views": 2, "crop": (128, 48), "learning_rate": 2e-3, "warmup_steps": 2}


def curve(folder):
    (path,) = folder.glob("curve-*.csv")
    return list(csv.DictReader(path.read_text().splitlines()))


def test_an_untrained_head_changes_nothing(short_log, tmp_path):
    save_tensors(GaussianHead(4 * 384), tmp_path / "zero.safetensors")
    log = open_log(short_log)
    ours, bare = (
        reconstruct(log, frames=":2", **given).gaussians
        for given in ({"head_weights": tmp_path / "zero.safetensors"}, {"head": False})
    )
    assert len(ours) == len(bare)
    assert torch.allclose(ours.colors, bare.colors, atol=0.005)
    assert torch.allclose(ours.scales, bare.scales, atol=5e-4)


def test_training_resumes_to_the_same_weights_and_they_change_the_map(short_log, short_road, tmp_path, monkeypatch):
    """On a machine with a GPU this trains there, through gsplat."""

    def stop(stage, done, _):
        if (stage, done) == ("Training", 5):
            raise CancelledError

    monkeypatch.setattr(head, "_CHECKPOINT_STEPS", 4)
    straight, stopped = (HeadTraining((short_log,), tmp_path / name, instances=8, **SMALL) for name in "ab")
    expected = load_file(head.train_head(straight, default_runtime()))
    with pytest.raises(CancelledError):
        head.train_head(stopped, default_runtime(stop))
    weights = head.train_head(stopped, default_runtime())
    # The mean, because Adam turns rounding in a gradient near zero into a whole step for a few weights.
    gaps = torch.cat([(tensor - expected[name]).flatten() for name, tensor in load_file(weights).items()])
    assert gaps.abs().mean() < 1e-4
    assert [row["step"] for row in curve(stopped.out)] == list("12345678")
    assert float(curve(stopped.out)[0]["l1"]) > 0
    trained = reconstruct(open_log(short_log), head_weights=weights).gaussians
    assert (trained.scales.mean() - short_road.gaussians.scales.mean()).abs() > 1e-6


def test_two_processes_share_the_instances(short_log, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = [
        "--log",
        short_log,
        "--out",
        tmp_path,
        "--epochs",
        "1",
        "--instances",
        "6",
        "--views",
        "2",
        "--crop",
        "128",
        "48",
    ]
    group = {
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "GLOO_SOCKET_IFNAME": "lo",
    }
    environment = os.environ | group | {"ACCELERATE_USE_CPU": "true", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "roadvggt", "train", *flags]
    processes = [subprocess.Popen(command, env=environment | {"RANK": rank, "LOCAL_RANK": rank}) for rank in "01"]
    try:
        assert [process.wait(180) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    assert len(curve(tmp_path)) == 3
    assert load_file(tmp_path / "head.safetensors")["dpt.scratch.output_conv2.2.weight"].any()


def test_the_same_head_trains_on_omnivggt_with_3d_gaussians(short_log, small_checkpoint, tmp_path):
    settings = {"backbone": "omnivggt", "backbone_weights": small_checkpoint, "gaussians": "3d"}
    job = HeadTraining((short_log,), tmp_path, instances=2, prediction=PredictionSettings(**settings), **SMALL)
    assert (
        reconstruct(
            open_log(short_log), head_weights=head.train_head(job, default_runtime()), **settings
        ).gaussians.scales.shape[1]
        == 3
    )


def test_the_defaults_are_the_papers():
    job = HeadTraining((), None)
    assert (job.learning_rate, job.weight_decay, job.lpips_weight, job.views, job.epochs, job.instances) == (
        4e-5,
        0.01,
        0.05,
        16,
        8,
        20_000,
    )
    assert [job.rate(step, 1100) for step in (49, 99, 600, 1100)] == pytest.approx([0.5, 1, 0.5, 0])


def test_figures_count_only_valid_pixels():
    a, b = np.random.default_rng(0).random((2, 40, 40, 3))
    b = (a + b) / 2
    mean_a, mean_b, aa, bb, ab = (
        gaussian_filter(x, (1.5, 1.5, 0), radius=(5, 5, 0)) for x in (a, b, a * a, b * b, a * b)
    )
    usual = (
        (2 * mean_a * mean_b + 1e-4)
        * (2 * (ab - mean_a * mean_b) + 9e-4)
        / (mean_a**2 + mean_b**2 + 1e-4)
        / (aa + bb - mean_a**2 - mean_b**2 + 9e-4)
    )
    a, b, valid = torch.tensor(a), torch.tensor(b), torch.ones(40, 40, dtype=torch.bool)
    assert ssim(a, b, valid) == pytest.approx(usual.mean(), abs=0.01)
    valid[:, 20:] = False
    spoiled = torch.where(valid[..., None], a + 0.01, 0)
    assert psnr(a, spoiled, valid) == pytest.approx(40)
    assert ssim(a, spoiled, valid) > 0.999


def test_eval_gives_the_papers_ablation(short_log, tmp_path, capsys):
    main(["eval", "--log", str(short_log), "--out", str(tmp_path), "--ablation"])
    rows = json.loads((tmp_path / "eval.json").read_text())
    assert list(rows) == ["dense", "0.02 m", "0.05 m", "0.10 m", "0.20 m", "no junction", "no class, no junction", "3D"]
    assert len(list(tmp_path.glob("*.png"))) == len(rows)
    fine, coarse = rows["0.05 m"], rows["0.20 m"]
    assert fine["psnr"] > coarse["psnr"] > 20
    assert fine["lpips"] < coarse["lpips"]
    assert fine["miou"] > coarse["miou"]
    assert fine["z_rmse_cm"] < 3
    assert rows["dense"]["storage_mb"] > fine["storage_mb"] > coarse["storage_mb"]
    assert rows["3D"]["psnr"] != fine["psnr"]
    assert f"| 0.05 m | {fine['psnr']:.2f} |" in capsys.readouterr().out
