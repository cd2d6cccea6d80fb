"""Rendering with gradients: gsplat on CUDA, and on the CPU gsplat's torch projection with our own compositor."""

from typing import Any, NamedTuple

import torch

from roadvggt.core.camera import Camera
from roadvggt.core.gaussians import Gaussians
from roadvggt.render import cpu, cuda
from roadvggt.render.kernels import MIN_ALPHA
from roadvggt.runtime.threads import Threads


class Splats(NamedTuple):
    """Gaussians as gsplat projects them into a picture."""

    radii: torch.Tensor
    """[N,2] pixels across and down; 0 for one that misses the picture."""
    centres: torch.Tensor
    """[N,2] pixels from the picture's corner."""
    depths: torch.Tensor
    """[N] metres."""
    conics: torch.Tensor
    """[N,3]: the uu, uv and vv of the inverse covariance."""
    compensations: torch.Tensor
    """[N] factors for the opacities, which make up for the antialiasing blur."""


class _Composite(torch.autograd.Function):
    """The CPU's compositor as a step of autograd."""

    @staticmethod
    def forward(context: Any, splats: torch.Tensor, camera: Camera, threads: Threads) -> torch.Tensor:
        """The [H,W,5] image of [N,12] splats."""
        context.splats = splats.detach().numpy()
        context.camera = camera
        context.threads = threads
        context.image = cpu.composite(context.splats, camera, threads)
        return torch.tensor(context.image)

    @staticmethod
    def backward(context: Any, image_gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        """The [N,12] gradient by the splats."""
        gradient = cpu.composite_backward(
            context.splats, context.image, image_gradient.numpy(), context.camera, context.threads
        )
        return torch.from_numpy(gradient), None, None


def project(gaussians: Gaussians, camera: Camera) -> Splats:
    """Project with gsplat's reference implementation in torch, which needs no CUDA."""
    from gsplat.cuda._torch_impl import _fully_fused_projection, _quat_scale_to_covar_preci

    covariances, _ = _quat_scale_to_covar_preci(gaussians.quats, gaussians.scales_3d, compute_preci=False)
    camera_from_world, intrinsics = cuda.gsplat_camera(camera, like=gaussians.means)
    by_camera = _fully_fused_projection(
        gaussians.means,
        covariances,
        camera_from_world,
        intrinsics,
        camera.width,
        camera.height,
        calc_compensations=True,
    )
    return Splats(*(field[0] for field in by_camera))


def render(gaussians: Gaussians, camera: Camera, threads: Threads) -> torch.Tensor:
    """[H,W,5] as `cpu.rasterize` gives it, with gradients."""
    if gaussians.means.is_cuda:
        return cuda.render(gaussians, camera)
    splats = project(gaussians, camera)
    opacities = gaussians.opacities * splats.compensations
    v = splats.centres[:, 1].detach()
    half_heights = splats.radii[:, 1]
    tops = (v - half_heights + 0.5).clamp(0, camera.height)
    bottoms = (v + half_heights + 0.5).clamp(0, camera.height)
    fields = [splats.centres, splats.conics, opacities, gaussians.colors, splats.depths, tops, bottoms]  # of a `SPLAT`

    is_visible = (splats.radii > 0).all(1) & (opacities > MIN_ALPHA)
    nearest_first = splats.depths.argsort(stable=True)
    drawn = nearest_first[is_visible[nearest_first]]
    return _Composite.apply(torch.column_stack(fields)[drawn], camera, threads)
