"""The Gaussian head's losses: its Gaussians are fused and rendered, with gradients, and compared with a photo."""

from collections.abc import Callable
from typing import NamedTuple

import torch

from roadvggt.evaluate.image_metrics import match_exposure
from roadvggt.evaluate.targets import Rendering
from roadvggt.fusion.finishing import finish_rows
from roadvggt.fusion.reduction import dense_rows, grouped
from roadvggt.fusion.rule import DECK_GAP_M, Rule
from roadvggt.learn.instances import Instance, SourcePrior
from roadvggt.networks.feature_map import FeatureMap
from roadvggt.predict.head import apply_head
from roadvggt.render.differentiable import render
from roadvggt.runtime.context import Runtime

_RESOLUTION_M = 0.05
"""The default cell of a map, which the head's Gaussians should suit."""
_MIN_ALPHA = 0.7
"""Less is a gap, and is penalised. It is above `COVERED_ALPHA`, so that pixels stay well clear of dropping out."""

PerceptualLoss = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]
"""Of an [H,W,3] render and photo, over an [H,W] mask."""


class Losses(NamedTuple):
    """One instance's losses, each a scalar. Their names are columns of the training curve."""

    l1: torch.Tensor
    """With the penalty for gaps."""
    lpips: torch.Tensor
    l1_of_prior: torch.Tensor
    """Without the head, for comparison only."""


def compute_losses(head: torch.nn.Module, lpips: PerceptualLoss, instance: Instance, runtime: Runtime) -> Losses:
    """The bare prior decides which pixels count, or the head would learn to hide the hard ones."""
    priors = [source.prior.to(runtime.device) for source in instance.sources]
    head_outputs = head([source.features for source in instance.sources])
    corrected = [_correct(prior, output) for prior, output in zip(priors, head_outputs, strict=True)]
    rendering = _fuse_and_render(corrected, instance, runtime)

    bare = instance.target.compare(_fuse_and_render(priors, instance, runtime))
    if bare is None:
        # Every process must take each step, so this zero has to have gradients.
        zero = 0 * rendering.color_times_alpha.sum()
        return Losses(l1=zero, lpips=zero, l1_of_prior=zero)
    picture = match_exposure(rendering.color(_MIN_ALPHA), bare.photo, bare.valid)
    gaps = (_MIN_ALPHA - rendering.alpha[bare.valid]).relu().mean()
    return Losses(
        l1=(picture - bare.photo)[bare.valid].abs().mean() + gaps,
        lpips=lpips(picture, bare.photo, bare.valid),
        l1_of_prior=(bare.render - bare.photo)[bare.valid].abs().mean(),
    )


def _correct(prior: SourcePrior, head_output: FeatureMap) -> SourcePrior:
    values, logits = apply_head(prior.values, prior.logits, prior.detail, head_output.at(prior.places))
    return prior._replace(values=values, logits=logits)


def _fuse_and_render(views: list[SourcePrior], instance: Instance, runtime: Runtime) -> Rendering:
    values = torch.cat([view.values for view in views])
    logits = torch.cat([view.logits for view in views])
    labels = torch.cat([view.labels for view in views])
    rows = dense_rows(values, logits, labels, _RESOLUTION_M)
    rows = grouped(rows, Rule(weighted_vote=True, deck_gap_m=DECK_GAP_M))
    gaussians = finish_rows(rows, _RESOLUTION_M).gaussians()
    return Rendering.of(render(gaussians, instance.target.camera, runtime.threads))
