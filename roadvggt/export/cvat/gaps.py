"""The gap between two pieces, and whether it is small enough for them to be of one feature."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from roadvggt.export.cvat.handover import Piece
from roadvggt.vectors.feature import AREAS, LINES

# Pieces that are drawn by hand stop short of their tile's border.
MAX_LINE_GAP_M = 3.0
MAX_AREA_GAP_M = 1.0

FIRST = 0
LAST = -1
"""The ends of a line, as indices of its vertices."""
_ENDS = (FIRST, LAST)


class Gap(NamedTuple):
    """Where two pieces come nearest."""

    width_m: float
    ends: tuple[int, int] | None = None
    """Between two lines, the end of each: `FIRST` or `LAST`."""


def gap_between(one: Piece, other: Piece) -> Gap | None:
    """None if they cannot be of one feature. Lines meet end to end, areas anywhere, and points never."""
    if one.kind in LINES and other.kind in LINES:
        widths_m = cdist([one.xy[end] for end in _ENDS], [other.xy[end] for end in _ENDS])
        row, column = divmod(int(widths_m.argmin()), 2)
        width_m = float(widths_m[row, column])
        return Gap(width_m, ends=(_ENDS[row], _ENDS[column])) if width_m <= MAX_LINE_GAP_M else None
    if one.kind in AREAS and other.kind in AREAS:
        width_m = one.shape.distance(other.shape)
        return Gap(width_m) if width_m <= MAX_AREA_GAP_M else None
    return None


def connected_parts(pieces: list[Piece]) -> list[list[Piece]]:
    """The sets of pieces that hang together, longest first."""
    meets = [[gap_between(one, other) is not None for other in pieces] for one in pieces]
    count, part_numbers = connected_components(np.array(meets), directed=False)
    parts: list[list[Piece]] = [[] for _ in range(count)]
    for piece, number in zip(pieces, part_numbers, strict=True):
        parts[number].append(piece)
    return sorted(parts, key=lambda part: -sum(piece.shape.length for piece in part))
