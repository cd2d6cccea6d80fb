"""What a trajectory file's header says: which column is which, and their units."""

import re
from dataclasses import dataclass
from typing import NamedTuple

COLUMNS = ("time", "x", "y", "z", "qw", "qx", "qy", "qz")

_LATITUDE_NAMES = ("lat", "latitude")
_OTHER_NAMES = {
    "time": ("timestamp", "t"),
    "x": ("easting", "lon", "long", "lng", "longitude"),
    "y": ("northing", *_LATITUDE_NAMES),
    "z": ("alt", "altitude", "height", "elevation"),
}
"""What a column may be called where none has its own name."""
_TICKS_IN_A_SECOND = {
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 1e3),
    **dict.fromkeys(("us", "\N{GREEK SMALL LETTER MU}s", "usec", "microsecond", "microseconds"), 1e6),
    **dict.fromkeys(("ns", "nsec", "nanosecond", "nanoseconds"), 1e9),
}
_METRES_IN_A_UNIT = {
    **dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1.0),
    **dict.fromkeys(("ft", "foot", "feet"), 0.3048),
    **dict.fromkeys(("ftus", "usft"), 1200 / 3937),
    "km": 1000.0,
    "cm": 0.01,
    "mm": 0.001,
}
_DEGREES = ("deg", "degree", "degrees", "\N{DEGREE SIGN}")
_UNITS = {*_TICKS_IN_A_SECOND, *_METRES_IN_A_UNIT, *_DEGREES}


class Heading(NamedTuple):
    """One column's."""

    place: int
    name: str
    unit: str
    """Empty if it gives none."""


@dataclass(frozen=True, kw_only=True)
class StatedUnits:
    """What a file says of its own units. None where it says nothing that is known."""

    ticks: float | None
    """Of its time, in a second."""
    horizontal_m: float | None
    vertical_m: float | None
    is_degrees: bool
    names_latitude: bool
    """It says that y is the latitude."""


def find_headings(cells: list[str]) -> list[Heading] | None:
    """One for each of `COLUMNS`, if these cells are a header that names each once."""
    headings = [_parse_heading(place, cell) for place, cell in enumerate(cells)]
    found = []
    for column in COLUMNS:
        names = (column, *_OTHER_NAMES.get(column, ()))
        by_name = ([heading for heading in headings if heading.name == name] for name in names)
        matches = next(filter(None, by_name), [])
        matches = [heading for heading in matches if not heading.unit] or matches  # `time` comes before `time_ms`
        if len(matches) != 1:
            return None
        found += matches
    return found


def stated_units(headings: list[Heading], unit_cells: list[str] | None) -> StatedUnits:
    """From the headings of `COLUMNS`, and their cells in a row of units, if the file has one."""
    below = [cell.lower().strip("()[] ") for cell in unit_cells or [""] * len(headings)]
    time, x, _, z, *_ = (heading.unit or unit for heading, unit in zip(headings, below, strict=True))
    names_latitude = headings[COLUMNS.index("y")].name in _LATITUDE_NAMES
    return StatedUnits(
        ticks=_TICKS_IN_A_SECOND.get(time),
        horizontal_m=_METRES_IN_A_UNIT.get(x),
        vertical_m=_METRES_IN_A_UNIT.get(z),
        is_degrees=names_latitude or x in _DEGREES,
        names_latitude=names_latitude,
    )


def _parse_heading(place: int, cell: str) -> Heading:
    """Such as `Time (ms)`, `x [m]`, `z_ft` or `q_w`."""
    words = re.findall(r"[^\s_.#/()\[\]-]+", cell.lower())
    if len(words) > 1 and words[-1] in _UNITS:
        return Heading(place, "".join(words[:-1]), words[-1])
    return Heading(place, "".join(words), "")
