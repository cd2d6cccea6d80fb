"""Consensus: what the other views say of each view's cast and passing shadows, and how far to trust a spot."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import torch

from roadvggt.calibrate.exposure.comparison import OUTLIER, Comparison, compare_views
from roadvggt.calibrate.exposure.gains import Exposure
from roadvggt.calibrate.exposure.glare import find_glare
from roadvggt.calibrate.exposure.observations import PER_METRE, ObservationTiles
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.spill import Spilled

# The layers of a `ViewCorrection`.
LOG_GAINS = slice(0, 3)
"""To add to the view's log colours, besides its picture's own gain."""
LOGIT = 3
"""To add to its confidence. It is 0 where the view agrees with the others, and negative elsewhere."""
TRUST = slice(4, 7)
"""Of the spot, as `core.columns.TRUST` has it."""
_LAYERS = TRUST.stop

_MARGIN_CELLS = 4
"""Around what a view saw, so that its layers reach its finer samples at the rim."""
_FILL_SIGMA_CELLS = 1
"""Carries values into that margin, and into holes."""
_FILL_MIN_WEIGHT = 1e-6
_CAST_SIGMA_M = 0.6
"""A cast is broad. What is finer is the ground's own detail, which a sharp view must keep."""
_CAST_MIN_WEIGHT = 1e-3
"""Where a view agrees with the others less than this, its cast is unknown and sinks to 0."""
_MAX_PENALTY = 7.0
"""In logits: a thousandth of the weight, so that a spot on which all views disagree still has a colour."""
_GLARE_PENALTY = 20.0
"""Logits for each unit of log brightness, so that a clear view wins even where glare has made it the outlier."""
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_PENALTY_SIGMA_CELLS = 0.7
"""Softens a penalty's edge, so that the cells leave no seam in the map."""


@dataclass(frozen=True, eq=False)
class ViewCorrection:
    """One view's corrections, as a raster on the ground."""

    corner: np.ndarray
    """[2] metres: the raster's lowest x and y."""
    layers: torch.Tensor
    """[7,X,Y] `LOG_GAINS`, `LOGIT` and `TRUST`, at `PER_METRE` cells a metre."""

    def at(self, points: np.ndarray) -> np.ndarray:
        """[7,N] the layers, interpolated at [N,3] float32 points."""
        # torch takes the last axis first, and each from -1 to 1.
        size_yx = np.array(self.layers.shape[:0:-1])
        offsets_yx = points[:, 1::-1] - self.corner[::-1].astype(np.float32)
        grid = torch.from_numpy(offsets_yx * np.float32(2 * PER_METRE / size_yx) - 1)
        sampled = torch.nn.functional.grid_sample(
            self.layers[None], grid[None, None], mode="bilinear", padding_mode="border", align_corners=False
        )
        return sampled[0, :, 0].numpy()


class Consensus:
    """The comparison of each view of a drive with the others, from which its correction is drawn when asked for."""

    def __init__(self, tiles: ObservationTiles, exposure: Exposure, runtime: Runtime, *, correct: bool) -> None:
        """Without `correct`, a `ViewCorrection` holds only its camera's gain field and the trust."""
        self._corrects = correct
        # For each view, the stored fields of its `Comparison` in each tile.
        self._stored = defaultdict[int, list[list[Spilled]]](list)
        store = runtime.spill_store()
        for per_view in tiles.each(partial(compare_views, exposure)):
            for view, comparison in per_view.items():
                self._stored[view].append([store.put(field) for field in comparison])

    def correction(self, view: int) -> ViewCorrection | None:
        """None for a view that has no observations."""
        if view not in self._stored:
            return None
        comparison = self._load(view)
        canvas = _Canvas(comparison.cells)
        seen = canvas.draw(np.ones(len(comparison.cells)))

        log_gains = _local_mean(canvas.draw(comparison.field_log_gains), seen, _FILL_SIGMA_CELLS, _FILL_MIN_WEIGHT)
        penalty = _white_out_penalty(canvas.draw(-np.log(comparison.unclipped)))
        if self._corrects:
            casts = canvas.draw(comparison.casts)
            agreement = canvas.draw(comparison.agreement)
            log_gains += _local_mean(casts, agreement, _CAST_SIGMA_M * PER_METRE, _CAST_MIN_WEIGHT)
            brightness = canvas.draw(comparison.brightness, unseen=np.nan)
            errors = canvas.draw(comparison.errors)
            is_road = canvas.draw(comparison.is_road) > 0
            glare = find_glare(brightness, canvas.draw(comparison.spreads, unseen=np.nan), is_road)
            log_gains -= glare[..., None]
            penalty += _outlier_penalty(errors, _shadow_depths(brightness, errors)) + _GLARE_PENALTY * glare

        layers = np.empty((_LAYERS, *canvas.shape), np.float32)
        layers[LOG_GAINS] = log_gains.transpose(2, 0, 1)
        layers[LOGIT] = -penalty
        layers[TRUST] = _fill_unseen(canvas.draw(comparison.trust), seen).transpose(2, 0, 1)
        return ViewCorrection(corner=canvas.corner / PER_METRE, layers=torch.from_numpy(layers))

    def _load(self, view: int) -> Comparison:
        per_tile = [Comparison._make(field() for field in fields) for fields in self._stored[view]]
        return Comparison.joined(per_tile)


