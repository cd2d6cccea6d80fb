"""The scene that is open: its background work, its shared controls, and a session for each browser."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import viser

from roadvggt_view.actions import ActionQueue
from roadvggt_view.panels.annotate import AnnotatePanel
from roadvggt_view.panels.compare import add_camera_switches, add_comparison, add_fine_classes, add_pin
from roadvggt_view.panels.details import add_details
from roadvggt_view.panels.drive import DrivePanel
from roadvggt_view.panels.film import FilmPanel
from roadvggt_view.panels.fusion import add_fusion
from roadvggt_view.panels.imports import ImportPanel
from roadvggt_view.panels.layers import OverlayPanel, add_layer
from roadvggt_view.panels.save import ExportPanel, SavePanel
from roadvggt_view.panels.status import add_progress, add_status
from roadvggt_view.panels.trials import TrialsPanel
from roadvggt_view.panels.video import VideoPanel
from roadvggt_view.scene_workspace import SceneWorkspace
from roadvggt_view.session import Browser, Session
from roadvggt_view.state import State
from roadvggt_view.worker import Worker

_TABS = ("Drive", "Rasters", "Annotate", "Compare", "Film", "Files", "Info")
# Controls are sorted by these. The scene list, which is made first, has a small number of viser's own.
_HEAD_ORDER = 1e9
_MESSAGES_ORDER = 2e9
_TABS_ORDER = 3e9
_POLL_S = 0.01
"""How often a scene that is being left looks whether its actions are done."""


class Layout:
    """The page's tabs. They outlast a scene, so each browser stays on the one that it chose."""

    def __init__(self, server: viser.ViserServer) -> None:
        self.server = server
        group = server.gui.add_tab_group(order=_TABS_ORDER)
        self.tabs = {name: group.add_tab(name) for name in _TABS}


class OpenScene:
    """A scene's controls in the page. Closing it has two steps: `leave`, and then the slower `release`."""

    def __init__(self, layout: Layout, state: State, worker: Worker) -> None:
        self.state = state
        self.worker = worker
        self._layout = layout
        self._workspace = SceneWorkspace(state, worker.road_at)
        self._action_queues: set[ActionQueue] = set()
        """Of every browser that has been here. One that has gone may still have something to finish."""
        self._sessions: dict[viser.ClientHandle, Session] = {}
        self._shared_folders: list[viser.GuiFolderHandle] = []

        with layout.server.atomic():  # a folder that the page first sees empty may stay folded up
            self._add_shared_controls()

    def add_browser(self, client: viser.ClientHandle, browser: Browser) -> None:
        session = Session(client, browser, self.state, self._workspace, messages_order=_MESSAGES_ORDER)
        self._sessions[client] = session
        self.state.set(browser_count=len(self._sessions))
        self._drive.add_client(client)
        session.on_close(lambda: self._drive.remove_client(client))
        self._action_queues.add(browser.actions)
        with client.atomic():
            self._add_own_controls(session)

    def remove_browser(self, client: viser.ClientHandle) -> None:
        self._sessions.pop(client).close()
        self.state.set(browser_count=len(self._sessions))

    def leave(self) -> None:
        """Finish what was pressed in this scene, and take its controls out of the page."""
        if self._has_actions():
            self.state.set(notice="This scene closes once what was pressed in it is done.")
            self._wait_for_actions()
        for client in list(self._sessions):
            self.remove_browser(client)
        self._wait_for_actions()  # closing a session is an action too
        self.state.stop_watchers()
        self.worker.stop()
        self._overlay.close()
        self._drive.close()
        for folder in self._shared_folders:
            folder.remove()

    def release(self) -> None:
        """Wait for the background work to stop, and let go of the road. What users have made stays in the state."""
        self.worker.close()
        self._trials.close()
        self._workspace.close()
        self.state.focus = None
        self.state.set(shown=None, preview=None, pinned=None, comparison="Current", log=None, features=())
        self.state.set(is_fusing=False, errors={}, notice="")

    def _add_shared_controls(self) -> None:
        """The controls that show the same values in every browser."""
        state = self.state
        gui = self._layout.server.gui
        with gui.add_folder(None, order=_HEAD_ORDER) as head:
            self._shared_folders.append(head)
            add_status(gui, state)
            add_fusion(gui, state)
            add_layer(gui, state)
            add_progress(gui, state, self.worker.inference)
        with self._shared_tab("Drive"):
            self._drive = DrivePanel(self._layout.server, state)
        with self._shared_tab("Rasters"):
            self._overlay = OverlayPanel(gui, state)
        with self._shared_tab("Compare"):
            add_comparison(gui, state)
            add_fine_classes(gui, state)
            add_camera_switches(gui, state)
            self._trials = TrialsPanel(gui, state, self._workspace, self.worker.rasterizer)
        with self._shared_tab("Info"):
            add_details(gui, state, self.worker.rasterizer)

    def _add_own_controls(self, session: Session) -> None:
        """The controls that one browser has to itself."""
        tabs = self._layout.tabs
        with tabs["Annotate"]:
            AnnotatePanel(session, self._drive)
        with tabs["Compare"]:
            add_pin(session, self.worker)
        with tabs["Film"]:
            film = FilmPanel(session, self._drive)
            VideoPanel(session, film)
        with tabs["Files"]:
            SavePanel(session)
            with session.gui.add_folder("Export"):
                ExportPanel(session)
            with session.gui.add_folder("Bring in"):
                ImportPanel(session)

    @contextmanager
    def _shared_tab(self, name: str) -> Iterator[None]:
        """Controls that are added inside go to this tab, in a folder that is removed with the scene."""
        with self._layout.tabs[name], self._layout.server.gui.add_folder(None) as folder:
            self._shared_folders.append(folder)
            yield

    def _has_actions(self) -> bool:
        return any(queue.is_busy for queue in self._action_queues)

    def _wait_for_actions(self) -> None:
        while self._has_actions():
            time.sleep(_POLL_S)
