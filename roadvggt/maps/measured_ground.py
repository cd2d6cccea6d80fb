"""Where a map's heights were measured, and where they are only assumed.

Each frame's ground returns leave a coarse raster about the car, which `poses.json` keeps with its sweeps. So the record
follows the frame wherever a merge moves it, and tells a bridge from the road under it.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from roadvggt.core.poses import transform
from roadvggt.maps.survey import RETURN_CELLS, Survey

_CELL_M = 1.0
"""Heights count as measured in a cell with a return and in those around it, so up to a metre or two from one."""
_REACH_M = _CELL_M * RETURN_CELLS / 2
_MAX_RISE_M = 3.0
"""Ground that is further above or below the car's own plane is another deck."""
_SHAPE = (RETURN_CELLS, RETURN_CELLS)


def pack_return_cells(ground: np.ndarray) -> bytes:
    """A bit for each cell about the car, which is set if any of [N,3] ground returns in the ego frame lies in it."""
    has_return = np.zeros(_SHAPE, bool)
    x, y = _cells_of(ground[_is_in_reach(ground)])
    has_return[x, y] = True
    return np.packbits(has_return).tobytes()


class MeasuredGround:
    """Answers, for any point of a map, whether a LiDAR or a depth camera measured the ground near it."""

    def __init__(self, survey: Survey) -> None:
        self._cells = {pose.frame: pose.return_cells for pose in survey.poses if pose.camera is None}
        """For each frame that has a sweep."""
        self._frames = list(self._cells)
        self._world_from_egos = np.reshape([survey.trajectory[frame] for frame in self._frames], (-1, 4, 4))
        self._cars = KDTree(self._world_from_egos[:, :2, 3])

    def is_assumed(self, points: np.ndarray) -> np.ndarray:
        """[N] whether no return lay near each of [N,3] world points."""
        is_measured = np.zeros(len(points), bool)
        for number in set().union(*self._cars.query_ball_point(points[:, :2], _REACH_M)):
            in_ego = transform(np.linalg.inv(self._world_from_egos[number]), points)
            is_in_reach = _is_in_reach(in_ego)
            x, y = _cells_of(in_ego[is_in_reach])
            is_measured[is_in_reach] |= _cells_near_returns(self._cells[self._frames[number]])[x, y]
            if is_measured.all():
                break
        return ~is_measured


def _cells_near_returns(packed: bytes | None) -> np.ndarray:
    """[X,Y] bool. A map that did not record its returns knows only that its sweeps reached this far."""
    if packed is None:
        return np.ones(_SHAPE, bool)
    has_return = np.unpackbits(np.frombuffer(packed, np.uint8)).reshape(_SHAPE)
    return ndimage.maximum_filter(has_return, size=3) > 0


def _is_in_reach(points: np.ndarray) -> np.ndarray:
    """[N] for [N,3] points in the ego frame."""
    x, y, z = points.T
    return (np.hypot(x, y) < _REACH_M) & (np.abs(z) < _MAX_RISE_M)


def _cells_of(points: np.ndarray) -> np.ndarray:
    """[2,N] for [N,3] points in the ego frame that are in reach."""
    cells = np.floor(points[:, :2] / _CELL_M).astype(int) + RETURN_CELLS // 2
    return cells.T
