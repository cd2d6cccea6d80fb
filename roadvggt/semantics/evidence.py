"""Pooling views from above: what all the views of a stretch say of each cell of its height field."""

from dataclasses import dataclass

import cv2
import numpy as np

from roadvggt.calibrate.exposure.observations import DARK
from roadvggt.core import classes
from roadvggt.geometry.height_field import CELL_M, HeightField
from roadvggt.geometry.sampling import Samples

_NEAR_AREA_M2 = 0.03**2
"""A sample whose pixel covers this much ground has half a vote. Coarser ones count by how many pixels they have."""
_CAR_WIDTH_M = 1.8
"""The ground that the car drove over is road, whatever the labels say."""
_RIM_CELLS = 8
"""The rasters reach this far beyond the samples, which gives filters room."""
_TINY_WEIGHT = 1e-12
"""Makes a mean over no samples 0."""

_FILL_WINDOW_CELLS = 51
"""An unseen cell follows the majority in this window, which is wide enough to reach across a parked car."""
_TIE_DECIMALS = 4
"""A majority is rounded to these, so that the filter's rounding error does not break a tie."""
_ROAD_EDGE_SIGMA_CELLS = 1.5
"""Smooths the road's outline, which becomes a step in the heights."""

_PAINT_WINDOW_CELLS = 9
"""Wider than a bar of paint, so that the window about any painted cell holds some bare ground."""
_PAINT_CONTRAST = 0.12
"""In log brightness. It is low enough for worn paint."""
_UNSEEN_LOG_BRIGHTNESS = np.float32(1)
"""Brighter than white, so that no cell stands out for lying beside an unseen one."""
_MIN_PAINT_SHARE = 0.3
"""Under a half, as far views miss thin paint and it may fill only part of a cell."""


def road_cells(views: list[Samples], field: HeightField) -> np.ndarray:
    """[X,Y] the cells of `field` that most views call carriageway. An unseen cell follows those around it."""
    samples = Samples.joined(views)
    shape = field.heights.shape
    cells = np.ravel_multi_index(tuple(field.cells_of(samples.points).T), shape)
    votes = np.where(np.isin(samples.labels, classes.CARRIAGEWAY), 1, -1) * samples.fades / samples.areas
    tally = np.bincount(cells, votes, field.heights.size).reshape(shape)
    majority = np.sign(tally).astype(np.float32)  # 1 for road, -1 for other ground, and 0 where unseen

    mean_around = cv2.blur(majority, (_FILL_WINDOW_CELLS, _FILL_WINDOW_CELLS))
    majority_around = np.sign(np.round(mean_around, _TIE_DECIMALS))
    filled = np.where(majority == 0, majority_around, majority)
    return cv2.GaussianBlur(filled, (0, 0), _ROAD_EDGE_SIGMA_CELLS) > 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Evidence:
    """The pooled labels, colours and heights of a stretch, as rasters of `CELL_M` cells indexed [x, y]."""

    corner: np.ndarray
    """[2] metres: the least x and y of the first cell."""
    shares: np.ndarray
    """[X,Y,classes] each class's share of the votes. They sum to 1 where seen."""
    strength: np.ndarray
    """[X,Y] near 1 where a view came close, and 0 where there was none."""
    log_colors: np.ndarray
    """[X,Y,3] log RGB, with exposure evened."""
    heights: np.ndarray
    """[X,Y] metres, or NaN."""
    driven: np.ndarray
    """[X,Y] whether the car drove over the cell."""

    @classmethod
    def of(cls, views: list[Samples], log_gains: np.ndarray, field: HeightField, path_xy: np.ndarray) -> "Evidence":
        """Pool views that are sampled once per cell of `field`, and crop to what they show.

        `log_gains` is [views,3], and `path_xy` is the car's [F,2] positions.
        """
        samples = Samples.joined(views)
        field_cells = field.cells_of(samples.points)
        low = np.maximum(field_cells.min(0) - _RIM_CELLS, 0)
        high = np.minimum(field_cells.max(0) + _RIM_CELLS, field.heights.shape)
        corner = field.corner + low * CELL_M
        heights = field.heights[low[0] : high[0], low[1] : high[1]]
        shape = heights.shape
        cells = np.ravel_multi_index(tuple((field_cells - low).T), shape)

        weights = samples.fades * _NEAR_AREA_M2 / (samples.areas + _NEAR_AREA_M2)
        total_weights = _sum_into(shape, cells, weights)
        class_count = len(classes.NAMES)
        votes = _sum_into((*shape, class_count), cells * class_count + samples.labels, weights)
        sample_log_gains = np.repeat(log_gains, [len(view) for view in views], 0)
        log_colors = np.log(samples.colors + DARK) + sample_log_gains
        color_sums = np.dstack([_sum_into(shape, cells, weights * channel) for channel in log_colors.T])
        divisors = total_weights[..., None] + _TINY_WEIGHT
        return cls(
            corner=corner,
            shares=votes / divisors,
            strength=1 - np.exp(-np.sqrt(total_weights)),
            log_colors=color_sums / divisors,
            heights=heights,
            driven=_driven_cells(path_xy - corner, shape),
        )

    @property
    def seen(self) -> np.ndarray:
        """[X,Y] whether any view shows the cell."""
        return self.strength > 0

    def log_brightness(self) -> np.ndarray:
        """[X,Y] of red and green only, so that yellow paint is as bright as white."""
        red, green, _ = self.log_colors.transpose(2, 0, 1)
        return (red + green) / 2

    def warmth(self) -> np.ndarray:
        """[X,Y] the log of red over blue, which is higher in sunlight than in the light of the sky."""
        red, _, blue = self.log_colors.transpose(2, 0, 1)
        return red - blue

    def bright(self) -> np.ndarray:
        """[X,Y] cells that stand out from the ground around them as paint does, even worn."""
        brightness = np.where(self.seen, self.log_brightness(), _UNSEEN_LOG_BRIGHTNESS)
        contrast = cv2.morphologyEx(brightness, cv2.MORPH_TOPHAT, square_window(_PAINT_WINDOW_CELLS))
        return (contrast > _PAINT_CONTRAST) & self.seen

    def paint(self) -> np.ndarray:
        """[X,Y] cells called marking, and the bright ones of those called crosswalk, which includes a zebra's gaps."""
        paint_share = self.shares[..., classes.MARKING] + self.bright() * self.shares[..., classes.CROSSWALK]
        return paint_share > _MIN_PAINT_SHARE


def square_window(side_cells: int) -> np.ndarray:
    """A [side,side] structuring element for OpenCV's morphology."""
    return np.ones((side_cells, side_cells), np.uint8)


def _sum_into(shape: tuple[int, ...], flat_indices: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A float32 array of any shape, with [N] values summed at [N] indices."""
    return np.bincount(flat_indices, values, np.prod(shape)).reshape(shape).astype(np.float32)


def _driven_cells(path_m: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """[X,Y] the cells under a car that follows [F,2] positions, which are measured from the raster's corner."""
    line = (path_m / CELL_M).astype(np.int32)[:, ::-1]  # OpenCV takes the column first
    width_cells = round(_CAR_WIDTH_M / CELL_M)
    return cv2.polylines(np.zeros(shape, np.uint8), [line], isClosed=False, color=1, thickness=width_cells) > 0
