"""A flythrough's path: the recorded drive or keyframes, played in the page, saved and loaded."""

import time
from itertools import takewhile
from pathlib import Path
from threading import Event, Thread
from typing import NamedTuple

import numpy as np

from roadvggt.maps.camera_path import CameraPath, Keyframe
from roadvggt.maps.viewpoints import Viewpoint
from roadvggt_view.actions import at_once
from roadvggt_view.panels import text
from roadvggt_view.panels.drive import DrivePanel
from roadvggt_view.panels.files import PathField, Typed
from roadvggt_view.scene import crosses, draw_lines
from roadvggt_view.scene_workspace import numbered_paths, unused_path
from roadvggt_view.session import OWN_NODES, Session

_PLAY_FPS = 20
_ENDING = "-path.json"
_CURVE_COLOR = (255, 140, 60)
_CURVE_POINTS = 500


class PathChoice(NamedTuple):
    uses_keyframes: bool
    lane_shift_m: float
    height_m: float


class FilmPanel:
    """A scene's keyframes are shared by its browsers."""

    def __init__(self, session: Session, drive: DrivePanel) -> None:
        self._session = session
        self._state = session.state
        self._drive = drive
        self._stop = Event()
        self._player: Thread | None = None
        self._is_playing = False

        gui, action = session.gui, session.action
        first_source = "Keyframes" if self._state.now.keyframes else "Recorded drive"
        self._source = gui.add_dropdown("Path", ("Recorded drive", "Keyframes"), initial_value=first_source)
        self._shift = gui.add_slider("Lane shift", -8.0, 8.0, 0.25, 0.0, hint="Metres to the left.")
        self._height = gui.add_slider("Height offset", -1.0, 30.0, 0.25, 0.0, hint="Metres above the driver's eyes.")
        self._gap = gui.add_number("Seconds to it", 2.0, min=0.1, max=600, step=0.5, hint="From the keyframe before.")
        self._keys = gui.add_button_group(
            "Keyframe", ("Add", "Remove last", "Clear"), hint="Add takes the present view."
        )
        self._count = gui.add_html("")
        playing = gui.add_button_group("Preview", ("Play", "Stop"))
        self._file = PathField(session, "Path file", lambda: unused_path(self._state.now.title, _ENDING))
        self._file.button("Save path", self._save, self.choice)
        self._file.button("Load path", self._load)

        self._source.on_update(at_once(self._redraw))
        self._keys.on_click(action("Keyframes", self._edit, self._keys, self._gap, self._viewpoint))
        playing.on_click(action("Playing", self._play, playing, self.choice))
        session.watch(("keyframes", "shown"), lambda _: self._redraw())
        session.on_close(self._stop_playing)

    def choice(self) -> PathChoice:
        return PathChoice(self._source.value == "Keyframes", self._shift.value, self._height.value)

    def path(self, choice: PathChoice) -> CameraPath:
        if choice.uses_keyframes:
            return CameraPath(list(self._state.now.keyframes))
        return self._state.road().road.drive_path(choice.lane_shift_m, choice.height_m)

    def _viewpoint(self) -> Viewpoint:
        camera = self._session.client.camera
        return Viewpoint(camera.position.copy(), camera.look_at.copy())

    def _edit(self, button: str, gap_s: float, view: Viewpoint) -> None:
        with self._state.lock:
            keyframes = self._state.now.keyframes
            if button == "Add":
                origin = self._state.road().road.origin
                time_s = keyframes[-1].time_s + gap_s if keyframes else 0
                keyframes += (Keyframe.of(time_s, Viewpoint(view.eye + origin, view.target + origin)),)
                if len(keyframes) > 1:
                    CameraPath(list(keyframes))  # it refuses a keyframe that would spoil the path
            else:
                keyframes = keyframes[:-1] if button == "Remove last" else ()
            self._state.set(keyframes=keyframes)
        self._file.say("")

    def _redraw(self) -> None:
        with self._state.lock:
            now, keyed = self._state.now, self._source.value == "Keyframes"
            self._shift.visible = self._height.visible = not keyed
            self._gap.visible = self._keys.visible = self._count.visible = keyed
            self._count.content = text.box(text.line(f"{len(now.keyframes)} keyframes"))
            lines = []
            if keyed and now.shown and len(now.keyframes) > 1 and not self._is_playing:
                path, origin = CameraPath(list(now.keyframes)), now.shown.road.origin
                times_s = np.linspace(0, path.seconds, _CURVE_POINTS)
                curve = np.array([path.at(time_s, origin).eye for time_s in times_s])
                lines = [curve, *crosses(np.array([keyframe.eye for keyframe in now.keyframes]) - origin, 0.3)]
            draw_lines(self._session.client.scene, f"{OWN_NODES}/film", lines, _CURVE_COLOR)

    def _stop_playing(self) -> None:
        self._stop.set()
        if self._player:
            self._player.join()

    def _play(self, button: str, choice: PathChoice) -> None:
        self._stop_playing()
        if button == "Play":
            self._stop.clear()
            self._player = Thread(target=self._fly, args=(self.path(choice), self._state.road().road.origin))
            self._player.start()

    def _fly(self, path: CameraPath, origin: tuple[float, float, float]) -> None:
        self._is_playing = True
        self._redraw()
        started = time.monotonic()
        elapsed = 0.0
        while elapsed < path.seconds and not self._stop.wait(1 / _PLAY_FPS):
            elapsed = time.monotonic() - started
            self._drive.go(self._session.client, path.at(elapsed, origin), "Driver")
        self._is_playing = False
        self._redraw()

    def _save(self, typed: Typed, choice: PathChoice) -> None:
        from roadvggt.export.video import save_path

        path = self.path(choice)
        unused = unused_path(self._state.now.title, _ENDING)
        self._file.write("Save path", typed, "path", unused, lambda file: save_path(path, file))

    def _load(self, typed: Typed) -> None:
        """The suggested name is an unused one, so it stands for the last that was saved."""

        def load(file: Path) -> str:
            keyframes = tuple(CameraPath.load(file).keyframes)
            self._source.value = "Keyframes"
            self._state.set(keyframes=keyframes)
            self._redraw()
            return f"Loaded {file}"

        saved = list(takewhile(Path.exists, numbered_paths(self._state.now.title, _ENDING)))
        self._file.run(load, saved[-1] if saved and typed.is_suggestion else self._file.path(typed))
