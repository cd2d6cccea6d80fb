"""The bird's-eye rasters as cloud-optimised GeoTIFFs on one north-up grid."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.transform import Affine
from rasterio.windows import Window

from roadvggt.classes import COLORS
from roadvggt.device import as_done, in_threads
from roadvggt.errors import RoadError
from roadvggt.fusion.rows import BLOCK, Key
from roadvggt.fusion.surface import Surface
from roadvggt.render.birdseye import Block, block_of
from roadvggt.settings import Deck

MAX_SIDE_CELLS = 200_000
_MAX_OVERVIEWS = 8  # a block halves evenly this often
_CACHE_BYTES = 128 << 20  # GDAL would take 5% of the machine's memory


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


def _write_drafts(
    surface: Surface, deck: Deck, corner: np.ndarray, size: np.ndarray, crs: str | None, paths: list[Path]
) -> None:
    """One sparse TIFF for each layer. `corner` is the south-western cell."""
    step, (west, north) = surface.resolution, (corner + size * (0, 1)).tolist()
    options = {"width": size[0], "height": size[1], "transform": Affine(step, 0, west * step, 0, -step, north * step)}
    options |= {
        "crs": crs,
        "tiled": True,
        "blockxsize": BLOCK,
        "blockysize": BLOCK,
        "sparse_ok": True,
        "bigtiff": "yes",
    }
    with ExitStack() as stack:
        drafts = {
            name: stack.enter_context(
                rasterio.open(path, "w", "GTiff", count=layer.bands, dtype=layer.dtype, nodata=layer.nodata, **options)
            )
            for path, (name, layer) in zip(paths, LAYERS.items(), strict=True)
        }
        drafts["semantic"].write_colormap(1, {i: (*color, 255 * (i > 0)) for i, color in enumerate(COLORS.tolist())})
        for (x, y), layers in as_done(partial(_layers, surface, deck), surface.heights):
            left, top = x * BLOCK - west, north - (y + 1) * BLOCK
            window = Window(left, top, BLOCK, BLOCK).crop(size[1], size[0])
            for draft, pixels in zip(drafts.values(), layers, strict=True):
                draft.write(
                    pixels[:, max(-top, 0) :, max(-left, 0) :][:, : window.height, : window.width], window=window
                )


def _layers(surface: Surface, deck: Deck, key: Key) -> tuple[Key, list[np.ndarray]]:
    block = block_of(surface, key, deck)
    return key, [np.atleast_3d(layer.pixels(block))[::-1].transpose(2, 0, 1).copy() for layer in LAYERS.values()]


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
    folder.mkdir()
    with tempfile.TemporaryDirectory(dir=folder) as work:
        with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES):
            for level in range(1 + min(int(size.max() // BLOCK - 1).bit_length(), _MAX_OVERVIEWS)):
                paths = [Path(work) / (name + ".ovr" * level) for name in LAYERS]  # where GDAL looks for overviews
                _write_drafts(surface, deck, corner >> level, size >> level, crs, paths)
                surface = surface.coarser

        def convert(name: str) -> None:
            options = {"compress": "deflate", "level": 3, "predictor": "yes", "sparse_ok": True, "bigtiff": "if_safer"}
            with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES):
                draft, path = Path(work) / name, folder / f"{name}.tif"
                rasterio.shutil.copy(draft, path, "COG", blocksize=BLOCK, overviews="force_use_existing", **options)

        in_threads(convert, LAYERS)
