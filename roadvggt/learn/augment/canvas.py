"""The crop that augmentations draw on."""

from dataclasses import dataclass

import cv2
import numpy as np

FOCAL_PER_WIDTH = 0.75
"""Labelled pictures come without intrinsics, so each is taken to span about 67 degrees."""


@dataclass(frozen=True, eq=False)
class Canvas:
    """A crop and its labels, whose arrays are changed in place."""

    picture: np.ndarray
    """[H,W,3] float32 in 0..1."""
    allowed: np.ndarray
    """[H,W] uint16 sets of classes."""
    horizon_row: float

    @property
    def height(self) -> int:
        return self.allowed.shape[0]

    @property
    def width(self) -> int:
        return self.allowed.shape[1]

    def smooth_noise(self, cells: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        """[H,W] float32 of about unit deviation, with so many independent values across and down."""
        across, down = cells
        coarse = rng.standard_normal((down, across), np.float32)
        return cv2.resize(coarse, (self.width, self.height), interpolation=cv2.INTER_CUBIC)

    def blend(self, colors: np.ndarray, cover: np.ndarray) -> None:
        """Lay [H,W,3] colours over the picture, with an [H,W] opacity."""
        self.picture[:] += cover[..., None] * (colors - self.picture)
