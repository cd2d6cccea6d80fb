import numpy as np
import pytest
import torch
from support import needs_cuda, random_gaussians

from roadvggt.core.classes import ROAD
from roadvggt.core.columns import Z
from roadvggt.evaluate.targets import Target
from roadvggt.fusion.rows import values_of
from roadvggt.learn.head_loss import compute_losses
from roadvggt.learn.instances import Instance, SourcePrior, SourceView
from roadvggt.maps.viewpoints import above
from roadvggt.networks.feature_map import FeatureMap
from roadvggt.predict.head import GaussianHead
from roadvggt.runtime.context import Runtime

CHANNELS = 64


def grey_road(count=20_000):
    """Flat Gaussians on a level square 2 m across, with random features."""
    gaussians = random_gaussians(
        count,
        colors=torch.full((count, 3), 0.5),
        labels=torch.full((count,), ROAD, dtype=torch.uint8),
        quats=torch.eye(4)[:1].repeat(count, 1),
        scales=torch.full((count, 2), 0.02),
        opacities=torch.full((count,), 0.99),
    )
    values = values_of(gaussians)
    values[:, Z] = 0
    prior = SourcePrior(
        values=values,
        logits=gaussians.confidences,
        labels=gaussians.labels,
        places=(values[:, :2] + 1) / 2,
        detail=torch.zeros(count),
    )
    return SourceView(FeatureMap(torch.randn(8, 8, CHANNELS)), prior)


def striped_photo():
    stripes = 0.5 + 0.04 * torch.linspace(0, 12, 64).sin()[:, None].expand(64, 64, 3)
    camera = above(np.zeros(3), 1.8).camera(64, 64)
    return Target(camera, stripes, ground=torch.ones(64, 64, dtype=torch.bool))


def no_lpips(render, photo, valid):
    return render.new_zeros(())


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_training_steps_through_fusion_and_rendering_lower_the_loss(device):
    torch.manual_seed(0)
    runtime = Runtime(device=torch.device(device))
    instance = Instance(striped_photo(), [grey_road()])
    head = GaussianHead(CHANNELS).to(runtime.device)
    optimiser = torch.optim.AdamW(head.parameters(), 3e-3)
    curve = []
    for _ in range(30):
        optimiser.zero_grad()
        loss = compute_losses(head, no_lpips, instance, runtime).l1
        loss.backward()
        optimiser.step()
        curve.append(loss.item())
    assert curve[-1] < 0.8 * curve[0]
