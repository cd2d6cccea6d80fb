"""How alike a render and a photo are, over the pixels that count. Pictures are [H,W,3] tensors in 0..1."""

import warnings

import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

from roadvggt.networks.hub import fetch

_TRUNK = "timm/vgg16.tv_in1k"


def match_exposure(render: torch.Tensor, photo: torch.Tensor, valid: torch.Tensor) -> torch.Tensor:
    """The render under the photo's exposure and vignetting: a quadratic gain per channel, without gradients."""
    y, x = torch.meshgrid(*(torch.linspace(-1, 1, n, device=valid.device) for n in valid.shape), indexing="ij")
    basis = torch.stack([torch.ones_like(x), x, y, x * x, x * y, y * y], 2)
    design = (basis[valid] * render[valid].detach().T[..., None]).double()
    normal = design.mT @ design + 1e-6 * torch.eye(6, device=valid.device)
    return render * (
        basis @ torch.linalg.solve(normal, design.mT @ photo[valid].T[..., None].double())[..., 0].T.float()
    )


def psnr(a: torch.Tensor, b: torch.Tensor, valid: torch.Tensor) -> float:
    return float(-10 * (a - b)[valid].square().mean().log10())


def ssim(a: torch.Tensor, b: torch.Tensor, valid: torch.Tensor) -> float:
    """With the usual 11-pixel Gaussian window, from which pixels that do not count are left out."""
    taps = torch.exp(-(torch.arange(-5.0, 6, device=a.device) ** 2) / (2 * 1.5**2))

    def blurred(image: torch.Tensor) -> torch.Tensor:
        planes = (image * valid[..., None]).permute(2, 0, 1)[:, None].double()
        planes = functional.conv2d(planes, taps.double().view(1, 1, 1, -1), padding="same")
        return functional.conv2d(planes, taps.double().view(1, 1, -1, 1), padding="same")[:, 0, valid]

    total = blurred(torch.ones_like(a[..., :1]))
    mean_a, mean_b, squares, product = (blurred(image) / total for image in (a, b, a * a + b * b, a * b))
    powers, both = mean_a**2 + mean_b**2, mean_a * mean_b
    return float(
        (
            (2 * both + 0.01**2)
            * (2 * (product - both) + 0.03**2)
            / ((powers + 0.01**2) * (squares - powers + 0.03**2))
        ).mean()
    )


class Lpips(nn.Module):
    """LPIPS on VGG-16."""

    def __init__(self) -> None:
        import lpips

        super().__init__()
        with warnings.catch_warnings(action="ignore"):  # of its old way to call torchvision
            self.metric = lpips.LPIPS(net="vgg", pnet_rand=True, spatial=True, verbose=False)
        published = load_file(fetch(_TRUNK, "model.safetensors", "LPIPS needs it once (530 MB)."))
        trunk = self.metric.net
        trunk.load_state_dict({name: published["features." + name.split(".", 1)[1]] for name in trunk.state_dict()})
        self.requires_grad_(False).eval()

    def forward(self, render: torch.Tensor, photo: torch.Tensor, valid: torch.Tensor) -> torch.Tensor:
        pair = (image.permute(2, 0, 1)[None] for image in (torch.where(valid[..., None], render, photo), photo))
        return self.metric(*pair, normalize=True)[0, 0][valid].mean()
