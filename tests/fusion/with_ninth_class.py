"""A script for test_ninth_class.py: add a fine class to the table, fuse by every path, and print JSON."""

import json

from roadvggt.core import class_table

class_table.MAP_CLASSES += (class_table.RoadClass("rail", is_fine=True),)


def main():
    # All of these read the table as they are imported.
    import torch

    from roadvggt import DenseCache, Gaussians, fuse
    from roadvggt.core.classes import NAMES
    from roadvggt.core.settings import FusionSettings
    from roadvggt.fusion.dense import DenseChunk
    from roadvggt.fusion.finishing import fuse_surface
    from roadvggt.fusion.records import encode_records
    from roadvggt.fusion.reduction import TorchSums
    from roadvggt.fusion.rows import join_rows, values_of
    from roadvggt.fusion.rule import DECK_GAP_M, Rule
    from roadvggt.runtime.context import default_runtime
    from roadvggt.runtime.device import CPU

    lower_deck = [("rail", -5.6), ("rail", -5.4), ("road", -5.2)]
    upper_deck = [("rail", 0.5), ("marking", 0.6), ("road", 0.7), ("road", 0.9)]
    names, heights = zip(*lower_deck, *upper_deck, strict=True)
    size = len(names)
    dense = Gaussians(
        means=torch.tensor([(0.01, 0.01, height) for height in heights]),
        colors=torch.ones(size, 3),
        opacities=torch.ones(size),
        scales=torch.full((size, 2), 0.01),
        quats=torch.tensor([(1.0, 0, 0, 0)] * size),
        labels=torch.tensor([NAMES.index(name) for name in names], dtype=torch.uint8),
        confidences=torch.zeros(size),
    )
    records = encode_records(values_of(dense).numpy(), dense.confidences.numpy(), dense.labels.numpy(), compact=True)
    compact = DenseCache((DenseChunk.of([records]),))

    runtime = default_runtime()
    surface = fuse_surface(compact, FusionSettings(), runtime)
    torch_sums = TorchSums(compact, 0.05, DECK_GAP_M, CPU)
    torch_blocks = torch_sums.map_blocks(Rule(deck_gap_m=DECK_GAP_M), lambda _, rows: rows, runtime.threads)
    results = {
        "torch": fuse(dense),
        "tiles": fuse(DenseCache.from_gaussians(dense)),
        "torch sums": join_rows(list(torch_blocks)).gaussians(),
        "surface": surface.whole().gaussians(),
        "coarser": surface.coarser.whole().gaussians(),
    }

    def describe(fused):
        pairs = zip(fused.labels.tolist(), fused.means[:, 2].tolist(), strict=True)
        return sorted((NAMES[label], round(height, 2)) for label, height in pairs)

    print(json.dumps({path: describe(fused) for path, fused in results.items()}))


if __name__ == "__main__":
    main()
