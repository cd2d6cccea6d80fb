"""Streaming renders to each browser, through nerfview."""

import time
from threading import Condition
from typing import Literal
from weakref import WeakSet

import nerfview
import numpy as np
import viser
from nerfview._renderer import Renderer, RenderTask

from roadvggt.core.camera import Camera
from roadvggt.render.detail import FULL, MOVING
from roadvggt.render.hud import difference, draw_map_hud, with_photo
from roadvggt.render.painter import BACKGROUND
from roadvggt_view.launch import set_theme
from roadvggt_view.state import State

_MOVING_PX, _STILL_PX = 640 * 360, 1920 * 1080
_SETTLE_S = 0.12


class _Renderer(Renderer):
    """nerfview's own loop interrupts a render at any line, and ends the process when one fails.

    This one does neither.
    """

    def __init__(self, viewer: "Stream", client: viser.ClientHandle) -> None:
        super().__init__(viewer, client, viewer.lock)
        self._changed, self._dirty, self._moved_at = Condition(), True, 0.0

    def submit(self, task: RenderTask) -> None:
        with self._changed:
            self._dirty = True
            if task.action == "move":
                self._moved_at = time.monotonic()
            self._changed.notify()

    def run(self) -> None:
        rough = False
        while self.running:
            with self._changed:
                settles_in = self._moved_at + _SETTLE_S - time.monotonic()
                if not self._changed.wait_for(lambda: self._dirty, settles_in if rough else 0.5) and not rough:
                    continue
                self._dirty, rough = False, time.monotonic() < self._moved_at + _SETTLE_S
            with self.viewer.scene_state.reporting("Rendering"):
                self._send(rough)

    def _send(self, rough: bool) -> None:
        camera = self.client.camera
        width, height = max(camera.image_width, 16), max(camera.image_height, 16)
        shrink = min(1, ((_MOVING_PX if rough else _STILL_PX) / (width * height)) ** 0.5)
        with self.lock:
            picture = self.viewer.render_fn(
                self.viewer.get_camera_state(self.client),
                (round(width * shrink), round(height * shrink)),
                self.client,
                rough,
            )
        if self.running:
            self.client.scene.set_background_image(picture, format="jpeg", jpeg_quality=75 if rough else 92)
            self.client.flush()


class Stream(nerfview.Viewer):
    def __init__(self, server: viser.ViserServer, state: State) -> None:
        self.scene_state = state
        self._started = WeakSet[_Renderer]()
        super().__init__(server, self._render)
        set_theme(server.gui)  # nerfview has just set its own

    def follow(self, state: State) -> None:
        """Render this scene from now on."""
        self.scene_state = state
        state.watch(("shown", "reach_m", "style", "pinned", "comparison", "blends", "map_views"), self.rerender)
        state.watch(("preview",), lambda now: self._submit("move" if now.preview else "rerender"))  # quick, then sharp

    def _render(
        self, pose: nerfview.CameraState, size: tuple[int, int], client: viser.ClientHandle, moving: bool
    ) -> np.ndarray:
        state = self.scene_state
        now, camera = state.now, Camera.from_corner_intrinsics(pose.c2w, pose.get_K(size), *size)
        if now.shown is None:
            return np.full((2, 2, 3), BACKGROUND, np.uint8)
        state.focus = client.camera.look_at
        painter = now.pinned.painter if now.pinned and now.comparison == "Pinned" else now.preview or now.shown.painter
        detail = (MOVING if moving else FULL)._replace(reach_m=now.reach_m)
        picture = painter.paint(camera, now.style, detail)
        if now.pinned and now.comparison == "Difference":
            picture = difference(picture, now.pinned.painter.paint(camera, now.style, detail))
        if blend := now.blends.get(client.client_id):
            picture = with_photo(picture, camera, blend.photo, blend.camera, blend.share)
        if client.client_id in now.map_views and now.shown.final:
            rasters = now.shown.painter.rasters
            below = rasters.heights.at(client.camera.look_at[None])[0]
            draw_map_hud(
                picture, camera, client.camera.look_at[2] if np.isnan(below) else below, now.shown.painter.overlay
            )
        return picture

    def rerender(self, _: object) -> None:
        self._submit("rerender")

    def _submit(self, action: Literal["move", "rerender"]) -> None:
        for renderer in list(self._renderers.values()):
            renderer.submit(RenderTask(action))

    def close(self) -> None:
        for renderer in list(self._started):  # one whose page has left may still be in its last render
            renderer.running = False
            renderer.join()

    def _connect_client(self, client: viser.ClientHandle) -> None:
        renderer = _Renderer(self, client)
        client.camera.on_update(lambda _: renderer.submit(RenderTask("move")))
        renderer.start()
        self._started.add(renderer)
        self._renderers[client.client_id] = renderer
        if client.client_id not in self.server.get_clients():  # it left while this callback waited for a thread
            self._disconnect_client(client)

    def _disconnect_client(self, client: viser.ClientHandle) -> None:
        if renderer := self._renderers.pop(client.client_id, None):
            renderer.running = False

    def _init_rendering_tab(self) -> None:
        """nerfview's panel is left out: its video export writes to a typed path unchecked."""

    def _populate_rendering_tab(self) -> None:
        """See `_init_rendering_tab`."""
