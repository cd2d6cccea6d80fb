"""The bird's-eye rasters as cloud-optimised GeoTIFFs (COGs) on one north-up grid.

A COG cannot be written block by block, so each is copied from a sparse, uncompressed draft. Its overviews are drafted
from coarser fusions, because GDAL's own would visit all the empty land beside a diagonal drive.
"""

import shutil
import tempfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError
from rasterio.io import DatasetWriter
from rasterio.transform import Affine
from rasterio.windows import Window

from roadvggt.core.classes import COLORS, NONE
from roadvggt.core.columns import DISAGREEMENT, FOOTPRINT, VIEWS
from roadvggt.core.errors import RoadError
from roadvggt.core.settings import Deck
from roadvggt.fusion.rows import BLOCK, Key
from roadvggt.fusion.surface import Surface
from roadvggt.maps.birdseye import Block, draw_block
from roadvggt.maps.files import Raster

MAX_SIDE_CELLS = 200_000
"""Even a sparse file has an index entry for each of its blocks."""
_MAX_OVERVIEWS = 8
"""A block halves evenly this often."""
_CACHE_BYTES = 128 << 20
"""GDAL would take 5% of the machine's memory."""
_ROOM_FACTOR = 1.25
"""Disk space over the size of the drafts, for the COGs beside them."""
_MEGABYTE = 1e6
_TRUST_STEPS = 1024
"""Trust figures are rounded to this many steps a unit. A power of two leaves zero bits, which compress well."""
_COG_OPTIONS = {
    "blocksize": BLOCK,
    "overviews": "force_use_existing",
    "compress": "deflate",
    "level": 3,
    "predictor": "yes",
    "sparse_ok": True,
    "bigtiff": "if_safer",
}


@dataclass(frozen=True)
class _Encoding:
    """How one raster is stored."""

    pixels: Callable[[Block], np.ndarray]
    """Gives [BLOCK,BLOCK] or [BLOCK,BLOCK,bands]."""
    dtype: str
    nodata: float | None
    bands: int = 1


def _view_counts(block: Block) -> np.ndarray:
    """[BLOCK,BLOCK] uint8. It is at least 1 where the ground was seen, as 0 means no data."""
    return np.clip(block.trust_column(VIEWS) + 0.5, block.is_seen, 255).astype(np.uint8)


def _rounded_trust(column: int, block: Block) -> np.ndarray:
    """[BLOCK,BLOCK] float32, NaN where the ground was not seen."""
    steps = np.round(block.trust_column(column) * np.float32(_TRUST_STEPS))
    return np.where(block.is_seen, steps / _TRUST_STEPS, np.float32("nan"))


_ENCODINGS = {
    Raster.RGB: _Encoding(lambda block: block.with_alpha(block.rgb), "uint8", nodata=None, bands=4),
    Raster.SEMANTIC: _Encoding(lambda block: block.labels, "uint8", nodata=NONE),
    Raster.ELEVATION: _Encoding(lambda block: block.elevation, "float32", nodata=np.nan),
    Raster.VIEWS: _Encoding(_view_counts, "uint8", nodata=0),
    Raster.FOOTPRINT: _Encoding(partial(_rounded_trust, FOOTPRINT), "float32", nodata=np.nan),
    Raster.DISAGREEMENT: _Encoding(partial(_rounded_trust, DISAGREEMENT), "float32", nodata=np.nan),
}


