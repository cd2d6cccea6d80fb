"""A field for a path on the machine that runs the viewer, and buttons that use it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import viser

from roadvggt.core.errors import RoadError
from roadvggt.runtime.destinations import check_export
from roadvggt_view.panels import text
from roadvggt_view.session import Session

FileWork = Callable[[Path], str | None]
"""Reads or writes a path. It returns what to tell the user, or None once it has saved there."""


class TypedPath(NamedTuple):
    """A `PathField`'s text at the moment of a press."""

    text: str
    is_suggestion: bool
    """The user has left the field as the viewer filled it."""


class PathField:
    """A text field for a path, then its buttons, and then a line that says how their work went."""

    def __init__(self, session: Session, label: str, suggest: Callable[[], Path] | None = None) -> None:
        """`suggest` gives a name that is safe to write to at that moment."""
        self._session = session
        self._label = label
        self._suggest = suggest
        self._suggestion = str(suggest()) if suggest else None
        self.field = session.gui.add_text(label, self._suggestion or "", hint="On the machine that runs the viewer.")
        self._outcome = session.gui.add_html("")

    def add_button(self, label: str, act: Callable[..., object], *inputs: Any) -> viser.GuiButtonHandle:
        """`act` takes a `TypedPath`, and then the inputs, as they were at the press."""
        button = self._session.gui.add_button(label)
        button.on_click(self._session.action(label, act, self.typed, *inputs))
        self._outcome.order = button.order + 0.5  # just below the newest button
        return button

    def typed(self) -> TypedPath:
        return TypedPath(self.field.value, is_suggestion=self.field.value == self._suggestion)

    def path(self, typed: TypedPath) -> Path:
        """The absolute path that was typed. An empty field raises an error for the user."""
        name = typed.text.strip().strip('"')  # Windows copies a path in quotes
        if not name:
            raise RoadError(f'Type a path into "{self._label}" first.')
        return Path(name).expanduser().absolute()

    def suggest_again(self) -> None:
        """Renew the suggestion, unless the user has typed a path."""
        if self._suggest and self.typed().is_suggestion:
            self._suggestion = str(self._suggest())
            self.field.value = self._suggestion

    def say(self, outcome: str) -> None:
        self._outcome.content = text.message(outcome)

    @contextmanager
    def busy(self) -> Iterator[None]:
        """Say that work is under way, for as long as the block runs."""
        self.say("Working\N{HORIZONTAL ELLIPSIS}")
        try:
            yield
        finally:
            self.suggest_again()
            self.say("")

    def run(self, work: FileWork, path: Path) -> None:
        """Do the work, and say how it went."""
        with self.busy():
            outcome = work(path)
        self.say(f"Saved to {path}" if outcome is None else outcome)

    def write(self, job: str, typed: TypedPath, work: FileWork, *, kind: str, unused: Path) -> None:
        """`run` what writes a file, once `choose_file` has settled on it."""
        self.choose_file(job, typed, partial(self.run, work), kind=kind, unused=unused)

    def choose_file(
        self, job: str, typed: TypedPath, proceed: Callable[[Path], None], *, kind: str, unused: Path
    ) -> None:
        """Call `proceed` with the path to write a file to, whose `kind` is one of `FILE_FORMATS`.

        A file that is there is replaced only if the user says so. A suggested name that has been taken meanwhile gives
        way to `unused`.
        """
        path = self.path(typed)
        if typed.is_suggestion and path.exists():
            path = unused
        self.say("")
        check_export(path, kind)
        if path.exists():
            self._session.ask(job, f"{path} already exists.", {"Replace it": partial(proceed, path)})
        else:
            proceed(path)
