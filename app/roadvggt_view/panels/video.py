"""Rendering a flythrough to a video, in the background."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Event, Thread

from roadvggt.core.errors import CancelledError, RoadError
from roadvggt.maps.camera_path import CameraPath
from roadvggt_view.actions import at_once
from roadvggt_view.panels.files import PathField, Typed
from roadvggt_view.panels.film import FilmPanel, PathChoice
from roadvggt_view.scene_workspace import unused_path
from roadvggt_view.session import Session
from roadvggt_view.state import Snapshot, State, VideoJob

_SIZES = {"1280 x 720": (1280, 720), "1920 x 1080": (1920, 1080), "640 x 360": (640, 360)}
_RENDER = "Render video"
_RENDERING = "Rendering\N{HORIZONTAL ELLIPSIS}"


class VideoPanel:
    def __init__(self, session: Session, film: FilmPanel) -> None:
        self._session = session
        self._state = session.state
        self._film = film
        gui = session.gui
        size = gui.add_dropdown("Size", tuple(_SIZES))
        self._file = PathField(session, "Video file", self._unused)
        self._file.button(_RENDER, self._press, size, film.choice, lambda: self._state.now)
        self._bar = gui.add_progress_bar(0, visible=False)
        self._cancel_button = gui.add_button("Cancel video", visible=False)
        self._cancel_button.on_click(at_once(self._cancel))
        session.watch(("video_percent",), lambda now: setattr(self._bar, "value", now.video_percent))
        session.watch(("video", "video_outcome"), self._redraw)

    def _unused(self) -> Path:
        return unused_path(self._state.now.title, ".mp4")

    def _redraw(self, now: Snapshot) -> None:
        self._bar.visible = self._cancel_button.visible = now.video is not None
        self._file.suggest_again()
        self._file.say(now.video_outcome)

    def _cancel(self) -> None:
        if video := self._state.now.video:
            video.cancel.set()

    def _press(self, typed: Typed, size: str, choice: PathChoice, pressed: Snapshot) -> None:
        start = partial(self._start, self._film.path(choice), _SIZES[size], pressed)
        self._file.write(_RENDER, typed, "video", self._unused(), start)

    def _start(self, path: CameraPath, size: tuple[int, int], pressed: Snapshot, file: Path) -> str:
        from roadvggt.export.video import write_video

        with self._session.workspace.working(pressed.wanted) as work:
            write = partial(write_video, work.rasters.surface, path, file, size, layer=pressed.style.layer)
        cancel = Event()
        job = VideoJob(Thread(target=_render, args=(self._state, write, file, cancel)), cancel)
        with self._state.lock:
            if self._state.now.video:
                raise RoadError("A video is already being rendered.")
            self._state.set(video=job, video_percent=0.0, video_outcome=_RENDERING)
            job.thread.start()
        self._session.submit(_RENDER, self._catch_up, by_user=False)  # it may end before this is shown
        return _RENDERING

    def _catch_up(self) -> None:
        with self._state.lock:
            self._redraw(self._state.now)


def _render(state: State, write: Callable[..., None], file: Path, cancel: Event) -> None:
    def progress(_: str, done: int, total: int) -> None:
        if cancel.is_set():
            raise CancelledError
        state.set(video_percent=float(100 * done // total))

    outcome = "No video was written."
    with state.reporting("The video"), suppress(CancelledError):
        write(progress=progress)
        outcome = f"Saved to {file}"
    state.set(video=None, video_outcome=outcome)
