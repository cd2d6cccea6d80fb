"""Where a scene comes from: a saved map, a log, one of a log's list of scenes, or the demo street."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from roadvggt.core.errors import RoadError
from roadvggt.demo import cached_demo
from roadvggt.logs import open_log
from roadvggt.logs.log import Log
from roadvggt.maps.road import RoadMap, open_map
from roadvggt.pipeline.identify import source_log
from roadvggt.runtime.context import Runtime
from roadvggt.runtime.progress import Progress
from roadvggt.runtime.work_folder import WorkFolder
from roadvggt_view.inference import LogSource
from roadvggt_view.launch import Launch
from roadvggt_view.options import Options
from roadvggt_view.snapshot import Snapshot
from roadvggt_view.state import State


@dataclass(frozen=True)
class SceneSource:
    """A scene that is ready to be opened."""

    state: State
    log_source: LogSource | None = None
    """None for a saved map whose log is gone, and while no scene is chosen."""
    saved_road: RoadMap | None = None


def first_scene(launch: Launch, runtime: Runtime) -> SceneSource:
    """The scene that the command line asks for."""
    options = launch.options
    if options.map:
        return _saved_scene(options.map, options.log, runtime)
    blank = Snapshot(wanted=options.fusion)
    if log := launch.log:
        return SceneSource(State(replace(blank, title=log.scene, log=log)), lambda _: log)
    if launch.scenes:  # the user has yet to choose one
        return SceneSource(State(blank))
    return SceneSource(State(replace(blank, title="demo-street")), _DemoLog(runtime))


def listed_scene(options: Options, state: State) -> SceneSource:
    """The scene of the log's list that a state's title names."""
    return SceneSource(state, partial(_open_listed_log, options, state))


def _saved_scene(folder: Path, moved_log: Path | None, runtime: Runtime) -> SceneSource:
    road = open_map(folder, runtime=runtime)
    now = Snapshot(title=road.source.scene, wanted=road.fusion_settings, map_folder=folder.absolute())
    try:
        log = source_log(road, moved_log)
    except RoadError as error:
        if moved_log:
            raise
        reason = f"Fusing again needs this map's log; --log names it if it has moved. {error}"
        return SceneSource(State(replace(now, locked_reason=reason)), saved_road=road)
    state = State(replace(now, title=now.title or log.scene, log=log))
    return SceneSource(state, lambda _: log, road)


def _open_listed_log(options: Options, state: State, _: Progress) -> Log:
    assert options.log is not None
    log = open_log(options.log, state.now.title, sweeps=options.sweeps)
    # One --cameras-off serves every scene of the log, and not every scene has the same cameras.
    cameras = {view.camera for view in log.views}
    cameras_off = state.now.wanted.cameras_off
    absent = [name for name in cameras_off if name not in cameras]
    if absent:
        state.set_wanted(cameras_off=tuple(name for name in cameras_off if name in cameras))
        state.set(notice=f"--cameras-off: this scene has no {' or '.join(absent)}.")
    return log


class _DemoLog:
    """The `LogSource` of the demo street, which is written to the cache on first use."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._lease: WorkFolder | None = None
        """The log's files stay in the cache for as long as this is kept."""

    def __call__(self, progress: Progress) -> Log:
        folder, self._lease = cached_demo(self._runtime.for_job(progress))
        return open_log(folder)
