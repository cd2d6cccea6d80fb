"""The label atlas: a stretch's tidied classes, as a raster in which each view's samples look up their labels."""

from dataclasses import dataclass

import numpy as np

from roadvggt.core.classes import CROSSWALK, CURB, GROUND, MARKING, NAMES, ROAD, SIDEWALK, TERRAIN
from roadvggt.geometry.height_field import CELL_M
from roadvggt.geometry.sampling import Samples
from roadvggt.runtime.spill import Spilled, SpillStore
from roadvggt.semantics.crossings import find_crossings
from roadvggt.semantics.evidence import Evidence
from roadvggt.semantics.sun_flecks import find_sun_flecks
from roadvggt.semantics.surfaces import FINER, classify_surfaces

_DECIDED = (MARKING, CURB, ROAD, SIDEWALK, TERRAIN, CROSSWALK)
"""The classes that tidying has a rule for."""
_KEPT = [class_id for class_id in GROUND if class_id not in _DECIDED]
"""The others, such as manholes, stay as each view has them."""


@dataclass(frozen=True, eq=False)
class LabelAtlas:
    """The classes of one stretch of road. Only the outline of paint is left to each view, which has it sharper."""

    corner: np.ndarray
    """[2] metres: the least x and y of the first cell."""
    classes: Spilled
    """[FINER*X, FINER*Y, a view's label]: the class that the label becomes there."""

    @classmethod
    def of(cls, evidence: Evidence, store: SpillStore) -> "LabelAtlas":
        """Decide the surfaces, and then what the paint on the road is."""
        surfaces = classify_surfaces(evidence)
        is_road = surfaces == ROAD
        is_paint = evidence.paint() & is_road[::FINER, ::FINER]
        is_fleck = find_sun_flecks(evidence, is_paint)
        is_crossing = _finer(find_crossings(evidence, is_paint & ~is_fleck)) & is_road
        surfaces[is_crossing] = CROSSWALK

        # Any label becomes the class of the surface, but for these.
        classes = surfaces[..., None].repeat(len(NAMES), 2)
        may_be_marked = is_road & ~is_crossing & ~_finer(is_fleck)
        classes[..., MARKING][may_be_marked] = MARKING
        classes[..., CROSSWALK][may_be_marked & _finer(is_paint)] = MARKING  # paint that is no crossing after all
        classes[..., _KEPT] = _KEPT
        return cls(evidence.corner, store.put(classes))

    def labels(self, samples: Samples) -> np.ndarray:
        """[N] the tidied classes of one view's samples."""
        cells_per_m = FINER / CELL_M
        corner_x, corner_y = self.corner.astype(np.float32)
        i = ((samples.points[:, 0] - corner_x) * cells_per_m).astype(int)
        j = ((samples.points[:, 1] - corner_y) * cells_per_m).astype(int)
        classes = self.classes()
        return classes.take(np.ravel_multi_index((i, j, samples.labels), classes.shape, mode="clip"))


def _finer(mask: np.ndarray) -> np.ndarray:
    """An [X,Y] mask on the atlas's grid."""
    return mask.repeat(FINER, 0).repeat(FINER, 1)
