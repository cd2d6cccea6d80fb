"""`gaussians.npz`: a surface's numbers as differences, compressed. docs/maps.md describes the arrays.

Each array is streamed a block at a time, so a long drive is never held whole.
"""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from roadvggt.core.classes import NAMES
from roadvggt.core.errors import RoadError
from roadvggt.fusion.quantised import ARRAYS, Grid
from roadvggt.fusion.rows import BLOCK
from roadvggt.fusion.surface import Packed, Surface
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.spill import Spilled, SpillStore

MAX_GAUSSIANS = 500_000_000
_MAX_BLOCKS, _MAX_PER_CELL = 1_000_000, 64


def _shape(name: str, size: int) -> tuple[int, ...]:
    return (size,) if name == "label" else (ARRAYS[name][0], size)


def write_surface(surface: Surface, path: Path | IO[bytes]) -> None:
    if surface.size > MAX_GAUSSIANS:
        raise RoadError(
            f"{surface.size:,} Gaussians is over the limit of {MAX_GAUSSIANS:,}. Use a coarser --resolution."
        )
    blocks = list(map(surface.packed, surface.heights))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:  # NumPy's is 3 times slower
        with archive.open("tiles.npy", "w") as member:
            tiles = np.c_[np.reshape(list(surface.heights), (-1, 2)), [block.size for block in blocks]]
            npy.write_array(member, tiles.astype(np.int64))
        for name, (count, dtype) in ARRAYS.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": _shape(name, surface.size)}
                npy.write_array_header_1_0(member, header)
                for k in range(count):
                    last = np.zeros(1, dtype)
                    for line in (block.lines[name][k]() for block in blocks):
                        # Neighbours are alike. Their differences wrap around, and so lose nothing.
                        member.write((line if name == "label" else np.diff(line, prepend=last)).data)
                        last = line[-1:]


@contextmanager
def _reading(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        EOFError,
        MemoryError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise RoadError(f"{path}: is missing or damaged ({error}).") from error


def _tiles(archive: zipfile.ZipFile) -> list[list[int]]:
    if archive.getinfo("tiles.npy").file_size > 24 * _MAX_BLOCKS:
        raise ValueError(f"it has over {_MAX_BLOCKS:,} tiles")
    tiles = npy.read_array(archive.open("tiles.npy"), allow_pickle=False).astype(np.int64)
    if not ((tiles[:, 2] > 0) & (tiles[:, 2] <= _MAX_PER_CELL * BLOCK**2)).all():
        raise ValueError("a tile's count makes no sense")
    if len(np.unique(tiles[:, :2], axis=0)) < len(tiles):
        raise ValueError("a tile is listed twice")
    if tiles[:, 2].sum() > MAX_GAUSSIANS:
        raise ValueError(f"it is over the limit of {MAX_GAUSSIANS:,} Gaussians")
    return tiles.tolist()


def _past_header(archive: zipfile.ZipFile, name: str, size: int) -> IO[bytes]:
    npy.read_magic(member := archive.open(f"{name}.npy"))
    if npy.read_array_header_1_0(member) != (_shape(name, size), False, np.dtype(ARRAYS[name][1])):
        raise ValueError("its arrays do not agree")
    return member


def _lines(name: str, member: IO[bytes], sizes: list[int], store: SpillStore) -> list[list[Spilled]]:
    """For each block, its lines of one array."""
    count, dtype = ARRAYS[name]
    blocks: list[list[Spilled]] = [[] for _ in sizes]
    for _ in range(count):
        last = np.zeros(1, dtype)
        for own, size in zip(blocks, sizes, strict=True):
            line = np.frombuffer(member.read(size * last.itemsize), dtype, size)
            if name != "label":
                line = line.cumsum(dtype=dtype) + last
            elif line.max() >= len(NAMES):
                raise ValueError("it holds an unknown class")
            own.append(store.put(line))
            last = line[-1:]
    return blocks


def read_surface(path: Path, grid: Grid, runtime: Runtime) -> Surface:
    with _reading(path) as archive:
        tiles, store = _tiles(archive), runtime.spill_store()
        sizes = [size for _, _, size in tiles]
        members = {name: _past_header(archive, name, sum(sizes)) for name in ARRAYS}
        arrays = runtime.threads.map(lambda name: _lines(name, members[name], sizes, store), ARRAYS)
    blocks = (Packed.of_lines(dict(zip(ARRAYS, lines, strict=True))) for lines in zip(*arrays, strict=True))
    return Surface.of_packed(grid, zip(((x, y) for x, y, _ in tiles), blocks, strict=True), runtime)
