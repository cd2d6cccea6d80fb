"""Rendering a flythrough to a video, in the background."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Event, Thread

from roadvggt.core.errors import CancelledError, RoadError
from roadvggt.maps.camera_path import CameraPath
from roadvggt_view.actions import at_once
from roadvggt_view.file_names import unused_path
from roadvggt_view.panels.film import FilmPanel, PathChoice
from roadvggt_view.panels.path_field import PathField, TypedPath
from roadvggt_view.session import Session
from roadvggt_view.snapshot import Snapshot, VideoJob
from roadvggt_view.state import State

_SIZES = {"1280 x 720": (1280, 720), "1920 x 1080": (1920, 1080), "640 x 360": (640, 360)}
_RENDER = "Render video"


class VideoPanel:
    """One browser's controls for a video. A scene renders one at a time, whose progress all its browsers show."""

    def __init__(self, session: Session, film: FilmPanel) -> None:
        self._session = session
        self._state = session.state
        self._film = film

        gui = session.gui
        size = gui.add_dropdown("Size", tuple(_SIZES))
        self._file = PathField(session, "Video file", self._unused_path)
        self._file.add_button(_RENDER, self._press, size, film.read_choice, lambda: self._state.now)
        self._bar = gui.add_progress_bar(0, visible=False)
        self._cancel_button = gui.add_button("Cancel video", visible=False)

        self._cancel_button.on_click(at_once(self._cancel))
        session.watch(("video_percent",), self._show_progress)
        session.watch(("video", "video_outcome"), self._redraw)

    def _unused_path(self) -> Path:
        return unused_path(self._state.now.title, ".mp4")

    def _show_progress(self, now: Snapshot) -> None:
        self._bar.value = now.video_percent

    def _redraw(self, now: Snapshot) -> None:
        self._bar.visible = self._cancel_button.visible = now.video is not None
        self._file.suggest_again()
        self._file.say(now.video_outcome)

    def _cancel(self) -> None:
        if video := self._state.now.video:
            video.cancel.set()

    def _press(self, typed: TypedPath, size: str, choice: PathChoice, at_press: Snapshot) -> None:
        start = partial(self._start, self._film.camera_path(choice), _SIZES[size], at_press)
        self._file.choose_file(_RENDER, typed, start, kind="video", unused=self._unused_path())

    def _start(self, path: CameraPath, size: tuple[int, int], at_press: Snapshot, file: Path) -> None:
        """Once the job runs, only the state says how it goes, since it may end before this returns."""
        with self._file.busy():
            from roadvggt.export.video import write_video  # exporters are imported on first use, for a quick start

            with self._session.workspace.working(at_press.wanted) as work:
                surface = work.rasters.surface
        write = partial(write_video, surface, path, file, size, layer=at_press.style.layer)
        cancel = Event()
        thread = Thread(target=_run_job, args=(self._state, write, file, cancel))
        with self._state.lock:
            if self._state.now.video:
                raise RoadError("A video is already being rendered.")
            job = VideoJob(thread, cancel)
            self._state.set(video=job, video_percent=0.0, video_outcome="Rendering\N{HORIZONTAL ELLIPSIS}")
            thread.start()


def _run_job(state: State, write: Callable[..., None], file: Path, cancel: Event) -> None:
    def report_progress(stage: str, done: int, total: int) -> None:
        if cancel.is_set():
            raise CancelledError
        whole_percent = 100 * done // total  # so that the bar is redrawn only when it would move
        state.set(video_percent=float(whole_percent))

    outcome = "No video was written."
    with state.reporting_errors("The video"), suppress(CancelledError):
        write(progress=report_progress)
        outcome = f"Saved to {file}"
    state.set(video=None, video_outcome=outcome)
