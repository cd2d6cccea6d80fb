"""The Draw tool: adding features."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from roadvggt.core.classes import NAMES
from roadvggt.vectors.feature import AREAS, KINDS, SPOTS, Kind
from roadvggt_view.drawing import crosses
from roadvggt_view.panels import text
from roadvggt_view.session import Session

_SAME_POINT_M = 0.02
"""Clicks this close together mean one point."""
_COLOR = (255, 255, 255)


class _Form(NamedTuple):
    """The tool's controls at the moment of a click or a press."""

    kind: Kind
    label: str
    """The new class, for a correction."""
    text: str


class DrawTool:
    """Makes a feature of clicked points. A note or a flag takes one click, and other kinds end with Finish."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._in_progress = session.in_progress
        self._points = session.in_progress.drawn_points

        gui = session.gui
        self._kind = gui.add_dropdown(
            "Draw",
            KINDS,
            initial_value=self._in_progress.drawn_kind,
            hint="A correction gives the ground inside it another class.",
        )
        self._label = gui.add_dropdown("New class", NAMES, initial_value="road", visible=False)
        self._text = gui.add_text("Text", "")
        self._prompt = gui.add_html("")
        buttons = gui.add_button_group("Points", ("Finish", "Back one", "Discard"))

        buttons.on_click(session.action("Editing", self._press, buttons, self._read_form))
        self._kind.on_update(session.action("Choosing a kind", self._change_kind, self._kind))
        session.watch(("shown",), lambda _: self._redraw())
        session.submit("Editing", self._redraw, by_user=False)  # after what was pressed before a reload

    def click_handler(self) -> Callable[[np.ndarray], None]:
        """It takes a [3] world point."""
        return partial(self._add_point, self._read_form())

    def _read_form(self) -> _Form:
        kind = self._kind.value
        label = self._label.value if kind == "correction" else ""
        return _Form(kind, label, self._text.value)

    def _change_kind(self, kind: Kind) -> None:
        """Points that were clicked stay for a line or an area of any kind."""
        self._in_progress.drawn_kind = kind
        if kind in SPOTS:
            self._points.clear()
        self._redraw()

    def _add_point(self, form: _Form, point: np.ndarray) -> None:  # point: [3] in the world
        if form.kind in SPOTS:
            if not self._has_spot(form, point):
                self._save(form, [point])
            return
        is_repeat = bool(self._points) and math.dist(point, self._points[-1]) < _SAME_POINT_M
        if not is_repeat:
            self._points.append(point)
            self._redraw()

    def _has_spot(self, form: _Form, point: np.ndarray) -> bool:
        """Whether this note or flag is already at a [3] world point.

        On a slow machine the halves of a double click come far apart, and the first has cleared the text.
        """
        for feature in self._session.state.now.features:
            is_alike = feature.kind == form.kind and form.text in ("", feature.text)
            if is_alike and math.dist(point, feature.points[0]) < _SAME_POINT_M:
                return True
        return False

    def _press(self, button: str, form: _Form) -> None:
        if button == "Finish" and self._points:
            self._finish(form)
        if button == "Back one":
            del self._points[-1:]
        else:
            self._points.clear()
        self._redraw()

    def _finish(self, form: _Form) -> None:
        """An area closes by itself, so a last click on its first point is left out."""
        ends_at_start = math.dist(self._points[0], self._points[-1]) < _SAME_POINT_M
        points = self._points[:-1] if form.kind in AREAS and ends_at_start else self._points
        self._save(form, points)

    def _save(self, form: _Form, points: list[np.ndarray]) -> None:  # points: each [3], in the world
        outline = np.reshape(points, (-1, 3))
        self._session.edit(lambda work: work.annotations.add(form.kind, outline, label=form.label, text=form.text))
        if self._text.value == form.text:  # and the user is not already typing the next
            self._text.value = ""

    def _redraw(self) -> None:
        state = self._session.state
        with state.lock:
            lines = []
            if shown := state.now.shown:
                points = shown.road.to_local(np.reshape(self._points, (-1, 3)))
                lines = [points, *crosses(points)]
            self._session.draw("drawn", lines, _COLOR)
            kind = self._in_progress.drawn_kind
            self._label.visible = kind == "correction"
            prompt = "Type its text, then click." if kind in SPOTS else f"{len(self._points)} points clicked"
            self._prompt.content = text.message(prompt)
