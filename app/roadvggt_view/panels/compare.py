"""The engineer's tab: other displays, more fusion settings, and a pinned result to compare with."""

from typing import get_args

import viser

from roadvggt.core.settings import FineClass, FusionSettings, as_flags
from roadvggt.evaluate.trials import CATEGORY_COLOR, JUNCTION_COLOR
from roadvggt_view.actions import at_once
from roadvggt_view.panels import text
from roadvggt_view.session import Session
from roadvggt_view.snapshot import Comparison, Display, Snapshot
from roadvggt_view.state import State
from roadvggt_view.worker import Worker

_DISPLAY_NOTES = {
    "Fused": "",
    "Dense": text.message("The unfused Gaussians ahead of the Frame slider's place."),
    "Protected cells": text.box(
        text.line("Kept apart by category grouping", f"rgb{CATEGORY_COLOR}"),
        text.line("Kept apart by junction protection", f"rgb{JUNCTION_COLOR}"),
    ),
}


def add_pin(session: Session, worker: Worker) -> None:
    """The button that pins a result. Each browser has its own, since pinning may wait for a fusion."""

    def pin(settings: FusionSettings) -> None:
        session.state.set(pinned=worker.shown_at(settings), comparison="Current")

    button = session.gui.add_button("Pin this result", order=0)
    button.on_click(session.action("Pinning", pin, lambda: session.state.now.wanted))


def add_comparison(gui: viser.GuiApi, state: State) -> None:
    """The choice between the current and the pinned result, and the choice of display."""
    comparison = gui.add_button_group("Show", get_args(Comparison))
    pinned_note = gui.add_html("")
    display = gui.add_dropdown("Display", get_args(Display), initial_value=state.now.display)
    display_note = gui.add_html("")

    def redraw(now: Snapshot) -> None:
        display_note.content = _display_note(now)
        comparison.visible = pinned_note.visible = now.pinned is not None
        if now.pinned:
            flags = " ".join(as_flags(now.pinned.road.fusion_settings)) or "the defaults"
            pinned_note.content = text.message(f"Pinned: {flags}. Showing: {now.comparison.lower()}.")

    display.on_update(at_once(lambda: state.set(display=display.value)))
    comparison.on_click(at_once(lambda: state.set(comparison=comparison.value)))
    state.watch(("display", "shown", "pinned", "comparison"), redraw)


def _display_note(now: Snapshot) -> str:
    if now.shown and now.shown.display == now.display:
        return _DISPLAY_NOTES[now.display]
    if now.display == "Dense" and now.locked_reason:
        return text.message("Dense Gaussians need this map's log, so this is the fused map.", text.WARNING)
    if now.shown:
        return text.message("This display is not ready yet.", text.WARNING)
    return ""


def add_fine_classes(gui: viser.GuiApi, state: State) -> None:
    """A switch for each class that category grouping can keep apart."""
    switches: dict[str, viser.GuiCheckboxHandle] = {}

    def apply() -> None:
        state.set_wanted(fine_classes=tuple(name for name, switch in switches.items() if switch.value))

    is_locked = state.now.locked_reason is not None
    with gui.add_folder("Fine classes", expand_by_default=False):
        for name in get_args(FineClass):
            switches[name] = gui.add_checkbox(name, name in state.now.wanted.fine_classes, disabled=is_locked)
            switches[name].on_update(at_once(apply))


def add_camera_switches(gui: viser.GuiApi, state: State) -> None:
    """A switch for each camera. They appear once the log is open."""
    folder = gui.add_folder("Cameras", expand_by_default=False)
    switches: dict[str, viser.GuiCheckboxHandle] = {}

    def apply() -> None:
        state.set_wanted(cameras_off=tuple(name for name, switch in switches.items() if not switch.value))

    def add_switches(now: Snapshot) -> None:
        if now.log is None or switches:
            return
        with folder:
            for name in sorted({view.camera for view in now.log.views}):
                switches[name] = gui.add_checkbox(name, name not in now.wanted.cameras_off)
                switches[name].on_update(at_once(apply))

    state.watch(("log",), add_switches)
