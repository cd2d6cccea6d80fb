"""Re-fusing 20 million dense Gaussians, beside the literal torch version.

python benchmarks/fusion_speed.py
"""

import numpy as np
import torch
from timing import seconds

import roadvggt
from roadvggt.core.classes import FINE, ROAD, SIDEWALK


def dense_road(count: int) -> roadvggt.Gaussians:
    """A diagonal road 14 m wide with paint, kerbs and sidewalks, at 5,300 Gaussians a square metre."""
    torch.manual_seed(7)
    along, across = (torch.rand(count) - 0.3) * count / 75_000, 14 * torch.rand(count) - 7
    edge = across.abs() + 0.02 * torch.randn(count)
    bands = torch.bucketize(edge, torch.tensor([0.08, 3.4, 3.55, 4, 4.2, 6]))
    return roadvggt.Gaussians(
        means=torch.stack([0.8 * along - 0.6 * across, 0.6 * along + 0.8 * across, 0.02 * along], 1),
        colors=torch.rand(count, 3),
        opacities=torch.full((count,), 0.95),
        scales=0.005 + 0.01 * torch.rand(count, 2),
        quats=torch.tensor([1.0, 0, 0, 0]) + 0.02 * torch.randn(count, 4),
        labels=torch.tensor([1, 3, 1, 3, 2, 4, 5], dtype=torch.uint8)[bands],
        confidences=torch.randn(count),
    )


def literal(g: roadvggt.Gaussians, resolution: float) -> tuple[torch.Tensor, torch.Tensor]:
    """The paper's formulas with `torch.unique` and `index_add`."""
    x, y = (g.means[:, :2].double() / resolution).floor().long().T
    labels = g.labels.long()
    cells, cell = torch.unique((x << 32) + y, return_inverse=True)
    present = torch.zeros(len(cells), 8, dtype=torch.bool)
    present[cell, labels] = True
    junction = (present[:, ROAD] & present[:, SIDEWALK])[cell] & ((labels == ROAD) | (labels == SIDEWALK))
    groups, group = torch.unique(
        8 * cell + labels * (torch.isin(labels, torch.tensor(FINE)) | junction), return_inverse=True
    )
    top = torch.full((len(groups),), -torch.inf).scatter_reduce(0, group, g.confidences, "amax")
    weights = (g.confidences - top[group]).exp()[:, None]
    values = torch.cat([g.means, g.colors, g.opacities[:, None], g.scales, g.quats, torch.ones_like(weights)], 1)
    sums = torch.zeros(len(groups), values.shape[1]).index_add(0, group, weights * values)
    votes = torch.bincount(8 * group + labels, minlength=8 * len(groups)).view(-1, 8)
    return sums[:, :-1] / sums[:, -1:], votes.argmax(1)


def main() -> None:
    for count in (2_000_000, 20_000_000):
        measure(dense_road(count))


def measure(dense: roadvggt.Gaussians) -> None:
    cache = roadvggt.DenseCache.from_gaussians(dense)
    roadvggt.fuse(cache, 0.5)

    def timed(resolution: float) -> tuple[float, float]:
        roadvggt.fuse(cache, 0.5)  # the cache remembers only its last resolution
        fast = seconds(lambda: roadvggt.fuse(cache, resolution))
        return fast, seconds(lambda: roadvggt.fuse(cache, resolution, category_grouping=False))

    def row(resolution: float) -> str:
        baseline = seconds(lambda: literal(dense, resolution))
        fast, toggle = np.median([timed(resolution) for _ in range(3)], 0)
        ours = (f"{name} {s:.3f} s ({baseline / s:.0f}x)" for name, s in (("fuse", fast), ("toggle", toggle)))
        return ", ".join([f"literal {baseline:.2f} s", *ours])

    for resolution in (0.03, 0.05, 0.13):
        print(f"{len(dense):,} dense at {resolution} m: {row(resolution)}")


if __name__ == "__main__":
    main()
