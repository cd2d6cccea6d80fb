"""The viewer: its scenes, of which one is open, and the browsers that are connected."""

import secrets
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from threading import Thread

import viser

from roadvggt.render.backend import Rasterizer
from roadvggt.runtime.context import default_runtime
from roadvggt_view.launch import Launch
from roadvggt_view.open_scene import Layout, OpenScene
from roadvggt_view.panels.status import add_scene_list
from roadvggt_view.scene_source import SceneSource, first_scene, listed_scene
from roadvggt_view.session import Browser
from roadvggt_view.snapshot import Snapshot
from roadvggt_view.state import State
from roadvggt_view.stream import Stream
from roadvggt_view.worker import Worker

_TOKEN_KEY = "roadvggt-browser"
"""Under this, a browser's local storage keeps the token by which it is known again after a reload."""
_TOKEN_BYTES = 8
_TOKEN_WAIT_S = 10.0
"""A page that has not given its token by then counts as new."""


class App:
    """The running viewer. It opens the first scene, changes scenes, and gives each browser its controls."""

    def __init__(self, launch: Launch) -> None:
        self.server = launch.server
        self.url = launch.url
        self._options = launch.options
        self._runtime = default_runtime()
        self._rasterizer = Rasterizer(self._runtime)
        self._states: dict[str, State] = {}
        """Of each scene that has been open, by its title."""
        self._releasing: dict[str, Thread] = {}
        """For each scene that was left, the thread that waits for its background work."""
        self._browsers: dict[viser.ClientHandle, Browser] = {}
        self._departed: list[Browser] = []
        """Those whose page has gone, oldest first. They may come back."""
        self._changes = ThreadPoolExecutor(1)
        """Browsers come and go, and scenes change, one at a time."""

        first = first_scene(launch, self._runtime)
        self._stream = Stream(self.server, first.state)
        if len(launch.scenes) > 1:
            choose = partial(self._queue_change, self._change_scene)
            add_scene_list(self.server.gui, launch.scenes, chosen=first.state.now.title, choose=choose)
        self._layout = Layout(self.server)
        self._open_scene(first)
        self.server.on_client_connect(self._identify_browser)
        self.server.on_client_disconnect(partial(self._queue_change, self._disconnect))

    @property
    def state(self) -> State:
        """Of the scene that is open."""
        return self._scene.state

    def close(self) -> None:
        """Stop the threads, letting what was pressed finish unless it waits for inference."""
        self._scene.worker.inference.cancel()
        self._changes.shutdown()
        for browser in self._browsers.values():
            browser.actions.show_errors = None
        self._scene.leave()
        self._scene.release()
        for thread in self._releasing.values():
            thread.join()
        self._cancel_videos()
        for browser in (*self._browsers.values(), *self._departed):
            browser.actions.close()
        self._stream.close()

    def _cancel_videos(self) -> None:
        for state in self._states.values():
            if video := state.now.video:
                video.cancel.set()
                video.thread.join()
                print(f"{state.now.title}: {state.now.video_outcome}", file=sys.stderr)

    def _queue_change(self, change: Callable[..., None], *arguments: object) -> None:
        def run() -> None:
            try:
                change(*arguments)
            except Exception:  # the executor would keep it to itself
                traceback.print_exc()

        with suppress(RuntimeError):  # the viewer is closing
            self._changes.submit(run)

    # Scenes

    def _open_scene(self, source: SceneSource) -> None:
        state = source.state
        saved_road = source.saved_road
        self._states[state.now.title] = state
        worker = Worker(
            state,
            source=source.log_source,
            settings=saved_road.prediction_settings if saved_road else self._options.prediction,
            rasterizer=self._rasterizer,
            runtime=self._runtime,
        )
        self._stream.follow(state)
        self._scene = OpenScene(self._layout, state, worker)
        if saved_road:
            worker.show_saved(saved_road)
        else:
            worker.inference.start()
        for client, browser in self._browsers.items():
            self._scene.add_browser(client, browser)

    def _change_scene(self, title: str) -> None:
        """A scene is as it was left. A new one starts with the settings and the layer of the last."""
        last = self.state.now
        if title == last.title:
            return
        self._scene.leave()
        self._releasing[last.title] = Thread(target=self._scene.release)
        self._releasing[last.title].start()
        if title in self._releasing:  # its old worker must be gone before a new one takes over its state
            self._releasing.pop(title).join()

        state = self._states.get(title)
        if state is None:
            wanted = replace(last.wanted, cameras_off=self._options.fusion.cameras_off)
            state = State(Snapshot(title=title, wanted=wanted, style=last.style))
        self._open_scene(listed_scene(self._options, state))

    # Browsers

    def _identify_browser(self, client: viser.ClientHandle) -> None:
        token = None
        with suppress(RuntimeError, TimeoutError):  # it has left, or keeps no storage
            token = client.local_storage.get_item(_TOKEN_KEY, _TOKEN_WAIT_S)
        if token is None:
            token = secrets.token_hex(_TOKEN_BYTES)
            client.local_storage.set_item(_TOKEN_KEY, token)
        self._queue_change(self._connect, client, token)

    def _connect(self, client: viser.ClientHandle, token: str) -> None:
        """A page that is loaded again carries on where it was. A second tab starts afresh."""
        if client.client_id not in self.server.get_clients():
            return
        browser = self._take_departed(token) or Browser(token)
        self._browsers[client] = browser
        self._scene.add_browser(client, browser)

    def _take_departed(self, token: str) -> Browser | None:
        for browser in reversed(self._departed):
            if browser.token == token:
                self._departed.remove(browser)
                return browser
        return None

    def _disconnect(self, client: viser.ClientHandle) -> None:
        if client in self._browsers:
            self._departed.append(self._browsers.pop(client))
            self._scene.remove_browser(client)
