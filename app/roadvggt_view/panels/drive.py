"""Moving along the drive."""

import viser

from roadvggt.maps import viewpoints
from roadvggt.maps.viewpoints import Viewpoint
from roadvggt_view.actions import at_once
from roadvggt_view.scene import Markers, look, set_map_controls
from roadvggt_view.state import Snapshot, State

_VIEWS = ("Chase", "Driver", "Top", "Map")
_MAP_SPAN_M = 30.0


class DrivePanel:
    def __init__(self, server: viser.ViserServer, state: State) -> None:
        self._server, self._state, self._markers = server, state, Markers(server.scene)
        self._views: dict[int, str] = {}
        """Each client's last choice."""
        self._framed = False
        buttons = server.gui.add_button_group(
            "View", _VIEWS, hint="In Map, north is up, a drag pans and the wheel zooms."
        )
        self._frame = server.gui.add_slider("Frame", 0, 1, 1, 0, hint="Moves the cameras, and any view but Top.")
        self._show = server.gui.add_checkbox("Path and cameras", True)

        @buttons.on_click
        async def _(event: viser.GuiEvent) -> None:
            if event.client:
                self._look(event.client, buttons.value)

        @self._frame.on_update
        async def _(event: viser.GuiEvent) -> None:
            if event.client is None:
                return
            state.set(frame=int(self._frame.value))
            self._draw_cameras()
            if (view := self._views.get(event.client.client_id, "Top")) != "Top":
                self._look(event.client, view)

        self._show.on_update(at_once(self._draw_cameras))
        state.watch(("shown",), self._redraw)

    def welcome(self, client: viser.ClientHandle) -> None:
        self._look(client, "Chase")

    def forget(self, client: viser.ClientHandle) -> None:
        with self._state.lock:
            self._views.pop(client.client_id, None)
            self._state.set(map_views=self._state.now.map_views - {client.client_id})
            self._draw_cameras()

    def close(self) -> None:
        self._markers.root.remove()

    def _look(self, client: viser.ClientHandle, view: str) -> None:
        if shown := self._state.now.shown:
            poses = shown.road.local_trajectory()
            here = poses[min(self._frame.value, len(poses) - 1)]
            choices = {
                "Chase": viewpoints.chase(here),
                "Driver": viewpoints.driver(here),
                "Top": viewpoints.top(poses, client.camera.aspect),
                "Map": viewpoints.above((here @ (10, 0, 0, 1))[:3], _MAP_SPAN_M),
            }
            self.go(client, choices[view], view)

    def go(
        self, client: viser.ClientHandle, viewpoint: Viewpoint, view: str, fov: float = viewpoints.FIELD_OF_VIEW
    ) -> None:
        """Move a client's camera. `view` says which kind of view it is then in."""
        with self._state.lock:
            if self._views.get(client.client_id) != view:
                self._views[client.client_id] = view
                set_map_controls(client, view == "Map")
                self._state.set(map_views=frozenset(i for i, own in self._views.items() if own == "Map"))
                self._draw_cameras()
        look(client, viewpoint, fov)

    def _draw_cameras(self) -> None:
        with self._state.lock:
            shown = self._state.now.shown
            self._markers.root.visible = self._show.value and shown is not None
            if shown:  # from the driver's seat the cameras would fill the picture
                self._markers.draw_cameras(shown.road, -1 if "Driver" in self._views.values() else self._frame.value)

    def _redraw(self, now: Snapshot) -> None:
        if now.shown:
            self._markers.draw_path(now.shown.road)
            self._frame.max = max(len(now.shown.road.survey.trajectory) - 1, 1)
            if not self._framed:
                self._frame.value = min(now.frame, int(self._frame.max))
                for client in self._server.get_clients().values():
                    self._look(client, "Chase")
        self._framed = now.shown is not None
        self._draw_cameras()
