"""The bird's-eye rasters as cloud-optimised GeoTIFFs on one north-up grid."""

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
from rasterio.transform import Affine
from rasterio.windows import Window

from roadvggt.core.classes import COLORS
from roadvggt.core.errors import RoadError
from roadvggt.core.settings import Deck
from roadvggt.fusion.rows import BLOCK, Key
from roadvggt.fusion.surface import Surface
from roadvggt.maps.birdseye import Block, block_of

MAX_SIDE_CELLS = 200_000
_MAX_OVERVIEWS = 8  # a block halves evenly this often
_CACHE_BYTES = 128 << 20  # GDAL would take 5% of the machine's memory
_ROOM_FACTOR = 1.25  # the drafts, which are not compressed, and then the COGs beside them


@dataclass(frozen=True)
class _Layer:
    pixels: Callable[[Block], np.ndarray]
    dtype: str
    nodata: float | None
    bands: int = 1


def _measure(block: Block, column: int) -> np.ndarray:
    return np.where(block.labels > 0, np.round(block.trust[..., column] * np.float32(1024)) / 1024, np.float32("nan"))


LAYERS = {
    "rgb": _Layer(lambda b: np.dstack([b.rgb, (b.labels > 0) * np.uint8(255)]), "uint8", None, bands=4),
    "semantic": _Layer(lambda b: b.labels, "uint8", 0),
    "elevation": _Layer(lambda b: b.elevation, "float32", np.nan),
    "views": _Layer(lambda b: np.clip(b.trust[..., 0] + 0.5, b.labels > 0, 255).astype(np.uint8), "uint8", 0),
    "footprint": _Layer(lambda b: _measure(b, 1), "float32", np.nan),
    "disagreement": _Layer(lambda b: _measure(b, 2), "float32", np.nan),
}


class _Grid(NamedTuple):
    """The cells of one level of the rasters."""

    corner: np.ndarray
    """[2] the south-western cell."""
    size: np.ndarray
    """[2] columns and rows."""


class _Written(NamedTuple):
    """What one block put into each layer."""

    window: Window
    checksums: dict[str, int]


def write_rasters(surface: Surface, deck: Deck, crs: str | None, folder: Path) -> None:
    """A COG cannot be written block by block, so each is copied from a sparse draft.

    The overviews are drafted from coarser fusions. GDAL's own would visit all the empty land beside a diagonal drive.
    """
    keys = np.array(list(surface.heights))
    corner, size = BLOCK * keys.min(0), BLOCK * (np.ptp(keys, axis=0) + 1)
    if size.max() > MAX_SIDE_CELLS:
        raise RoadError(
            f"The rasters would be {size[0]:,} x {size[1]:,} cells, over the limit of {MAX_SIDE_CELLS:,} a side. "
            "Use a coarser --resolution, or part of the drive with --frames."
        )
    level_count = 1 + min(int(size.max() // BLOCK - 1).bit_length(), _MAX_OVERVIEWS)
    folder.mkdir()
    _check_room(folder, sum(len(np.unique(keys >> level, axis=0)) for level in range(level_count)))
    try:
        with tempfile.TemporaryDirectory(dir=folder) as work:
            levels = []
            for level in range(level_count):
                paths = [Path(work) / (name + ".ovr" * level) for name in LAYERS]  # where GDAL looks for overviews
                levels.append(_write_drafts(surface, deck, _Grid(corner >> level, size >> level), crs, paths))
                surface = surface.coarser
            surface.runtime.threads.map(partial(_convert, Path(work), folder, levels), LAYERS)
    except (RasterioError, CPLE_BaseError) as error:
        raise OSError(f"the disk may be full: {error.__cause__ or error}") from error


def _check_room(folder: Path, blocks: int) -> None:
    """On a full disk GDAL fills the terminal with its own messages, so it is not let start."""
    cell_bytes = sum(layer.bands * np.dtype(layer.dtype).itemsize for layer in LAYERS.values())
    needed = _ROOM_FACTOR * blocks * BLOCK**2 * cell_bytes
    if shutil.disk_usage(folder).free < needed:
        raise OSError(f"No space left on device: saving needs {needed / 1e6:,.0f} MB free for a while")


def _write_drafts(surface: Surface, deck: Deck, grid: _Grid, crs: str | None, paths: list[Path]) -> list[_Written]:
    """One sparse TIFF for each layer."""
    step = surface.resolution
    columns, rows = grid.size.tolist()
    west, south = grid.corner.tolist()
    options = {
        "width": columns,
        "height": rows,
        "transform": Affine(step, 0, west * step, 0, -step, (south + rows) * step),
        "crs": crs,
        "tiled": True,
        "blockxsize": BLOCK,
        "blockysize": BLOCK,
        "sparse_ok": True,
        "bigtiff": "yes",
    }
    written = []
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), ExitStack() as stack:
        drafts = {
            name: stack.enter_context(
                rasterio.open(path, "w", "GTiff", count=layer.bands, dtype=layer.dtype, nodata=layer.nodata, **options)
            )
            for path, (name, layer) in zip(paths, LAYERS.items(), strict=True)
        }
        drafts["semantic"].write_colormap(1, {i: (*color, 255 * (i > 0)) for i, color in enumerate(COLORS.tolist())})
        for record, layers in surface.runtime.threads.stream(
            partial(_block_pixels, surface, deck, grid), surface.heights
        ):
            for name, pixels in layers.items():
                drafts[name].write(pixels, window=record.window)
            written.append(record)
    return written


def _block_pixels(surface: Surface, deck: Deck, grid: _Grid, key: Key) -> tuple[_Written, dict[str, np.ndarray]]:
    """A block's place in the grid, and its [bands,rows,columns] pixels in each layer, north up."""
    columns, rows = grid.size.tolist()
    left, bottom = (BLOCK * np.array(key) - grid.corner).tolist()
    top = rows - bottom - BLOCK
    window = Window(left, top, BLOCK, BLOCK).crop(rows, columns)
    block = block_of(surface, key, deck)
    layers = {}
    for name, layer in LAYERS.items():
        pixels = np.atleast_3d(layer.pixels(block))[::-1].transpose(2, 0, 1)
        layers[name] = pixels[:, max(-top, 0) :, max(-left, 0) :][:, : window.height, : window.width].copy()
    return _Written(window, {name: _checksum(pixels) for name, pixels in layers.items()}), layers


def _checksum(pixels: np.ndarray) -> int:
    if pixels.dtype.kind == "f":
        pixels = np.fmax(pixels, -np.inf)  # NaN has many forms
    return zlib.crc32(pixels.data)


def _convert(drafts: Path, folder: Path, levels: list[list[_Written]], name: str) -> None:
    """Copy a layer's drafts into a COG, and read it back: GDAL does not report a write that fails as a file closes."""
    path = folder / f"{name}.tif"
    options = {"compress": "deflate", "level": 3, "predictor": "yes", "sparse_ok": True, "bigtiff": "if_safer"}
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES):
        rasterio.shutil.copy(drafts / name, path, "COG", blocksize=BLOCK, overviews="force_use_existing", **options)
        for level, blocks in enumerate(levels):
            with rasterio.open(path, **({"overview_level": level - 1} if level else {})) as file:
                if any(_checksum(file.read(window=window)) != checksums[name] for window, checksums in blocks):
                    raise RasterioError(f"{path.name} does not hold what was written to it")
