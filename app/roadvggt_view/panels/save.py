"""Saving the map, exporting it, and bringing in other people's files."""

from pathlib import Path
from typing import get_args

import numpy as np
import viser

from roadvggt.errors import RoadError
from roadvggt.export import Format, export_map
from roadvggt_view.desk import Desk, unused_path
from roadvggt_view.panels.files import PathField
from roadvggt_view.scene import draw_lines
from roadvggt_view.state import State


def add_save(gui: viser.GuiApi, state: State, desk: Desk) -> None:
    folder = PathField(gui, state, "Folder", "-map")
    button = folder.button("Save map", desk.save)
    state.watch(("home",), lambda now: folder.suggest(now.home) if now.home else None)
    state.watch(("shown",), lambda now: setattr(button, "disabled", not (now.shown and now.shown.final)))


def add_exports(gui: viser.GuiApi, state: State, desk: Desk) -> None:
    kind, target = gui.add_dropdown("Format", get_args(Format)), PathField(gui, state, "Export to", ".ply")

    def export(path: Path) -> None:
        if kind.value == "cvat":  # it is recorded in the map's folder, for the import
            desk.edit(lambda work: export_map(work, "cvat", path))
        else:
            export_map(desk.workspace(), kind.value, path)

    @kind.on_update
    async def _(_: object) -> None:
        target.suggest(unused_path(state.now.title, "-cvat" if kind.value == "cvat" else f".{kind.value}"))

    target.button("Export", export)


def add_imports(server: viser.ViserServer, state: State, desk: Desk) -> None:
    gui = server.gui

    def from_cvat(path: Path) -> str:
        from roadvggt.export.cvat.importing import import_cvat

        if state.now.home is None:
            raise RoadError("Open the map that was exported, with --map.")
        return f"{desk.edit(lambda work: import_cvat(work, path)).summary}."

    def overlay(lines: list[np.ndarray]) -> str:
        rasters = desk.workspace().rasters
        points = rasters.on_ground(np.concatenate(lines)) - rasters.surface.origin if lines else np.empty((0, 3))
        draw_lines(
            server.scene,
            "/overlay",
            np.split(points, np.cumsum([len(line) for line in lines])[:-1].astype(int)),
            (255, 120, 255),
        )
        return f"{len(lines)} lines overlaid."

    def from_geojson(path: Path) -> str:
        from roadvggt.vectors.overlays import read_geojson

        return overlay(read_geojson(path, state.road().road))

    def from_hd_map(_: object) -> None:
        from roadvggt.vectors.hd_map import read_hd_map

        source.say(overlay(read_hd_map(state.road().road, desk.sources().log.root)))

    source = PathField(gui, state, "Read from")
    source.button("Import from CVAT", from_cvat)
    source.button("Overlay GeoJSON", from_geojson)
    hd_map = gui.add_button("Overlay nuScenes HD map")
    hd_map.on_click(state.action("The HD map", from_hd_map))
    gui.add_button("Remove overlay", color="gray").on_click(state.action("The overlay", lambda _: overlay([])))
    state.watch(("log",), lambda now: setattr(hd_map, "visible", now.log is not None and now.log.format == "nuscenes"))
