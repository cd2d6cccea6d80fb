from functools import partial

import numpy as np
import pytest
import torch
from support import needs_cuda, random_gaussians

from roadvggt import Gaussians
from roadvggt.maps.viewpoints import Viewpoint
from roadvggt.render import backend, cpu, cuda, differentiable
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.threads import Threads

THREADS = Threads(2)
CAMERAS = {
    "outside": Viewpoint(np.array([-2.5, 0.4, 1.5]), np.zeros(3)).camera(96, 70),
    "among them": Viewpoint(np.array([0.1, 0.2, 0.0]), np.array([1, 1, 0.2])).camera(61, 80),
}


def oracle(g, camera):
    """gsplat's own projection, and every splat blended at every pixel."""
    g = Gaussians(**{name: tensor.double() for name, tensor in vars(g).items()})
    radii, centres, depths, conics, factors = differentiable.project(g, camera)
    y, x = torch.meshgrid(torch.arange(camera.height) + 0.5, torch.arange(camera.width) + 0.5, indexing="ij")
    image, clear, done = torch.zeros(*x.shape, 4), torch.ones_like(x), torch.zeros_like(x, dtype=torch.bool)
    for i in (i for i in depths.argsort() if radii[i].min() > 0):
        dx, dy, (a, b, c) = x - centres[i, 0], y - centres[i, 1], conics[i]
        alpha = g.opacities[i] * factors[i] * torch.exp(-0.5 * (a * dx * dx + c * dy * dy) - b * dx * dy)
        alpha = alpha.clamp_max(0.999) * (alpha >= 1 / 255)
        done = done | (clear * (1 - alpha) <= 1e-4)
        weight = alpha * clear * ~done
        image, clear = image + weight[..., None] * torch.cat([g.colors[i], depths[i, None]]), clear - weight
    return torch.cat([image, 1 - clear[..., None]], 2)


def psnr(a, b):
    return -10 * np.log10(np.mean((a - b) ** 2))


@pytest.mark.parametrize("camera", CAMERAS.values(), ids=CAMERAS)
@pytest.mark.parametrize("given", [{}, {"opacities": torch.ones(1500)}, {"scales": torch.full((1500, 3), 0.05)}])
def test_cpu_matches_gsplats_projection_and_blending(camera, given):
    gaussians = random_gaussians(1500, **given)
    expected = oracle(gaussians, camera).numpy()
    assert expected[..., 4].mean() > 0.3
    assert psnr(cpu.rasterize(gaussians, camera, THREADS), expected) > 70


def test_the_cpus_backward_pass_matches_autograd():
    g, weights = random_gaussians(300, spread=0.4), torch.randn(70, 96, 5, generator=torch.Generator().manual_seed(0))
    leaves = [tensor.requires_grad_() for tensor in (g.means, g.colors, g.opacities, g.scales, g.quats)]
    ours, theirs = (
        torch.autograd.grad((draw(g, CAMERAS["outside"]) * weights).sum(), leaves)
        for draw in (partial(differentiable.render, threads=THREADS), oracle)
    )
    for found, expected in zip(ours, theirs, strict=True):
        assert (found - expected).norm() < 1e-3 * expected.norm()


def test_no_gaussians_give_an_empty_picture():
    assert not cpu.rasterize(random_gaussians(0), CAMERAS["outside"], THREADS).any()


@needs_cuda
@pytest.mark.parametrize("camera", CAMERAS.values(), ids=CAMERAS)
def test_gsplat_on_cuda_matches_the_cpu(camera):
    gaussians = random_gaussians(1500)
    assert psnr(cuda.rasterize(gaussians, camera), cpu.rasterize(gaussians, camera, THREADS)) > 40


def test_a_gsplat_that_cannot_build_costs_one_line(monkeypatch, capsys):
    def broken(*_):
        raise RuntimeError("nvcc not found\nand pages of compiler output")

    monkeypatch.setattr(cuda, "rasterize", broken)
    rasterizer = backend.Rasterizer(Runtime(device=torch.device("cuda")))
    rasterizer.probe.join()
    assert capsys.readouterr().err == "gsplat could not be built or run (nvcc not found); rendering on the CPU.\n"
    assert rasterizer.device.type == "cpu"
    assert rasterizer(random_gaussians(50), CAMERAS["outside"]).any()
