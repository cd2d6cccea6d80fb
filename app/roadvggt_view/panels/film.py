"""A flythrough's path: the recorded drive or keyframes, played in the page, saved and loaded."""

import time
from functools import partial
from pathlib import Path
from threading import Event, Thread
from typing import NamedTuple

import numpy as np

from roadvggt.maps.camera_path import CameraPath, Keyframe
from roadvggt.maps.road import RoadMap
from roadvggt.maps.viewpoints import Viewpoint
from roadvggt_view.actions import at_once
from roadvggt_view.drawing import crosses
from roadvggt_view.file_names import last_used_path, unused_path
from roadvggt_view.panels import text
from roadvggt_view.panels.drive import DrivePanel
from roadvggt_view.panels.path_field import PathField, TypedPath
from roadvggt_view.session import Session

_RECORDED = "Recorded drive"
_KEYFRAMES = "Keyframes"
_FILE_ENDING = "-path.json"
_PLAY_FPS = 20
"""How often playing moves the camera. Each move asks for a render."""

# The ranges of the controls.
_MAX_SHIFT_M = 8.0
"""About two lanes to either side."""
_MIN_HEIGHT_M = -1.0
"""The driver's eyes stay above the road."""
_MAX_HEIGHT_M = 30.0
_OFFSET_STEP_M = 0.25
_MIN_GAP_S = 0.1
_MAX_GAP_S = 600

_CURVE_COLOR = (255, 140, 60)
_CURVE_POINTS = 500
"""Enough for the drawn path to look smooth."""
_KEYFRAME_CROSS_M = 0.3


class PathChoice(NamedTuple):
    """The controls that choose a camera path, at the moment of a press."""

    uses_keyframes: bool
    lane_shift_m: float
    height_m: float


