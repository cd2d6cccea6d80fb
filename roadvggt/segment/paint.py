"""Moving the edges of paint labels to where the full-size picture has them."""

import cv2
import numpy as np

from roadvggt.core.classes import MARKING, ROAD

_MIN_CONTRAST = 12


def with_true_paint(labels: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """Near a marking's edge, a pixel is paint if it is over halfway from the road's brightness to the paint's."""
    paint, road = (labels == MARKING).astype(np.uint8), (labels == ROAD).astype(np.uint8)
    reach = max(1, round(labels.shape[1] / 500))
    near, around = np.ones((2 * reach + 1,) * 2, np.uint8), (8 * reach + 1,) * 2
    grown = cv2.dilate(paint, near)
    grey = cv2.GaussianBlur(cv2.addWeighted(rgb[..., 0], 0.5, rgb[..., 1], 0.5, 0), (3, 3), 0.6)  # yellow has no blue
    edge = np.nonzero((grown - cv2.erode(paint, near)) & (paint | road))

    def local_mean(mask: np.ndarray) -> np.ndarray:
        total, count = (
            cv2.boxFilter(image, cv2.CV_32F, around, normalize=False)[edge] for image in (grey * mask, mask)
        )
        return np.where(count > 0, total / np.maximum(count, 1), np.nan)

    dark = local_mean(road & (1 - grown))
    bright = local_mean(paint & (grey >= cv2.dilate(grey, near) * np.float32(0.92)))
    clear = bright - dark > _MIN_CONTRAST
    labels = labels.copy()
    labels[edge[0][clear], edge[1][clear]] = np.where(grey[edge] > (dark + bright) / 2, MARKING, ROAD)[clear]
    return labels
