"""Moving the edges of paint labels to where the full-size picture has them."""

import cv2
import numpy as np

from roadvggt.core.classes import MARKING, ROAD

_WIDTH_PER_REACH = 500
"""An edge may move by the picture's width over this, which is about one pixel of the segmenter's logits."""
_SURROUND_REACHES = 8
"""The side of the square in which brightness is averaged. It must take in both road and paint."""
_DENOISE_SIGMA_PX = 0.6
_PAINT_CORE_SHARE = np.float32(0.92)
"""Paint's brightness is taken from pixels this near to the brightest around them, as a label may spill onto road."""
_MIN_CONTRAST = 12
"""Grey levels. With less, the picture does not show where the paint ends, and the label stays."""


def _brightness(rgb: np.ndarray) -> np.ndarray:
    """[H,W] uint8 from red and green alone, so that yellow paint is as bright as white."""
    grey = cv2.addWeighted(rgb[..., 0], 0.5, rgb[..., 1], 0.5, 0)
    return cv2.GaussianBlur(grey, (3, 3), _DENOISE_SIGMA_PX)


def _local_means(grey: np.ndarray, mask: np.ndarray, pixels: tuple[np.ndarray, ...], side_px: int) -> np.ndarray:
    """[N] means of [H,W] `grey` under a mask, in squares about N rows and columns. NaN where the mask has nothing."""
    square = (side_px, side_px)
    total = cv2.boxFilter(grey * mask, cv2.CV_32F, square, normalize=False)[pixels]
    count = cv2.boxFilter(mask, cv2.CV_32F, square, normalize=False)[pixels]
    return np.where(count > 0, total / np.maximum(count, 1), np.nan)


def refine_paint_edges(labels: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """A copy of [H,W] labels in which markings end where they do in the [H,W,3] picture.

    Near a marking's edge, a pixel is paint if it is over halfway from the road's brightness to the paint's.
    """
    paint = (labels == MARKING).astype(np.uint8)
    road = (labels == ROAD).astype(np.uint8)
    reach_px = max(1, round(labels.shape[1] / _WIDTH_PER_REACH))
    within_reach = np.ones((2 * reach_px + 1, 2 * reach_px + 1), np.uint8)
    grown_paint = cv2.dilate(paint, within_reach)
    shrunk_paint = cv2.erode(paint, within_reach)
    edge = np.nonzero((grown_paint - shrunk_paint) & (paint | road))

    grey = _brightness(rgb)
    bare_road = road & (1 - grown_paint)
    paint_core = paint & (grey >= cv2.dilate(grey, within_reach) * _PAINT_CORE_SHARE)
    surround_px = _SURROUND_REACHES * reach_px + 1
    road_grey = _local_means(grey, bare_road, edge, surround_px)
    paint_grey = _local_means(grey, paint_core, edge, surround_px)

    has_contrast = paint_grey - road_grey > _MIN_CONTRAST
    by_brightness = np.where(grey[edge] > (road_grey + paint_grey) / 2, MARKING, ROAD)
    refined = labels.copy()
    refined[edge] = np.where(has_contrast, by_brightness, labels[edge])
    return refined
