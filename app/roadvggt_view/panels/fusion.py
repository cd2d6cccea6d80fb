"""The controls that fuse the road again."""

import viser

from roadvggt.core.settings import MAX_RESOLUTION_M, MIN_RESOLUTION_M
from roadvggt_view.actions import at_once
from roadvggt_view.panels import text
from roadvggt_view.state import Snapshot, State


def add_fusion(gui: viser.GuiApi, state: State) -> None:
    wanted = state.now.wanted
    resolution = gui.add_slider(
        "Grid resolution",
        MIN_RESOLUTION_M,
        MAX_RESOLUTION_M,
        0.01,
        wanted.resolution,
        hint="The side of a cell, in metres.",
    )
    category = gui.add_checkbox(
        "Category grouping", wanted.category_grouping, hint="Keep paint, kerbs and manholes apart from the road."
    )
    junction = gui.add_checkbox(
        "Junction protection", wanted.junction_protection, hint="Keep road and sidewalk apart where they meet."
    )
    reason = gui.add_html("")

    def changed() -> None:
        metres = min(max(round(resolution.value, 4), MIN_RESOLUTION_M), MAX_RESOLUTION_M)
        state.want(resolution=metres, category_grouping=category.value, junction_protection=junction.value)

    def redraw(now: Snapshot) -> None:
        resolution.disabled = category.disabled = junction.disabled = reason.visible = now.locked is not None
        reason.content = text.box(text.line(now.locked or "", text.WARNING))

    for control in (resolution, category, junction):
        control.on_update(at_once(changed))
    state.watch(("locked",), redraw)
