"""How each layer of a map is coloured, alike in renders, overlays and legends."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from roadvggt.core.classes import COLORS
from roadvggt.core.columns import Z
from roadvggt.fusion.surface import Surface

LAYERS = ("RGB", "Semantic", "Elevation", "Views", "Footprint", "Disagreement")


@dataclass(frozen=True)
class Ramp:
    low: float
    high: float
    unit: str
    colormap: int = cv2.COLORMAP_VIRIDIS

    def __call__(self, values: np.ndarray) -> np.ndarray:
        table = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], self.colormap)[0, :, ::-1]
        steps = np.nan_to_num((values - self.low) * (255 / (self.high - self.low))).clip(0, 255)
        return table.take(steps.astype(np.uint8), 0)


class Palette:
    def __init__(self, surface: Surface) -> None:
        self._surface = surface

    @cached_property
    def ramps(self) -> dict[str, Ramp]:
        heights = self._surface.sample.values[:, Z].numpy() + self._surface.origin[2]
        low, high = np.percentile(heights, [0.5, 99.5]).tolist() if len(heights) else (0, 0)
        return {
            "Elevation": Ramp(low, max(high, low + 0.2), "m", cv2.COLORMAP_TURBO),
            "Views": Ramp(1, 24, "views"),
            "Footprint": Ramp(0, 0.1, "m per pixel"),
            "Disagreement": Ramp(0, 0.25, "of brightness", cv2.COLORMAP_INFERNO),
        }

    def colors(self, layer: str, labels: np.ndarray, elevation: np.ndarray, trust: np.ndarray) -> np.ndarray:
        """uint8 colours of any layer but RGB."""
        if layer == "Semantic":
            return COLORS.take(labels, 0)
        return self.ramps[layer](elevation if layer == "Elevation" else trust[..., LAYERS.index(layer) - 3])
