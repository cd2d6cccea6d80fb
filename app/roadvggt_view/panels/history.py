"""Undo and redo of a browser's own steps, and undo of anyone's."""

from collections.abc import Callable

from roadvggt.pipeline.workspace import Workspace
from roadvggt.vectors.history import Step
from roadvggt_view.panels import text
from roadvggt_view.session import Session
from roadvggt_view.snapshot import Snapshot

_NO_STEP = "Choose a step"


class HistoryPanel:
    """One browser's Undo and Redo buttons, and its list of everyone's steps."""

    def __init__(self, session: Session, after_undo: Callable[[], None]) -> None:
        """`after_undo` follows each step that is undone or redone."""
        self._session = session
        self._after_undo = after_undo
        buttons = session.gui.add_button_group(
            "History", ("Undo", "Redo"), hint="These go through this browser's own steps."
        )
        buttons.on_click(session.action("Editing", self._undo_or_redo, buttons))

    def add_everyones_steps(self) -> None:
        """Add the list, and the line that says what the last undo did.

        That line comes and goes, so call this after adding the tab's other buttons, which must not jump.
        """
        gui = self._session.gui
        self._outcome = gui.add_html("")
        with gui.add_folder("Everyone's steps", expand_by_default=False):
            self._menu = gui.add_dropdown("Edit or import", (_NO_STEP,))
            undo = gui.add_button("Undo this step", color="gray")
        undo.on_click(self._session.action("Editing", self._undo_listed, self._menu))
        self._session.watch(("recent_steps",), self._redraw)

    def _redraw(self, now: Snapshot) -> None:
        self._outcome.content = ""
        options = [f"{number}: {description}" for number, description in now.recent_steps.items()]
        self._menu.options = (_NO_STEP, *options)

    def _undo_listed(self, option: str) -> None:
        if option != _NO_STEP:
            number, _, _ = option.partition(":")
            self._undo_or_redo("Undo", int(number))

    def _undo_or_redo(self, button: str, number: int | None = None) -> None:
        """Of the step with this number, or else of this browser's last."""

        def reverse(work: Workspace) -> Step | None:
            return work.annotations.undo(number) if button == "Undo" else work.annotations.redo(number)

        # A map without a folder has no steps, and an edit would make it one.
        step = self._session.edit(reverse) if self._session.state.now.map_folder else None
        if step:
            self._after_undo()
            self._outcome.content = text.message(f"{step.description}.")
        else:
            self._outcome.content = text.message(f"You have nothing to {button.lower()}.")
