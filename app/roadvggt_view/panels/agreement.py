"""In the Drive tab: how well the views agree, over the whole drive and on the stretches around the chosen frame."""

import viser

from roadvggt.core.agreement import Agreement, StretchAgreement
from roadvggt_view.drawing import VERDICT_COLORS
from roadvggt_view.panels import text
from roadvggt_view.snapshot import Snapshot
from roadvggt_view.state import State

_STRETCHES_LISTED = 7
"""A long drive has hundreds, so those nearest to the frame slider are listed."""


def add_agreement(gui: viser.GuiApi, state: State) -> None:
    """Each stretch is listed in the colour that it has on the path."""
    listing = gui.add_html("")

    def redraw(now: Snapshot) -> None:
        if now.shown is None:
            listing.content = ""
            return
        agreement = now.shown.road.agreement
        lines = [_stretch_line(stretch, now.frame) for stretch in _stretches_around(agreement, now.frame)]
        listing.content = text.box(text.line(agreement.describe()), *lines)

    state.watch(("shown", "frame"), redraw)


def _stretches_around(agreement: Agreement, frame: int) -> list[StretchAgreement]:
    """In the order of the drive."""

    def frames_away(stretch: StretchAgreement) -> int:
        return max(stretch.first_frame - frame, frame - stretch.last_frame)

    nearest = sorted(agreement.stretches, key=frames_away)[:_STRETCHES_LISTED]
    return sorted(nearest, key=lambda stretch: stretch.first_frame)


def _stretch_line(stretch: StretchAgreement, chosen_frame: int) -> str:
    words = f"Frames {stretch.first_frame} to {stretch.last_frame}: {stretch.describe()}"
    return text.line(words, f"rgb{VERDICT_COLORS[stretch.verdict]}", bold=chosen_frame in stretch.frames)
