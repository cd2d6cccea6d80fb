"""The scene that is open: its background work, its shared controls, and a session for each browser."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import viser

from roadvggt_view.actions import ActionQueue
from roadvggt_view.panels.annotate import AnnotatePanel
from roadvggt_view.panels.compare import Switches, add_comparison, add_pin
from roadvggt_view.panels.details import add_details
from roadvggt_view.panels.drive import DrivePanel
from roadvggt_view.panels.film import FilmPanel
from roadvggt_view.panels.fusion import add_fusion
from roadvggt_view.panels.imports import ImportPanel
from roadvggt_view.panels.layers import add_layer, add_overlay
from roadvggt_view.panels.save import add_exports, add_save
from roadvggt_view.panels.status import add_progress, add_status
from roadvggt_view.panels.trials import TrialsPanel
from roadvggt_view.panels.video import VideoPanel
from roadvggt_view.scene_workspace import SceneWorkspace
from roadvggt_view.session import Browser, Session
from roadvggt_view.state import State
from roadvggt_view.worker import Worker

_TABS = ("Drive", "Rasters", "Annotate", "Compare", "Film", "Files", "Info")
# Controls are sorted by these. The scene list, which is made first, has a small number of viser's own.
_HEAD_ORDER, _MESSAGES_ORDER, _TABS_ORDER = 1e9, 2e9, 3e9
_POLL_S = 0.01


class Layout:
    """The tabs. They outlast a scene, so each browser stays on the one that it chose."""

    def __init__(self, server: viser.ViserServer) -> None:
        self.server = server
        group = server.gui.add_tab_group(order=_TABS_ORDER)
        self.tabs = {name: group.add_tab(name) for name in _TABS}


class OpenScene:
    def __init__(self, layout: Layout, state: State, worker: Worker) -> None:
        self.state = state
        self.worker = worker
        self._layout = layout
        self._workspace = SceneWorkspace(state, worker.road_at)
        self._queues: set[ActionQueue] = set()
        """Of every browser that has been here. One that has gone may still have something to finish."""
        self._sessions: dict[viser.ClientHandle, Session] = {}

        with layout.server.atomic():  # a folder that the page first sees empty may stay folded up
            self._add_shared_controls()

    def _add_shared_controls(self) -> None:
        state, worker, layout = self.state, self.worker, self._layout
        gui = layout.server.gui
        self._folders = [gui.add_folder(None, order=_HEAD_ORDER)]
        with self._folders[0]:
            add_status(gui, state)
            add_fusion(gui, state)
            add_layer(gui, state)
            add_progress(gui, state, worker)
        with self._shared_tab("Drive"):
            self._drive = DrivePanel(layout.server, state)
        with self._shared_tab("Rasters"):
            self._overview = add_overlay(gui, state)
        with self._shared_tab("Compare"):
            add_comparison(gui, state)
            Switches(gui, state)
            self._scoring = TrialsPanel(gui, state, self._workspace, worker.rasterizer).scoring
        with self._shared_tab("Info"):
            add_details(gui, state, worker.rasterizer)

    @contextmanager
    def _shared_tab(self, name: str) -> Iterator[None]:
        with self._layout.tabs[name], self._layout.server.gui.add_folder(None) as folder:
            self._folders.append(folder)
            yield

    def join(self, client: viser.ClientHandle, browser: Browser) -> None:
        session = self._sessions[client] = Session(client, browser, self.state, self._workspace, _MESSAGES_ORDER)
        self.state.set(browsers=len(self._sessions))
        self._drive.welcome(client)
        session.on_close(lambda: self._drive.forget(client))
        self._queues.add(browser.actions)
        with client.atomic():
            self._add_own_controls(session)

    def _add_own_controls(self, session: Session) -> None:
        tabs = self._layout.tabs
        with tabs["Annotate"]:
            AnnotatePanel(session, self._drive)
        with tabs["Compare"]:
            add_pin(session, self.worker)
        with tabs["Film"]:
            VideoPanel(session, FilmPanel(session, self._drive))
        with tabs["Files"]:
            add_save(session)
            with session.gui.add_folder("Export"):
                add_exports(session)
            with session.gui.add_folder("Bring in"):
                ImportPanel(session)

    def part(self, client: viser.ClientHandle) -> None:
        self._sessions.pop(client).close()
        self.state.set(browsers=len(self._sessions))

    def leave(self) -> None:
        """Finish what was pressed in this scene, and take its controls out of the page."""
        if any(queue.is_busy for queue in self._queues):
            self.state.set(notice="This scene closes once what was pressed in it is done.")
            self._wait_for_actions()
        for client in list(self._sessions):
            self.part(client)
        self._wait_for_actions()
        self.state.stop_watchers()
        self.worker.stop()
        self._overview.close()
        self._drive.close()
        for folder in self._folders:
            folder.remove()

    def _wait_for_actions(self) -> None:
        while any(queue.is_busy for queue in self._queues):
            time.sleep(_POLL_S)

    def release(self) -> None:
        """Wait for the background work to stop, and let go of the road. What users have made stays in the state."""
        for part in (self.worker, self._scoring, self._workspace):
            part.close()
        self.state.focus = None
        self.state.set(shown=None, preview=None, pinned=None, comparison="Current", log=None, features=())
        self.state.set(progress=None, stopped=False, fusing=False, errors={}, notice="")
