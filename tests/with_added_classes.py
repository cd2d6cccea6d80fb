"""A script for test_added_classes.py: add three classes to the table, try them in several stages, and print JSON."""

import json
import sys
from dataclasses import replace
from pathlib import Path

from roadvggt.core import class_table
from roadvggt.core.class_table import RoadClass

ADDED = (
    RoadClass("test pothole", is_carriageway=True, is_fine=True, vistas={43: "Pothole"}),
    RoadClass("parking", is_carriageway=True, vistas={10: "Parking"}),
    RoadClass("test tactile paving"),  # Vistas has no class for it
)


def add_classes():
    taken = {vistas_id for added in ADDED for vistas_id in added.vistas}
    others = [
        replace(old, vistas={vistas_id: name for vistas_id, name in old.vistas.items() if vistas_id not in taken})
        for old in class_table.MAP_CLASSES
    ]
    class_table.MAP_CLASSES = (*others, *ADDED)


# The library reads the table as it is imported, so each of these imports it for itself.


def demo_classes(folder):
    """The classes in the demo's label files."""
    import numpy as np

    from roadvggt.core.classes import FROM_VISTAS, PICTURE_NAMES
    from roadvggt.core.pictures import read_ids
    from roadvggt.demo import write_demo
    from roadvggt.demo.street import Street

    write_demo(folder, (Street(length_m=14),), width=160, cameras=("front",))
    labels = [FROM_VISTAS[read_ids(path)] for path in folder.glob("labels/*/*.png")]
    return [PICTURE_NAMES[label] for label in np.unique(labels)]


def tidied_patches():
    """What tidying makes of a small patch of each added class on a road."""
    from semantics.test_tidying import Stretch, disc

    from roadvggt.core.classes import NAMES

    stretch = Stretch()
    patches = [disc(5 + 5 * number, 10, radius=0.4) for number in range(len(ADDED))]
    for patch, added in zip(patches, ADDED, strict=True):
        stretch.draw(patch, NAMES.index(added.name))
    tidied = stretch.tidied()
    return [sorted({NAMES[label] for label in tidied[patch]}) for patch in patches]


def line_colors(ground_name):
    """The colours that are proposed for a white line on this class of ground, in the light of a low sun."""
    import torch

    from roadvggt import DenseCache, Gaussians
    from roadvggt.core.classes import MARKING, NAMES
    from roadvggt.core.settings import FusionSettings
    from roadvggt.fusion.finishing import fuse_surface
    from roadvggt.maps.rasters import Rasters
    from roadvggt.runtime.context import default_runtime
    from roadvggt.vectors.extract import extract

    means = torch.cartesian_prod(torch.arange(0.025, 10, 0.05), torch.arange(0.025, 3, 0.05), torch.zeros(1))
    size = len(means)
    is_paint = (means[:, 1] - 1.525).abs() < 0.075
    sunlight = torch.tensor([1.0, 0.8, 0.5])
    dense = Gaussians(
        means=means,
        colors=torch.where(is_paint, 0.9, 0.3)[:, None] * sunlight,
        opacities=torch.ones(size),
        scales=torch.full((size, 2), 0.025),
        quats=torch.tensor([(1.0, 0, 0, 0)]).repeat(size, 1),
        labels=torch.where(is_paint, MARKING, NAMES.index(ground_name)).to(torch.uint8),
        confidences=torch.zeros(size),
    )
    surface = fuse_surface(DenseCache.from_gaussians(dense), FusionSettings(), default_runtime())
    return [feature.color for feature in extract(Rasters(surface, "upper")) if feature.kind == "line"]


def training_classes(name):
    """The classes that a pixel may be, where a training set gives it this name."""
    from roadvggt.core.classes import PICTURE_NAMES
    from roadvggt.learn.label_sets import allowed_by_id

    allowed = allowed_by_id({0: name})[0]
    return [class_name for class_id, class_name in enumerate(PICTURE_NAMES) if allowed >> class_id & 1]


if __name__ == "__main__":
    add_classes()
    results = {
        "tidied": tidied_patches(),
        "lines": {name: line_colors(name) for name in ("road", "parking")},
        "training": training_classes("parking"),
        "demo": demo_classes(Path(sys.argv[1])),
    }
    print(json.dumps(results))
