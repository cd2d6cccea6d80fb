"""How each layer of a map is coloured, alike in renders, overlays and legends."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from roadvggt.core.classes import COLORS
from roadvggt.core.columns import Z
from roadvggt.fusion.surface import Surface


@dataclass(frozen=True)
class Ramp:
    """A colour map over a range of values."""

    low: float
    high: float
    unit: str
    colormap: int = cv2.COLORMAP_VIRIDIS

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """[...,3] uint8 RGB of [...] values. NaN gets the colour of `low`."""
        bgr = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], self.colormap)[0]
        levels = (values - self.low) * (255 / (self.high - self.low))
        return bgr[:, ::-1].take(np.nan_to_num(levels).clip(0, 255).astype(np.uint8), 0)


_TRUST_RAMPS = {
    "Views": Ramp(1, 24, "views"),
    "Footprint": Ramp(0, 0.1, "m per pixel"),
    "Disagreement": Ramp(0, 0.25, "of brightness", cv2.COLORMAP_INFERNO),
}
"""In the order of the `TRUST` columns. Their ranges are fixed, so that a colour means the same on every map."""
LAYERS = ("RGB", "Semantic", "Elevation", *_TRUST_RAMPS)

_ELEVATION_PERCENTILES = (0.5, 99.5)
"""The ends of the elevation ramp, which a few stray Gaussians must not set."""
_MIN_ELEVATION_RANGE_M = 0.2
"""So that a level road's noise does not fill the ramp."""


class Palette:
    """The colours of one surface's layers."""

    def __init__(self, surface: Surface) -> None:
        self._surface = surface

    @cached_property
    def ramps(self) -> dict[str, Ramp]:
        """Of each layer that shows a number."""
        heights = self._surface.sample.values[:, Z].numpy() + self._surface.origin[2]
        low, high = np.percentile(heights, _ELEVATION_PERCENTILES).tolist() if len(heights) else (0, 0)
        elevation = Ramp(low, max(high, low + _MIN_ELEVATION_RANGE_M), "m", cv2.COLORMAP_TURBO)
        return {"Elevation": elevation, **_TRUST_RAMPS}

    def colors(self, layer: str, labels: np.ndarray, elevation: np.ndarray, trust: np.ndarray) -> np.ndarray:
        """[...,3] uint8 colours of any layer but RGB, from [...] labels, [...] world heights and [...,3] trust."""
        if layer == "Semantic":
            return COLORS.take(labels, 0)
        if layer == "Elevation":
            return self.ramps[layer](elevation)
        return self.ramps[layer](trust[..., list(_TRUST_RAMPS).index(layer)])
