"""What is at a clicked point, and the photos that show it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from roadvggt.core.camera import Camera
from roadvggt.core.classes import NAMES
from roadvggt.maps.viewpoints import Viewpoint
from roadvggt.pipeline.source_photos import SourcePhoto
from roadvggt_view.actions import at_once
from roadvggt_view.panels import text
from roadvggt_view.panels.drive import DrivePanel
from roadvggt_view.scene import crosses, draw_lines
from roadvggt_view.session import OWN_NODES, Session
from roadvggt_view.state import Blend

_PHOTOS = 3
_COLOR = (255, 40, 200)
_LOOK_AHEAD_M = 8.0
_UNCHECKED = "The photos' labels cannot be had, so something may hide the point in them."


class InspectTool:
    def __init__(self, session: Session, drive: DrivePanel) -> None:
        self._session = session
        self._state = session.state
        self._drive = drive
        self._sightings: list[SourcePhoto] = []
        gui = session.gui
        self._facts = gui.add_html(text.box(text.line("Click the road.")))
        self._share = gui.add_slider("Photo", 0, 1, 0.05, 0.5, visible=False, hint="The photo's share of the picture.")
        self._share.on_update(at_once(self._change_share))
        self._slots = []
        for number in range(_PHOTOS):
            image = gui.add_image(np.zeros((1, 1, 3), np.uint8), format="jpeg", jpeg_quality=95, visible=False)
            button = gui.add_button(f"Jump into photo {number + 1}", visible=False, color="gray")
            jump = partial(self._jump, number)
            button.on_click(session.action("Jumping", jump, lambda: self._sightings, self._share))
            self._slots.append((image, button))
        session.on_close(partial(self._set_blend, None))

    def on_click(self) -> Callable[[np.ndarray], None]:
        return self.inspect

    def inspect(self, point: np.ndarray) -> None:
        with self._session.workspace.working() as work:
            local = point[None] - work.road.origin
            label = NAMES[work.rasters.labels.at(local)[0]]
        draw_lines(self._session.client.scene, f"{OWN_NODES}/inspected", crosses(local), _COLOR)
        rows = [(name, f"{value:.3f} m") for name, value in zip(("x", "y", "Height"), point, strict=True)]
        facts = text.table([*rows, ("Class", label)])
        if self._state.now.log is None:
            self._facts.content = text.box(facts + text.line("Source photos need this map's log.", text.WARNING))
            return
        self._facts.content = text.box(facts)
        self._show_photos([])  # those of the last point must not stand beside this one's figures
        sightings = self._session.workspace.sources().sightings(point, _PHOTOS)
        self._show_photos(sightings)
        if not sightings:
            self._facts.content = text.box(facts + text.line("No photo shows this point."))
        elif not all(sighting.is_checked for sighting in sightings):
            self._facts.content = text.box(facts + text.line(_UNCHECKED, text.WARNING))

    def _show_photos(self, sightings: list[SourcePhoto]) -> None:
        self._sightings = sightings
        for (image, _), sighting in zip(self._slots, sightings, strict=False):
            image.image = sighting.crop
            image.label = f"{sighting.view.camera} at {sighting.seconds:.2f} s"
        for number, (image, button) in enumerate(self._slots):
            image.visible = button.visible = number < len(sightings)

    def _jump(self, number: int, sightings: list[SourcePhoto], share: float) -> None:
        if number >= len(sightings):
            return
        view = sightings[number].view
        photo, pose = view.read(), view.world_from_camera.copy()
        pose[:3, 3] -= self._state.road().road.origin
        camera = Camera(pose, view.intrinsics, photo.shape[1], photo.shape[0])
        fov = 2 * np.arctan(camera.height / 2 / view.intrinsics[1, 1])
        eye, ahead = pose[:3, 3], pose[:3, 2]
        self._drive.go(self._session.client, Viewpoint(eye, eye + _LOOK_AHEAD_M * ahead), "Driver", fov)
        self._share.visible = True
        self._set_blend(Blend(photo, camera, share))

    def _change_share(self) -> None:
        if blend := self._state.now.blends.get(self._session.client.client_id):
            self._set_blend(replace(blend, share=self._share.value))

    def _set_blend(self, blend: Blend | None) -> None:
        self._state.set_item("blends", self._session.client.client_id, blend)
