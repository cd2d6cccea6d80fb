"""The viewer, put together."""

from dataclasses import replace

from roadvggt.demo import cached_demo
from roadvggt.errors import RoadError
from roadvggt.logs import open_log
from roadvggt.maps.road import open_map
from roadvggt.maps.sources import source_log
from roadvggt_view.desk import Desk
from roadvggt_view.launch import Launch
from roadvggt_view.panels.annotate import AnnotatePanel
from roadvggt_view.panels.compare import Switches, add_comparison
from roadvggt_view.panels.details import add_details
from roadvggt_view.panels.drive import DrivePanel
from roadvggt_view.panels.film import FilmPanel
from roadvggt_view.panels.fusion import add_fusion
from roadvggt_view.panels.layers import add_layer, add_overlay
from roadvggt_view.panels.save import add_exports, add_imports, add_save
from roadvggt_view.panels.status import add_progress, add_scene_list, add_status
from roadvggt_view.panels.trials import TrialsPanel
from roadvggt_view.state import Snapshot, State
from roadvggt_view.stream import Stream
from roadvggt_view.worker import Worker


class App:
    def __init__(self, launch: Launch) -> None:
        self._options = options = launch.options
        road, log, scenes, locked = None, launch.log, launch.scenes, None
        if options.map:
            road = open_map(options.map)
            try:
                log = source_log(road, options.log)
            except RoadError as error:
                if options.log:
                    raise
                locked = f"Fusing again needs this map's log; --log names it if it has moved. {error}"
        self.state = State(Snapshot(wanted=road.fusion_settings if road else options.fusion, locked=locked))
        self.server, self.url = launch.server, launch.url
        self.worker = Worker(self.state, road.prediction_settings if road else options.prediction)
        self._lay_out(scenes, log.scene if log else None)
        if road:
            self.state.set(title=road.source.scene, log=log, home=options.map and options.map.absolute())
            self.worker.show(road, (lambda _: log) if log else None)
        elif log:
            self.state.set(title=log.scene)
            self.worker.start(lambda _: log)
        elif not scenes:
            self.state.set(title="demo-street")
            self.worker.start(lambda progress: open_log(cached_demo(progress)[0]))

    def _lay_out(self, scenes: list[str], scene: str | None) -> None:
        gui, state = self.server.gui, self.state
        self._stream = Stream(self.server, state)
        if len(scenes) > 1:
            add_scene_list(gui, scenes, scene, self._choose)
        add_status(gui, state)
        add_fusion(gui, state)
        add_layer(gui, state)
        add_progress(gui, state, self.worker)
        tabs = gui.add_tab_group()
        self._desk = desk = Desk(state)
        with tabs.add_tab("Drive"):
            drive = DrivePanel(self.server, state)
        with tabs.add_tab("Rasters"):
            self._overview = add_overlay(gui, state)
        with tabs.add_tab("Annotate"):
            AnnotatePanel(self.server, state, desk, drive)
        with tabs.add_tab("Compare"):
            add_comparison(gui, state)
            Switches(gui, state)
            self._scoring = TrialsPanel(gui, state, desk, self.worker.rasterizer).scoring
        with tabs.add_tab("Film"):
            self._film = FilmPanel(self.server, state, desk, drive)
        with tabs.add_tab("Files"):
            add_save(gui, state, desk)
            with gui.add_folder("Export"):
                add_exports(gui, state, desk)
            with gui.add_folder("Bring in"):
                add_imports(self.server, state, desk)
        with tabs.add_tab("Info"):
            add_details(gui, state, self.worker.rasterizer)

    def _choose(self, scene: str) -> None:
        path, sweeps = self._options.log, self._options.sweeps
        assert path is not None
        self.state.set(title=scene, wanted=replace(self.state.now.wanted, cameras_off=()))
        self.worker.start(lambda _: open_log(path, scene, sweeps=sweeps))

    def close(self) -> None:
        """Stop the threads, letting a save finish."""
        for part in (self.state, self._film, self.worker, self._scoring, self._desk, self._overview, self._stream):
            part.close()
