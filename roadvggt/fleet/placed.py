"""A map that is being laid on another, and what it shows at points of that other's world."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from roadvggt.calibrate.poses.matches import Search
from roadvggt.calibrate.poses.ortho import Ortho
from roadvggt.calibrate.poses.texture import PAVED
from roadvggt.core.poses import transform, world_from_local
from roadvggt.maps.rasters import Rasters

_MIN_ALPHA = 254
"""A lower alpha means that the colour is interpolated with a cell that was not seen."""


class GroundLookup(NamedTuple):
    """What a map shows at some points."""

    is_seen: np.ndarray
    """[N]. The other fields mean nothing elsewhere."""
    labels: np.ndarray
    """[N] class ids."""
    colors: np.ndarray
    """[N,3] from 0 to 1."""
    heights: np.ndarray
    """[N] metres."""

    @property
    def is_paved(self) -> np.ndarray:
        """[N] whether it was seen, and is paving."""
        return self.is_seen & np.isin(self.labels, PAVED)


@dataclass(frozen=True, eq=False)
class PlacedMap:
    """A map's rasters, with the rigid motion that puts them in the fixed map's world."""

    rasters: Rasters
    motion: np.ndarray
    """[4,4] from its own world to the fixed one."""

    def moved(self, motion: np.ndarray) -> "PlacedMap":
        """After a further [4,4] motion."""
        return replace(self, motion=motion @ self.motion)

    def look_up(self, xy: np.ndarray, near_z: float) -> GroundLookup:
        """At [N,2] points of the fixed world. Their rough height matters only once the map is tilted."""
        fixed_from_local = self.motion @ world_from_local(self.rasters.surface.origin)
        local = transform(np.linalg.inv(fixed_from_local), np.c_[xy, np.full(len(xy), near_z)])
        local[:, 2] = self.rasters.heights.at(local)
        rgba = self.rasters.rgba.smooth(local)
        return GroundLookup(
            is_seen=rgba[:, 3] > _MIN_ALPHA,
            labels=self.rasters.labels.at(local),
            colors=rgba[:, :3] / 255,
            heights=transform(fixed_from_local, local)[:, 2],
        )

    def draw_ortho(self, window_corner: np.ndarray, side_m: float, search: Search) -> Ortho:
        """The paving in a square, with a margin to search in. The [3] corner has the ground's rough height."""
        corner = np.rint(window_corner[:2] * search.per_metre).astype(int) - search.radius_px
        side = round(side_m * search.per_metre) + 2 * search.radius_px
        cells = np.mgrid[:side, :side].reshape(2, -1).T + corner
        ground = self.look_up((cells + 0.5) / search.per_metre, near_z=window_corner[2])
        paved = ground.is_paved
        return Ortho.of_cells(
            cells[paved], ground.colors[paved], ground.heights[paved], corner=corner, shape=(side, side)
        )