class _Canvas:
    """The extent of the rasters that hold some cells, with a margin."""

    def __init__(self, cells: np.ndarray) -> None:
        """For [N,2] cells of the world's grid."""
        self.corner = cells.min(0) - _MARGIN_CELLS
        end = cells.max(0) + _MARGIN_CELLS + 1
        self.shape = tuple(end - self.corner)
        self._pixels = tuple((cells - self.corner).T.astype(np.intp))

    def draw(self, values: np.ndarray, unseen: float = 0) -> np.ndarray:
        """[X,Y,...] float32, with [N,...] values at the cells."""
        raster = np.full(self.shape + values.shape[1:], unseen, np.float32)
        raster[self._pixels] = values
        return raster


def _local_mean(values: np.ndarray, weights: np.ndarray, sigma_cells: float, min_weight: float) -> np.ndarray:
    """[X,Y,3] a Gaussian mean of [X,Y,3] values by [X,Y] weights. It sinks to 0 where they are under `min_weight`."""
    weighted_sums = cv2.GaussianBlur(values * weights[..., None], (0, 0), sigma_cells)
    total_weights = cv2.GaussianBlur(weights, (0, 0), sigma_cells) + min_weight
    return weighted_sums / total_weights[..., None]


def _fill_unseen(values: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """[X,Y,3] values, carried on to the cells nearby at which [X,Y] `seen` is 0."""
    return np.where(seen[..., None] > 0, values, _local_mean(values, seen, _FILL_SIGMA_CELLS, _FILL_MIN_WEIGHT))


def _white_out_penalty(penalties: np.ndarray) -> np.ndarray:
    """[X,Y] logits to take from a view, where its cells' [X,Y] penalties for white-out are broad.

    Paint is spared. Were its white to count for less than the asphalt beside it, a line would come out thin and dim.
    """
    broad = cv2.morphologyEx(penalties, cv2.MORPH_OPEN, _NEIGHBOURS)
    return cv2.GaussianBlur(broad, (0, 0), _PENALTY_SIGMA_CELLS)


def _shadow_depths(brightness: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """[X,Y] how much darker a view is than the darkest ground that the others show in or beside each cell.

    Neither blur nor a small error of pose does that, so it finds a shadow as thin as a cyclist's. All are [X,Y].
    """
    medians = np.nan_to_num(brightness - errors, nan=np.inf)
    darkest_nearby = cv2.erode(medians, _NEIGHBOURS)
    glints_nearby = cv2.dilate(errors, _NEIGHBOURS).clip(0)  # between fine stripes, a sharp view is darker too
    return np.fmax(darkest_nearby - brightness - glints_nearby, 0)


def _outlier_penalty(errors: np.ndarray, shadow_depths: np.ndarray) -> np.ndarray:
    """[X,Y] logits to take from a view with these [X,Y] errors and shadows, in log brightness."""
    broad_errors = np.abs(cv2.medianBlur(errors, 3))  # spares paint, which far views blur
    with_rim = cv2.dilate(np.maximum(broad_errors, shadow_depths), _NEIGHBOURS)  # takes in a shadow's soft edge
    penalty = np.minimum((with_rim / OUTLIER) ** 2, _MAX_PENALTY)
    return cv2.GaussianBlur(penalty, (0, 0), _PENALTY_SIGMA_CELLS)
