"""The scene list, the status line and the progress of inference."""

from collections.abc import Callable

import viser

from roadvggt_view.actions import at_once
from roadvggt_view.inference import InferenceRunner
from roadvggt_view.panels import text
from roadvggt_view.snapshot import Inference, Snapshot
from roadvggt_view.state import State

_NO_SCENE = "Choose a scene"


def add_scene_list(gui: viser.GuiApi, scenes: list[str], *, chosen: str, choose: Callable[[str], None]) -> None:
    """`chosen` is empty if no scene is open yet."""
    options = scenes if chosen else [_NO_SCENE, *scenes]
    menu = gui.add_dropdown("Scene", options, initial_value=chosen or None)

    def apply() -> None:
        if menu.value in scenes:
            menu.options = tuple(scenes)  # drops the prompt
            choose(menu.value)

    menu.on_update(at_once(apply))


def add_status(gui: viser.GuiApi, state: State) -> None:
    """The scene's title, and the size of its road."""
    status = gui.add_html("")

    def redraw(now: Snapshot) -> None:
        title = text.line(now.title or "Choose a scene to start.", bold=True)
        status.content = text.box(title, text.line(_describe_road(now)))

    state.watch(("title", "shown", "is_fusing"), redraw)


def _describe_road(now: Snapshot) -> str:
    if now.shown is None:
        return "No road yet."
    surface = now.shown.road.surface
    size = f"{surface.size:,} Gaussians at {surface.resolution:g} m"
    if now.is_fusing:
        return f"{size} (fusing\N{HORIZONTAL ELLIPSIS})"
    return size if now.is_final else f"{size} (provisional)"


def add_progress(gui: viser.GuiApi, state: State, inference: InferenceRunner) -> None:
    """Notices, the progress bar, Cancel and Resume.

    These come and go, so they sit below the controls, which must not jump under a dragging finger.
    """
    notices = gui.add_html("")
    bar = gui.add_progress_bar(0)
    cancel = gui.add_button("Cancel", color="gray")
    resume = gui.add_button("Resume")

    def redraw(now: Snapshot) -> None:
        notices.content = text.box(*_notice_lines(now))
        bar.visible = cancel.visible = now.inference.is_under_way
        bar.value = now.progress.percent
        resume.visible = now.inference is Inference.STOPPED

    cancel.on_click(lambda _: inference.cancel())
    resume.on_click(lambda _: inference.start())
    state.watch(("shown", "inference", "progress", "notice"), redraw)


def _notice_lines(now: Snapshot) -> list[str]:
    lines = []
    warning_count = len(now.shown.road.warnings) if now.shown else 0
    if warning_count:
        noun = "warning" if warning_count == 1 else "warnings"
        lines.append(text.line(f"{warning_count} {noun}: see Info.", text.WARNING))
    if now.inference.is_under_way:
        progress = now.progress
        lines.append(text.line(f"{progress.stage}: {progress.done} of {progress.total}"))
    elif now.inference is Inference.STOPPED:
        lines.append(text.line("Stopped."))
    if now.notice:
        lines.append(text.line(now.notice, text.WARNING))
    return lines
