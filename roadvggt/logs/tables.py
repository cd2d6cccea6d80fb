"""Reading Arrow's table files, Feather and Parquet. pyarrow is imported on first use, as most logs have none."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.runtime.fingerprint import NOT_AN_INPUT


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


class _RowGroup(NamedTuple):
    """One column of the run of rows that Parquet stores, and so reads, together."""

    rows: range
    cells: Any


@dataclass(eq=False)
class Parquet:
    """A Parquet file, whose small columns are read whole and whose large ones are read a cell at a time."""

    path: Path
    _lock: Lock = field(default_factory=Lock, metadata=NOT_AN_INPUT)
    _last_groups: dict[str, _RowGroup] = field(default_factory=dict, metadata=NOT_AN_INPUT)
    """By column. They are kept because rows are asked for nearly in order."""

    def rows(self, columns: list[str]) -> list[tuple[Any, ...]]:
        """Each row's values in these small columns."""
        from pyarrow.parquet import ParquetFile

        with _reading(self.path), ParquetFile(self.path) as file:
            table = file.read(columns)
            values = [table[name].to_pylist() for name in columns]
            return list(zip(*values, strict=True))

    def cell(self, column: str, row: int) -> Any:
        """One value of a large column, as an Arrow scalar."""
        with self._lock, _reading(self.path):
            group = self._last_groups.get(column)
            if group is None or row not in group.rows:
                group = self._read_group(column, row)
                self._last_groups[column] = group
            return group.cells[row - group.rows.start]

    def _read_group(self, column: str, row: int) -> _RowGroup:
        """The group that holds this row."""
        from pyarrow.parquet import ParquetFile

        with ParquetFile(self.path) as file:
            index = 0
            rows = range(file.metadata.row_group(index).num_rows)
            while row not in rows:
                index += 1
                rows = range(rows.stop, rows.stop + file.metadata.row_group(index).num_rows)
            return _RowGroup(rows, file.read_row_group(index, [column])[column])
