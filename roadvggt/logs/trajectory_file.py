"""Reading a trajectory from a CSV or TUM file, as programs, spreadsheets and people write it."""

import csv
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.core.files import read_text
from roadvggt.logs.trajectory import PoseTable
from roadvggt.logs.trajectory_header import COLUMNS, Heading, StatedUnits, find_headings, stated_units

_TUM_COLUMNS = ("time", "x", "y", "z", "qx", "qy", "qz", "qw")
_TUM_DELIMITER = " "
_DELIMITERS = ",;\t| "
_SPREADSHEET_ERROR_ENDINGS = ("!", "?", "N/A")
"""Of #VALUE!, #NAME? and #N/A, which start like a comment but are a row that has gone wrong."""
_MAX_TITLE_LINES = 100
"""The header is looked for this far down, so that a long file without one is refused quickly."""
_MAX_LINE_CHARACTERS = 100_000
"""Under the csv module's own limit for a cell, beyond which it raises an error that names no file."""
_QUATERNION = slice(4, None)
"""Of `COLUMNS`."""
_GROUPED_DIGITS = re.compile(r"[+-]?[1-9]\d{0,2}(?:[.,'\s\N{RIGHT SINGLE QUOTATION MARK}]\d{3})+")
"""A whole number with thousands marks."""
_ACCOUNTANTS_NEGATIVE = re.compile(r"^\((.+)\)$|^(.+)-$")
"""(1.5) or 1.5-."""


class TrajectoryFile(NamedTuple):
    """A file's poses, still in its own units, and what it says those are."""

    table: PoseTable
    units: StatedUnits


@dataclass(frozen=True, kw_only=True)
class _Layout:
    """How a file's rows are written."""

    header_lines: int
    """Lines before the first row, with any title."""
    delimiter: str
    width: int
    """The count of all its columns, which may be more than `COLUMNS`."""
    headings: list[Heading]
    """Of `COLUMNS`."""


_TUM_LAYOUT = _Layout(
    header_lines=0,
    delimiter=_TUM_DELIMITER,
    width=len(_TUM_COLUMNS),
    headings=[Heading(_TUM_COLUMNS.index(name), name, unit="") for name in COLUMNS],
)


def read_trajectory_file(path: Path) -> TrajectoryFile:
    """A `.csv` file has a header. One of any other ending is a TUM file, unless it has a header that is no comment."""
    lines = unicodedata.normalize("NFKC", read_text(path)).splitlines()  # wide digits and spaces become plain ones
    is_csv = path.suffix.lower() == ".csv"
    layout = _find_layout(lines if is_csv else ["" if line.startswith("#") else line for line in lines])
    if layout is None and is_csv:
        raise RoadError(f"{path}: no header line names each of the columns {', '.join(COLUMNS)} once.")
    return _parse_rows(path, lines, layout or _TUM_LAYOUT)


def _find_layout(lines: list[str]) -> _Layout | None:
    for number, line in enumerate(lines[:_MAX_TITLE_LINES], 1):
        for delimiter in _DELIMITERS:
            cells = _split_cells(line.lstrip("# "), delimiter)
            if headings := find_headings(cells):
                return _Layout(header_lines=number, delimiter=delimiter, width=len(cells), headings=headings)
    return None


def _parse_rows(path: Path, lines: list[str], layout: _Layout) -> TrajectoryFile:
    """A row that cannot be read is all NaN, and the table says why."""
    cells_by_line, faults = _split_rows(lines, layout)
    first_line = min(cells_by_line, default=0)
    unit_cells = cells_by_line.pop(first_line) if _is_units_row(cells_by_line.get(first_line)) else None
    decimal_mark = _decimal_mark(list(cells_by_line.values()))

    line_numbers = sorted([*cells_by_line, *faults])
    rows = np.full((len(line_numbers), len(COLUMNS)), np.nan)
    for row, number in zip(rows, line_numbers, strict=True):
        if number in faults:
            continue
        try:
            cells = zip(COLUMNS, cells_by_line[number], strict=True)
            row[:] = [_parse_number(column, cell, decimal_mark) for column, cell in cells]
        except ValueError as error:
            faults[number] = str(error)

    times, x, y, z, *wxyz = rows.T
    table = PoseTable(
        path=path,
        line_numbers=np.array(line_numbers, int),
        times_s=times,
        positions=np.column_stack([x, y, z]),
        wxyz=np.column_stack(wxyz),
        faults=faults,
    )
    return TrajectoryFile(table, stated_units(layout.headings, unit_cells))


def _split_rows(lines: list[str], layout: _Layout) -> tuple[dict[int, list[str]], dict[int, str]]:
    """By line number: each row's cells for `COLUMNS`, and what is wrong with the rows that have too few or too many."""
    places = [heading.place for heading in layout.headings]
    cells_by_line: dict[int, list[str]] = {}
    faults = {}
    for number, line in enumerate(lines[layout.header_lines :], layout.header_lines + 1):
        cells = _split_cells(line, layout.delimiter)
        if _is_blank_or_comment(cells):
            continue
        if not cells_by_line and _is_units_row(cells):
            cells += [""] * (layout.width - len(cells))  # a quaternion has no unit
        if len(cells) <= max(places) or any(cells[layout.width :]):
            faults[number] = f"has {len(cells)} cells, where {layout.width} are expected"
        else:
            cells_by_line[number] = [cells[place] for place in places]
    return cells_by_line, faults


def _split_cells(line: str, delimiter: str) -> list[str]:
    line = line[:_MAX_LINE_CHARACTERS]
    if delimiter == _TUM_DELIMITER:
        return line.split()
    reader = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(reader, [])]


def _is_blank_or_comment(cells: list[str]) -> bool:
    if not any(cells) or cells[0].startswith("```"):  # the fence around text that was pasted from Markdown
        return True
    return cells[0].startswith("#") and not cells[0].endswith(_SPREADSHEET_ERROR_ENDINGS)


def _is_units_row(cells: list[str] | None) -> bool:
    """It has no digit, but for the 1 that some write as the unit of a plain number."""
    return cells is not None and not re.search(r"[02-9]", "".join(cells))


def _decimal_mark(rows: list[list[str]]) -> str | None:
    """The one that the quaternions use, as they have no thousands to mark. None if they use both or neither."""
    text = "".join(cell for cells in rows for cell in cells[_QUATERNION])
    marks = [mark for mark in ".," if mark in text]
    return marks[0] if len(marks) == 1 else None


def _parse_number(column: str, cell: str, decimal_mark: str | None) -> float:
    if decimal_mark != ",":
        try:
            return float(cell)  # nearly every cell is plain, and what follows is slow
        except ValueError:
            pass
    plain = cell.replace("\N{MINUS SIGN}", "-").removeprefix("'")  # a spreadsheet's mark for text
    plain = _ACCOUNTANTS_NEGATIVE.sub(r"-\1\2", plain)
    if decimal_mark:
        whole, mark, fraction = plain.partition(decimal_mark)
        if _GROUPED_DIGITS.fullmatch(whole):
            plain = re.sub(r"[^\d+-]", "", whole) + mark + fraction
    try:
        return float(plain.replace(",", "."))
    except ValueError:
        raise ValueError(
            f"{column} is {cell!r}, which is not a plain number" if cell else f"{column} is blank"
        ) from None
