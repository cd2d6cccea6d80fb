"""Rasterising with gsplat."""

import numpy as np
import torch

from roadvggt.core.camera import Camera
from roadvggt.core.gaussians import Gaussians
from roadvggt.render.channels import CHANNELS


def gsplat_camera(camera: Camera, like: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """gsplat's [1,4,4] view matrices and [1,3,3] intrinsics, with the type and device of a tensor."""
    return like.new_tensor(camera.camera_from_world)[None], like.new_tensor(camera.corner_intrinsics)[None]


def render(gaussians: Gaussians, camera: Camera) -> torch.Tensor:
    """[H,W,5] as `cpu.rasterize`, with gradients, for Gaussians on the GPU. The first call compiles gsplat."""
    from gsplat import rasterization

    camera_from_world, intrinsics = gsplat_camera(camera, like=gaussians.means)
    colors_and_depths, alphas, _ = rasterization(
        means=gaussians.means,
        quats=gaussians.quats,
        scales=gaussians.scales_3d,
        opacities=gaussians.opacities,
        colors=gaussians.colors,
        viewmats=camera_from_world,
        Ks=intrinsics,
        width=camera.width,
        height=camera.height,
        packed=False,
        render_mode="RGB+D",
        rasterize_mode="antialiased",
    )
    return torch.cat([colors_and_depths, alphas], 3)[0]


@torch.no_grad()
def rasterize(gaussians: Gaussians, camera: Camera) -> np.ndarray:
    """[H,W,5] as `cpu.rasterize`, for Gaussians on any device."""
    if not len(gaussians):
        return np.zeros((camera.height, camera.width, CHANNELS), np.float32)
    return render(gaussians.to("cuda"), camera).cpu().numpy()
