"""`roadvggt history`, `undo` and `redo`."""

from dataclasses import dataclass
from typing import Literal

from roadvggt.cli.export import OnMap
from roadvggt.core.errors import RoadError


@dataclass(frozen=True, kw_only=True)
class History(OnMap):
    """List the steps that were made in a map's annotations, by anyone."""

    def run(self) -> None:
        from roadvggt.vectors.history import steps_in_force

        steps = self.open().stored.history
        in_force = {step.id for step in steps_in_force(steps)}
        for step in steps:
            when = f"{step.time.astimezone():%Y-%m-%d %H:%M:%S}" if step.time else ""
            undone = step.is_edit and step.id not in in_force
            print(f"{step.number:4}  {when}  {step.description}{'  [undone]' if undone else ''}")
        if not steps:
            print(f"{self.map}: has no history.")


@dataclass(frozen=True, kw_only=True)
class Undo(OnMap):
    """Take back one edit or import. What was changed after it stays."""

    step: int | None = None
    """Its number in `roadvggt history`. By default the last that is not undone."""

    def run(self) -> None:
        _reverse(self, "undo", self.step)


@dataclass(frozen=True, kw_only=True)
class Redo(OnMap):
    """Put back an edit or import that was undone."""

    step: int | None = None
    """Its number in `roadvggt history`. By default the one that was undone last."""

    def run(self) -> None:
        _reverse(self, "redo", self.step)


def _reverse(command: OnMap, verb: Literal["undo", "redo"], number: int | None) -> None:
    annotations = command.open().stored
    annotations.adopt_history()
    step = annotations.undo(number) if verb == "undo" else annotations.redo(number)
    if step is None:
        raise RoadError(f"{command.map}: has nothing to {verb}.")
    print(f"{command.map}: {step.description}.")
