"""Lengths, areas and cross-sections. Kept measurements belong to the scene, and the one under way to its browser."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.core.settings import FusionSettings
from roadvggt.maps.measure import cross_section, measure, write_csv
from roadvggt.vectors.feature import as_points
from roadvggt_view.panels import text
from roadvggt_view.panels.files import PathField, Typed
from roadvggt_view.scene import crosses, draw_lines
from roadvggt_view.scene_workspace import unused_path
from roadvggt_view.session import OWN_NODES, Session
from roadvggt_view.state import Measurement, Snapshot

_HINT = "Click two points for a width and a cross-section, or more for a length and an area."
_ENDING = "-measurements.csv"
_COLOR = (250, 176, 5)
_SAME_POINT_M = 1e-3


class MeasureTool:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._state = session.state
        self._points = session.under_way.measured
        gui, action = session.gui, session.action
        self._figures = gui.add_html(text.box(text.line(_HINT)))
        self._plot = gui.add_uplot(
            (np.zeros(2), np.zeros(2)),
            ({"label": "Distance (m)"}, {"label": "Height (m)", "stroke": "#fab005"}),
            scales={"x": {"time": False}},
            aspect=1.8,
            visible=False,
        )
        self._kept = gui.add_html("")
        self._name = gui.add_text("Name", "", hint="For this measurement's rows in the CSV file.")
        gui.add_button("Keep and start another").on_click(action("Measuring", self._keep, self._name))
        gui.add_button("Start again", color="gray").on_click(action("Measuring", self._clear))
        self._file = PathField(session, "CSV file", self._unused)
        self._file.button("Save CSV", self._save, self._name, lambda: self._state.now.wanted)
        session.watch(("measurements",), self._count)
        session.watch(("wanted",), lambda _: self._file.say(""))
        session.watch(("shown",), self._measure_again)

    def on_click(self) -> Callable[[np.ndarray], None]:
        return self._add

    def _unused(self) -> Path:
        return unused_path(self._state.now.title, _ENDING)

    def _count(self, now: Snapshot) -> None:
        self._kept.content = text.box(text.line(f"{len(now.measurements)} kept"))

    def _measure_again(self, now: Snapshot) -> None:
        if now.is_final and self._points:
            self._session.submit("Measuring", self._show, by_user=False)

    def _add(self, point: np.ndarray) -> None:
        if not (self._points and np.linalg.norm(point - self._points[-1]) < _SAME_POINT_M):
            self._points.append(point)
        self._file.say("")
        self._show()

    def _show(self) -> None:
        points = np.reshape(self._points, (-1, 3))
        with self._session.workspace.working() as work:
            rasters, origin = work.rasters, work.road.origin
        local = points - origin
        draw_lines(self._session.client.scene, f"{OWN_NODES}/measured", [local, *crosses(local)], _COLOR)
        figures = measure(rasters, points) if len(points) > 1 else {}
        rows = [(name.replace("_", " "), f"{value:.3f}") for name, value in figures.items()]
        self._figures.content = text.box(text.table(rows) if rows else text.line(_HINT))
        if len(points) == 2:
            section = cross_section(rasters, *points)
            self._plot.data = (section.distances[section.labels > 0], section.points[section.labels > 0, 2])
        self._plot.visible = len(points) == 2

    def _with_current(self, name: str) -> tuple[Measurement, ...]:
        kept = self._state.now.measurements
        if len(self._points) < 2:
            return kept
        return (*kept, Measurement(name or f"measurement {len(kept) + 1}", as_points(self._points)))

    def _keep(self, name: str) -> None:
        if len(self._points) < 2:
            return
        with self._state.lock:
            self._state.set(measurements=self._with_current(name))
        if self._name.value == name:  # and the user is not already typing the next
            self._name.value = ""
        self._clear()

    def _clear(self) -> None:
        self._points.clear()
        self._show()

    def _save(self, typed: Typed, name: str, settings: FusionSettings) -> None:
        measurements = [(own.name, np.array(own.points)) for own in self._with_current(name)]
        if not measurements:
            raise RoadError("Measure something first.")
        with self._session.workspace.working(settings) as work:
            rasters = work.rasters
        self._file.write(
            "Save CSV", typed, "measurements", self._unused(), lambda path: write_csv(path, rasters, measurements)
        )
