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

from roadvggt.core.errors import RoadError
from roadvggt.demo import cached_demo
from roadvggt.logs import open_log
from roadvggt.logs.log import Log
from roadvggt.maps.road import RoadMap, open_map
from roadvggt.pipeline.identify import source_log
from roadvggt.render.backend import Rasterizer
from roadvggt.runtime.context import default_runtime
from roadvggt.runtime.progress import Progress
from roadvggt_view.launch import Launch
from roadvggt_view.open_scene import Layout, OpenScene
from roadvggt_view.panels.status import add_scene_list
from roadvggt_view.session import Browser
from roadvggt_view.state import Snapshot, State
from roadvggt_view.stream import Stream
from roadvggt_view.worker import LogSource, Worker

_TOKEN_KEY = "roadvggt-browser"
_TOKEN_WAIT_S = 10.0


class App:
    def __init__(self, launch: Launch) -> None:
        self.server = launch.server
        self.url = launch.url
        self._options = launch.options
        self._runtime = default_runtime()
        self._rasterizer = Rasterizer(self._runtime)
        self._demo_lease: object = None
        self._states: dict[str, State] = {}
        self._releasing: dict[str, Thread] = {}
        """For each scene that was left, the thread that waits for its background work."""
        self._browsers: dict[viser.ClientHandle, Browser] = {}
        self._departed: list[Browser] = []
        # Browsers come and go, and scenes change, one at a time.
        self._changes = ThreadPoolExecutor(1)

        first, source, saved_road = self._first_scene(launch)
        self._stream = Stream(self.server, first)
        if len(launch.scenes) > 1:
            add_scene_list(self.server.gui, launch.scenes, first.now.title, partial(self._queue, self._choose))
        self._layout = Layout(self.server)
        self._open(first, source, saved_road)
        self.server.on_client_connect(self._recognise)
        self.server.on_client_disconnect(partial(self._queue, self._disconnect))

    @property
    def state(self) -> State:
        return self._scene.state

    def close(self) -> None:
        """Stop the threads, letting what was pressed finish unless it waits for inference."""
        self._scene.worker.cancel()
        self._changes.shutdown()
        for browser in self._browsers.values():
            browser.actions.show_errors = None
        self._scene.leave()
        self._scene.release()
        for thread in self._releasing.values():
            thread.join()
        for state in self._states.values():
            if video := state.now.video:
                video.cancel.set()
                video.thread.join()
                print(f"{state.now.title}: {state.now.video_outcome}", file=sys.stderr)
        for browser in (*self._browsers.values(), *self._departed):
            browser.actions.close()
        self._stream.close()

    def _queue(self, change: Callable[..., None], *arguments: object) -> None:
        def run() -> None:
            try:
                change(*arguments)
            except Exception:
                traceback.print_exc()

        with suppress(RuntimeError):  # the viewer is closing
            self._changes.submit(run)

    # Scenes

    def _first_scene(self, launch: Launch) -> tuple[State, LogSource | None, RoadMap | None]:
        options, log = self._options, launch.log
        now, road = Snapshot(wanted=options.fusion), None
        if options.map:
            road = open_map(options.map, runtime=self._runtime)
            now = Snapshot(title=road.source.scene, wanted=road.fusion_settings, home=options.map.absolute())
            try:
                log = source_log(road, options.log)
            except RoadError as error:
                if options.log:
                    raise
                now = replace(now, locked=f"Fusing again needs this map's log; --log names it if it has moved. {error}")
        if log:
            return State(replace(now, title=now.title or log.scene, log=log)), lambda _: log, road
        if road or launch.scenes:
            return State(now), None, road
        return State(replace(now, title="demo-street")), self._demo_log, None

    def _demo_log(self, progress: Progress) -> Log:
        folder, self._demo_lease = cached_demo(self._runtime.for_job(progress))
        return open_log(folder)

    def _scene_log(self, state: State, _: Progress) -> Log:
        assert self._options.log is not None
        log = open_log(self._options.log, state.now.title, sweeps=self._options.sweeps)
        cameras_off, present = state.now.wanted.cameras_off, {view.camera for view in log.views}
        if absent := [name for name in cameras_off if name not in present]:  # one flag serves every scene of the log
            state.want(cameras_off=tuple(name for name in cameras_off if name in present))
            state.set(notice=f"--cameras-off: this scene has no {' or '.join(absent)}.")
        return log

    def _open(self, state: State, source: LogSource | None, saved_road: RoadMap | None = None) -> None:
        self._states[state.now.title] = state
        settings = saved_road.prediction_settings if saved_road else self._options.prediction
        worker = Worker(state, settings, source, self._rasterizer, self._runtime)
        self._stream.follow(state)
        self._scene = OpenScene(self._layout, state, worker)
        if saved_road:
            worker.show(saved_road)
        elif source:
            worker.start()
        for client, browser in self._browsers.items():
            self._scene.join(client, browser)

    def _choose(self, title: str) -> None:
        """A scene is as it was left. A new one starts with the settings and the layer of the last."""
        left = self.state.now
        if title == left.title:
            return
        self._scene.leave()
        self._releasing[left.title] = Thread(target=self._scene.release)
        self._releasing[left.title].start()
        if title in self._releasing:
            self._releasing.pop(title).join()
        wanted = replace(left.wanted, cameras_off=self._options.fusion.cameras_off)
        state = self._states.get(title) or State(Snapshot(title=title, wanted=wanted, style=left.style))
        self._open(state, partial(self._scene_log, state))

    # Browsers

    def _recognise(self, client: viser.ClientHandle) -> None:
        token = None
        with suppress(RuntimeError, TimeoutError):  # it has left, or keeps no storage
            token = client.local_storage.get_item(_TOKEN_KEY, _TOKEN_WAIT_S)
        if token is None:
            token = secrets.token_hex(8)
            client.local_storage.set_item(_TOKEN_KEY, token)
        self._queue(self._connect, client, token)

    def _connect(self, client: viser.ClientHandle, token: str) -> None:
        """A page that is loaded again carries on where it was. A second tab starts afresh."""
        if client.client_id not in self.server.get_clients():
            return
        places = [place for place, browser in enumerate(self._departed) if browser.token == token]
        self._browsers[client] = self._departed.pop(places[-1]) if places else Browser(token)
        self._scene.join(client, self._browsers[client])

    def _disconnect(self, client: viser.ClientHandle) -> None:
        if client in self._browsers:
            self._departed.append(self._browsers.pop(client))
            self._scene.part(client)
