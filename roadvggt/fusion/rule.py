"""Which classes are fused together: sections 3.3 and 3.4 of the paper. Both reductions read it from here."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from roadvggt.core.classes import FINE, NAMES, ROAD, SIDEWALK

CLASSES = len(NAMES)
DECK_GAP_M = 2.0
"""The deck gap of maps."""


@dataclass(frozen=True, kw_only=True)
class Rule:
    """The defaults are the paper's."""

    category_grouping: bool = True
    junction_protection: bool = True
    fine: tuple[int, ...] = FINE
    weighted_vote: bool = False
    """Choose a group's label by confidence, not by count."""
    deck_gap_m: float = math.inf
    """Gaussians this far above the lowest in their cell belong to another deck."""

    @cache  # noqa: B019  (there are only a handful of rules)
    def groups(self) -> np.ndarray:
        """For [bit mask of the classes in a cell, class], the lowest class id of that class's group."""
        table = np.empty((1 << CLASSES, CLASSES), np.uint8)
        for present in range(1 << CLASSES):
            junction = self.junction_protection and present >> ROAD & present >> SIDEWALK & 1
            identities = [
                (
                    c if self.category_grouping and c in self.fine else -1,
                    c if junction and c in (ROAD, SIDEWALK) else -1,
                )
                for c in range(CLASSES)
            ]
            table[present] = [identities.index(identity) for identity in identities]
        return table
