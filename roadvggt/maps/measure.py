"""Measuring on a map. Points are in the world."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from roadvggt.core import classes as c
from roadvggt.core.errors import RoadError
from roadvggt.maps.rasters import Rasters
from roadvggt.runtime.destinations import MAKER, export_file

_STEP_M = 0.025
_MAX_SECTION_M = 500.0


@dataclass(frozen=True, eq=False)
class Section:
    distances: np.ndarray
    points: np.ndarray
    """[N,3], with a NaN height where the ground was not seen."""
    labels: np.ndarray

    def crossfall_percent(self) -> float | None:
        """The carriageway's mean gradient from the first point to the last."""
        road = np.isin(self.labels, c.CARRIAGEWAY)
        return 100 * float(np.polyfit(self.distances[road], self.points[road, 2], 1)[0]) if road.sum() > 20 else None

    def kerb_heights_m(self) -> list[float]:
        """At each edge of the carriageway, the ground 20 to 50 cm outside it over that 15 to 40 cm inside."""
        road, heights = np.isin(self.labels, c.CARRIAGEWAY), []
        for edge in np.flatnonzero(road[1:] != road[:-1]):
            out = (self.distances - self.distances[edge]) * (1 if road[edge] else -1)
            inner, outer = road & (out < -0.15) & (out > -0.4), ~road & (self.labels > 0) & (out > 0.2) & (out < 0.5)
            if inner.sum() > 3 and outer.sum() > 3:
                heights.append(float(np.median(self.points[outer, 2]) - np.median(self.points[inner, 2])))
        return heights

    def paint_widths_m(self) -> list[float]:
        """Along the section, of each marking that it crosses whole: with other ground seen on both sides."""
        labels = np.r_[c.NONE, self.labels, c.NONE]
        edges = np.flatnonzero(np.diff(labels == c.MARKING))
        before, last = edges[::2], edges[1::2]
        is_whole = (labels[before] != c.NONE) & (labels[last + 1] != c.NONE)
        return (self.distances[1] * (last - before))[is_whole].tolist()


def cross_section(rasters: Rasters, start: np.ndarray, end: np.ndarray) -> Section:
    length = float(np.linalg.norm(np.subtract(end[:2], start[:2])))
    if not 0 < length < _MAX_SECTION_M:
        raise RoadError(f"A cross-section needs two different points, less than {_MAX_SECTION_M:g} m apart.")
    xy = np.linspace(start[:2], end[:2], 2 + int(length / _STEP_M))
    local = xy - rasters.surface.origin[:2]
    return Section(
        np.linspace(0, length, len(xy)),
        np.c_[xy, rasters.heights.at(local) + rasters.surface.origin[2]],
        rasters.labels.at(local),
    )


def measure(rasters: Rasters, points: np.ndarray) -> dict[str, float]:
    """Length along [N,3] points; with two, their cross-section's figures; with more, the area that they enclose."""
    points = np.asarray(points, float)
    figures = {"length_m": float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum())}
    if len(points) > 2:
        figures["area_m2"] = shapely.make_valid(shapely.Polygon(points)).area
    elif len(points) == 2:
        section = cross_section(rasters, *points)
        if (crossfall := section.crossfall_percent()) is not None:
            figures["crossfall_percent"] = crossfall
        figures |= {f"kerb_{i}_height_m": value for i, value in enumerate(section.kerb_heights_m(), 1)}
        figures |= {f"paint_{i}_width_m": value for i, value in enumerate(section.paint_widths_m(), 1)}
    return figures


def write_csv(path: Path, rasters: Rasters, measurements: list[tuple[str, np.ndarray]]) -> None:
    """One row for each figure of each named measurement, each of its points, and each sample of its section."""
    text = io.StringIO()
    rows = csv.writer(text)
    rows.writerow(["name", "quantity", "value", "x", "y", "z", "class", "source"])
    for name, points in measurements:
        # A spreadsheet would run a name that starts like a formula.
        name = "'" + name if name.lstrip().startswith(("=", "+", "-", "@")) or name.startswith(("\t", "\r")) else name
        rows.writerows(
            [name, quantity, round(value, 4), "", "", "", "", MAKER]
            for quantity, value in measure(rasters, points).items()
        )
        rows.writerows([name, "point", i, *np.round(point, 3), "", ""] for i, point in enumerate(points, 1))
        if len(points) == 2:
            section = cross_section(rasters, *points)
            for distance, point, label in zip(section.distances, section.points, section.labels, strict=True):
                if label:
                    rows.writerow(
                        [name, "section_distance_m", round(distance, 3), *np.round(point, 3), c.NAMES[label], ""]
                    )
    with export_file(path, "measurements") as draft:
        draft.write_bytes(text.getvalue().encode("utf-8-sig"))
