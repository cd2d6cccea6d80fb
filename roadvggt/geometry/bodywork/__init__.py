"""Finding the car's own body in a camera's pictures, where no mask file shows it.

The body stays in place while the ground slides by: `evidence` weighs that for each pixel. The body also reaches the
bottom of the picture, so it is all that lies under one line from left to right, which `outline` finds.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from roadvggt.core.classes import NONE
from roadvggt.geometry.bodywork.evidence import WIDTH_PX, PosedPhoto, weigh_pixels
from roadvggt.geometry.bodywork.outline import find_outline
from roadvggt.geometry.photo import FADE, LABEL, Photo

_MIN_STEP_M = 1.0
_MAX_STEP_M = 15.0
"""Between the two photos of a pair, the ground must have moved clearly, and must still be in sight."""
_MAX_PAIRS = 8
"""For one camera, from all along the drive."""
_MARGIN_PX = 2
"""At `WIDTH_PX`. The body shakes a little."""
_FADE_WIDTHS = 0.02
"""Weight rises over this share of a picture's width above the body, as it does at any other edge."""


@dataclass(frozen=True, eq=False)
class Bodywork:
    """Where one camera sees its own car."""

    heights: np.ndarray
    """[WIDTH_PX] how far the body reaches up from the bottom of a picture, as shares of the picture's width."""

    def masked(self, photo: Photo) -> Photo:
        """One of the camera's photos, of any size, without the body."""
        height, width = photo.labels.shape
        tops = height - width * cv2.resize(self.heights[None], (width, 1))[0]
        fade_px = _FADE_WIDTHS * width
        first_row = int(max(tops.min() - fade_px, 0))
        rows = np.arange(first_row, height)[:, None]
        clearance = np.where(tops < height, (tops - rows) / fade_px, 1)

        pixels = photo.pixels.copy()
        lowest = pixels[first_row:]
        lowest[..., LABEL][clearance <= 0] = NONE
        lowest[..., FADE] = np.clip(255 * clearance, 1, lowest[..., FADE])
        return Photo(pixels, photo.intrinsics)


def telling_pairs(travel_m: np.ndarray) -> list[tuple[int, int]]:
    """The indices of a few pairs among a camera's photos, which were taken after [N] metres of driving."""
    _, earlier = np.unique(np.floor(travel_m / _MIN_STEP_M), return_index=True)  # a wait at the lights counts once
    later = np.minimum(travel_m.searchsorted(travel_m[earlier] + _MIN_STEP_M), len(travel_m) - 1)
    steps_m = travel_m[later] - travel_m[earlier]
    usable = np.flatnonzero((steps_m >= _MIN_STEP_M) & (steps_m <= _MAX_STEP_M))
    chosen = usable[:: len(usable) // _MAX_PAIRS + 1]
    return list(zip(earlier[chosen].tolist(), later[chosen].tolist(), strict=True))


def find_bodywork(pairs: list[tuple[PosedPhoto, PosedPhoto]]) -> Bodywork | None:
    """From pairs of one camera's photos, between which the car has moved. None if they show no body."""
    heights_px = find_outline(weigh_pixels(pairs))
    if not heights_px.any():
        return None
    return Bodywork(np.where(heights_px > 0, heights_px + _MARGIN_PX, 0) / WIDTH_PX)
