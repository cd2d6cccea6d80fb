"""A drive with all that the stages have solved for it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from roadvggt.core.agreement import Agreement
from roadvggt.pipeline.drive import Appearance, Atlases, Drive, Geometry
from roadvggt.pipeline.views import ViewStore


class Inspection(NamedTuple):
    """What says how far a drive's map can be trusted."""

    agreement: Agreement
    return_cells: list[bytes]
    """For each frame, where its returns met the ground."""


@dataclass(frozen=True, eq=False)
class Solution:
    """A drive with what has been solved for it. While its pictures are still being read, that is rough geometry."""

    drive: Drive
    views: ViewStore
    geometry: Geometry
    appearance: Appearance | None = None
    atlases: Atlases | None = None
    inspection: Inspection | None = None

    def pose(self, number: int) -> np.ndarray:
        """[4,4] a view's refined world_from_camera."""
        return self.views.used[number].pose_in(self.geometry.frames)

    def gains(self) -> np.ndarray | None:
        """[views,3] factors for each view's colours. They are applied in fusion, and not by `view_prior`."""
        return np.exp(self.appearance.log_gains) if self.appearance else None
