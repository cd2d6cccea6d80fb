"""A block of a surface, seen from above."""

from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from roadvggt.core.columns import COLOR, TRUST, Z
from roadvggt.core.settings import Deck
from roadvggt.fusion.rows import BLOCK, Key, Rows, join_rows
from roadvggt.fusion.rule import DECK_GAP_M
from roadvggt.fusion.surface import Surface

_COARSEST_SAMPLE_M = 0.05
_MARGIN = 2


class Block(NamedTuple):
    """BLOCK x BLOCK cells, indexed [y, x] with y rising northwards."""

    rgb: np.ndarray
    labels: np.ndarray
    """0 where the ground was not seen."""
    elevation: np.ndarray
    """In the world's metres."""
    trust: np.ndarray

    def with_alpha(self, rgb: np.ndarray) -> np.ndarray:
        """[BLOCK,BLOCK,4] of these [BLOCK,BLOCK,3] uint8 colours, clear where the ground was not seen."""
        return cv2.merge([rgb, (self.labels > 0) * np.uint8(255)])


def _with_margin(surface: Surface, key: Key) -> Rows:
    """A block's rows, and its neighbours' that lie just outside it."""

    def near(other: Key) -> Rows:
        x, y = np.divmod(surface.packed(other).lines["cell"][0]().astype(np.int32), BLOCK)
        x, y = (n + BLOCK * (theirs - ours) + _MARGIN for n, theirs, ours in zip((x, y), other, key, strict=True))
        return surface.rows(other, np.flatnonzero((np.minimum(x, y) >= 0) & (np.maximum(x, y) < BLOCK + 2 * _MARGIN)))

    around = product(range(key[0] - 1, key[0] + 2), range(key[1] - 1, key[1] + 2))
    return join_rows([near(other) for other in around if other in surface.heights])


def block_of(surface: Surface, key: Key, deck: Deck) -> Block:
    # In fine cells, far samples are further apart than the cells: each covers several.
    sparse, side = surface.resolution < _COARSEST_SAMPLE_M, BLOCK + 2 * _MARGIN
    cells, values, _, _, labels, shares = (c.numpy() for c in (_with_margin if sparse else Surface.rows)(surface, key))
    at = (cells[:, 1] + (_MARGIN - key[1] * BLOCK)) * side + cells[:, 0] + (_MARGIN - key[0] * BLOCK)
    heights = values[:, Z] * (1 if deck == "upper" else -1)
    top = np.full(side * side, -np.inf, np.float32)
    np.maximum.at(top, at, heights)
    shares = shares * (heights > top[at] - DECK_GAP_M)

    # Colour is the mean of a cell's groups. Class and height are the largest group's, so that a kerb stays a step.
    total = np.bincount(at, shares, side * side)
    gain = 255 / np.maximum(total, 1e-9)
    rgb = np.stack(
        [(np.bincount(at, shares * c, side * side) * gain + 0.5).astype(np.uint8) for c in values[:, COLOR].T], 1
    )
    best = np.zeros(side * side, np.float32)
    np.maximum.at(best, at, shares)
    largest, winners = np.zeros(side * side, np.int64), np.flatnonzero(shares == best[at])
    largest[at[winners]] = winners

    seen = (total > 0).reshape(side, side).astype(np.uint8)
    source = np.arange(side * side).reshape(side, side)
    if sparse:
        _, nearest = cv2.distanceTransformWithLabels(1 - seen, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
        source = np.flatnonzero(seen)[nearest - 1]
        seen = cv2.morphologyEx(seen, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    inner = (slice(_MARGIN, -_MARGIN),) * 2
    source, seen = source[inner], seen[inner]
    picked = largest[source]
    elevation = np.where(seen, values[:, Z][picked] + np.float32(surface.origin[2]), np.float32("nan"))
    trust = values[:, TRUST].take(picked, 0) * seen[..., None]
    return Block(rgb.take(source, 0) * seen[..., None], labels[picked] * seen, elevation, trust.astype(np.float16))
