"""Bringing in other people's files: edits from CVAT, and vectors to overlay.

The readers are imported on first use, for a quick start.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from roadvggt.core.errors import MassDeletionError, RoadError
from roadvggt.core.settings import Conflicts, Deletions
from roadvggt.vectors.feature import as_points
from roadvggt_view.panels.path_field import FileWork, PathField, TypedPath
from roadvggt_view.session import Session
from roadvggt_view.snapshot import Snapshot

_IMPORT = "Import from CVAT"
_MAX_LISTED = 5
"""Of each sort of an import's findings, so many are named. More would not fit the panel."""
_OVERLAY_COLOR = (255, 120, 255)


class ImportPanel:
    """One browser's controls for importing from CVAT, and for overlaying GeoJSON or nuScenes' HD map."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._state = session.state

        self._source = PathField(session, "Read from")
        self._source.add_button(_IMPORT, partial(self._read, self._import_cvat))
        self._source.add_button("Overlay GeoJSON", partial(self._read, self._overlay_geojson))
        self._hd_map_button = session.gui.add_button("Overlay nuScenes HD map")
        remove = session.gui.add_button("Remove overlay", color="gray")

        self._hd_map_button.on_click(session.action("The HD map", self._overlay_hd_map))
        remove.on_click(session.action("The overlay", self._remove_overlay))
        session.watch(("log",), self._offer_hd_map)
        session.watch(("overlay_lines", "shown"), self._draw_overlay)

    def _read(self, work: FileWork, typed: TypedPath) -> None:
        self._source.run(work, self._source.path(typed))

    # CVAT

    def _import_cvat(self, path: Path, conflicts: Conflicts = "list", deletions: Deletions = "check") -> str:
        from roadvggt.export.cvat.importing import import_cvat

        if self._state.now.map_folder is None:
            raise RoadError("Open the map that was exported, with --map.")
        try:
            report = self._session.edit(lambda work: import_cvat(work, path, conflicts=conflicts, deletions=deletions))
        except MassDeletionError as error:
            self._ask_about_deletions(error.problem, path, conflicts)
            return "Nothing was imported."
        if report.conflicts and conflicts == "list":
            self._ask_about_conflicts(report.conflicts, path, deletions)
        return "\n".join([f"{report.summary}.", *report.lines(_MAX_LISTED)])

    def _ask_about_deletions(self, problem: str, path: Path, conflicts: Conflicts) -> None:
        answers = {
            "Import, and delete nothing": self._import_action(path, conflicts, "skip"),
            "Delete them": self._import_action(path, conflicts, "apply"),
        }
        self._session.ask(_IMPORT, problem, answers)

    def _ask_about_conflicts(self, descriptions: list[str], path: Path, deletions: Deletions) -> None:
        lines = ["The rest is imported. These were changed both here and in CVAT:", *descriptions[:_MAX_LISTED]]
        if len(descriptions) > _MAX_LISTED:
            lines.append(f"And {len(descriptions) - _MAX_LISTED} more.")
        answers = {
            "Keep the map's": self._import_action(path, "map", deletions),
            "Take CVAT's": self._import_action(path, "cvat", deletions),
        }
        self._session.ask(_IMPORT, "\n".join(lines), answers, decline="Decide later")

    def _import_action(self, path: Path, conflicts: Conflicts, deletions: Deletions) -> Callable[[], None]:
        work = partial(self._import_cvat, conflicts=conflicts, deletions=deletions)
        return partial(self._source.run, work, path)

    # Overlays

    def _overlay_geojson(self, path: Path) -> str:
        from roadvggt.vectors.overlays import read_geojson

        return self._set_overlay(read_geojson(path, self._state.finished().road))

    def _overlay_hd_map(self) -> None:
        from roadvggt.vectors.hd_map import read_hd_map

        road = self._state.finished().road
        log = self._session.workspace.sources().log
        outcome = self._set_overlay(read_hd_map(road, log.root))
        self._source.say(outcome)

    def _set_overlay(self, lines: list[np.ndarray]) -> str:
        """Lay [N,2] world polylines on the ground, and return what to tell the user."""
        with self._session.workspace.working() as work:
            draped = work.rasters.drape(lines)
        self._state.set(overlay_lines=tuple(as_points(line) for line in draped))
        return f"{len(lines)} lines overlaid."

    def _remove_overlay(self) -> None:
        self._state.set(overlay_lines=())
        self._source.say("")

    def _offer_hd_map(self, now: Snapshot) -> None:
        self._hd_map_button.visible = now.log is not None and now.log.format == "nuscenes"

    def _draw_overlay(self, now: Snapshot) -> None:
        lines = [now.shown.road.to_local(line) for line in now.overlay_lines] if now.shown else []
        self._session.draw("overlay", lines, _OVERLAY_COLOR)
