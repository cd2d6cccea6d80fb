"""Carrying a task's features over to a map that has been reconstructed again since the export."""

import numpy as np

from roadvggt.export.cvat.handover import Handover
from roadvggt.maps.rasters import Rasters
from roadvggt.vectors.anchors import Anchors
from roadvggt.vectors.feature import Feature, as_points


class ExportWorld:
    """The map's world as it was at an export. Refined poses move the paint, so it may differ from the present one."""

    def __init__(self, handover: Handover, present_anchors: Anchors, present_rasters: Rasters) -> None:
        self._anchors = Anchors(handover.times_s, handover.trajectory) if handover.times_s else None
        self._present_anchors = present_anchors
        self._present_rasters = present_rasters

    def to_present(self, feature: Feature) -> Feature:
        """Each point moves as its nearest frame did. It stays if the handover recorded no frames."""
        if self._anchors is None:
            return feature
        return self._present_anchors.place(self._anchors.tie(feature))

    def heights(self, xy: np.ndarray) -> np.ndarray:
        """[N] heights in this world at [N,2] places, such that `to_present` puts them on the present ground."""
        guesses = self._present_rasters.on_ground(xy)
        probe = Feature(id="", kind="note", points=as_points(guesses))
        carried = np.array(self.to_present(probe).points)
        rise_m = carried[:, 2] - guesses[:, 2]
        return self._present_rasters.on_ground(carried[:, :2])[:, 2] - rise_m
