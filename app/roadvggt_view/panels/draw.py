"""Adding features."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from roadvggt.core.classes import NAMES
from roadvggt.vectors.feature import AREAS, KINDS, SPOTS, Kind
from roadvggt_view.panels import text
from roadvggt_view.scene import crosses, draw_lines
from roadvggt_view.session import OWN_NODES, Session

_SAME_POINT_M = 0.02
_COLOR = (255, 255, 255)


class _Form(NamedTuple):
    kind: Kind
    label: str
    text: str


class DrawTool:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._under_way = session.under_way
        self._points = session.under_way.drawn
        gui, action = session.gui, session.action
        hint = "A correction gives the ground inside it another class."
        self._kind = gui.add_dropdown("Draw", KINDS, initial_value=self._under_way.drawn_kind, hint=hint)
        self._label = gui.add_dropdown("New class", NAMES, initial_value="road", visible=False)
        self._text = gui.add_text("Text", "")
        self._count = gui.add_html("")
        buttons = gui.add_button_group("Points", ("Finish", "Back one", "Discard"))
        buttons.on_click(action("Editing", self._press, buttons, self._form))
        self._kind.on_update(action("Choosing a kind", self._change_kind, self._kind))
        session.watch(("shown",), lambda _: self._show())
        session.submit("Editing", self._show, by_user=False)  # after what was pressed before a reload

    def on_click(self) -> Callable[[np.ndarray], None]:
        return partial(self._click, self._form())

    def _form(self) -> _Form:
        kind = self._kind.value
        return _Form(kind, self._label.value if kind == "correction" else "", self._text.value)

    def _change_kind(self, kind: Kind) -> None:
        """Points that were clicked stay for a line or an area of any kind."""
        self._under_way.drawn_kind = kind
        if kind in SPOTS:
            self._points.clear()
        self._show()

    def _click(self, form: _Form, point: np.ndarray) -> None:
        if form.kind in SPOTS:
            if not self._is_repeat(form, point):
                self._save(form, [point])
        elif not (self._points and _coincide(point, self._points[-1])):
            self._points.append(point)
            self._show()

    def _is_repeat(self, form: _Form, point: np.ndarray) -> bool:
        """On a slow machine the halves of a double click come far apart, and the first has cleared the text."""
        return any(
            feature.kind == form.kind and form.text in ("", feature.text) and _coincide(point, feature.points[0])
            for feature in self._session.state.now.features
        )

    def _press(self, button: str, form: _Form) -> None:
        if button == "Finish" and self._points:
            is_closed = form.kind in AREAS and _coincide(self._points[0], self._points[-1])
            self._save(form, self._points[:-1] if is_closed else self._points)
        del self._points[-1 if button == "Back one" else 0 :]
        self._show()

    def _save(self, form: _Form, points: list[np.ndarray]) -> None:
        outline = np.reshape(points, (-1, 3))
        self._session.edit(lambda work: work.annotations.add(form.kind, outline, label=form.label, text=form.text))
        if self._text.value == form.text:  # and the user is not already typing the next
            self._text.value = ""

    def _show(self) -> None:
        with self._session.state.lock:
            shown, kind = self._session.state.now.shown, self._under_way.drawn_kind
            local = np.reshape(self._points, (-1, 3)) - shown.road.origin if shown else np.empty((0, 3))
            draw_lines(self._session.client.scene, f"{OWN_NODES}/drawn", [local, *crosses(local)], _COLOR)
            self._label.visible = kind == "correction"
            prompt = "Type its text, then click." if kind in SPOTS else f"{len(self._points)} points clicked"
            self._count.content = text.box(text.line(prompt))


def _coincide(one: np.ndarray, other: np.ndarray | tuple[float, ...]) -> bool:
    return bool(np.linalg.norm(np.subtract(one, other)) < _SAME_POINT_M)
