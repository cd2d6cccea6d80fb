"""Weighted means of Gaussians in grid cells: what each step of fusion takes and gives.

A row can be merged with others as if it were the Gaussians that it stands for, because it keeps their total weight.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from roadvggt.core.columns import COLOR, COLUMNS, FLAT_SCALE, MEAN, OPACITY, ORIENTATION, SCALE, THICKNESS, TRUST
from roadvggt.core.gaussians import Gaussians, orientations, quaternions
from roadvggt.core.grid import keys_of, runs_of

BLOCK = 256
"""The cells along a side of the squares in which a map is fused, kept, drawn and saved."""
Key = tuple[int, int]
"""A block's x and y: its cells' divided by `BLOCK`."""


class Rows(NamedTuple):
    """A table of Gaussians, each the weighted mean of some dense ones in a grid cell."""

    cells: torch.Tensor
    """[N,2] int64: floor(world xy / resolution)."""
    values: torch.Tensor
    """[N,COLUMNS] float32."""
    logits: torch.Tensor
    """[N] float32: the log of the summed weight. `Gaussians` calls it confidences, and a saved map weight."""
    counts: torch.Tensor
    """[N] int32: how many dense Gaussians the row stands for."""
    labels: torch.Tensor
    """[N] uint8."""
    shares: torch.Tensor
    """[N] float32: the row's share of the weight on its cell and deck, once grouped."""

    @property
    def size(self) -> int:
        return len(self.labels)

    def take(self, index: torch.Tensor) -> "Rows":
        """The rows that an [N] mask or [M] indices choose."""
        if index.dtype == torch.bool:
            index = index.nonzero()[:, 0]  # once, where torch would do it for each column
        return Rows(*(column[index] for column in self))

    def to(self, device: torch.device | str) -> "Rows":
        return Rows(*(column.to(device) for column in self))

    def blocks(self) -> Iterator[tuple[Key, "Rows"]]:
        """Block by block, and cell by cell within each."""
        (block_x, block_y), (x, y) = np.divmod(self.cells.numpy().T, BLOCK)
        for members in runs_of(keys_of(block_x, block_y)):
            key = (int(block_x[members[0]]), int(block_y[members[0]]))
            cells_in_block = x[members] * BLOCK + y[members]
            in_cell_order = members[np.argsort(cells_in_block, kind="stable")]
            yield key, self.take(torch.from_numpy(in_cell_order))

    def gaussians(self) -> Gaussians:
        """As Gaussians that share these rows' memory. The first row says whether they are flat or 3D."""
        is_flat = not self.values[:1, THICKNESS].any()
        return Gaussians(
            means=self.values[:, MEAN],
            colors=self.values[:, COLOR],
            opacities=self.values[:, OPACITY],
            scales=self.values[:, FLAT_SCALE if is_flat else SCALE],
            quats=quaternions(self.values[:, ORIENTATION]),
            labels=self.labels,
            confidences=self.logits,
        )


def empty_rows(size: int = 0) -> Rows:
    """Rows whose numbers are not yet set."""
    return Rows(
        cells=torch.empty(size, 2, dtype=torch.int64),
        values=torch.empty(size, COLUMNS),
        logits=torch.empty(size),
        counts=torch.empty(size, dtype=torch.int32),
        labels=torch.empty(size, dtype=torch.uint8),
        shares=torch.empty(size),
    )


def join_rows(parts: Sequence[Rows]) -> Rows:
    if not parts:
        return empty_rows()
    return Rows(*(torch.cat(column) for column in zip(*parts, strict=True)))


def values_of(gaussians: Gaussians) -> torch.Tensor:
    """The [N,COLUMNS] float32 `values` of Gaussians, with trust figures of 0."""
    parts = [gaussians.means, gaussians.colors, gaussians.opacities[:, None], gaussians.scales_3d]
    trust = gaussians.means.new_zeros(len(gaussians), TRUST.stop - TRUST.start)
    return torch.cat([*parts, orientations(gaussians.quats), trust], 1).float()
