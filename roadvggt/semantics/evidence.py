"""What all the views of a stretch say of each cell of its height field."""

from dataclasses import dataclass

import cv2
import numpy as np

from roadvggt.core import classes as c
from roadvggt.geometry.height_field import CELL_M, HeightField
from roadvggt.geometry.sampling import Samples

_NEAR_AREA_M2 = 0.03**2
_CAR_WIDTH_M = 1.8
_RIM = 8


def road_cells(views: list[Samples], field: HeightField) -> np.ndarray:
    """The cells of `field` that most views call carriageway. An unseen cell follows those around it."""
    samples, shape = Samples.joined(views), field.heights.shape
    at = np.ravel_multi_index(tuple(((samples.points[:, :2] - field.corner) / CELL_M).astype(int).T), shape)
    votes = np.where(np.isin(samples.labels, c.CARRIAGEWAY), 1, -1) * samples.fades / samples.areas
    tally = np.sign(np.bincount(at, votes, shape[0] * shape[1]).reshape(shape)).astype(np.float32)
    around = cv2.blur(tally, (51, 51))
    return cv2.GaussianBlur(np.where(tally == 0, np.sign(np.round(around, 4)), tally), (0, 0), 1.5) > 0


@dataclass(frozen=True, eq=False)
class Evidence:
    """Rasters indexed [x, y]."""

    corner: np.ndarray
    shares: np.ndarray
    """[x, y, class]: sums to 1 where seen."""
    strength: np.ndarray
    """Near 1 where a view came close, and 0 where there was none."""
    log_colors: np.ndarray
    heights: np.ndarray
    driven: np.ndarray

    @classmethod
    def of(cls, views: list[Samples], gains: np.ndarray, field: HeightField, path: np.ndarray) -> "Evidence":
        """`views` are sampled once per cell of `field`. `gains` are their log gains, and `path` is the car's [N,2]."""
        samples = Samples.joined(views)
        cells = ((samples.points[:, :2] - field.corner) / CELL_M).astype(int)
        low, high = np.maximum(cells.min(0) - _RIM, 0), np.minimum(cells.max(0) + _RIM, field.heights.shape)
        shape, corner = tuple((high - low).tolist()), field.corner + low * CELL_M
        at = np.ravel_multi_index(tuple((cells - low).T), shape)

        def summed(weights: np.ndarray) -> np.ndarray:
            return np.bincount(at, weights, shape[0] * shape[1]).reshape(shape).astype(np.float32)

        weights = samples.fades * _NEAR_AREA_M2 / (samples.areas + _NEAR_AREA_M2)
        votes = np.bincount(at * len(c.NAMES) + samples.labels, weights, shape[0] * shape[1] * len(c.NAMES))
        total = summed(weights)
        shares = votes.reshape(*shape, -1).astype(np.float32) / (total[..., None] + 1e-12)
        logs = np.log(samples.colors + 0.04) + np.repeat(gains, [len(view) for view in views], 0)
        colors = np.dstack([summed(weights * channel) for channel in logs.T]) / (total[..., None] + 1e-12)
        line = ((path - corner) / CELL_M).astype(np.int32)[:, ::-1]
        driven = cv2.polylines(np.zeros(shape, np.uint8), [line], False, 1, round(_CAR_WIDTH_M / CELL_M))
        heights = field.heights[low[0] : high[0], low[1] : high[1]]
        return cls(corner, shares, 1 - np.exp(-np.sqrt(total)), colors, heights, driven > 0)

    @property
    def seen(self) -> np.ndarray:
        return self.strength > 0

    def grey(self) -> np.ndarray:
        return (self.log_colors[..., 0] + self.log_colors[..., 1]) / 2  # yellow has no blue

    def bright(self) -> np.ndarray:
        """Cells that stand out from the ground around them as paint does, even worn."""
        grey = np.where(self.seen, self.grey(), np.float32(1))
        return (cv2.morphologyEx(grey, cv2.MORPH_TOPHAT, np.ones((9, 9), np.uint8)) > 0.12) & self.seen

    def paint(self) -> np.ndarray:
        """Cells called marking, and the bright ones of those called crosswalk, which includes a zebra's gaps."""
        return self.shares[..., c.MARKING] + self.bright() * self.shares[..., c.CROSSWALK] > 0.3
