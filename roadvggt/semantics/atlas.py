"""Cleaning a segmenter's labels from above, where views can be pooled and heights and true sizes are known."""

from dataclasses import dataclass

import numpy as np

from roadvggt.core import classes as c
from roadvggt.geometry.height_field import CELL_M
from roadvggt.geometry.sampling import Samples
from roadvggt.runtime.spill import Spilled, SpillStore
from roadvggt.semantics.evidence import Evidence
from roadvggt.semantics.markings import crossings, sun_flecks
from roadvggt.semantics.surfaces import FINER, surfaces


@dataclass(frozen=True, eq=False)
class LabelAtlas:
    """The classes of one stretch of road. Only the outline of paint is left to each view, which has it sharper."""

    corner: np.ndarray
    classes: Spilled
    """[x, y, a view's label]: the class that the label becomes there."""

    @classmethod
    def of(cls, evidence: Evidence, store: SpillStore) -> "LabelAtlas":
        def finer(mask: np.ndarray) -> np.ndarray:
            return mask.repeat(FINER, 0).repeat(FINER, 1)

        base = surfaces(evidence)
        road = base == c.ROAD
        paint = evidence.paint() & road[::FINER, ::FINER]
        flecks = sun_flecks(evidence, paint)
        zebra = finer(crossings(evidence, paint & ~flecks)) & road
        base[zebra] = c.CROSSWALK
        classes = base[..., None].repeat(len(c.NAMES), 2)
        open_road = road & ~zebra & ~finer(flecks)
        classes[..., c.MARKING][open_road] = c.MARKING
        classes[..., c.CROSSWALK][open_road & finer(paint)] = c.MARKING
        classes[..., c.MANHOLE] = c.MANHOLE
        return cls(evidence.corner, store.put(classes))

    def labels(self, samples: Samples) -> np.ndarray:
        x, y = (((samples.points[:, k] - np.float32(self.corner[k])) * (FINER / CELL_M)).astype(int) for k in (0, 1))
        classes = self.classes()
        return classes.take(np.ravel_multi_index((x, y, samples.labels), classes.shape, mode="clip"))
