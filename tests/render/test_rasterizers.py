"""The rasterisers against a slow, obvious twin."""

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


def oracle(gaussians, camera):
    """gsplat's own projection, and every splat blended at every pixel."""
    gaussians = Gaussians(**{name: tensor.double() for name, tensor in vars(gaussians).items()})
    splats = differentiable.project(gaussians, camera)
    v, u = torch.meshgrid(torch.arange(camera.height) + 0.5, torch.arange(camera.width) + 0.5, indexing="ij")
    image = torch.zeros(*u.shape, 4)
    transmittance = torch.ones_like(u)
    is_finished = torch.zeros_like(u, dtype=torch.bool)
    for i in splats.depths.argsort():
        if splats.radii[i].min() <= 0:
            continue
        du, dv = u - splats.centres[i, 0], v - splats.centres[i, 1]
        uu, uv, vv = splats.conics[i]
        falloff = torch.exp(-0.5 * (uu * du * du + vv * dv * dv) - uv * du * dv)
        alpha = gaussians.opacities[i] * splats.compensations[i] * falloff
        alpha = alpha.clamp_max(0.999) * (alpha >= 1 / 255)
        is_finished = is_finished | (transmittance * (1 - alpha) <= 1e-4)
        weight = alpha * transmittance * ~is_finished
        image = image + weight[..., None] * torch.cat([gaussians.colors[i], splats.depths[i, None]])
        transmittance = transmittance - weight
    return torch.cat([image, 1 - transmittance[..., None]], 2)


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
    gaussians = random_gaussians(300, spread=0.4)
    camera = CAMERAS["outside"]
    weights = torch.randn(camera.height, camera.width, 5, generator=torch.Generator().manual_seed(0))
    leaves = [gaussians.means, gaussians.colors, gaussians.opacities, gaussians.scales, gaussians.quats]
    for leaf in leaves:
        leaf.requires_grad_()
    ours = torch.autograd.grad((differentiable.render(gaussians, camera, THREADS) * weights).sum(), leaves)
    theirs = torch.autograd.grad((oracle(gaussians, camera) * weights).sum(), leaves)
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
    gaussians = random_gaussians(50)
    camera = CAMERAS["outside"]
    assert psnr(rasterizer(gaussians, camera), oracle(gaussians, camera).numpy()) > 70
