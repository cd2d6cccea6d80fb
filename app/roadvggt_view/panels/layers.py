"""The layer that colours the Gaussians, the bird's-eye overlay, and their legends."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import viser

from roadvggt.core.classes import COLORS, GROUND, NAMES
from roadvggt.render.layers import LAYERS, Palette
from roadvggt.render.painter import Style
from roadvggt_view.actions import at_once
from roadvggt_view.coalescing import CoalescingThread
from roadvggt_view.panels import text
from roadvggt_view.snapshot import Snapshot
from roadvggt_view.state import State

_NO_OVERLAY = "None"
_OVERVIEW_PX = 320
"""About the width of the control panel."""
_OPACITY_STEP = 0.05
_MAX_CONTRAST = 5
_CONTRAST_STEP = 0.25
_GRADIENT_STOPS = 12
"""Enough for a legend's gradient to follow its colour ramp."""


def add_layer(gui: viser.GuiApi, state: State) -> None:
    layer = gui.add_dropdown(
        "Layer", LAYERS, initial_value=state.now.style.layer, hint="What the Gaussians are coloured by."
    )
    layer.on_update(at_once(lambda: state.set(style=replace(state.now.style, layer=layer.value))))
    _add_legend(gui, state, lambda style: style.layer)


class OverlayPanel:
    """The Rasters tab: the raster that is draped over the render, and a north-up picture of all of it."""

    def __init__(self, gui: viser.GuiApi, state: State) -> None:
        self._state = state
        style = state.now.style
        self._overlay = gui.add_dropdown(
            "Overlay",
            (_NO_OVERLAY, *LAYERS),
            initial_value=style.overlay or _NO_OVERLAY,
            hint="A bird's-eye raster, draped over the render.",
        )
        self._opacity = gui.add_slider("Opacity", min=0, max=1, step=_OPACITY_STEP, initial_value=style.opacity)
        self._contrast = gui.add_slider(
            "Contrast",
            min=1,
            max=_MAX_CONTRAST,
            step=_CONTRAST_STEP,
            initial_value=style.contrast,
            hint="Brings out worn paint. It changes only the view.",
        )
        self._deck = gui.add_dropdown(
            "Deck",
            ("upper", "lower"),
            initial_value=state.now.wanted.deck,
            disabled=state.now.locked_reason is not None,
            hint="What rasters show at a bridge.",
        )
        _add_legend(gui, state, lambda style: style.overlay)
        self._overview = gui.add_image(np.zeros((1, 1, 4), np.uint8), label="North up", visible=False)

        for control in (self._overlay, self._opacity, self._contrast, self._deck):
            control.on_update(at_once(self._apply))
        self._overview_thread = CoalescingThread(self._draw_overview)  # it is too slow for a watcher
        state.watch(("shown", "style"), self._overview_thread.request)

    def close(self) -> None:
        self._overview_thread.close()

    def _apply(self) -> None:
        style = replace(
            self._state.now.style,
            overlay=None if self._overlay.value == _NO_OVERLAY else self._overlay.value,
            opacity=self._opacity.value,
            contrast=self._contrast.value,
        )
        self._state.set(style=style)
        self._state.set_wanted(deck=self._deck.value)

    def _draw_overview(self) -> None:
        now = self._state.now
        with self._state.reporting_errors("The overlay"):
            if now.shown and now.style.overlay:
                self._overview.image = now.shown.painter.overlay.overview(now.style.overlay, _OVERVIEW_PX)
            self._overview.visible = bool(now.shown and now.style.overlay)


def _add_legend(gui: viser.GuiApi, state: State, layer_of: Callable[[Style], str | None]) -> None:
    legend = gui.add_html("")

    def redraw(now: Snapshot) -> None:
        layer = layer_of(now.style)
        if now.shown is None or layer is None or layer == "RGB":
            legend.content = ""
        elif layer == "Semantic":
            legend.content = _class_legend()
        else:
            legend.content = _ramp_legend(layer, now.shown.painter.overlay.palette)

    state.watch(("shown", "style"), redraw)


def _class_legend() -> str:
    entries = []
    for class_id in GROUND:
        swatch = f'<span style="color:{_css_color(COLORS[class_id])}">&#9632;</span>'
        entries.append(f'<span style="white-space:nowrap;margin-right:0.6em">{swatch} {NAMES[class_id]}</span>')
    return text.box(" ".join(entries))


def _ramp_legend(layer: str, palette: Palette) -> str:
    ramp = palette.ramps[layer]
    colors = ramp(np.linspace(ramp.low, ramp.high, _GRADIENT_STOPS))
    stops = ",".join(_css_color(color) for color in colors)
    bar = f'<div style="height:0.9em;margin-top:0.3em;background:linear-gradient(to right,{stops})"></div>'
    low = f"{round(ramp.low, 2):g}"
    high = f"{round(ramp.high, 2):g} {ramp.unit}"
    return text.box(bar, text.table([(low, high)]))


def _css_color(color: np.ndarray) -> str:  # color: [3] uint8
    return "rgb({},{},{})".format(*color)
