"""The demo street's surface as a texture. Its coordinates are `along` the centre line and `across` it, to the left."""

from dataclasses import dataclass

import cv2
import numpy as np

TEXEL_M = 0.02
"""Finer than a map's cells."""
MARGIN_M = 30.0
"""The paving runs on beyond each end of the drive, further than a reconstruction reaches."""
START_M = -MARGIN_M

# How far from the centre line each strip ends. Beyond the sidewalk is grass.
ROAD_M = 4.0
KERB_M = 4.2
SIDEWALK_M = 6.6
HALF_WIDTH_M = 10.0

LANE_CENTRE_M = 1.75
"""From the centre line to the middle of either lane."""
EDGE_LINE_M = 3.44
"""From the centre line to where the edge lines begin."""
LINE_M = 0.16
"""The width of lane lines."""
TREE_ACROSS_M = 7.8
TREE_EVERY_M = 13.0

SIDES = (-1, 1)
"""The sign of `across` on the right and on the left."""

Color = tuple[float, ...]
"""RGB from 0 to 255."""
Span = tuple[float, float]
"""Two ends in metres, in either order."""


def texels(along: np.ndarray, across: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Columns and rows, of any shape, with texel centres at whole numbers."""
    columns = (along - START_M) / TEXEL_M - 0.5
    rows = (across + HALF_WIDTH_M) / TEXEL_M - 0.5
    return columns, rows


@dataclass(frozen=True, eq=False)
class Paving:
    """The colour and class of each texel, with the means to draw on both at once."""

    colors: np.ndarray
    """[across,along,3] uint8 RGB."""
    labels: np.ndarray
    """[across,along] uint8 class ids."""
    end_m: float
    """Where it ends. It begins at `START_M`."""

    @classmethod
    def blank(cls, length_m: float) -> "Paving":
        """For a drive of this length."""
        end_m = length_m + MARGIN_M
        rows = round(2 * HALF_WIDTH_M / TEXEL_M)
        columns = round((end_m - START_M) / TEXEL_M)
        return cls(np.zeros((rows, columns, 3), np.uint8), np.zeros((rows, columns), np.uint8), end_m)

    @property
    def whole_length(self) -> Span:
        return START_M, self.end_m

    def fill_rectangle(self, along: Span, across: Span, color: Color | None, label: int) -> None:
        """Without a colour, only the class changes."""
        edges = np.array(texels(np.sort(along), np.sort(across))) + 0.5
        columns, rows = np.rint(edges).clip(0).astype(int)
        region = (slice(*rows), slice(*columns))
        self.labels[region] = label
        if color is not None:
            self.colors[region] = color

    def fill_polygon(self, corners: np.ndarray, color: Color, label: int) -> None:
        """With [N,2] corners, along and across."""
        along, across = corners.T
        outline = np.rint(np.column_stack(texels(along, across))).astype(np.int32)
        cv2.fillPoly(self.colors, [outline], color)
        cv2.fillPoly(self.labels, [outline], label)
