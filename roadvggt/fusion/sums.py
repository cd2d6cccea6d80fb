"""Choosing where a cache is summed, and remembering the last resolution's sums."""

import torch

from roadvggt.fusion.dense import DenseCache
from roadvggt.fusion.reduction import TorchSums
from roadvggt.fusion.tiles import MAX_KEPT_ROWS, TileSums
from roadvggt.runtime.device import CPU


def sums_of(
    dense: DenseCache, resolution: float, deck_gap_m: float, device: torch.device = CPU
) -> TileSums | TorchSums:
    """A cache's sums at a resolution. Those too many to hold at once are streamed on the CPU, whatever the device."""
    request = (resolution, deck_gap_m, device)
    sums = dense.remembered.get(request)
    if sums is None:
        dense.remembered.clear()
        sums = TileSums(dense, resolution, deck_gap_m)  # cheap: it reads no Gaussian until it is asked for blocks
        if device != CPU and sums.size <= MAX_KEPT_ROWS:
            sums = TorchSums(dense, resolution, deck_gap_m, device)
        dense.remembered[request] = sums
    return sums
