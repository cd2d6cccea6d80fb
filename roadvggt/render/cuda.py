"""Rasterising with gsplat."""

import numpy as np
import torch

from roadvggt.core.camera import Camera
from roadvggt.core.gaussians import Gaussians


def render(g: Gaussians, camera: Camera) -> torch.Tensor:
    """As `cpu.rasterize`, with gradients, for Gaussians on the GPU. The first call compiles gsplat."""
    from gsplat import rasterization

    view, intrinsics = (
        g.means.new_tensor(matrix)[None] for matrix in (camera.camera_from_world, camera.corner_intrinsics)
    )
    splats = g.means, g.quats, g.scales_3d, g.opacities, g.colors
    colors, alphas, _ = rasterization(
        *splats,
        view,
        intrinsics,
        camera.width,
        camera.height,
        packed=False,
        render_mode="RGB+D",
        rasterize_mode="antialiased",
    )
    return torch.cat([colors, alphas], 3)[0]


@torch.no_grad()
def rasterize(gaussians: Gaussians, camera: Camera) -> np.ndarray:
    if not len(gaussians):
        return np.zeros((camera.height, camera.width, 5), np.float32)
    return render(gaussians.to("cuda"), camera).cpu().numpy()
