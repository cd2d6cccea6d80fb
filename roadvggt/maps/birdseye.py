"""Drawing one block of a surface from above: a colour, class, height and trust for each cell.

The work is done on the block with a margin around it. Its cells are numbered row by row from the south-west, and
`CELLS` in a shape is how many they are.
"""

from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from roadvggt.core.classes import NONE
from roadvggt.core.columns import COLOR, TRUST, Z
from roadvggt.core.settings import Deck
from roadvggt.fusion.rows import BLOCK, Key, Rows, join_rows
from roadvggt.fusion.rule import DECK_GAP_M
from roadvggt.fusion.surface import Surface

_COARSEST_SAMPLE_M = 0.05
"""Far samples are this far apart. In finer cells they leave gaps, which are filled from the nearest cell."""
_MARGIN = 2
"""Cells around the block: as far as closing those gaps with a 3 x 3 kernel looks."""
_SIDE = BLOCK + 2 * _MARGIN
_CELLS = _SIDE * _SIDE
_WITHOUT_MARGIN = np.s_[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
_TINY_SHARE = 1e-9
"""Keeps an empty cell from dividing by zero."""


class Block(NamedTuple):
    """One square of the bird's-eye rasters, indexed [y, x] with y rising northwards."""

    rgb: np.ndarray
    """[BLOCK,BLOCK,3] uint8."""
    labels: np.ndarray
    """[BLOCK,BLOCK] uint8, `NONE` where the ground was not seen."""
    elevation: np.ndarray
    """[BLOCK,BLOCK] float32 metres in the world, NaN where the ground was not seen."""
    trust: np.ndarray
    """[BLOCK,BLOCK,3] float16: the `TRUST` columns."""

    @property
    def is_seen(self) -> np.ndarray:
        """[BLOCK,BLOCK] bool."""
        return self.labels != NONE

    def trust_column(self, column: int) -> np.ndarray:
        """[BLOCK,BLOCK] of `VIEWS`, `FOOTPRINT` or `DISAGREEMENT`."""
        return self.trust[..., column - TRUST.start]

    def with_alpha(self, rgb: np.ndarray) -> np.ndarray:
        """[BLOCK,BLOCK,4] of these [BLOCK,BLOCK,3] uint8 colours, clear where the ground was not seen."""
        return cv2.merge([rgb, self.is_seen * np.uint8(255)])


def draw_block(surface: Surface, key: Key, deck: Deck) -> Block:
    """Colour is the mean of a cell's Gaussians. All else is its largest one's, so that a kerb stays a step."""
    has_gaps = surface.resolution < _COARSEST_SAMPLE_M
    rows = _rows_with_margin(surface, key) if has_gaps else surface.rows(key)
    values = rows.values.numpy()
    cells = _cell_numbers(rows.cells.numpy(), key)
    shares = rows.shares.numpy() * _is_on_deck(values[:, Z], cells, deck)
    total_shares = np.bincount(cells, shares, _CELLS)
    colors = _mean_colors(values[:, COLOR], cells, shares, total_shares)

    seen = (total_shares > 0).reshape(_SIDE, _SIDE).astype(np.uint8)
    source_cells = np.arange(_CELLS).reshape(_SIDE, _SIDE)
    if has_gaps:
        source_cells = _nearest_seen_cells(seen)
        seen = cv2.morphologyEx(seen, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    seen = seen[_WITHOUT_MARGIN]
    source_cells = source_cells[_WITHOUT_MARGIN]
    source_rows = _largest_rows(cells, shares)[source_cells]

    world_z = values[:, Z][source_rows] + np.float32(surface.origin[2])
    trust = values[:, TRUST].take(source_rows, 0) * seen[..., None]
    return Block(
        rgb=colors.take(source_cells, 0) * seen[..., None],
        labels=rows.labels.numpy()[source_rows] * seen,
        elevation=np.where(seen, world_z, np.float32("nan")),
        trust=trust.astype(np.float16),
    )


def _rows_with_margin(surface: Surface, key: Key) -> Rows:
    """A block's rows, and its neighbours' that lie in its margin."""
    x, y = key
    around = product((x - 1, x, x + 1), (y - 1, y, y + 1))
    return join_rows([_rows_near(surface, other, key) for other in around if other in surface.keys])


def _rows_near(surface: Surface, key: Key, centre: Key) -> Rows:
    """The rows of the block `key` that lie in the block `centre` or its margin. Only those are unpacked."""
    (read_cells,) = surface.packed(key).lines["cell"]
    x, y = np.divmod(read_cells().astype(np.int32), BLOCK)
    x += BLOCK * (key[0] - centre[0]) + _MARGIN
    y += BLOCK * (key[1] - centre[1]) + _MARGIN
    is_near = (np.minimum(x, y) >= 0) & (np.maximum(x, y) < _SIDE)
    return surface.rows(key, np.flatnonzero(is_near))


def _cell_numbers(world_cells: np.ndarray, key: Key) -> np.ndarray:
    """[N] numbers, within a block and its margin, of [N,2] cells of the world's grid."""
    x = world_cells[:, 0] + (_MARGIN - key[0] * BLOCK)
    y = world_cells[:, 1] + (_MARGIN - key[1] * BLOCK)
    return y * _SIDE + x


def _is_on_deck(z: np.ndarray, cells: np.ndarray, deck: Deck) -> np.ndarray:
    """[N] whether each row, of [N] heights and cell numbers, is on its cell's uppermost or lowest road."""
    towards_viewer = z if deck == "upper" else -z
    foremost = np.full(_CELLS, -np.inf, np.float32)
    np.maximum.at(foremost, cells, towards_viewer)
    return towards_viewer > foremost[cells] - DECK_GAP_M


def _mean_colors(colors: np.ndarray, cells: np.ndarray, shares: np.ndarray, total_shares: np.ndarray) -> np.ndarray:
    """[CELLS,3] uint8 means of [N,3] colours from 0 to 1, weighted by [N] shares that add up to [CELLS] totals."""
    gain = 255 / np.maximum(total_shares, _TINY_SHARE)
    channels = []
    for channel in colors.T:
        mean = np.bincount(cells, shares * channel, _CELLS) * gain
        channels.append((mean + 0.5).astype(np.uint8))
    return np.stack(channels, 1)


def _largest_rows(cells: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """[CELLS] the row that has the largest of the [N] shares in each cell, or 0 for an empty cell."""
    largest_shares = np.zeros(_CELLS, np.float32)
    np.maximum.at(largest_shares, cells, shares)
    winners = np.flatnonzero(shares == largest_shares[cells])
    rows = np.zeros(_CELLS, np.int64)
    rows[cells[winners]] = winners
    return rows


def _nearest_seen_cells(seen: np.ndarray) -> np.ndarray:
    """[H,W] the number of the nearest cell that is 1 in an [H,W] uint8 mask."""
    _, nearest = cv2.distanceTransformWithLabels(1 - seen, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    return np.flatnonzero(seen)[nearest - 1]  # OpenCV counts the seen cells from 1
