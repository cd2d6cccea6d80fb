"""Rendering with gradients: gsplat on CUDA, and on the CPU gsplat's torch projection with our own compositor."""

from typing import Any

import numpy as np
import torch

from roadvggt.core.camera import Camera
from roadvggt.core.gaussians import Gaussians
from roadvggt.render import cpu, cuda
from roadvggt.runtime.threads import Threads


class _Composite(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, splats: torch.Tensor, camera: Camera, threads: Threads) -> torch.Tensor:
        context.splats, context.camera = splats.detach().numpy(), camera
        context.threads = threads
        context.image = cpu.composite(context.splats, camera, threads)[0]
        return torch.tensor(context.image)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        upstream, image = np.array(gradient.numpy(), order="C"), context.image
        upstream[..., 4] = (upstream[..., :4] * image[..., :4]).sum(2) - upstream[..., 4] * (1 - image[..., 4])
        return torch.from_numpy(cpu.composite(context.splats, context.camera, context.threads, upstream)[1]), None, None


def project(g: Gaussians, camera: Camera) -> tuple[torch.Tensor, ...]:
    """gsplat's radii, centres, depths, conics and antialiasing factors."""
    from gsplat.cuda._torch_impl import _fully_fused_projection, _quat_scale_to_covar_preci

    covariances, _ = _quat_scale_to_covar_preci(g.quats, g.scales_3d, compute_preci=False)
    view, intrinsics = (
        g.means.new_tensor(matrix)[None] for matrix in (camera.camera_from_world, camera.corner_intrinsics)
    )
    projected = _fully_fused_projection(
        g.means, covariances, view, intrinsics, camera.width, camera.height, calc_compensations=True
    )
    return tuple(part[0] for part in projected)


def render(g: Gaussians, camera: Camera, threads: Threads) -> torch.Tensor:
    """[H,W,5] as `cpu.rasterize` gives it."""
    if g.means.is_cuda:
        return cuda.render(g, camera)
    radii, centres, depths, conics, factors = project(g, camera)
    opacities = g.opacities * factors
    rows = (centres[:, 1:].detach() + radii[:, 1:] * torch.tensor([-1, 1]) + 0.5).clamp(0, camera.height)
    splats = torch.cat([centres, conics, opacities[:, None], g.colors, depths[:, None], rows], 1)
    order = depths.argsort(stable=True)
    return _Composite.apply(splats[order[((radii > 0).all(1) & (opacities > 1 / 255))[order]]], camera, threads)
