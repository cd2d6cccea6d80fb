"""Bringing in other people's files: edits from CVAT, and vectors to overlay."""

from functools import partial
from pathlib import Path

import numpy as np

from roadvggt.core.errors import MassDeletionError, RoadError
from roadvggt.core.settings import Conflicts, Deletions
from roadvggt.vectors.feature import as_points
from roadvggt_view.panels.files import PathField
from roadvggt_view.scene import draw_lines
from roadvggt_view.session import OWN_NODES, Session
from roadvggt_view.state import Snapshot

_IMPORT = "Import from CVAT"
_LINES_OF_EACH_SORT = 5
_OVERLAY_COLOR = (255, 120, 255)


class ImportPanel:
    def __init__(self, session: Session) -> None:
        self._session = session
        gui, action = session.gui, session.action
        self._source = source = PathField(session, "Read from")
        source.button(_IMPORT, lambda typed: source.run(self._from_cvat, source.path(typed)))
        source.button("Overlay GeoJSON", lambda typed: source.run(self._from_geojson, source.path(typed)))
        hd_map = gui.add_button("Overlay nuScenes HD map")
        hd_map.on_click(action("The HD map", self._from_hd_map))
        gui.add_button("Remove overlay", color="gray").on_click(action("The overlay", self._remove_overlay))
        session.watch(("log",), lambda now: setattr(hd_map, "visible", bool(now.log and now.log.format == "nuscenes")))
        session.watch(("overlay", "shown"), self._draw_overlay)

    def _from_cvat(self, path: Path, conflicts: Conflicts = "list", deletions: Deletions = "check") -> str:
        from roadvggt.export.cvat.importing import import_cvat

        def again(conflicts: Conflicts, deletions: Deletions) -> partial[None]:
            return partial(self._source.run, partial(self._from_cvat, conflicts=conflicts, deletions=deletions), path)

        if self._session.state.now.home is None:
            raise RoadError("Open the map that was exported, with --map.")
        try:
            report = self._session.edit(lambda work: import_cvat(work, path, conflicts=conflicts, deletions=deletions))
        except MassDeletionError as error:
            answers = {"Import, and delete nothing": again(conflicts, "skip"), "Delete them": again(conflicts, "apply")}
            self._session.ask(_IMPORT, error.problem, answers)
            return "Nothing was imported."
        if report.conflicts and conflicts == "list":
            more = len(report.conflicts) - _LINES_OF_EACH_SORT
            listed = [*report.conflicts[:_LINES_OF_EACH_SORT], *([f"And {more} more."] if more > 0 else [])]
            question = "\n".join(["The rest is imported. These were changed both here and in CVAT:", *listed])
            answers = {"Keep the map's": again("map", deletions), "Take CVAT's": again("cvat", deletions)}
            self._session.ask(_IMPORT, question, answers, decline="Decide later")
        return "\n".join([f"{report.summary}.", *report.lines(_LINES_OF_EACH_SORT)])

    def _from_geojson(self, path: Path) -> str:
        from roadvggt.vectors.overlays import read_geojson

        return self._overlay(read_geojson(path, self._session.state.road().road))

    def _from_hd_map(self) -> None:
        from roadvggt.vectors.hd_map import read_hd_map

        lines = read_hd_map(self._session.state.road().road, self._session.workspace.sources().log.root)
        self._source.say(self._overlay(lines))

    def _overlay(self, lines: list[np.ndarray]) -> str:
        with self._session.workspace.working() as work:
            points = work.rasters.on_ground(np.concatenate([np.empty((0, 2)), *lines]))
        raised = np.split(points, np.cumsum([len(line) for line in lines], dtype=int))[:-1]
        self._session.state.set(overlay=tuple(map(as_points, raised)))
        return f"{len(lines)} lines overlaid."

    def _remove_overlay(self) -> None:
        self._session.state.set(overlay=())
        self._source.say("")

    def _draw_overlay(self, now: Snapshot) -> None:
        lines = [np.subtract(line, now.shown.road.origin) for line in now.overlay] if now.shown else []
        draw_lines(self._session.client.scene, f"{OWN_NODES}/overlay", lines, _OVERLAY_COLOR)
