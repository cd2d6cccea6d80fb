"""The Measure tool: lengths, areas and cross-sections."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from roadvggt.core.agreement import ON_ASSUMED_HEIGHTS
from roadvggt.core.classes import NONE
from roadvggt.core.errors import RoadError
from roadvggt.core.settings import FusionSettings
from roadvggt.maps.measure import ASSUMED_SHARE, cross_section, measure, write_csv
from roadvggt.vectors.feature import as_points
from roadvggt_view.drawing import crosses
from roadvggt_view.file_names import unused_path
from roadvggt_view.panels import text
from roadvggt_view.panels.path_field import PathField, TypedPath
from roadvggt_view.panels.plot import add_plot
from roadvggt_view.session import Session
from roadvggt_view.snapshot import Measurement, Snapshot

_HINT = "Click two points for a width and a cross-section, or more for a length and an area."
_FILE_ENDING = "-measurements.csv"
_COLOR = (250, 176, 5)
_SAME_POINT_M = 1e-3
"""A click this close to the last adds nothing, as a line of no length has no cross-section."""


class MeasureTool:
    """Measures between clicked points. Kept measurements belong to the scene, and the one under way to its browser."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._state = session.state
        self._points = session.in_progress.measured_points

        gui = session.gui
        self._figures = gui.add_html(text.message(_HINT))
        self._plot = add_plot(gui, x_label="Distance (m)", y_label="Height (m)")
        self._kept_count = gui.add_html("")
        self._name = gui.add_text("Name", "", hint="For this measurement's rows in the CSV file.")
        keep = gui.add_button("Keep and start another")
        clear = gui.add_button("Start again", color="gray")
        self._file = PathField(session, "CSV file", self._unused_path)
        self._file.add_button("Save CSV", self._save, self._name, lambda: self._state.now.wanted)

        keep.on_click(session.action("Measuring", self._keep, self._name))
        clear.on_click(session.action("Measuring", self._clear))
        session.watch(("measurements",), self._show_kept_count)
        session.watch(("wanted",), lambda _: self._file.say(""))  # what is saved is no longer what is shown
        session.watch(("shown",), self._measure_again)

    def click_handler(self) -> Callable[[np.ndarray], None]:
        """It takes a [3] world point."""
        return self._add_point

    def _unused_path(self) -> Path:
        return unused_path(self._state.now.title, _FILE_ENDING)

    def _show_kept_count(self, now: Snapshot) -> None:
        self._kept_count.content = text.message(f"{len(now.measurements)} kept")

    def _measure_again(self, now: Snapshot) -> None:
        if now.is_final and self._points:
            self._session.submit("Measuring", self._measure, by_user=False)

    def _add_point(self, point: np.ndarray) -> None:  # point: [3] in the world
        is_repeat = bool(self._points) and math.dist(point, self._points[-1]) < _SAME_POINT_M
        if not is_repeat:
            self._points.append(point)
        self._file.say("")
        self._measure()

    def _measure(self) -> None:
        """Draw the clicked points, and show their figures and cross-section."""
        points = np.reshape(self._points, (-1, 3))
        with self._session.workspace.working() as work:
            rasters = work.rasters
            local_points = work.road.to_local(points)
        self._session.draw("measured", [local_points, *crosses(local_points)], _COLOR)

        figures = measure(rasters, points) if len(points) > 1 else {}
        self._figures.content = _figures_html(figures) if figures else text.message(_HINT)

        has_section = len(points) == 2
        if has_section:
            section = cross_section(rasters, *points)
            is_seen = section.labels != NONE
            self._plot.data = (section.distances[is_seen], section.points[is_seen, 2])
        self._plot.visible = has_section

    def _kept_and_current(self, name: str) -> tuple[Measurement, ...]:
        kept = self._state.now.measurements
        if len(self._points) < 2:
            return kept
        current = Measurement(name or f"measurement {len(kept) + 1}", as_points(self._points))
        return (*kept, current)

    def _keep(self, name: str) -> None:
        if len(self._points) < 2:
            return
        with self._state.lock:
            self._state.set(measurements=self._kept_and_current(name))
        if self._name.value == name:  # and the user is not already typing the next
            self._name.value = ""
        self._clear()

    def _clear(self) -> None:
        self._points.clear()
        self._measure()

    def _save(self, typed: TypedPath, name: str, settings: FusionSettings) -> None:
        measurements = self._kept_and_current(name)
        if not measurements:
            raise RoadError("Measure something first.")
        named_points = [(measurement.name, np.array(measurement.points)) for measurement in measurements]
        with self._session.workspace.working(settings) as work:
            rasters = work.rasters

        def write(path: Path) -> None:
            write_csv(path, rasters, named_points)

        self._file.write("Save CSV", typed, write, kind="measurements", unused=self._unused_path())


def _figures_html(figures: dict[str, float]) -> str:
    """A table of what `measure` gave, with a mark beside each number if any rests on assumed heights."""
    rows = [(name.replace("_", " "), f"{value:.3f}") for name, value in figures.items() if name != ASSUMED_SHARE]
    if ASSUMED_SHARE not in figures:
        return text.box(text.table(rows))
    marked_rows = [(name, f"{value} {text.ASSUMED}") for name, value in rows]
    share = math.ceil(figures[ASSUMED_SHARE])
    reason = f"{share}% of this lies {ON_ASSUMED_HEIGHTS}: no LiDAR return is near."
    return text.box(text.table(marked_rows), text.line(reason, text.WARNING))