class FilmPanel:
    """One browser's controls for a camera path. A scene's keyframes are shared by its browsers."""

    def __init__(self, session: Session, drive: DrivePanel) -> None:
        self._session = session
        self._state = session.state
        self._drive = drive
        self._player: Thread | None = None
        self._stop_player = Event()
        self._is_playing = False

        gui = session.gui
        first_source = _KEYFRAMES if self._state.now.keyframes else _RECORDED
        self._source = gui.add_dropdown("Path", (_RECORDED, _KEYFRAMES), initial_value=first_source)
        add_offset = partial(gui.add_slider, step=_OFFSET_STEP_M, initial_value=0.0)
        self._shift = add_offset("Lane shift", min=-_MAX_SHIFT_M, max=_MAX_SHIFT_M, hint="Metres to the left.")
        self._height = add_offset(
            "Height offset", min=_MIN_HEIGHT_M, max=_MAX_HEIGHT_M, hint="Metres above the driver's eyes."
        )
        self._gap = gui.add_number(
            "Seconds to it", 2.0, min=_MIN_GAP_S, max=_MAX_GAP_S, step=0.5, hint="From the keyframe before."
        )
        self._keyframe_buttons = gui.add_button_group(
            "Keyframe", ("Add", "Remove last", "Clear"), hint="Add takes the present view."
        )
        self._count = gui.add_html("")
        play_buttons = gui.add_button_group("Preview", ("Play", "Stop"))
        self._file = PathField(session, "Path file", self._unused_path)
        self._file.add_button("Save path", self._save, self.read_choice)
        self._file.add_button("Load path", self._load)

        self._source.on_update(at_once(self._redraw))
        self._keyframe_buttons.on_click(
            session.action("Keyframes", self._edit_keyframes, self._keyframe_buttons, self._gap, self._read_viewpoint)
        )
        play_buttons.on_click(session.action("Playing", self._play_or_stop, play_buttons, self.read_choice))
        session.watch(("keyframes", "shown"), lambda _: self._redraw())
        session.on_close(self._stop_playing)

    def read_choice(self) -> PathChoice:
        return PathChoice(
            uses_keyframes=self._source.value == _KEYFRAMES,
            lane_shift_m=self._shift.value,
            height_m=self._height.value,
        )

    def camera_path(self, choice: PathChoice) -> CameraPath:
        if choice.uses_keyframes:
            return CameraPath(list(self._state.now.keyframes))
        return self._state.finished().road.drive_path(choice.lane_shift_m, choice.height_m)

    # Keyframes

    def _read_viewpoint(self) -> Viewpoint:
        camera = self._session.client.camera
        return Viewpoint(camera.position.copy(), camera.look_at.copy())

    def _edit_keyframes(self, button: str, gap_s: float, viewpoint: Viewpoint) -> None:
        with self._state.lock:
            if button == "Add":
                self._add_keyframe(gap_s, viewpoint)
            elif button == "Remove last":
                self._state.set(keyframes=self._state.now.keyframes[:-1])
            else:
                self._state.set(keyframes=())
        self._file.say("")

    def _add_keyframe(self, gap_s: float, local: Viewpoint) -> None:
        road = self._state.finished().road
        in_world = Viewpoint(road.to_world(local.eye), road.to_world(local.target))
        earlier = self._state.now.keyframes
        time_s = earlier[-1].time_s + gap_s if earlier else 0
        keyframes = (*earlier, Keyframe.of(time_s, in_world))
        if earlier:
            CameraPath(list(keyframes))  # it refuses a keyframe that would spoil the path
        self._state.set(keyframes=keyframes)

    def _redraw(self) -> None:
        with self._state.lock:
            now = self._state.now
            uses_keyframes = self._source.value == _KEYFRAMES
            self._shift.visible = self._height.visible = not uses_keyframes
            self._gap.visible = self._keyframe_buttons.visible = self._count.visible = uses_keyframes
            self._count.content = text.message(f"{len(now.keyframes)} keyframes")
            lines = []
            if uses_keyframes and now.shown and len(now.keyframes) > 1 and not self._is_playing:
                lines = _path_lines(CameraPath(list(now.keyframes)), now.shown.road)
            self._session.draw("film", lines, _CURVE_COLOR)

    # Playing

    def _play_or_stop(self, button: str, choice: PathChoice) -> None:
        self._stop_playing()
        if button == "Play":
            path = self.camera_path(choice)
            road = self._state.finished().road
            self._stop_player.clear()
            self._player = Thread(target=self._fly, args=(path, road))
            self._player.start()

    def _stop_playing(self) -> None:
        self._stop_player.set()
        if self._player:
            self._player.join()

    def _fly(self, path: CameraPath, road: RoadMap) -> None:
        self._is_playing = True
        self._redraw()  # hides the path, which would run through the camera
        started_at_s = time.monotonic()
        elapsed_s = 0.0
        while elapsed_s < path.seconds and not self._stop_player.wait(1 / _PLAY_FPS):
            elapsed_s = time.monotonic() - started_at_s
            self._drive.move_to(self._session.client, path.at(elapsed_s, road.origin), "Driver")
        self._is_playing = False
        self._redraw()

    # Files

    def _unused_path(self) -> Path:
        return unused_path(self._state.now.title, _FILE_ENDING)

    def _save(self, typed: TypedPath, choice: PathChoice) -> None:
        from roadvggt.export.video import save_path  # exporters are imported on first use, for a quick start

        write = partial(save_path, self.camera_path(choice))
        self._file.write("Save path", typed, write, kind="path", unused=self._unused_path())

    def _load(self, typed: TypedPath) -> None:
        """The suggested name is an unused one, so it stands for the last that was saved."""
        last_saved = last_used_path(self._state.now.title, _FILE_ENDING)
        file = last_saved if last_saved and typed.is_suggestion else self._file.path(typed)
        self._file.run(self._load_keyframes, file)

    def _load_keyframes(self, file: Path) -> str:
        keyframes = tuple(CameraPath.load(file).keyframes)
        self._source.value = _KEYFRAMES
        self._state.set(keyframes=keyframes)
        self._redraw()  # the source may have changed where the keyframes have not
        return f"Loaded {file}"


def _path_lines(path: CameraPath, road: RoadMap) -> list[np.ndarray]:
    """[N,3] local polylines: the way of the eye, and a cross at each keyframe."""
    times_s = np.linspace(0, path.seconds, _CURVE_POINTS)
    curve = road.to_local([path.at(time_s).eye for time_s in times_s])
    keyframe_eyes = road.to_local([keyframe.eye for keyframe in path.keyframes])
    return [curve, *crosses(keyframe_eyes, _KEYFRAME_CROSS_M)]
