"""The engineer's tab: other displays, more fusion settings, and a pinned result to compare with."""

from typing import get_args

import viser

from roadvggt.core.settings import FineClass, FusionSettings, as_flags
from roadvggt.evaluate.trials import CATEGORY_COLOR, JUNCTION_COLOR
from roadvggt_view.actions import at_once
from roadvggt_view.panels import text
from roadvggt_view.session import Session
from roadvggt_view.state import Comparison, Display, Snapshot, State
from roadvggt_view.worker import Worker

_NOTES = {
    "Fused": "",
    "Dense": text.line("The unfused Gaussians ahead of the Frame slider's place."),
    "Protected cells": text.line("Kept apart by category grouping", f"rgb{CATEGORY_COLOR}")
    + text.line("Kept apart by junction protection", f"rgb{JUNCTION_COLOR}"),
}


def add_pin(session: Session, worker: Worker) -> None:
    def pin(settings: FusionSettings) -> None:
        session.state.set(pinned=worker.shown_at(settings), comparison="Current")

    button = session.gui.add_button("Pin this result", order=0)
    button.on_click(session.action("Pinning", pin, lambda: session.state.now.wanted))


def add_comparison(gui: viser.GuiApi, state: State) -> None:
    flip = gui.add_button_group("Show", get_args(Comparison))
    pinned = gui.add_html("")
    display = gui.add_dropdown("Display", get_args(Display), initial_value=state.now.display)
    note = gui.add_html("")
    display.on_update(at_once(lambda: state.set(display=display.value)))
    flip.on_click(at_once(lambda: state.set(comparison=flip.value)))

    def redraw(now: Snapshot) -> None:
        if now.shown and now.shown.display == now.display:
            about = _NOTES[now.display]
        elif now.display == "Dense" and now.locked:
            about = text.line("Dense Gaussians need this map's log, so this is the fused map.", text.WARNING)
        else:
            about = text.line("This display is not ready yet.", text.WARNING) if now.shown else ""
        note.content = about and text.box(about)
        flip.visible = pinned.visible = now.pinned is not None
        if now.pinned:
            flags = " ".join(as_flags(now.pinned.road.fusion_settings)) or "the defaults"
            pinned.content = text.box(text.line(f"Pinned: {flags}. Showing: {now.comparison.lower()}."))

    state.watch(("display", "shown", "pinned", "comparison"), redraw)


class Switches:
    def __init__(self, gui: viser.GuiApi, state: State) -> None:
        self._gui = gui
        self._state = state
        with gui.add_folder("Fine classes", expand_by_default=False):
            self._fine = {
                name: gui.add_checkbox(name, name in state.now.wanted.fine_classes, disabled=bool(state.now.locked))
                for name in get_args(FineClass)
            }
        for box in self._fine.values():
            box.on_update(at_once(self._change_fine_classes))
        self._folder = gui.add_folder("Cameras", expand_by_default=False)
        self._cameras: dict[str, viser.GuiCheckboxHandle] = {}
        state.watch(("log",), self._add_cameras)

    def _change_fine_classes(self) -> None:
        self._state.want(fine_classes=tuple(name for name, box in self._fine.items() if box.value))

    def _change_cameras(self) -> None:
        self._state.want(cameras_off=tuple(name for name, box in self._cameras.items() if not box.value))

    def _add_cameras(self, now: Snapshot) -> None:
        if now.log is None or self._cameras:
            return
        with self._folder:
            for name in sorted({view.camera for view in now.log.views}):
                self._cameras[name] = self._gui.add_checkbox(name, name not in now.wanted.cameras_off)
                self._cameras[name].on_update(at_once(self._change_cameras))
