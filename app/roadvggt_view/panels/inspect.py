"""The Inspect tool: what is at a clicked point, and the photos that show it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import viser

from roadvggt.core.classes import NAMES
from roadvggt.core.poses import local_from_world
from roadvggt.maps.viewpoints import Viewpoint
from roadvggt.pipeline.source_photos import HIGHLIGHT_RGB, SourcePhoto
from roadvggt_view.actions import at_once
from roadvggt_view.drawing import crosses
from roadvggt_view.panels import text
from roadvggt_view.panels.drive import DrivePanel
from roadvggt_view.session import Session
from roadvggt_view.snapshot import PhotoBlend

_PHOTO_COUNT = 3
_JPEG_QUALITY = 95
"""High, since the crops are there to be judged in detail."""
_SHARE_STEP = 0.05
_LOOK_AHEAD_M = 8.0
"""After a jump into a photo, a drag orbits about a point this far along the camera's axis."""
_UNCHECKED = "The photos' labels cannot be had, so something may hide the point in them."


class _PhotoSlot(NamedTuple):
    image: viser.GuiImageHandle
    jump_button: viser.GuiButtonHandle


class InspectTool:
    """Shows a clicked point's position, class and source photos. The view can jump into one of those photos."""

    def __init__(self, session: Session, drive: DrivePanel) -> None:
        self._session = session
        self._state = session.state
        self._drive = drive
        self._photos: list[SourcePhoto] = []

        gui = session.gui
        self._facts = gui.add_html(text.message("Click the road."))
        self._share = gui.add_slider(
            "Photo",
            min=0,
            max=1,
            step=_SHARE_STEP,
            initial_value=0.5,
            visible=False,
            hint="The photo's share of the picture.",
        )
        self._slots = [self._add_slot(number) for number in range(_PHOTO_COUNT)]

        self._share.on_update(at_once(self._change_share))
        session.on_close(partial(self._set_blend, None))

    def click_handler(self) -> Callable[[np.ndarray], None]:
        """It takes a [3] world point."""
        return self.inspect

    def inspect(self, point: np.ndarray) -> None:
        """Show what is at a [3] world point."""
        with self._session.workspace.working() as work:
            local_points = work.road.to_local([point])
            class_name = NAMES[work.rasters.labels.at(local_points)[0]]
            (is_assumed,) = work.road.measured_ground.is_assumed(np.array([point]))
        self._session.draw("inspected", crosses(local_points), HIGHLIGHT_RGB)
        x, y, z = point
        height = f"{z:.3f} m {text.ASSUMED}" if is_assumed else f"{z:.3f} m"
        facts = text.table([("x", f"{x:.3f} m"), ("y", f"{y:.3f} m"), ("Height", height), ("Class", class_name)])
        if self._state.now.log is None:
            self._facts.content = text.box(facts, text.line("Source photos need this map's log.", text.WARNING))
            return

        self._facts.content = text.box(facts)
        self._show_photos([])  # those of the last point must not stand beside this one's figures
        photos = self._session.workspace.sources().sightings(point, _PHOTO_COUNT)
        self._show_photos(photos)
        if not photos:
            self._facts.content = text.box(facts, text.line("No photo shows this point."))
        elif not all(photo.is_checked for photo in photos):
            self._facts.content = text.box(facts, text.line(_UNCHECKED, text.WARNING))

    def _add_slot(self, number: int) -> _PhotoSlot:
        gui = self._session.gui
        blank = np.zeros((1, 1, 3), np.uint8)
        image = gui.add_image(blank, format="jpeg", jpeg_quality=_JPEG_QUALITY, visible=False)
        button = gui.add_button(f"Jump into photo {number + 1}", visible=False, color="gray")
        jump = partial(self._jump_into, number)
        button.on_click(self._session.action("Jumping", jump, lambda: self._photos, self._share))
        return _PhotoSlot(image, button)

    def _show_photos(self, photos: list[SourcePhoto]) -> None:
        self._photos = photos
        for slot, photo in zip(self._slots, photos, strict=False):
            slot.image.image = photo.crop
            slot.image.label = f"{photo.view.camera} at {photo.seconds:.2f} s"
        for number, slot in enumerate(self._slots):
            slot.image.visible = slot.jump_button.visible = number < len(photos)

    def _jump_into(self, number: int, photos: list[SourcePhoto], share: float) -> None:
        """Move the view to where a photo was taken, and blend the photo in."""
        if number >= len(photos):
            return
        view = photos[number].view
        pixels = view.read()
        height, width = pixels.shape[:2]
        road = self._state.finished().road
        camera = view.pinhole((width, height)).moved(local_from_world(road.origin))
        viewpoint = Viewpoint(camera.eye, camera.eye + _LOOK_AHEAD_M * camera.ahead)
        self._drive.move_to(self._session.client, viewpoint, "Driver", camera.vertical_fov)
        self._share.visible = True
        self._set_blend(PhotoBlend(pixels, camera, share))

    def _change_share(self) -> None:
        if blend := self._state.now.blends.get(self._session.client.client_id):
            self._set_blend(replace(blend, share=self._share.value))

    def _set_blend(self, blend: PhotoBlend | None) -> None:
        self._state.set_item("blends", self._session.client.client_id, blend)
