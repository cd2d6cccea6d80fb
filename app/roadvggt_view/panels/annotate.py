"""The annotator's tab: the tool that clicks on the road go to, and stepping through a review list."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
import viser

from roadvggt.maps import viewpoints
from roadvggt.pipeline.review import REVIEW_LISTS, next_stop, review_stops
from roadvggt_view.actions import at_once
from roadvggt_view.panels import text
from roadvggt_view.panels.draw import DrawTool
from roadvggt_view.panels.drive import DrivePanel
from roadvggt_view.panels.edit import EditTool
from roadvggt_view.panels.features import FeatureDrawing
from roadvggt_view.panels.history import HistoryPanel
from roadvggt_view.panels.inspect import InspectTool
from roadvggt_view.panels.measure import MeasureTool
from roadvggt_view.session import Session
from roadvggt_view.snapshot import Snapshot

_TOOLS = ("Inspect", "Measure", "Edit", "Draw")
_REVIEW_SPAN_M = 16.0
"""A stop of a review shows this much ground from top to bottom: the feature and the lanes beside it."""
_DOUBLE_CLICK_S = 0.5
_DOUBLE_CLICK_SHARE = 0.004
"""The halves of a double click are at most this share of the window's side apart, which is a few pixels."""

_PointHandler = Callable[[np.ndarray], None]
"""Takes the [3] world point that was clicked."""


class _Tool(Protocol):
    def click_handler(self) -> _PointHandler:
        """What a click does, given the tool's controls as they are now."""


class _Click(NamedTuple):
    at_s: float
    screen_xy: tuple[float, float]
    """In shares of the window."""

    def repeats(self, earlier: "_Click") -> bool:
        """Whether this is the second half of a double click."""
        is_same_place = np.allclose(self.screen_xy, earlier.screen_xy, rtol=0, atol=_DOUBLE_CLICK_SHARE)
        return is_same_place and self.at_s - earlier.at_s < _DOUBLE_CLICK_S


class AnnotatePanel:
    """One browser's Annotate tab. It holds the four tools, and hands each click on the road to the chosen one."""

    def __init__(self, session: Session, drive: DrivePanel) -> None:
        self._session = session
        self._state = session.state
        self._drive = drive
        self._last_click = _Click(at_s=-math.inf, screen_xy=(0, 0))
        self._features = FeatureDrawing(session)

        gui = session.gui
        browser = session.browser
        self._tool_menu = gui.add_dropdown("Click to", _TOOLS, initial_value=browser.tool)
        self._vectors = gui.add_checkbox(
            "Vectors", browser.shows_vectors, hint="Blue is proposed, green accepted and red rejected."
        )
        self._folders = {name: gui.add_folder(name, visible=name == browser.tool) for name in _TOOLS}
        self._tools = self._add_tools()
        history = HistoryPanel(session, after_undo=self._edit.forget_typed)
        review_list = gui.add_dropdown("Review", REVIEW_LISTS, hint="Disputed spots are where the views disagree most.")
        step = gui.add_button_group("Step", ("Previous", "Next"))
        self._review_place = gui.add_html("")
        self._summary = gui.add_html("")
        history.add_everyones_steps()

        self._tool_menu.on_update(at_once(lambda: self._use_tool(self._tool_menu.value)))
        self._vectors.on_update(at_once(lambda: self._show_vectors(self._vectors.value)))
        step.on_click(session.action("Stepping", self._step, step, review_list))
        session.client.scene.on_click()(self._queue_click)  # type: ignore[arg-type]
        session.on_close(session.client.scene.remove_click_callback)
        session.watch(("features", "map_folder"), self._redraw)
        if browser.shows_vectors:
            session.workspace.request_proposals()

    def _add_tools(self) -> dict[str, _Tool]:
        with self._folders["Inspect"]:
            self._inspect = InspectTool(self._session, self._drive)
        with self._folders["Measure"]:
            measure = MeasureTool(self._session)
        with self._folders["Edit"]:
            self._edit = EditTool(self._session)
        with self._folders["Draw"]:
            draw = DrawTool(self._session)
        return {"Inspect": self._inspect, "Measure": measure, "Edit": self._edit, "Draw": draw}

    def _use_tool(self, tool: str) -> None:
        self._session.browser.tool = tool
        self._tool_menu.value = tool
        for name, folder in self._folders.items():
            folder.visible = name == tool
        if tool in ("Edit", "Draw") and not self._vectors.value:
            self._show_vectors(True)

    def _show_vectors(self, is_on: bool) -> None:
        self._session.browser.shows_vectors = is_on
        self._vectors.value = is_on
        self._session.workspace.request_proposals()
        with self._state.lock:
            self._redraw(self._state.now)

    async def _queue_click(self, event: viser.SceneClickEvent) -> None:
        click = _Click(time.monotonic(), event.screen_pos)
        is_repeat = click.repeats(self._last_click)
        self._last_click = click
        if is_repeat:
            return
        tool = self._tool_menu.value
        job = "Editing" if tool == "Draw" else "The click"
        handler = self._tools[tool].click_handler()
        self._session.submit(job, partial(self._handle_click, event, tool, handler))

    def _handle_click(self, event: viser.SceneClickEvent, tool: str, handler: _PointHandler) -> None:
        if not self._state.now.is_final:
            return
        with self._session.workspace.working() as work:
            road = work.road
            local_point = work.rasters.pick(np.array(event.ray_origin), np.array(event.ray_direction))
        if local_point is not None:
            handler(road.to_world(local_point))
        elif tool != "Inspect":
            event.client.add_notification("No ground there", "No camera saw that spot.", auto_close_seconds=2)

    def _step(self, button: str, review_list: str) -> None:
        with self._session.workspace.working() as work:
            road = work.road
            stops = review_stops(work, review_list)
            if stops and stops[0].feature:  # a feature must be in the state before it can be selected
                self._session.workspace.publish(work.annotations)
        if not stops:
            self._review_place.content = text.message("This list is empty.")
            return

        ranks = self._session.in_progress.review_ranks
        index = next_stop(stops, ranks.get(review_list), forward=button == "Next")
        stop = stops[index]
        ranks[review_list] = stop.rank
        self._review_place.content = text.message(f"{index + 1} of {len(stops)}")
        viewpoint = viewpoints.above(road.to_local(stop.point), _REVIEW_SPAN_M)
        self._drive.move_to(self._session.client, viewpoint, "Map")
        if stop.feature:
            self._use_tool("Edit")
            self._edit.select(stop.feature)
        else:
            self._use_tool("Inspect")
            self._inspect.inspect(stop.point)

    def _redraw(self, now: Snapshot) -> None:
        drawn = now.features if self._vectors.value else ()
        if now.shown:
            self._features.draw(drawn, now.shown.road)

        own_count = sum(feature.status != "proposed" for feature in now.features)
        counts = f"{own_count} yours"
        if drawn:
            counts = f"{len(drawn) - own_count} proposed, {counts}"
        saving = "Your first change saves this map to a new folder."
        if now.map_folder:
            saving = f"Each change is saved in {now.map_folder}"
        self._summary.content = text.box(text.line(counts), text.line(saving))
