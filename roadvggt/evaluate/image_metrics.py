"""Image metrics: how alike a render and a photo are, over the pixels that count.

Pictures are [H,W,3] tensors in 0..1, and `valid` is an [H,W] mask of the pixels that count.
"""

import warnings

import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

from roadvggt.networks.hub import fetch

_VGG_REPOSITORY = "timm/vgg16.tv_in1k"
_GAIN_RIDGE = 1e-6
"""It keeps the fit of a gain solvable where a channel is black, or the pixels lie on a line."""
_DECIBELS_PER_DECADE = 10

# SSIM's usual window and stabilisers, so that figures compare with published ones.
_SSIM_RADIUS_PX = 5
_SSIM_SIGMA_PX = 1.5
_SSIM_C1 = 0.01**2
_SSIM_C2 = 0.03**2


def _quadratic_basis(height: int, width: int, device: torch.device) -> torch.Tensor:
    """[height,width,6] the monomials of each pixel's place, which runs from -1 to 1."""
    down = torch.linspace(-1, 1, height, device=device)
    across = torch.linspace(-1, 1, width, device=device)
    y, x = torch.meshgrid(down, across, indexing="ij")
    return torch.stack([torch.ones_like(x), x, y, x * x, x * y, y * y], 2)


def match_exposure(render: torch.Tensor, photo: torch.Tensor, valid: torch.Tensor) -> torch.Tensor:
    """[H,W,3] the render under the photo's exposure and vignetting: a quadratic gain per channel.

    No gradient flows through the fit of the gain.
    """
    height, width = valid.shape
    basis = _quadratic_basis(height, width, valid.device)
    design = (basis[valid] * render[valid].detach().T[..., None]).double()  # [3,N,6]
    wanted = photo[valid].T[..., None].double()  # [3,N,1]
    normal_matrix = design.mT @ design + _GAIN_RIDGE * torch.eye(basis.shape[2], device=valid.device)
    coefficients = torch.linalg.solve(normal_matrix, design.mT @ wanted)[..., 0]  # [3,6]
    return render * (basis @ coefficients.T.float())


def psnr(render: torch.Tensor, photo: torch.Tensor, valid: torch.Tensor) -> float:
    """The peak signal-to-noise ratio of two [H,W,3] pictures, in decibels."""
    mean_square_error = (render - photo)[valid].square().mean()
    return float(-_DECIBELS_PER_DECADE * mean_square_error.log10())


def _window_sums(image: torch.Tensor, valid: torch.Tensor) -> torch.Tensor:
    """[C,N] Gaussian-weighted sums of [H,W,C] about each of the N valid pixels, over valid pixels only."""
    offsets = torch.arange(-_SSIM_RADIUS_PX, _SSIM_RADIUS_PX + 1, dtype=torch.float32, device=image.device)
    kernel = torch.exp(-(offsets**2) / (2 * _SSIM_SIGMA_PX**2)).double()
    planes = (image * valid[..., None]).permute(2, 0, 1)[:, None].double()
    planes = functional.conv2d(planes, kernel.view(1, 1, 1, -1), padding="same")
    planes = functional.conv2d(planes, kernel.view(1, 1, -1, 1), padding="same")
    return planes[:, 0, valid]


def ssim(render: torch.Tensor, photo: torch.Tensor, valid: torch.Tensor) -> float:
    """The structural similarity of two [H,W,3] pictures. Pixels that do not count are left out of every window."""
    weights = _window_sums(torch.ones_like(render[..., :1]), valid)

    def local_mean(image: torch.Tensor) -> torch.Tensor:
        """[3,N] of [H,W,3]."""
        return _window_sums(image, valid) / weights

    render_mean = local_mean(render)
    photo_mean = local_mean(photo)
    squared_means = render_mean**2 + photo_mean**2
    product_of_means = render_mean * photo_mean
    variances = local_mean(render * render + photo * photo) - squared_means
    covariance = local_mean(render * photo) - product_of_means
    numerator = (2 * product_of_means + _SSIM_C1) * (2 * covariance + _SSIM_C2)
    denominator = (squared_means + _SSIM_C1) * (variances + _SSIM_C2)
    return float((numerator / denominator).mean())


class Lpips(nn.Module):
    """The LPIPS perceptual distance, on VGG-16."""

    def __init__(self) -> None:
        import lpips  # slow to import, and the viewer uses this module without it

        super().__init__()
        with warnings.catch_warnings(action="ignore"):  # of its old way to call torchvision
            self.metric = lpips.LPIPS(net="vgg", pnet_rand=True, spatial=True, verbose=False)
        # It would download VGG as a pickle, so it starts with random weights and is given the same as safetensors.
        published = load_file(fetch(_VGG_REPOSITORY, "model.safetensors", "LPIPS needs it once (530 MB)."))
        vgg = self.metric.net
        vgg.load_state_dict({name: published["features." + name.split(".", 1)[1]] for name in vgg.state_dict()})
        self.requires_grad_(False).eval()

    def forward(self, render: torch.Tensor, photo: torch.Tensor, valid: torch.Tensor) -> torch.Tensor:
        """The mean distance between two [H,W,3] pictures."""
        # VGG sees far around each pixel, so where pixels do not count the two pictures are made the same.
        filled = torch.where(valid[..., None], render, photo)
        distances = self.metric(filled.permute(2, 0, 1)[None], photo.permute(2, 0, 1)[None], normalize=True)
        return distances[0, 0][valid].mean()
