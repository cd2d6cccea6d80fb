"""The scene list, the status line and progress."""

from collections.abc import Callable

import viser

from roadvggt_view.actions import at_once
from roadvggt_view.panels import text
from roadvggt_view.state import Snapshot, State
from roadvggt_view.worker import Worker

_NO_SCENE = "Choose a scene"


def add_scene_list(gui: viser.GuiApi, scenes: list[str], chosen: str, choose: Callable[[str], None]) -> None:
    menu = gui.add_dropdown("Scene", scenes if chosen else [_NO_SCENE, *scenes], initial_value=chosen or None)

    def changed() -> None:
        if menu.value in scenes:
            menu.options = tuple(scenes)
            choose(menu.value)

    menu.on_update(at_once(changed))


def _status(now: Snapshot) -> str:
    lines = [text.line(now.title or "Choose a scene to start.", bold=True)]
    if shown := now.shown:
        note = " (fusing\N{HORIZONTAL ELLIPSIS})" if now.fusing else "" if shown.final else " (provisional)"
        lines.append(text.line(f"{shown.road.surface.size:,} Gaussians at {shown.road.surface.resolution:g} m{note}"))
    else:
        lines.append(text.line("No road yet."))
    return text.box("".join(lines))


def _news(now: Snapshot) -> str:
    lines = []
    if now.shown and (count := len(now.shown.road.warnings)):
        lines.append(text.line(f"{count} warning{'s' * (count > 1)}: see Info.", text.WARNING))
    if now.progress:
        lines.append(text.line("{}: {} of {}".format(*now.progress)))
    elif now.stopped:
        lines.append(text.line("Stopped."))
    if now.notice:
        lines.append(text.line(now.notice, text.WARNING))
    return text.box("".join(lines)) if lines else ""


def add_status(gui: viser.GuiApi, state: State) -> None:
    status = gui.add_html("")
    state.watch(("title", "shown", "fusing"), lambda now: setattr(status, "content", _status(now)))


def add_progress(gui: viser.GuiApi, state: State, worker: Worker) -> None:
    """These come and go, so they sit below the controls, which must not jump under a dragging finger."""
    news, bar = gui.add_html(""), gui.add_progress_bar(0)
    cancel, resume = gui.add_button("Cancel", color="gray"), gui.add_button("Resume")
    cancel.on_click(lambda _: worker.cancel())
    resume.on_click(lambda _: worker.start())

    def redraw(now: Snapshot) -> None:
        news.content = _news(now)
        bar.visible = cancel.visible = now.progress is not None
        bar.value = 100 * now.progress[1] / max(now.progress[2], 1) if now.progress else 0
        resume.visible = now.stopped

    state.watch(("shown", "progress", "stopped", "notice"), redraw)
