"""A plot of one series, in the style that the panels share."""

from typing import Any

import numpy as np
import viser

_LINE_COLOR = "#fab005"
_ASPECT = 1.8
"""Width over height."""


def add_plot(gui: viser.GuiApi, *, x_label: str, y_label: str, marks_points: bool = False) -> viser.GuiUplotHandle:
    """It starts hidden. Set its `data` to [N] x and [N] y, and then show it."""
    series: Any = {"label": y_label, "stroke": _LINE_COLOR}
    if marks_points:
        series["points"] = {"show": True}
    return gui.add_uplot(
        data=(np.zeros(2), np.zeros(2)),
        series=({"label": x_label}, series),
        scales={"x": {"time": False}},
        aspect=_ASPECT,
        visible=False,
    )
