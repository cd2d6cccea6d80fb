"""The Drive tab: moving along the drive, and the standard views of it."""

from typing import Literal, get_args

import viser

from roadvggt.maps import viewpoints
from roadvggt.maps.road import RoadMap
from roadvggt.maps.viewpoints import Viewpoint
from roadvggt_view.actions import at_once
from roadvggt_view.drawing import DriveMarkers
from roadvggt_view.navigation import move_camera, set_map_controls
from roadvggt_view.panels.agreement import add_agreement
from roadvggt_view.snapshot import Snapshot
from roadvggt_view.state import State

ViewMode = Literal["Chase", "Driver", "Top", "Map"]


class DrivePanel:
    """The shared frame slider and view buttons. Other panels move a browser's camera through `move_to`."""

    def __init__(self, server: viser.ViserServer, state: State) -> None:
        self._server = server
        self._state = state
        self._markers = DriveMarkers(server.scene)
        self._modes: dict[int, ViewMode] = {}
        """Each client's last choice, by its id."""
        self._had_road = False

        gui = server.gui
        self._mode_buttons = gui.add_button_group(
            "View", get_args(ViewMode), hint="In Map, north is up, a drag pans and the wheel zooms."
        )
        self._frame = gui.add_slider(
            "Frame", min=0, max=1, step=1, initial_value=0, hint="Moves the cameras, and any view but Top."
        )
        self._shows_markers = gui.add_checkbox("Path and cameras", True)
        add_agreement(gui, state)

        self._mode_buttons.on_click(self._on_mode)
        self._frame.on_update(self._on_frame)
        self._shows_markers.on_update(at_once(self._draw_cameras))
        state.watch(("shown",), self._redraw)

    def add_client(self, client: viser.ClientHandle) -> None:
        self._show_view(client, "Chase")

    def remove_client(self, client: viser.ClientHandle) -> None:
        with self._state.lock:
            self._modes.pop(client.client_id, None)
            self._publish_modes()

    def move_to(
        self,
        client: viser.ClientHandle,
        viewpoint: Viewpoint,
        mode: ViewMode,
        vertical_fov: float = viewpoints.FIELD_OF_VIEW,
    ) -> None:
        """Move a client's camera to a local viewpoint. `mode` says which kind of view it is then in."""
        with self._state.lock:
            if self._modes.get(client.client_id) != mode:
                self._modes[client.client_id] = mode
                set_map_controls(client, mode == "Map")
                self._publish_modes()
        move_camera(client, viewpoint, vertical_fov)

    def close(self) -> None:
        self._markers.root.remove()

    async def _on_mode(self, event: viser.GuiEvent) -> None:
        if event.client:
            self._show_view(event.client, self._mode_buttons.value)  # type: ignore[arg-type]

    async def _on_frame(self, event: viser.GuiEvent) -> None:
        if event.client is None:  # the server has set it
            return
        self._state.set(frame=int(self._frame.value))
        self._draw_cameras()
        mode = self._modes.get(event.client.client_id)
        if mode is not None and mode != "Top":
            self._show_view(event.client, mode)

    def _show_view(self, client: viser.ClientHandle, mode: ViewMode) -> None:
        if shown := self._state.now.shown:
            viewpoint = _standard_viewpoint(shown.road, self._frame.value, mode, client.camera.aspect)
            self.move_to(client, viewpoint, mode)

    def _publish_modes(self) -> None:
        map_views = frozenset(client_id for client_id, mode in self._modes.items() if mode == "Map")
        self._state.set(map_views=map_views)
        self._draw_cameras()

    def _draw_cameras(self) -> None:
        with self._state.lock:
            shown = self._state.now.shown
            self._markers.root.visible = self._shows_markers.value and shown is not None
            if shown:
                # From the driver's seat the cameras would fill the picture.
                frame = None if "Driver" in self._modes.values() else self._frame.value
                self._markers.draw_cameras(shown.road, frame)

    def _redraw(self, now: Snapshot) -> None:
        if now.shown:
            road = now.shown.road
            self._markers.draw_path(road)
            last_frame = len(road.survey.trajectory) - 1
            self._frame.max = max(last_frame, 1)  # a slider needs some range
            if not self._had_road:
                self._frame.value = min(now.frame, int(self._frame.max))
                for client in self._server.get_clients().values():
                    self._show_view(client, "Chase")
        self._had_road = now.shown is not None
        self._draw_cameras()


def _standard_viewpoint(road: RoadMap, frame: int, mode: ViewMode, aspect: float) -> Viewpoint:
    trajectory = road.local_trajectory()
    if mode == "Top":
        return viewpoints.top(trajectory, aspect)
    local_from_ego = trajectory[min(frame, len(trajectory) - 1)]
    if mode == "Chase":
        return viewpoints.chase(local_from_ego)
    if mode == "Driver":
        return viewpoints.driver(local_from_ego)
    return viewpoints.plan(local_from_ego)
