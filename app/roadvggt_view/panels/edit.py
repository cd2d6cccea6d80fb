"""Selecting and changing features."""

from collections.abc import Callable

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.pipeline.workspace import Workspace
from roadvggt.vectors.claims import is_same_thing
from roadvggt.vectors.feature import AREAS, Feature
from roadvggt.vectors.lines import find_vertex
from roadvggt_view.panels import text
from roadvggt_view.panels.attributes import AttributeForm
from roadvggt_view.scene import crosses, draw_lines
from roadvggt_view.session import OWN_NODES, Session

_PROMPTS = {
    "Move vertex": "Click the vertex to move.",
    "Split": "Click where to split.",
    "Join": "Click the line to join.",
}
_STATUSES = {"Accept": "accepted", "Reject": "rejected", "Delete": "deleted"}
_REACH_M = 0.8
_COLOR = (255, 40, 200)


def outline(feature: Feature) -> np.ndarray:
    return np.array(feature.points + feature.points[:1] * (feature.kind in AREAS))


class EditTool:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._state = session.state
        self._under_way = session.under_way
        self._pending: str | None = None
        """The operation that the next click goes to."""
        self._picked: tuple[Feature, int] | None = None
        """The vertex to move, and its feature as it was then."""
        gui, action = session.gui, session.action
        self._about = gui.add_html("")
        verdict = gui.add_button_group("Verdict", tuple(_STATUSES))
        operation = gui.add_button_group("Shape", tuple(_PROMPTS))
        self._form = AttributeForm(session)
        gui.add_button("Set attributes").on_click(action("Editing", self._set_attributes))
        verdict.on_click(action("Editing", self._judge, verdict))
        operation.on_click(action("Choosing an operation", self._begin, operation))
        session.watch(("features", "shown"), lambda _: self._show())
        session.submit("Editing", self._show, by_user=False)  # after what was pressed before a reload

    def select(self, feature: Feature | None) -> None:
        with self._state.lock:
            selected = self._feature()
            if not (feature and selected and feature.id == selected.id):
                self._form.forget_typed()
            self._under_way.selected = feature
        self._begin(None)

    def forget_typed(self) -> None:
        self._form.forget_typed()
        self._show()

    def on_click(self) -> Callable[[np.ndarray], None]:
        return self._click

    def _feature(self) -> Feature | None:
        """The selected feature as it is now. A new fusion proposes it again, under another id."""
        selected, features = self._under_way.selected, self._state.now.features
        if selected is None:
            return None
        found = next((feature for feature in features if feature.id == selected.id), None)
        if found is None and selected.status == "proposed":
            found = next((f for f in features if f.status == "proposed" and is_same_thing(f, selected)), None)
        self._under_way.selected = found or selected
        return found

    def _selected(self) -> Feature:
        if self._under_way.selected is None:
            raise RoadError("Click a feature first.")
        with self._session.workspace.working() as work:
            self._session.workspace.publish(work.annotations)
        feature = self._feature()
        if feature is None:
            raise RoadError(f"The {self._under_way.selected.kind} that you selected is no longer on the map.")
        return feature

    def _begin(self, operation: str | None) -> None:
        self._pending = operation if self._feature() else None
        self._picked = None
        self._show()

    def _change(self, act: Callable[[Workspace], object]) -> None:
        self._begin(None)
        self._session.edit(act)

    def _set_attributes(self, **verdict: str) -> None:
        """What was typed is saved with a verdict too."""
        feature = self._selected()
        fields = self._form.typed(feature) | verdict
        if fields:
            self._change(lambda work: work.annotations.set(feature.id, **fields))
        self.forget_typed()

    def _judge(self, verdict: str) -> None:
        self._set_attributes(status=_STATUSES[verdict])

    def _click(self, point: np.ndarray) -> None:
        with self._session.workspace.working() as work:
            self._session.workspace.publish(work.annotations)
            near = work.annotations.nearest(point, _REACH_M)
        feature = self._feature()
        if feature is None or self._pending is None:
            self.select(near)
        elif self._pending == "Split":
            self._change(lambda work: work.annotations.split(feature.id, point))
        elif self._pending == "Join":
            self._change(lambda work: work.annotations.join(feature.id, (near or feature).id))
        elif self._picked is None:
            self._picked = feature, int(np.linalg.norm(np.array(feature.points) - point, axis=1).argmin())
            self._show()
        else:
            seen, vertex = self._picked

            def move(work: Workspace) -> None:
                work.annotations.move_vertex(seen.id, find_vertex(work.annotations[seen.id], seen, vertex), point)

            self._change(move)

    def _show(self) -> None:
        with self._state.lock:
            feature, shown = self._feature(), self._state.now.shown
            about, lines = text.line("Click a line, an area or a note."), []
            if feature and shown:
                points = outline(feature) - shown.road.origin
                lines = [points, *crosses(points, 0.08)]
                about = text.line(f"{feature.kind}, {feature.status}, {feature.shape.length:.1f} m", bold=True)
                about += text.line(feature.text)
                if self._picked:
                    seen, vertex = self._picked
                    lines += crosses(np.array([seen.points[vertex]]) - shown.road.origin, 0.3)
                    about += text.line("Click where it belongs.", text.WARNING)
                elif self._pending:
                    about += text.line(_PROMPTS[self._pending], text.WARNING)
            self._form.show(feature)
            self._about.content = text.box(about)
            draw_lines(self._session.client.scene, f"{OWN_NODES}/selected", lines, _COLOR, 3)
