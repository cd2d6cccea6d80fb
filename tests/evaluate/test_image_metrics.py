import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from roadvggt.evaluate.image_metrics import match_exposure, psnr, ssim


def random_picture(seed):
    return torch.from_numpy(np.random.default_rng(seed).random((40, 40, 3)))


def left_half():
    valid = torch.ones(40, 40, dtype=torch.bool)
    valid[:, 20:] = False
    return valid


def textbook_ssim(x, y):
    def local_mean(image):
        return gaussian_filter(image, (1.5, 1.5, 0), radius=(5, 5, 0))

    mean_x = local_mean(x)
    mean_y = local_mean(y)
    variance_x = local_mean(x * x) - mean_x**2
    variance_y = local_mean(y * y) - mean_y**2
    covariance = local_mean(x * y) - mean_x * mean_y
    luminance = (2 * mean_x * mean_y + 1e-4) / (mean_x**2 + mean_y**2 + 1e-4)
    structure = (2 * covariance + 9e-4) / (variance_x + variance_y + 9e-4)
    return (luminance * structure).mean()


def test_ssim_is_the_usual_one():
    photo = random_picture(0)
    render = (photo + random_picture(1)) / 2
    everywhere = torch.ones(40, 40, dtype=torch.bool)
    assert ssim(render, photo, everywhere) == pytest.approx(textbook_ssim(render.numpy(), photo.numpy()), abs=0.01)


def test_figures_count_only_valid_pixels():
    photo = random_picture(0)
    valid = left_half()
    render = torch.where(valid[..., None], photo + 0.01, 0)
    assert psnr(render, photo, valid) == pytest.approx(40)
    assert ssim(render, photo, valid) > 0.999


def test_exposure_and_vignetting_are_fitted_on_valid_pixels_alone():
    render = random_picture(0).float()
    vignetting = 1 - 0.3 * torch.linspace(-1, 1, 40)[:, None] ** 2
    expected = render * vignetting * torch.tensor([0.9, 0.7, 0.5])
    valid = left_half()
    photo = torch.where(valid[..., None], expected, 0)
    assert torch.allclose(match_exposure(render, photo, valid), expected, atol=1e-4)
