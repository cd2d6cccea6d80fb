"""A map's annotations on disk: what is stored now, and every step that led to it. docs/maps.md describes the files.

A step's file is written first and never changed. The step counts once `annotations.json` names it, so a write that
stops between the two has changed nothing.
"""

from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import msgspec

from roadvggt.core.errors import WriteError
from roadvggt.core.files import read_json
from roadvggt.maps.files import ANNOTATIONS, ANNOTATIONS_VERSION, HISTORY, check_annotations_file
from roadvggt.runtime.atomic import write_bytes_atomically
from roadvggt.vectors.anchors import Anchored
from roadvggt.vectors.feature import new_id

_UNMARKED_MERGE = "Bring in the annotations of "
"""A saved merge that lacks `merged_from` has this description, followed by the folder."""


class Entry(msgspec.Struct, frozen=True):
    """A feature that a user has drawn or touched."""

    now: Anchored
    """As it stands."""
    was: Anchored | None = None
    """The proposal that this began as. Later proposals in its place stay hidden."""


class Change(msgspec.Struct, frozen=True):
    """What a step did to one feature. None stands for a feature that is not stored."""

    id: str
    before: Entry | None
    after: Entry | None
    fields: tuple[str, ...]
    """The fields that were set."""


class Step(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """One edit, import, undo or redo."""

    description: str
    changes: list[Change] = []
    number: int = 0
    previous: int = 0
    """The number of the step before it, or 0. Numbers may be skipped."""
    id: str = ""
    """Copies of a map share the ids of the steps made before they parted."""
    time: datetime | None = None
    recut: Literal["", "split", "join"] = ""
    """For a split or a join, whose two changes make sense only together."""
    undoes: str = ""
    """The id of the step that this takes back."""
    redoes: str = ""
    """The id of the step that this puts back."""
    task: str = ""
    """For an import: the id of its export."""
    receipt: str = ""
    """For an import: the file in `HANDOVERS` that records what the task then held."""
    includes: list[str] = []
    """For a merge: the ids of the other folder's steps, whose effects this brought in."""
    merged_from: str = ""
    """For a merge: the absolute path of that folder."""

    @property
    def is_edit(self) -> bool:
        """Whether it is neither an undo nor a redo."""
        return not (self.undoes or self.redoes)


class _AnnotationsFile(msgspec.Struct):
    """The content of `annotations.json`."""

    format_version: int
    entries: list[Entry] = []
    last_step: int = 0


def steps_in_force(steps: list[Step]) -> list[Step]:
    """The edits that are not undone, oldest first."""
    undone = set()
    for step in steps:
        undone.add(step.undoes)
        undone.discard(step.redoes)
    return [step for step in steps if step.is_edit and step.id not in undone]


class Journal:
    """Reads and writes one folder's annotations. Its caller holds the folder's lock from `read` to `append`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.entries: dict[str, Entry] = {}
        """By feature id. Reading and appending replace this dict, and never change it."""
        self._last_step = 0
        self._steps: list[Step] = []

    def read(self) -> None:
        """Read `entries` again. A folder with no file has none."""
        path = self.folder / ANNOTATIONS
        stored = _AnnotationsFile(ANNOTATIONS_VERSION)
        if path.exists():
            check_annotations_file(path)
            stored = read_json(path, _AnnotationsFile)
        self.entries = {entry.now.feature.id: entry for entry in stored.entries}
        self._last_step = stored.last_step

    def steps(self) -> list[Step]:
        """Oldest first. Only the files of steps that are new since the last call are read."""
        index_of = {step.id: index for index, step in enumerate(self._steps)}
        known: list[Step] = []
        newest_first = []
        number = self._last_step
        while number and self._step_file(number).exists():
            step = _read_step(self._step_file(number))
            if step.id in index_of:
                known = self._steps[: index_of[step.id] + 1]
                break
            newest_first.append(step)
            number = min(step.previous, number - 1)  # always down, so that a damaged file cannot make a loop
        self._steps = known + newest_first[::-1]
        return self._steps

    def append(self, step: Step) -> Step:
        """Apply a step's changes and save them. Returns the step with its number, id and time."""
        number = self._unused_number()
        now = datetime.now(UTC).replace(microsecond=0)
        step = msgspec.structs.replace(step, number=number, previous=self._last_step, id=new_id(), time=now)

        changed = self.entries | {change.id: change.after for change in step.changes}
        entries = {identity: entry for identity, entry in changed.items() if entry}
        stored = _AnnotationsFile(ANNOTATIONS_VERSION, entries=list(entries.values()), last_step=number)
        try:
            write_bytes_atomically(self._step_file(number), msgspec.json.encode(step), work_in=self.folder)
            write_bytes_atomically(self.folder / ANNOTATIONS, msgspec.json.encode(stored))
        except WriteError as error:
            raise WriteError(f"{error} The change was not saved.") from error
        self.entries = entries
        self._last_step = number
        return step

    def _unused_number(self) -> int:
        number = self._last_step + 1
        while self._step_file(number).exists():  # of a write that was stopped, or before a backup was put back
            number += 1
        return number

    def _step_file(self, number: int) -> Path:
        return self.folder / HISTORY / f"{number:06}.json"


def _read_step(path: Path) -> Step:
    """Step files are never changed, so a merge that names its folder only in words gets `merged_from` here."""
    step = read_json(path, Step)
    if not step.merged_from and step.description.startswith(_UNMARKED_MERGE):
        folder = step.description.removeprefix(_UNMARKED_MERGE)
        if Path(folder).is_absolute():
            return msgspec.structs.replace(step, merged_from=folder)
    return step
