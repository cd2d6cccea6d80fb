"""`gaussians.npz`: a surface's quantised numbers as differences, compressed. docs/maps.md describes the arrays.

Each array is [K,N] for N Gaussians, block after block, and a "line" is one block's part of one of its K rows. Arrays
are streamed a line at a time, so a long drive is never held whole. The file calls a block a tile.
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
from roadvggt.fusion.rows import BLOCK, Key
from roadvggt.fusion.surface import Packed, Surface
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.spill import Spilled, SpillStore

# These limits keep a damaged file from asking for all the memory there is.
MAX_GAUSSIANS = 500_000_000
_MAX_BLOCKS = 1_000_000
_MAX_GAUSSIANS_PER_CELL = 64

_TILES = "tiles.npy"
_TILE_BYTES = 3 * np.dtype(np.int64).itemsize
"""A block's x, y and count."""
_LABEL = "label"
"""The one array that is [N], and holds its values and not their differences."""
_COMPRESSION_LEVEL = 3
"""NumPy's own level is 3 times slower."""
_SIGNS_OF_DAMAGE = (OSError, ValueError, LookupError, TypeError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error)


def write_surface(surface: Surface, path: Path | IO[bytes]) -> None:
    if surface.size > MAX_GAUSSIANS:
        raise RoadError(
            f"{surface.size:,} Gaussians is over the limit of {MAX_GAUSSIANS:,}. Use a coarser --resolution."
        )
    blocks = [surface.packed(key) for key in surface.keys]
    keys = np.reshape(list(surface.keys), (-1, 2))
    tiles = np.c_[keys, [block.size for block in blocks]].astype(np.int64)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=_COMPRESSION_LEVEL) as archive:
        with archive.open(_TILES, "w") as member:
            npy.write_array(member, tiles)
        for name in ARRAYS:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _write_array(member, name, blocks)


def _write_array(member: IO[bytes], name: str, blocks: list[Packed]) -> None:
    row_count, dtype = ARRAYS[name]
    shape = _array_shape(name, sum(block.size for block in blocks))
    npy.write_array_header_1_0(member, {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape})
    for row in range(row_count):
        previous = np.zeros(1, dtype)
        for block in blocks:
            line = block.lines[name][row]()
            # Neighbours are alike, so their differences compress well. They wrap around, and so lose nothing.
            stored = line if name == _LABEL else np.diff(line, prepend=previous)
            member.write(stored.data)
            previous = line[-1:]


def _array_shape(name: str, gaussian_count: int) -> tuple[int, ...]:
    row_count, _ = ARRAYS[name]
    return (gaussian_count,) if name == _LABEL else (row_count, gaussian_count)


def read_surface(path: Path, grid: Grid, runtime: Runtime) -> Surface:
    with _open_archive(path) as archive:
        sizes = _read_block_sizes(archive)
        store = runtime.spill_store()
        members = {name: _open_array(archive, name, sum(sizes.values())) for name in ARRAYS}
        arrays = runtime.threads.map(lambda name: _read_array(members[name], name, sizes, store), ARRAYS)
    blocks = {}
    for key in sizes:
        lines = {name: array[key] for name, array in zip(ARRAYS, arrays, strict=True)}
        blocks[key] = Packed.of_lines(lines)
    return Surface.of_packed(grid, blocks.items(), runtime)


@contextmanager
def _open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    """Whatever goes wrong while it is open becomes one error that names the file."""
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except _SIGNS_OF_DAMAGE as error:
        raise RoadError(f"{path}: is missing or damaged ({error}).") from error


def _read_block_sizes(archive: zipfile.ZipFile) -> dict[Key, int]:
    """How many Gaussians each block has, in the file's order."""
    if archive.getinfo(_TILES).file_size > _TILE_BYTES * _MAX_BLOCKS:
        raise ValueError(f"it has over {_MAX_BLOCKS:,} tiles")
    tiles = npy.read_array(archive.open(_TILES), allow_pickle=False).astype(np.int64)
    sizes = {(x, y): size for x, y, size in tiles.tolist()}
    if not all(0 < size <= _MAX_GAUSSIANS_PER_CELL * BLOCK**2 for size in sizes.values()):
        raise ValueError("a tile's count makes no sense")
    if len(sizes) < len(tiles):
        raise ValueError("a tile is listed twice")
    if sum(sizes.values()) > MAX_GAUSSIANS:
        raise ValueError(f"it is over the limit of {MAX_GAUSSIANS:,} Gaussians")
    return sizes


def _open_array(archive: zipfile.ZipFile, name: str, gaussian_count: int) -> IO[bytes]:
    """The array's file, with its header read and checked."""
    member = archive.open(f"{name}.npy")
    npy.read_magic(member)
    shape, is_fortran_order, dtype = npy.read_array_header_1_0(member)
    _, expected_dtype = ARRAYS[name]
    if shape != _array_shape(name, gaussian_count) or is_fortran_order or dtype != np.dtype(expected_dtype):
        raise ValueError("its arrays do not agree")
    return member


def _read_array(member: IO[bytes], name: str, sizes: dict[Key, int], store: SpillStore) -> dict[Key, list[Spilled]]:
    """Each block's lines of one array."""
    row_count, dtype = ARRAYS[name]
    lines: dict[Key, list[Spilled]] = {key: [] for key in sizes}
    for _ in range(row_count):
        previous = np.zeros(1, dtype)
        for key, size in sizes.items():
            line = np.frombuffer(member.read(size * previous.itemsize), dtype, size)
            if name != _LABEL:
                line = line.cumsum(dtype=dtype) + previous
            elif line.max() >= len(NAMES):
                raise ValueError("it holds an unknown class")
            lines[key].append(store.put(line))
            previous = line[-1:]
    return lines
