"""Measuring lengths, areas and cross-sections on a map. Points are in the world."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from roadvggt.core.agreement import ON_ASSUMED_HEIGHTS
from roadvggt.core.classes import CARRIAGEWAY, MARKING, NAMES, NONE
from roadvggt.core.errors import RoadError
from roadvggt.core.settings import Deck
from roadvggt.fusion.surface import Surface
from roadvggt.maps.measured_ground import MeasuredGround
from roadvggt.maps.rasters import Rasters
from roadvggt.runtime.destinations import MAKER, export_file

ASSUMED_SHARE = "assumed_heights_percent"
"""The figure that a measurement has if any of it lies on ground with no return near."""

_STEP_M = 0.025
"""Between a section's samples: half of the usual cell."""
_MAX_SECTION_M = 500.0
"""Bounds the number of samples."""
_TOO_FEW_FOR_CROSSFALL = 20
"""Samples. On half a metre of carriageway, a gradient would be mostly noise."""
_TOO_FEW_FOR_KERB = 3
"""Samples, on either side of a kerb, for a median to be trusted."""
_ROAD_BAND_M = (-0.4, -0.15)
"""Outwards from the carriageway's edge, where the road's height is read: clear of the kerb's blurred face."""
_VERGE_BAND_M = (0.2, 0.5)
"""Likewise for the ground beyond the kerb."""


class MapRasters(Rasters):
    """A map's rasters, which also know where its heights were measured."""

    def __init__(self, surface: Surface, deck: Deck, measured_ground: MeasuredGround) -> None:
        super().__init__(surface, deck)
        self.measured_ground = measured_ground


@dataclass(frozen=True, eq=False)
class Section:
    """A cross-section: the ground at evenly spaced samples along a straight line."""

    distances: np.ndarray
    """[N] metres from the start, on the level."""
    points: np.ndarray
    """[N,3], with a NaN height where the ground was not seen."""
    labels: np.ndarray
    """[N] class ids."""

    @property
    def heights(self) -> np.ndarray:
        """[N] metres."""
        return self.points[:, 2]

    def crossfall_percent(self) -> float | None:
        """The carriageway's mean gradient from the first point to the last."""
        is_road = np.isin(self.labels, CARRIAGEWAY)
        if is_road.sum() <= _TOO_FEW_FOR_CROSSFALL:
            return None
        gradient, _ = np.polyfit(self.distances[is_road], self.heights[is_road], 1)
        return 100 * float(gradient)

    def kerb_heights_m(self) -> list[float]:
        """At each edge of the carriageway, the height of the ground just outside it over that just inside."""
        is_road = np.isin(self.labels, CARRIAGEWAY)
        is_verge = ~is_road & (self.labels != NONE)
        steps_m = []
        for edge in np.flatnonzero(is_road[1:] != is_road[:-1]):
            outwards = 1 if is_road[edge] else -1
            outside_m = (self.distances - self.distances[edge]) * outwards
            road = self.heights[is_road & _is_within(outside_m, _ROAD_BAND_M)]
            verge = self.heights[is_verge & _is_within(outside_m, _VERGE_BAND_M)]
            if min(len(road), len(verge)) > _TOO_FEW_FOR_KERB:
                steps_m.append(float(np.median(verge) - np.median(road)))
        return steps_m

    def paint_widths_m(self) -> list[float]:
        """Along the section, of each marking that it crosses whole: with other ground seen on both sides."""
        labels = np.r_[NONE, self.labels, NONE]
        edges = np.flatnonzero(np.diff(labels == MARKING))
        before_paint = edges[::2]
        last_paint = edges[1::2]
        is_whole = (labels[before_paint] != NONE) & (labels[last_paint + 1] != NONE)
        step_m = self.distances[1]
        widths_m = step_m * (last_paint - before_paint)
        return widths_m[is_whole].tolist()


def _is_within(values: np.ndarray, band: tuple[float, float]) -> np.ndarray:
    """[N] whether each of [N] values lies strictly between the band's ends."""
    low, high = band
    return (values > low) & (values < high)


