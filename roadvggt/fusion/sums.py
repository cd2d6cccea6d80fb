"""Choosing where a cache is summed, and remembering the last resolution's sums."""

import torch

from roadvggt.fusion.dense import DenseCache
from roadvggt.fusion.reduction import TorchSums
from roadvggt.fusion.tiles import MAX_KEPT_ROWS, TileSums
from roadvggt.runtime.device import CPU


def sums_of(
    cache: DenseCache, resolution: float, deck_gap_m: float, device: torch.device = CPU
) -> TileSums | TorchSums:
    """Sums that are too many to hold at once are streamed on the CPU, whatever the device."""
    wanted = resolution, deck_gap_m, device
    if (sums := cache.remembered.get(wanted)) is None:
        cache.remembered.clear()
        sums = TileSums(cache, resolution, deck_gap_m)
        if device != CPU and sums.size <= MAX_KEPT_ROWS:
            sums = TorchSums(cache, resolution, deck_gap_m, device)
        cache.remembered[wanted] = sums
    return sums
