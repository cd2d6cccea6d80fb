"""The Edit tool: selecting features, and changing their status, shape and attributes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.maps.road import RoadMap
from roadvggt.pipeline.source_photos import HIGHLIGHT_RGB
from roadvggt.pipeline.workspace import Workspace
from roadvggt.vectors.claims import is_same_thing
from roadvggt.vectors.feature import Feature
from roadvggt.vectors.lines import find_vertex
from roadvggt_view.drawing import crosses
from roadvggt_view.panels import text
from roadvggt_view.panels.attributes import AttributeForm
from roadvggt_view.session import Session

_OPERATION_PROMPTS = {
    "Move vertex": "Click the vertex to move.",
    "Split": "Click where to split.",
    "Join": "Click the line to join.",
}
_STATUS_OF_BUTTON = {"Accept": "accepted", "Reject": "rejected", "Delete": "deleted"}
_REACH_M = 0.8
"""A click finds a feature this far away: enough to hit a thin line, and well under a lane's width."""
_LINE_PX = 3
_VERTEX_CROSS_M = 0.08
_PICKED_CROSS_M = 0.3


class _PickedVertex(NamedTuple):
    feature: Feature
    """As it was when picked. Someone else may change it before the vertex is put down."""
    number: int


class EditTool:
    """A click selects a feature, or carries on the operation that was begun on the selected one."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._state = session.state
        self._in_progress = session.in_progress
        self._operation: str | None = None
        """The one that the next click goes to."""
        self._picked: _PickedVertex | None = None

        gui = session.gui
        self._description = gui.add_html("")
        status = gui.add_button_group("Verdict", tuple(_STATUS_OF_BUTTON))
        operation = gui.add_button_group("Shape", tuple(_OPERATION_PROMPTS))
        self._form = AttributeForm(session)
        set_attributes = gui.add_button("Set attributes")

        set_attributes.on_click(session.action("Editing", self._save_attributes))
        status.on_click(session.action("Editing", self._set_status, status))
        operation.on_click(session.action("Choosing an operation", self._set_operation, operation))
        session.watch(("features", "shown"), lambda _: self._redraw())
        session.submit("Editing", self._redraw, by_user=False)  # after what was pressed before a reload

    def select(self, feature: Feature | None) -> None:
        with self._state.lock:
            selected = self._find_selected()
            is_same = feature is not None and selected is not None and feature.id == selected.id
            if not is_same:
                self._form.forget_typed()
            self._in_progress.selected = feature
        self._set_operation(None)

    def forget_typed(self) -> None:
        self._form.forget_typed()
        self._redraw()

    def click_handler(self) -> Callable[[np.ndarray], None]:
        """It takes a [3] world point."""
        return self._click

    def _find_selected(self) -> Feature | None:
        """The selected feature as it is now. A new fusion proposes it again, under another id."""
        selected = self._in_progress.selected
        if selected is None:
            return None
        features = self._state.now.features
        found = next((feature for feature in features if feature.id == selected.id), None)
        if found is None and selected.status == "proposed":
            proposals = (feature for feature in features if feature.status == "proposed")
            found = next((proposal for proposal in proposals if is_same_thing(proposal, selected)), None)
        self._in_progress.selected = found or selected
        return found

    def _require_selected(self) -> Feature:
        """As `_find_selected`, among the features of this very moment, and with an error for the user if it fails."""
        if self._in_progress.selected is None:
            raise RoadError("Click a feature first.")
        with self._session.workspace.working() as work:
            self._session.workspace.publish(work.annotations)
        feature = self._find_selected()
        if feature is None:
            raise RoadError(f"The {self._in_progress.selected.kind} that you selected is no longer on the map.")
        return feature

    def _set_operation(self, operation: str | None) -> None:
        self._operation = operation if self._find_selected() else None
        self._picked = None
        self._redraw()

    def _edit(self, change: Callable[[Workspace], object]) -> None:
        self._set_operation(None)
        self._session.edit(change)

    def _set_status(self, button: str) -> None:
        self._save_attributes(status=_STATUS_OF_BUTTON[button])

    def _save_attributes(self, status: str | None = None) -> None:
        """Save what was typed, in one step with a new status if there is one."""
        feature = self._require_selected()
        changes = self._form.typed_changes(feature)
        if status:
            changes["status"] = status
        if changes:
            self._edit(lambda work: work.annotations.set(feature.id, **changes))
        self.forget_typed()

    def _click(self, point: np.ndarray) -> None:  # point: [3] in the world
        with self._session.workspace.working() as work:
            self._session.workspace.publish(work.annotations)
            clicked = work.annotations.nearest(point, _REACH_M)
        feature = self._find_selected()
        if feature is None or self._operation is None:
            self.select(clicked)
        elif self._operation == "Split":
            self._edit(lambda work: work.annotations.split(feature.id, point))
        elif self._operation == "Join":
            other = clicked or feature  # a miss is refused like a join with itself
            self._edit(lambda work: work.annotations.join(feature.id, other.id))
        elif self._picked is None:
            self._pick_vertex(feature, point)
        else:
            self._move_vertex(self._picked, point)

    def _pick_vertex(self, feature: Feature, point: np.ndarray) -> None:  # point: [3] in the world
        self._picked = _PickedVertex(feature, feature.nearest_vertex(point))
        self._redraw()

    def _move_vertex(self, picked: _PickedVertex, point: np.ndarray) -> None:  # point: [3] in the world
        def move(work: Workspace) -> None:
            current = work.annotations[picked.feature.id]
            number = find_vertex(current, picked.feature, picked.number)
            work.annotations.move_vertex(picked.feature.id, number, point)

        self._edit(move)

    def _redraw(self) -> None:
        with self._state.lock:
            feature = self._find_selected()
            shown = self._state.now.shown
            self._form.show(feature)
            if feature and shown:
                self._description.content = self._describe(feature)
                lines = self._highlight(feature, shown.road)
            else:
                self._description.content = text.message("Click a line, an area or a note.")
                lines = []
            self._session.draw("selected", lines, HIGHLIGHT_RGB, _LINE_PX)

    def _describe(self, feature: Feature) -> str:
        heading = f"{feature.kind}, {feature.status}, {feature.shape.length:.1f} m"
        lines = [text.line(heading, bold=True), text.line(feature.text)]
        if self._picked:
            lines.append(text.line("Click where it belongs.", text.WARNING))
        elif operation := self._operation:
            lines.append(text.line(_OPERATION_PROMPTS[operation], text.WARNING))
        return text.box(*lines)

    def _highlight(self, feature: Feature, road: RoadMap) -> list[np.ndarray]:
        """[N,3] local polylines: the feature, its vertices, and the one that is picked."""
        outline = road.to_local(feature.outline)
        lines = [outline, *crosses(outline, _VERTEX_CROSS_M)]
        if picked := self._picked:
            vertex = picked.feature.points[picked.number]
            lines += crosses(road.to_local([vertex]), _PICKED_CROSS_M)
        return lines
