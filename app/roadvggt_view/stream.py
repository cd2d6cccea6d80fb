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
from roadvggt_view.snapshot import Snapshot
from roadvggt_view.state import State

# A moving camera gets rough pictures, which are small and quick to send. A still one gets a sharp picture.
_ROUGH_PIXELS = 640 * 360
_SHARP_PIXELS = 1920 * 1080
_ROUGH_JPEG_QUALITY = 75
_SHARP_JPEG_QUALITY = 92
_SETTLE_S = 0.12
"""A camera counts as still once it has not moved for this long."""
_MIN_SIDE_PX = 16
"""Keeps a window of no size from asking for a picture of none."""
_IDLE_POLL_S = 0.5
"""How often an idle renderer looks whether it should end."""


class _ClientRenderer(Renderer):
    """The thread that renders for one browser.

    nerfview's own loop interrupts a render at any line, and ends the process when one fails. This one does neither.
    """

    def __init__(self, viewer: "Stream", client: viser.ClientHandle) -> None:
        super().__init__(viewer, client, viewer.lock)
        self._changed = Condition()
        self._is_stale = True
        self._settles_at_s = 0.0

    def submit(self, task: RenderTask) -> None:
        with self._changed:
            self._is_stale = True
            if task.action == "move":
                self._settles_at_s = time.monotonic() + _SETTLE_S
            self._changed.notify()

    def run(self) -> None:
        is_rough = False
        while self.running:
            with self._changed:
                # A rough picture is followed by a sharp one when the camera settles, though nothing has changed.
                timeout_s = self._settles_at_s - time.monotonic() if is_rough else _IDLE_POLL_S
                self._changed.wait_for(lambda: self._is_stale, timeout_s)
                if not (self._is_stale or is_rough):
                    continue
                self._is_stale = False
                is_rough = time.monotonic() < self._settles_at_s
            with self.viewer.scene_state.reporting_errors("Rendering"):
                self._send_picture(is_rough)

    def _send_picture(self, is_rough: bool) -> None:
        size = self._picture_size(_ROUGH_PIXELS if is_rough else _SHARP_PIXELS)
        with self.lock:
            camera_state = self.viewer.get_camera_state(self.client)
            camera = Camera.from_corner_intrinsics(camera_state.c2w, camera_state.get_K(size), *size)
            picture = self.viewer.render_fn(self.client, camera, is_rough)
        if self.running:
            quality = _ROUGH_JPEG_QUALITY if is_rough else _SHARP_JPEG_QUALITY
            self.client.scene.set_background_image(picture, format="jpeg", jpeg_quality=quality)
            self.client.flush()

    def _picture_size(self, max_pixels: int) -> tuple[int, int]:
        """The window's width and height, shrunk to at most so many pixels."""
        width = max(self.client.camera.image_width, _MIN_SIDE_PX)
        height = max(self.client.camera.image_height, _MIN_SIDE_PX)
        scale = min(1, (max_pixels / (width * height)) ** 0.5)
        return round(width * scale), round(height * scale)


class Stream(nerfview.Viewer):
    """Renders the open scene for each browser, whenever its camera moves or the picture would change."""

    def __init__(self, server: viser.ViserServer, state: State) -> None:
        self.scene_state = state
        self._started_renderers: WeakSet[_ClientRenderer] = WeakSet()
        super().__init__(server, self._render)
        set_theme(server.gui)  # nerfview has just set its own

    def follow(self, state: State) -> None:
        """Render this scene from now on."""
        self.scene_state = state
        state.watch(("shown", "reach_m", "style", "pinned", "comparison", "blends", "map_views"), self.rerender)
        state.watch(("preview",), self._on_preview)

    def rerender(self, _: object) -> None:
        self._submit_to_all("rerender")

    def close(self) -> None:
        for renderer in list(self._started_renderers):  # one whose page has left may still be in its last render
            renderer.running = False
            renderer.join()

    def _on_preview(self, now: Snapshot) -> None:
        """A preview is sent like a move of the camera: rough at once, and then sharp."""
        self._submit_to_all("move" if now.preview else "rerender")

    def _submit_to_all(self, action: Literal["move", "rerender"]) -> None:
        for renderer in list(self._renderers.values()):
            renderer.submit(RenderTask(action))

    def _render(self, client: viser.ClientHandle, camera: Camera, is_rough: bool) -> np.ndarray:
        """[H,W,3] uint8."""
        state = self.scene_state
        now = state.now
        if now.shown is None:
            return np.full((2, 2, 3), BACKGROUND, np.uint8)
        state.focus = client.camera.look_at

        painter = now.preview or now.shown.painter
        if now.pinned and now.comparison == "Pinned":
            painter = now.pinned.painter
        detail = MOVING if is_rough else FULL
        detail = detail._replace(reach_m=now.reach_m)
        picture = painter.paint(camera, now.style, detail)

        if now.pinned and now.comparison == "Difference":
            picture = difference(picture, now.pinned.painter.paint(camera, now.style, detail))
        if blend := now.blends.get(client.client_id):
            picture = with_photo(picture, camera, blend.photo, blend.camera, blend.share)
        if client.client_id in now.map_views and now.is_final:
            ground_z = now.shown.painter.rasters.height_under(client.camera.look_at)
            draw_map_hud(picture, camera, ground_z, now.shown.painter.overlay)
        return picture

    # nerfview calls these.

    def _connect_client(self, client: viser.ClientHandle) -> None:
        renderer = _ClientRenderer(self, client)
        client.camera.on_update(lambda _: renderer.submit(RenderTask("move")))
        renderer.start()
        self._started_renderers.add(renderer)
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
