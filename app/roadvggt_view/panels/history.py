"""Undo and redo of a browser's own steps, and undo of anyone's."""

from collections.abc import Callable

from roadvggt.vectors.history import Step
from roadvggt_view.panels import text
from roadvggt_view.session import Session
from roadvggt_view.state import Snapshot

_NO_STEP = "Choose a step"


class HistoryPanel:
    def __init__(self, session: Session, after_undo: Callable[[], None]) -> None:
        self._session = session
        self._after_undo = after_undo
        gui, action = session.gui, session.action
        buttons = gui.add_button_group("History", ("Undo", "Redo"), hint="These go through this browser's own steps.")
        buttons.on_click(action("Editing", self._reverse, buttons))

    def add_everyones_steps(self) -> None:
        """With what the last undo did. That comes and goes, so it is below the buttons, which must not jump."""
        gui = self._session.gui
        self._outcome = gui.add_html("")
        with gui.add_folder("Everyone's steps", expand_by_default=False):
            menu = gui.add_dropdown("Edit or import", (_NO_STEP,))
            undo = gui.add_button("Undo this step", color="gray")
        undo.on_click(self._session.action("Editing", self._undo_listed, menu))

        def redraw(now: Snapshot) -> None:
            self._say("")
            menu.options = (_NO_STEP, *(f"{number}: {description}" for number, description in now.recent_steps.items()))

        self._session.watch(("recent_steps",), redraw)

    def _reverse(self, button: str, number: int | None = None) -> None:
        step: Step | None = None
        if self._session.state.now.home:
            step = self._session.edit(
                lambda work: work.annotations.undo(number) if button == "Undo" else work.annotations.redo(number)
            )
        if step:
            self._after_undo()
        self._say(f"{step.description}." if step else f"You have nothing to {button.lower()}.")

    def _undo_listed(self, option: str) -> None:
        if option != _NO_STEP:
            self._reverse("Undo", int(option.partition(":")[0]))

    def _say(self, message: str) -> None:
        self._outcome.content = message and text.box(text.line(message))
