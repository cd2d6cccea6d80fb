"""A field for a path on the machine that runs the viewer, and buttons that use it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import viser

from roadvggt.core.errors import RoadError
from roadvggt.runtime.destinations import check_export
from roadvggt_view.panels import text
from roadvggt_view.session import Session


class Typed(NamedTuple):
    text: str
    is_suggestion: bool
    """The user has left the field as the viewer filled it."""


class PathField:
    def __init__(self, session: Session, label: str, suggest: Callable[[], Path] | None = None) -> None:
        """`suggest` gives a name that is safe to write to at that moment."""
        self._session = session
        self._label = label
        self._suggest = suggest
        self._suggestion = str(suggest()) if suggest else None
        self.field = session.gui.add_text(label, self._suggestion or "", hint="On the machine that runs the viewer.")
        self._result = session.gui.add_html("")

    def typed(self) -> Typed:
        return Typed(self.field.value, self.field.value == self._suggestion)

    def suggest_again(self) -> None:
        """Unless the user has typed a path."""
        if self._suggest and self.typed().is_suggestion:
            self._suggestion = self.field.value = str(self._suggest())

    def say(self, message: str) -> None:
        self._result.content = message and text.box(text.line(message))

    def path(self, typed: Typed) -> Path:
        name = typed.text.strip().strip('"')  # Windows copies a path in quotes
        if not name:
            raise RoadError(f'Type a path into "{self._label}" first.')
        return Path(name).expanduser().absolute()

    def button(self, label: str, act: Callable[..., object], *inputs: Any) -> viser.GuiButtonHandle:
        """`act` takes what was typed, and then the inputs, as they were at the press."""
        button = self._session.gui.add_button(label)
        button.on_click(self._session.action(label, act, self.typed, *inputs))
        self._result.order = button.order + 0.5
        return button

    def run(self, act: Callable[[Path], str | None], path: Path) -> None:
        """`act` returns what to tell the user, or None once it has saved to the path."""
        outcome = ""
        self.say("Working\N{HORIZONTAL ELLIPSIS}")
        try:
            result = act(path)
            outcome = f"Saved to {path}" if result is None else result
        finally:
            self.suggest_again()
            self.say(outcome)

    def write(self, doing: str, typed: Typed, kind: str, unused: Path, act: Callable[[Path], str | None]) -> None:
        """Run what writes a file of one of `FILE_FORMATS`. One that is there is replaced only if the user says so.

        A suggested name that has been taken meanwhile gives way to `unused`.
        """
        path = self.path(typed)
        if typed.is_suggestion and path.exists():
            path = unused
        self.say("")
        check_export(path, kind)
        if path.exists():
            self._session.ask(doing, f"{path} already exists.", {"Replace it": partial(self.run, act, path)})
        else:
            self.run(act, path)
