"""Roads that are drawn and not reconstructed, so that each part of them is known and they cost little."""

import cv2
import numpy as np
import torch

from roadvggt.calibrate.poses.texture import PER_METRE, Sighting
from roadvggt.core.classes import MARKING, ROAD
from roadvggt.core.columns import COLOR, COLUMNS, FLAT_SCALE, MEAN, OPACITY, OPAQUE, ORIENTATION
from roadvggt.core.gaussians import orientations
from roadvggt.core.poses import nudge, transform
from roadvggt.core.settings import FusionSettings
from roadvggt.fusion.dense import DenseCache, DenseChunk
from roadvggt.fusion.finishing import fuse_surface
from roadvggt.fusion.records import encode_records
from roadvggt.runtime.context import default_runtime

HEADING = nudge((400_000, 5_000_000, 100), (0, 0, 0.4))
"""From a road's own axes, along it and across, to the world."""
_ARROW_TIPS = ((14, -3.5), (17, 0), (19, 3.5), (24, 3.5), (25, 0), (28, -3.5), (33, 0), (37, 3.5))


def seen_road(along, *, motion=None, asphalt=None, arrow=False, dashes=True, noise_seed=0):
    """A span of a three-lane road, moved in its own axes. `asphalt` seeds its stains, and without it there are none."""
    world_from_road = HEADING if motion is None else HEADING @ motion
    middle = transform(world_from_road, np.array([[np.mean(along), 0, 0]]))[0]
    xy = (np.mgrid[-400:400, -400:400].reshape(2, -1).T + np.rint(PER_METRE * middle[:2]) + 0.5) / PER_METRE
    points = np.c_[xy, np.full(len(xy), middle[2])]
    x, y, _ = transform(np.linalg.inv(world_from_road), points).T
    is_seen = (x > along[0]) & (x < along[1]) & (np.abs(y) < 6)
    points, x, y = points[is_seen], x[is_seen], y[is_seen]

    from_paint_m = np.abs(np.abs(y) - 5.25)
    from_paint_m = np.minimum(from_paint_m, np.abs(np.abs(y) - 1.75) + dashes * np.maximum(np.abs(x % 6 - 3) - 1.5, 0))
    if arrow:
        for tip_x, tip_y in _ARROW_TIPS:
            from_arrow_m = np.maximum(np.abs(y - tip_y) - (tip_x - x) / 4, tip_x - 2.5 - x)
            from_paint_m = np.minimum(from_paint_m, from_arrow_m.clip(0))
    paint = np.exp(-((from_paint_m / 0.12) ** 2))
    grey = 0.35 + np.random.default_rng(noise_seed).normal(0, 0.01, len(x))
    if asphalt is not None:
        stains = cv2.GaussianBlur(np.random.default_rng(asphalt).normal(0, 0.06, (1000, 130)), (0, 0), 1.5)
        grey += stains[(10 * x).astype(int) + 200, (10 * y + 65).astype(int)]
    colors = (grey + 0.5 * paint)[:, None].repeat(3, 1)
    return Sighting(points, colors, np.where(paint > 0.5, MARKING, ROAD), np.ones(len(x)))


def surface_of(points, colors, cell_m, labels=ROAD, origin=(0, 0, 0)):
    """Level Gaussians at [N,3] world points, in [N,3] colours."""
    values = np.zeros((len(points), COLUMNS), np.float32)
    values[:, MEAN] = points - origin
    values[:, COLOR] = colors
    values[:, OPACITY] = OPAQUE
    values[:, FLAT_SCALE] = cell_m
    values[:, ORIENTATION] = orientations(torch.tensor([[1.0, 0, 0, 0]])).numpy()
    chunk = DenseChunk.of([encode_records(values, np.float32(0), labels, compact=True)])
    return fuse_surface(DenseCache((chunk,), origin), FusionSettings(resolution=cell_m), default_runtime())
