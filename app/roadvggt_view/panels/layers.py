"""The render mode, the bird's-eye overlay, and their legends."""

from dataclasses import replace

import numpy as np
import viser

from roadvggt.core.classes import COLORS, NAMES
from roadvggt.render.layers import LAYERS, Palette
from roadvggt_view.actions import at_once
from roadvggt_view.latest import Latest
from roadvggt_view.panels import text
from roadvggt_view.state import Snapshot, State

_NONE = "None"
_OVERVIEW_PX = 320


def _css(color: np.ndarray) -> str:
    return "rgb({},{},{})".format(*color)


def _legend(layer: str | None, palette: Palette) -> str:
    if layer == "Semantic":
        return " ".join(
            f'<span style="white-space:nowrap;margin-right:0.6em">'
            f'<span style="color:{_css(color)}">&#9632;</span> {name}</span>'
            for name, color in zip(NAMES[1:], COLORS[1:], strict=True)
        )
    if layer and layer != "RGB":
        ramp = palette.ramps[layer]
        stops = ",".join(_css(color) for color in ramp(np.linspace(ramp.low, ramp.high, 12)))
        ends = text.table([(f"{round(ramp.low, 2):g}", f"{round(ramp.high, 2):g} {ramp.unit}")])
        return f'<div style="height:0.9em;margin-top:0.3em;background:linear-gradient(to right,{stops})"></div>{ends}'
    return ""


def _add_legend(gui: viser.GuiApi, state: State, field: str) -> None:
    legend = gui.add_html("")

    def redraw(now: Snapshot) -> None:
        inner = _legend(getattr(now.style, field), now.shown.painter.overlay.palette) if now.shown else ""
        legend.content = inner and text.box(inner)

    state.watch(("shown", "style"), redraw)


def add_layer(gui: viser.GuiApi, state: State) -> None:
    layer = gui.add_dropdown(
        "Layer", LAYERS, initial_value=state.now.style.layer, hint="What the Gaussians are coloured by."
    )
    layer.on_update(at_once(lambda: state.set(style=replace(state.now.style, layer=layer.value))))
    _add_legend(gui, state, "layer")


def add_overlay(gui: viser.GuiApi, state: State) -> Latest:
    first = state.now.style
    hint = "A bird's-eye raster, draped over the render."
    overlay = gui.add_dropdown("Overlay", (_NONE, *LAYERS), initial_value=first.overlay or _NONE, hint=hint)
    opacity = gui.add_slider("Opacity", 0, 1, 0.05, first.opacity)
    contrast = gui.add_slider(
        "Contrast", 1, 5, 0.25, first.contrast, hint="Brings out worn paint. It changes only the view."
    )
    deck = gui.add_dropdown(
        "Deck", ("upper", "lower"), initial_value=state.now.wanted.deck, hint="What rasters show at a bridge."
    )
    _add_legend(gui, state, "overlay")
    overview = gui.add_image(np.zeros((1, 1, 4), np.uint8), label="North up", visible=False)

    def changed() -> None:
        style = replace(
            state.now.style,
            overlay=None if overlay.value == _NONE else overlay.value,
            opacity=opacity.value,
            contrast=contrast.value,
        )
        state.set(style=style)
        state.want(deck=deck.value)

    def draw_overview() -> None:
        now = state.now
        with state.reporting("The overlay"):
            if now.shown and now.style.overlay:
                overview.image = now.shown.painter.overlay.overview(now.style.overlay, _OVERVIEW_PX)
            overview.visible = bool(now.shown and now.style.overlay)

    for control in (overlay, opacity, contrast, deck):
        control.on_update(at_once(changed))
    drawing = Latest(draw_overview)
    state.watch(("shown", "style"), drawing.request)
    state.watch(("locked",), lambda now: setattr(deck, "disabled", now.locked is not None))
    return drawing
