"""Reading Arrow's table files, Feather and Parquet. pyarrow is imported on first use, as most logs have none."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from pathlib import Path
from threading import Lock
from typing import Any
from zipfile import ZipFile

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.runtime.cache import Cache
from roadvggt.runtime.fingerprint import NOT_AN_INPUT

_BUFFER_BYTES = 1 << 20
"""With a buffer pyarrow reads a column a page at a time. Without one, it reads a whole row group first."""


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Turn pyarrow's errors into one that names the file."""
    from pyarrow import ArrowException

    if not path.is_file():
        raise RoadError(f"{path}: is missing.")
    try:
        yield
    except (OSError, KeyError, ArrowException) as error:
        raise RoadError(f"{path}: is damaged, or lacks a column ({str(error).splitlines()[0]}).") from error


def read_feather(path: Path, columns: list[str]) -> dict[str, np.ndarray]:
    """These [N] columns, by name."""
    from pyarrow import feather

    with _reading(path):
        table = feather.read_table(path, columns)
        return {name: table[name].to_numpy() for name in columns}


def read_parquet(path: Path, columns: Sequence[str], optional: Sequence[str] = ()) -> list[tuple[Any, ...]]:
    """Each row's values in these small columns, and then in the optional ones: None where the file lacks one."""
    from pyarrow.parquet import ParquetFile

    with _reading(path), ParquetFile(path) as file:
        present = [name for name in optional if name in file.schema_arrow.names]
        table = file.read([*columns, *present])
        values = [table[name].to_pylist() for name in columns]
        values += [table[name].to_pylist() if name in present else [None] * len(table) for name in optional]
        return list(zip(*values, strict=True))


@dataclass(eq=False)
class LargeColumn:
    """A Parquet file's column of pictures or of lists of numbers, whose cells are asked for in any order.

    Parquet can decode only from the start of a row group, which may hold 800 MB. So each group is decoded once, and
    its cells are kept in the cache, as a ZIP archive with a member for each row.
    """

    path: Path
    name: str
    cache: Cache = field(metadata=NOT_AN_INPUT)
    used_rows: frozenset[int] | None = field(default=None, metadata=NOT_AN_INPUT)
    """The only rows that will be asked for, and so are kept. None for all."""
    _lock: Lock = field(default_factory=Lock, metadata=NOT_AN_INPUT)
    """Threads that want the same group must not each decode it."""
    _groups: list[range] = field(default_factory=list, metadata=NOT_AN_INPUT)
    """The rows of each group, once a cell has been asked for."""

    def cell(self, row: int) -> bytes:
        """A cell's bytes, or its numbers as float32. An empty cell gives none."""
        with self._lock:
            self._groups = self._groups or _row_groups(self.path)
            group = next(index for index, rows in enumerate(self._groups) if row in rows)
            kept_rows = [number for number in self._groups[group] if self.used_rows is None or number in self.used_rows]

            def read(path: Path) -> bytes:
                with ZipFile(path) as archive:
                    return archive.read(str(row))

            def write(path: Path) -> None:
                with ZipFile(path, "w") as archive:
                    for number, cell in zip(self._groups[group], self._decode(group), strict=True):
                        if number in kept_rows:
                            archive.writestr(str(number), _as_bytes(cell))

            return self.cache.cached_file("parquet", (self.path, self.name, kept_rows), read, write)

    def _decode(self, group: int) -> Iterator[Any]:
        """A group's cells as Arrow scalars, with only one in memory at a time."""
        from pyarrow.parquet import ParquetFile

        with _reading(self.path), ParquetFile(self.path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
            for batch in file.iter_batches(batch_size=1, row_groups=[group], columns=[self.name], use_threads=False):
                yield from batch[self.name]


def _row_groups(path: Path) -> list[range]:
    """The rows of each."""
    from pyarrow.parquet import read_metadata

    with _reading(path):
        metadata = read_metadata(path)
    sizes = [metadata.row_group(index).num_rows for index in range(metadata.num_row_groups)]
    return [range(start, stop) for start, stop in pairwise(accumulate(sizes, initial=0))]


def _as_bytes(cell: Any) -> bytes:
    """Of an Arrow scalar."""
    if not cell.is_valid:
        return b""
    is_list = hasattr(cell, "values")
    return np.asarray(cell.values, np.float32).tobytes() if is_list else cell.as_py()
