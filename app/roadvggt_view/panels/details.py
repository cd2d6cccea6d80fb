"""The Info tab: counts, timings and warnings."""

import viser

from roadvggt.maps.road import RoadMap
from roadvggt.render.backend import Rasterizer
from roadvggt_view.panels import text
from roadvggt_view.snapshot import Snapshot
from roadvggt_view.state import State

_MAX_WARNINGS = 20
"""More would push the table out of sight."""


def add_details(gui: viser.GuiApi, state: State, rasterizer: Rasterizer) -> None:
    details = gui.add_html("")

    def redraw(now: Snapshot) -> None:
        if now.shown is None:
            details.content = ""
            return
        road = now.shown.road
        details.content = text.box(*_warning_lines(road), _facts_table(road, rasterizer))

    state.watch(("shown",), redraw)


def _warning_lines(road: RoadMap) -> list[str]:
    warnings = road.warnings[:_MAX_WARNINGS]
    left_out = len(road.warnings) - len(warnings)
    if left_out:
        warnings.append(f"{left_out} more are in the saved map's manifest.json.")
    return [text.line(warning, text.WARNING) for warning in warnings]


def _facts_table(road: RoadMap, rasterizer: Rasterizer) -> str:
    rows = [(name.replace("_", " ").capitalize(), f"{count:,}") for name, count in road.counts.items()]
    rows += [(f"Time: {name}", f"{seconds:.2f} s") for name, seconds in road.survey.timings.items()]
    rows += [(name.capitalize(), model) for name, model in road.survey.models.items()]
    rows.append(("Renderer", "gsplat" if rasterizer.device.type == "cuda" else "CPU"))
    rows.append(("Coordinates", road.crs or "the log's own"))
    return text.table(rows)