def cross_section(rasters: Rasters, start: np.ndarray, end: np.ndarray) -> Section:
    """The ground between two [2] or [3] points, whose heights do not matter."""
    length_m = float(np.linalg.norm(np.subtract(end[:2], start[:2])))
    if not 0 < length_m < _MAX_SECTION_M:
        raise RoadError(f"A cross-section needs two different points, less than {_MAX_SECTION_M:g} m apart.")
    sample_count = 2 + int(length_m / _STEP_M)
    world_xy = np.linspace(start[:2], end[:2], sample_count)
    local_xy = world_xy - rasters.surface.origin[:2]
    world_z = rasters.heights.at(local_xy) + rasters.surface.origin[2]
    return Section(
        distances=np.linspace(0, length_m, sample_count),
        points=np.c_[world_xy, world_z],
        labels=rasters.labels.at(local_xy),
    )


def measure(rasters: MapRasters, points: np.ndarray) -> dict[str, float]:
    """Length along [N,3] points; with two, their cross-section's figures; with more, the area that they enclose.

    `ASSUMED_SHARE` is how many of the points, or of the section's samples, lie on assumed heights, if any do.
    """
    points = np.asarray(points, float)
    segments_m = np.linalg.norm(np.diff(points, axis=0), axis=1)
    figures = {"length_m": float(segments_m.sum())}
    on_ground = rasters.on_ground(points[:, :2])
    if len(points) > 2:
        figures["area_m2"] = shapely.make_valid(shapely.Polygon(points)).area
    elif len(points) == 2:
        section = cross_section(rasters, *points)
        figures |= _section_figures(section)
        on_ground = np.r_[on_ground, section.points[section.labels != NONE]]
    is_assumed = rasters.measured_ground.is_assumed(on_ground)
    if is_assumed.any():
        figures[ASSUMED_SHARE] = 100 * float(is_assumed.mean())
    return figures


def _section_figures(section: Section) -> dict[str, float]:
    figures = {}
    crossfall = section.crossfall_percent()
    if crossfall is not None:
        figures["crossfall_percent"] = crossfall
    for number, height_m in enumerate(section.kerb_heights_m(), 1):
        figures[f"kerb_{number}_height_m"] = height_m
    for number, width_m in enumerate(section.paint_widths_m(), 1):
        figures[f"paint_{number}_width_m"] = width_m
    return figures


_CSV_COLUMNS = ("name", "quantity", "value", "x", "y", "z", "class", "source")
_FIGURE_DECIMALS = 4
_POSITION_DECIMALS = 3
"""Millimetres, to which a map keeps its heights."""


def write_csv(path: Path, rasters: MapRasters, measurements: list[tuple[str, np.ndarray]]) -> None:
    """Save measurements, each a name and [N,3] points, for a spreadsheet."""
    text = io.StringIO()
    writer = csv.DictWriter(text, _CSV_COLUMNS)
    writer.writeheader()
    for name, points in measurements:
        for row in _csv_rows(rasters, points):
            writer.writerow({"name": _escape_formula(name), **row})
    with export_file(path, "measurements") as draft:
        draft.write_bytes(text.getvalue().encode("utf-8-sig"))  # Excel knows UTF-8 only by its byte order mark


def _csv_rows(rasters: MapRasters, points: np.ndarray) -> Iterator[dict[str, object]]:
    """A row for each figure of a measurement, each of its [N,3] points, and each seen sample of its section."""
    figures = measure(rasters, points)
    source = f"{MAKER}, {ON_ASSUMED_HEIGHTS}" if ASSUMED_SHARE in figures else MAKER
    for quantity, value in figures.items():
        yield {"quantity": quantity, "value": round(value, _FIGURE_DECIMALS), "source": source}
    for number, point in enumerate(points, 1):
        yield {"quantity": "point", "value": number, **_position_columns(point)}
    if len(points) != 2:
        return
    section = cross_section(rasters, *points)
    for distance_m, point, label in zip(section.distances, section.points, section.labels, strict=True):
        if label != NONE:
            value = round(distance_m, _POSITION_DECIMALS)
            yield {"quantity": "section_distance_m", "value": value, "class": NAMES[label], **_position_columns(point)}


def _position_columns(point: np.ndarray) -> dict[str, object]:
    """Of a [3] point."""
    x, y, z = np.round(point, _POSITION_DECIMALS)
    return {"x": x, "y": y, "z": z}


def _escape_formula(name: str) -> str:
    """A spreadsheet would run a name that starts like a formula."""
    is_like_formula = name.lstrip().startswith(("=", "+", "-", "@")) or name.startswith(("\t", "\r"))
    return "'" + name if is_like_formula else name
