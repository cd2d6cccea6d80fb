"""Reading a trajectory from a CSV or TUM file, as programs, spreadsheets and people write it."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.core.files import read_text
from roadvggt.logs.trajectory import PoseTable, Trajectory

COLUMNS = ("time", "x", "y", "z", "qw", "qx", "qy", "qz")
_TUM_COLUMNS = ("time", "x", "y", "z", "qx", "qy", "qz", "qw")
_DELIMITERS = ",;\t|"
_SPREADSHEET_ERROR_ENDINGS = ("!", "?", "N/A")
"""Of #VALUE!, #NAME? and #N/A, which start like a comment but are a row that has gone wrong."""
_MAX_TITLE_LINES = 100
"""The header is looked for this far down, so that a long file without one is refused quickly."""
_MAX_LINE_CHARACTERS = 100_000
"""Under the csv module's own limit for a cell, beyond which it raises an error that names no file."""


@dataclass(frozen=True, kw_only=True)
class _Layout:
    """How a file's rows are written."""

    header_lines: int
    """Lines before the first row, with any title."""
    delimiter: str
    names: tuple[str, ...]
    """Of all its columns, which may be more than `COLUMNS`."""


_TUM_LAYOUT = _Layout(header_lines=0, delimiter=" ", names=_TUM_COLUMNS)


def read_trajectory(path: Path) -> Trajectory:
    """From a `.csv` file with a header, or a TUM file of any other ending."""
    lines = read_text(path).splitlines()
    if path.suffix.lower() == ".csv":
        return Trajectory(_parse_rows(path, lines, _find_csv_layout(path, lines)))
    single_spaced = [" ".join(line.split()) for line in lines]
    return Trajectory(_parse_rows(path, single_spaced, _TUM_LAYOUT))


def _find_csv_layout(path: Path, lines: list[str]) -> _Layout:
    for number, line in enumerate(lines[:_MAX_TITLE_LINES], 1):
        for delimiter in _DELIMITERS:
            names = _split_cells(line.lower().lstrip("# "), delimiter)
            if all(names.count(name) == 1 for name in COLUMNS):
                return _Layout(header_lines=number, delimiter=delimiter, names=tuple(names))
    raise RoadError(f"{path}: no header line names each of the columns {', '.join(COLUMNS)} once.")


def _parse_rows(path: Path, lines: list[str], layout: _Layout) -> PoseTable:
    places = [layout.names.index(name) for name in COLUMNS]
    width = len(layout.names)
    rows = []
    line_numbers = []
    for number, line in enumerate(lines[layout.header_lines :], layout.header_lines + 1):
        cells = _split_cells(line, layout.delimiter)
        if _is_blank_or_comment(cells):
            continue
        where = f"{path}, line {number}"
        if len(cells) <= max(places) or any(cells[width:]):
            raise RoadError(f"{where}: has {len(cells)} cells, where {width} are expected.")
        rows.append([_parse_number(cells[place], where) for place in places])
        line_numbers.append(number)

    times_s, x, y, z, *wxyz = np.array(rows).reshape(-1, len(COLUMNS)).T
    return PoseTable(
        path=path,
        line_numbers=np.array(line_numbers),
        times_s=times_s,
        positions=np.column_stack([x, y, z]),
        wxyz=np.column_stack(wxyz),
    )


def _split_cells(line: str, delimiter: str) -> list[str]:
    reader = csv.reader([line[:_MAX_LINE_CHARACTERS]], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(reader, [])]


def _is_blank_or_comment(cells: list[str]) -> bool:
    if not any(cells):
        return True
    return cells[0].startswith("#") and not cells[0].endswith(_SPREADSHEET_ERROR_ENDINGS)


def _parse_number(cell: str, where: str) -> float:
    """A blank cell is NaN, which costs only its row."""
    plain = cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")
    try:
        return float(plain or "nan")
    except ValueError:
        raise RoadError(f"{where}: {cell!r} is not a plain number. Leave out units and thousands marks.") from None