class _Extent(NamedTuple):
    """The cells that the rasters cover, on the world's grid."""

    west: int
    south: int
    columns: int
    rows: int

    @classmethod
    def around(cls, keys: np.ndarray) -> "_Extent":
        """Of the blocks with these [N,2] keys."""
        west, south = (BLOCK * keys.min(0)).tolist()
        columns, rows = (BLOCK * (np.ptp(keys, axis=0) + 1)).tolist()
        return cls(west, south, columns, rows)

    @property
    def north(self) -> int:
        return self.south + self.rows

    @property
    def longer_side(self) -> int:
        return max(self.columns, self.rows)

    def halved(self) -> "_Extent":
        """The same ground, in cells twice as wide."""
        return _Extent(self.west // 2, self.south // 2, self.columns // 2, self.rows // 2)


class _Written(NamedTuple):
    """What one block put into each raster."""

    window: Window
    checksums: dict[Raster, int]


class _Patch(NamedTuple):
    """One block, ready to be written."""

    record: _Written
    pixels: dict[Raster, np.ndarray]
    """[bands,rows,columns], north up."""


def write_rasters(surface: Surface, deck: Deck, crs: str | None, folder: Path) -> None:
    """Make `folder`, with a COG for each `Raster`. Raises `OSError` unless all of them were written whole."""
    keys = np.array(list(surface.keys))
    extent = _Extent.around(keys)
    if extent.longer_side > MAX_SIDE_CELLS:
        raise RoadError(
            f"The rasters would be {extent.columns:,} x {extent.rows:,} cells, over the limit of {MAX_SIDE_CELLS:,} a "
            "side. Use a coarser --resolution, or part of the drive with --frames."
        )
    halvings_to_one_block = (extent.longer_side // BLOCK - 1).bit_length()
    levels = range(1 + min(halvings_to_one_block, _MAX_OVERVIEWS))
    block_count = sum(len(np.unique(keys >> level, axis=0)) for level in levels)
    folder.mkdir()
    _check_room(folder, block_count)
    try:
        with tempfile.TemporaryDirectory(dir=folder) as name:
            drafts = Path(name)
            written = []
            for level in levels:
                paths = {raster: _draft_path(drafts, raster, level) for raster in Raster}
                written.append(_write_drafts(surface, deck, extent, crs, paths))
                surface = surface.coarser
                extent = extent.halved()
            surface.runtime.threads.map(partial(_copy_to_cog, drafts, folder, written), Raster)
    except (RasterioError, CPLE_BaseError) as error:
        raise OSError(f"the disk may be full: {error.__cause__ or error}") from error


def _check_room(folder: Path, block_count: int) -> None:
    """On a full disk GDAL fills the terminal with its own messages, so it is not let start."""
    cell_bytes = sum(encoding.bands * np.dtype(encoding.dtype).itemsize for encoding in _ENCODINGS.values())
    needed_bytes = _ROOM_FACTOR * block_count * BLOCK**2 * cell_bytes
    if shutil.disk_usage(folder).free < needed_bytes:
        raise OSError(f"No space left on device: saving needs {needed_bytes / _MEGABYTE:,.0f} MB free for a while")


def _draft_path(drafts: Path, raster: Raster, level: int) -> Path:
    """GDAL looks for the overview of a file under its name with `.ovr` added."""
    return drafts / (raster + ".ovr" * level)


def _write_drafts(
    surface: Surface, deck: Deck, extent: _Extent, crs: str | None, paths: dict[Raster, Path]
) -> list[_Written]:
    """One level of each raster, as a sparse TIFF."""
    written = []
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), ExitStack() as stack:
        drafts = {
            raster: stack.enter_context(_open_draft(path, _ENCODINGS[raster], extent, surface.resolution, crs))
            for raster, path in paths.items()
        }
        drafts[Raster.SEMANTIC].write_colormap(1, _class_palette())
        for patch in surface.runtime.threads.stream(partial(_draw_patch, surface, deck, extent), surface.keys):
            for raster, pixels in patch.pixels.items():
                drafts[raster].write(pixels, window=patch.record.window)
            written.append(patch.record)
    return written


def _open_draft(path: Path, encoding: _Encoding, extent: _Extent, cell_m: float, crs: str | None) -> DatasetWriter:
    world_from_pixels = Affine(cell_m, 0, extent.west * cell_m, 0, -cell_m, extent.north * cell_m)
    return rasterio.open(
        path,
        "w",
        "GTiff",
        width=extent.columns,
        height=extent.rows,
        count=encoding.bands,
        dtype=encoding.dtype,
        nodata=encoding.nodata,
        transform=world_from_pixels,
        crs=crs,
        tiled=True,
        blockxsize=BLOCK,
        blockysize=BLOCK,
        sparse_ok=True,
        bigtiff="yes",
    )


def _class_palette() -> dict[int, tuple[int, ...]]:
    """RGBA by class id."""
    return {label: (*rgb, 0 if label == NONE else 255) for label, rgb in enumerate(COLORS.tolist())}


def _draw_patch(surface: Surface, deck: Deck, extent: _Extent, key: Key) -> _Patch:
    """An overview's blocks may overhang the extent, and are cut to it."""
    x, y = key
    left = BLOCK * x - extent.west
    top = extent.north - BLOCK * (y + 1)
    window = Window(left, top, BLOCK, BLOCK).crop(extent.rows, extent.columns)
    first_row = max(-top, 0)
    first_column = max(-left, 0)
    inside = np.s_[first_row : first_row + window.height, first_column : first_column + window.width]

    block = draw_block(surface, key, deck)
    pixels = {}
    for raster in Raster:
        north_up = np.atleast_3d(_ENCODINGS[raster].pixels(block))[::-1]
        pixels[raster] = north_up[inside].transpose(2, 0, 1).copy()
    checksums = {raster: _checksum(bands) for raster, bands in pixels.items()}
    return _Patch(_Written(window, checksums), pixels)


def _checksum(pixels: np.ndarray) -> int:
    """Of a contiguous array of any shape."""
    if pixels.dtype.kind == "f":
        pixels = np.fmax(pixels, -np.inf)  # NaN has many forms
    return zlib.crc32(pixels.data)


def _copy_to_cog(drafts: Path, folder: Path, written: list[list[_Written]], raster: Raster) -> None:
    """`written` has each level's blocks."""
    path = folder / raster.file_name
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES):
        rasterio.shutil.copy(_draft_path(drafts, raster, level=0), path, "COG", **_COG_OPTIONS)
        for level, blocks in enumerate(written):
            _verify_level(path, raster, level, blocks)


def _verify_level(path: Path, raster: Raster, level: int, blocks: list[_Written]) -> None:
    """Read the blocks back, because GDAL does not report a write that fails as a file closes."""
    options = {"overview_level": level - 1} if level else {}
    with rasterio.open(path, **options) as file:
        for block in blocks:
            if _checksum(file.read(window=block.window)) != block.checksums[raster]:
                raise RasterioError(f"{path.name} does not hold what was written to it")
