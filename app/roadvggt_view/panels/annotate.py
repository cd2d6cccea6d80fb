"""The annotator's tab: the tool that clicks go to, review, and the features drawn over the road."""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
import viser

from roadvggt.maps import viewpoints
from roadvggt.pipeline.review import REVIEW_LISTS, next_stop, review_stops
from roadvggt.vectors.feature import SPOTS
from roadvggt_view.actions import at_once
from roadvggt_view.panels import text
from roadvggt_view.panels.draw import DrawTool
from roadvggt_view.panels.drive import DrivePanel
from roadvggt_view.panels.edit import EditTool, outline
from roadvggt_view.panels.history import HistoryPanel
from roadvggt_view.panels.inspect import InspectTool
from roadvggt_view.panels.measure import MeasureTool
from roadvggt_view.scene import crosses, draw_lines
from roadvggt_view.session import OWN_NODES, Session
from roadvggt_view.state import Snapshot

_TOOLS = ("Inspect", "Measure", "Edit", "Draw")
_COLORS = {"proposed": (60, 200, 255), "accepted": (80, 230, 110), "rejected": (255, 70, 70)}
_REVIEW_SPAN_M = 16.0
_DOUBLE_CLICK_S = 0.5
_DOUBLE_CLICK_SHARE = 0.004  # of the window's side


class _Tool(Protocol):
    def on_click(self) -> Callable[[np.ndarray], None]:
        """What a click does with its world point, given the tool's controls as they are now."""


class _Click(NamedTuple):
    at_s: float
    place: tuple[float, float]


class AnnotatePanel:
    def __init__(self, session: Session, drive: DrivePanel) -> None:
        self._session = session
        self._state = session.state
        self._drive = drive
        self._last_click = _Click(-np.inf, (0, 0))
        self._labels: list[viser.LabelHandle] = []

        gui, action, browser = session.gui, session.action, session.browser
        self._tool = gui.add_dropdown("Click to", _TOOLS, initial_value=browser.tool)
        hint = "Blue is proposed, green accepted and red rejected."
        self._vectors = gui.add_checkbox("Vectors", browser.shows_vectors, hint=hint)
        self._folders = {name: gui.add_folder(name, visible=name == browser.tool) for name in _TOOLS}
        self._tools: dict[str, _Tool] = {}
        with self._folders["Inspect"]:
            self._tools["Inspect"] = self._inspect = InspectTool(session, drive)
        with self._folders["Measure"]:
            self._tools["Measure"] = MeasureTool(session)
        with self._folders["Edit"]:
            self._tools["Edit"] = self._edit = EditTool(session)
        with self._folders["Draw"]:
            self._tools["Draw"] = DrawTool(session)
        history = HistoryPanel(session, after_undo=self._edit.forget_typed)
        review_list = gui.add_dropdown("Review", REVIEW_LISTS, hint="Disputed spots are where the views disagree most.")
        step = gui.add_button_group("Step", ("Previous", "Next"))
        self._place = gui.add_html("")
        self._summary = gui.add_html("")
        history.add_everyones_steps()

        self._tool.on_update(at_once(lambda: self._use(self._tool.value)))
        self._vectors.on_update(at_once(lambda: self._show_vectors(self._vectors.value)))
        step.on_click(action("Stepping", self._step, step, review_list))
        session.client.scene.on_click()(self._on_click)  # type: ignore[arg-type]
        session.on_close(session.client.scene.remove_click_callback)
        session.watch(("features", "home"), self._redraw)
        if browser.shows_vectors:
            session.workspace.want_vectors()

    def _use(self, tool: str) -> None:
        self._session.browser.tool = self._tool.value = tool
        for name, folder in self._folders.items():
            folder.visible = name == tool
        if tool in ("Edit", "Draw") and not self._vectors.value:
            self._show_vectors(True)

    def _show_vectors(self, shown: bool) -> None:
        self._session.browser.shows_vectors = self._vectors.value = shown
        self._session.workspace.want_vectors()
        with self._state.lock:
            self._redraw(self._state.now)

    async def _on_click(self, event: viser.SceneClickEvent) -> None:
        last, self._last_click = self._last_click, _Click(time.monotonic(), event.screen_pos)
        is_same_place = np.allclose(last.place, event.screen_pos, rtol=0, atol=_DOUBLE_CLICK_SHARE)
        if is_same_place and self._last_click.at_s - last.at_s < _DOUBLE_CLICK_S:
            return
        tool = self._tool.value
        doing = "Editing" if tool == "Draw" else "The click"
        self._session.submit(doing, partial(self._click, event, tool, self._tools[tool].on_click()))

    def _click(self, event: viser.SceneClickEvent, tool: str, act: Callable[[np.ndarray], None]) -> None:
        if not self._state.now.is_final:
            return
        with self._session.workspace.working() as work:
            point = work.rasters.pick(np.array(event.ray_origin), np.array(event.ray_direction))
            origin = work.road.origin
        if point is not None:
            act(point + origin)
        elif tool != "Inspect":
            event.client.add_notification("No ground there", "No camera saw that spot.", auto_close_seconds=2)

    def _step(self, button: str, review_list: str) -> None:
        with self._session.workspace.working() as work:
            stops = review_stops(work, review_list)
            origin = work.road.origin
            if stops and stops[0].feature:
                self._session.workspace.publish(work.annotations)
        if not stops:
            self._place.content = text.box(text.line("This list is empty."))
            return
        ranks = self._session.under_way.review_ranks
        index = next_stop(stops, ranks.get(review_list), forward=button == "Next")
        ranks[review_list], point, feature = stops[index]
        self._place.content = text.box(text.line(f"{index + 1} of {len(stops)}"))
        self._drive.go(self._session.client, viewpoints.above(point - origin, _REVIEW_SPAN_M), "Map")
        self._use("Edit" if feature else "Inspect")
        if feature:
            self._edit.select(feature)
        else:
            self._inspect.inspect(point)

    def _redraw(self, now: Snapshot) -> None:
        scene = self._session.client.scene
        origin = np.array(now.shown.road.origin if now.shown else 0)
        features = now.features if self._vectors.value else ()
        for status, color in _COLORS.items():
            own = [feature for feature in features if feature.status == status]
            lines = [outline(f) - origin for f in own if f.kind != "paint"]
            spots = np.reshape([f.points[0] - origin for f in own if f.kind in SPOTS], (-1, 3))
            paint = [outline(f) - origin for f in own if f.kind == "paint"]
            draw_lines(scene, f"{OWN_NODES}/{status}", [*lines, *crosses(spots, 0.25)], color)
            draw_lines(scene, f"{OWN_NODES}/{status}-paint", paint, color, 0.7)
        for label in self._labels:
            label.remove()
        notes = [feature for feature in features if feature.kind in SPOTS]
        self._labels = [
            scene.add_label(f"{OWN_NODES}/note-{number}", note.text or note.kind, position=note.points[0] - origin)
            for number, note in enumerate(notes)
        ]
        touched = sum(feature.status != "proposed" for feature in now.features)
        counts = f"{len(features) - touched} proposed, {touched} yours" if features else f"{touched} yours"
        home = (
            f"Each change is saved in {now.home}" if now.home else "Your first change saves this map to a new folder."
        )
        self._summary.content = text.box(text.line(counts) + text.line(home))
