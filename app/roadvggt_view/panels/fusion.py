"""The controls that fuse the road again."""

import viser

from roadvggt.core.settings import MAX_RESOLUTION_M, MIN_RESOLUTION_M
from roadvggt_view.actions import at_once
from roadvggt_view.panels import text
from roadvggt_view.state import State

_RESOLUTION_STEP_M = 0.01
_RESOLUTION_DECIMALS = 4
"""Rounding takes away the slider's floating-point noise, so that equal settings compare as equal."""


def add_fusion(gui: viser.GuiApi, state: State) -> None:
    wanted = state.now.wanted
    locked_reason = state.now.locked_reason
    is_locked = locked_reason is not None
    resolution = gui.add_slider(
        "Grid resolution",
        min=MIN_RESOLUTION_M,
        max=MAX_RESOLUTION_M,
        step=_RESOLUTION_STEP_M,
        initial_value=wanted.resolution,
        disabled=is_locked,
        hint="The side of a cell, in metres.",
    )
    category = gui.add_checkbox(
        "Category grouping",
        wanted.category_grouping,
        disabled=is_locked,
        hint="Keep paint, kerbs and manholes apart from the road.",
    )
    junction = gui.add_checkbox(
        "Junction protection",
        wanted.junction_protection,
        disabled=is_locked,
        hint="Keep road and sidewalk apart where they meet.",
    )
    if locked_reason:
        gui.add_html(text.message(locked_reason, text.WARNING))

    def apply() -> None:
        resolution_m = round(resolution.value, _RESOLUTION_DECIMALS)
        resolution_m = min(max(resolution_m, MIN_RESOLUTION_M), MAX_RESOLUTION_M)  # a typed value may be out of range
        state.set_wanted(resolution=resolution_m, category_grouping=category.value, junction_protection=junction.value)

    for control in (resolution, category, junction):
        control.on_update(at_once(apply))
