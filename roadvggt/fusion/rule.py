"""Which classes are fused together: sections 3.3 and 3.4 of the paper. Both reductions read it from here."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from roadvggt.core.classes import FINE, NAMES, ROAD, SIDEWALK

DECK_GAP_M = 2.0
"""The deck gap of maps: more than any step in a road, and less than the headroom under a bridge."""


@dataclass(frozen=True, kw_only=True)
class Rule:
    """How the Gaussians in a cell are grouped, and how a group's label is chosen. The defaults are the paper's."""

    category_grouping: bool = True
    """Give each fine class a group of its own."""
    junction_protection: bool = True
    """Give road and sidewalk a group each, in a cell that holds both."""
    fine: tuple[int, ...] = FINE
    weighted_vote: bool = False
    """Choose a group's label by confidence, not by count."""
    deck_gap_m: float = math.inf
    """Gaussians this far above the lowest in their cell belong to another deck."""

    @cache  # noqa: B019  (there are only a handful of rules)
    def groups(self) -> np.ndarray:
        """[2^classes,classes] uint8: for the bit mask of the classes in a cell, the group of each class.

        A group's id is the lowest class id in it.
        """
        class_masks = np.arange(1 << len(NAMES))
        both = (1 << ROAD) | (1 << SIDEWALK)
        is_junction = (class_masks & both) == both
        return np.where(is_junction[:, None], self._group_ids(is_junction=True), self._group_ids(is_junction=False))

    def _group_ids(self, is_junction: bool) -> np.ndarray:
        """[classes] uint8. The classes that are not kept apart share one group."""
        apart = set(self.fine) if self.category_grouping else set()
        if self.junction_protection and is_junction:
            apart |= {ROAD, SIDEWALK}
        class_ids = range(len(NAMES))
        shared = [class_id for class_id in class_ids if class_id not in apart]
        return np.array([class_id if class_id in apart else shared[0] for class_id in class_ids], np.uint8)
