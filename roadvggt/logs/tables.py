"""Arrow's table files. pyarrow is imported on first use, as most logs have none."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any

from roadvggt.core.errors import RoadError
from roadvggt.runtime.fingerprint import NOT_AN_INPUT


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    from pyarrow import ArrowException

    if not path.is_file():
        raise RoadError(f"{path}: is missing.")
    try:
        yield
    except (OSError, KeyError, ArrowException) as error:
        raise RoadError(f"{path}: is damaged, or lacks a column ({str(error).splitlines()[0]}).") from error


def read_feather(path: Path, columns: list[str]) -> list[Any]:
    """These columns, as NumPy arrays."""
    from pyarrow import feather

    with _reading(path):
        table = feather.read_table(path, columns)
        return [table[name].to_numpy() for name in columns]


@dataclass(eq=False)
class Parquet:
    path: Path
    _lock: Lock = field(default_factory=Lock, metadata=NOT_AN_INPUT)
    _groups: dict[str, tuple[int, Any]] = field(default_factory=dict, metadata=NOT_AN_INPUT)

    def rows(self, columns: list[str]) -> list[tuple[Any, ...]]:
        """Of small columns."""
        from pyarrow.parquet import ParquetFile

        with _reading(self.path), ParquetFile(self.path) as file:
            table = file.read(columns)
            return list(zip(*(table[name].to_pylist() for name in columns), strict=True))

    def cell(self, column: str, row: int) -> Any:
        """Of a large column. Its last row group is kept, since rows are asked for nearly in order."""
        from pyarrow.parquet import ParquetFile

        with self._lock, _reading(self.path):
            first, held = self._groups.get(column, (0, ()))
            if not first <= row < first + len(held):
                with ParquetFile(self.path) as file:
                    first = group = 0
                    while row >= first + (count := file.metadata.row_group(group).num_rows):
                        first, group = first + count, group + 1
                    first, held = self._groups[column] = first, file.read_row_group(group, [column])[column]
            return held[row - first]
