import pytest
import torch
from support import needs_cuda, random_gaussians

from roadvggt.core.columns import MEAN
from roadvggt.evaluate.targets import Target
from roadvggt.fusion.rows import packed
from roadvggt.learn.head import losses
from roadvggt.learn.instances import SourceView
from roadvggt.maps.viewpoints import above
from roadvggt.networks.feature_map import FeatureMap
from roadvggt.predict.head import GaussianHead
from roadvggt.runtime.context import Runtime


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_training_steps_through_fusion_and_rendering_lower_the_loss(device):
    torch.manual_seed(0)
    count, device = 20_000, torch.device(device)
    flat = {
        "quats": torch.eye(4)[:1].repeat(count, 1),
        "scales": torch.full((count, 2), 0.02),
        "opacities": torch.full((count,), 0.99),
    }
    dense = random_gaussians(
        count, colors=torch.full((count, 3), 0.5), labels=torch.full((count,), 3, dtype=torch.uint8), **flat
    )
    values = packed(dense)
    values[:, MEAN.stop - 1] = 0
    prior = {"values": values, "logits": dense.confidences, "labels": dense.labels, "places": (values[:, :2] + 1) / 2}
    source = SourceView(FeatureMap(torch.randn(8, 8, 64)), prior | {"detail": torch.zeros(count)})
    stripes = 0.5 + 0.04 * torch.linspace(0, 12, 64).sin()[:, None].expand(64, 64, 3)
    target = Target(above(torch.zeros(3).numpy(), 1.8).camera(64, 64), stripes, torch.ones(64, 64, dtype=torch.bool))
    head, curve = GaussianHead(64).to(device), []
    optimiser = torch.optim.AdamW(head.parameters(), 3e-3)
    for _ in range(30):
        optimiser.zero_grad()
        loss = losses(head, lambda *_: torch.zeros((), device=device), target, [source], Runtime(device=device))[0]
        loss.backward()
        optimiser.step()
        curve.append(loss.item())
    assert curve[-1] < 0.8 * curve[0]
