"""What users have done to a map's vectors. Any number of editors and processes may work on one folder.

An edit sets some fields of a feature as it is stored at that moment, and is saved at once as a step of the history.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.maps.files import ANNOTATIONS, MANIFEST
from roadvggt.runtime.atomic import locked
from roadvggt.runtime.fingerprint import file_stamp
from roadvggt.vectors import lines
from roadvggt.vectors.anchors import Anchors
from roadvggt.vectors.claims import Claim
from roadvggt.vectors.corrections import corrections_among
from roadvggt.vectors.edits import Edit, Plan, Planner
from roadvggt.vectors.feature import Feature, Kind, as_points, new_id
from roadvggt.vectors.history import Journal, Step
from roadvggt.vectors.placement import Placement
from roadvggt.vectors.undo import Direction, UndoStack, plan_reversal, reversible_steps

_VERB_OF_STATUS = {"accepted": "Accept", "rejected": "Reject", "deleted": "Delete"}


class Annotations:
    """The features of a map folder, to read, edit and undo.

    Only what a user has touched is stored. Everything else is proposed afresh from the map.
    """

    def __init__(self, folder: Path, anchors: Anchors, check_folder: Callable[[], None] = lambda: None) -> None:
        """`check_folder` is called before each write, with the folder locked, and may raise to refuse it."""
        self.undo_stack = UndoStack()
        """Whose steps `undo` and `redo` go through. A program with several editors sets it before each edit."""
        self._check_folder = check_folder
        self._journal = Journal(folder)
        self._placed_stamp: object = None
        """The stamp of the file whose entries are placed, or None if they are yet to be."""
        self.follow(anchors, [])

    @property
    def folder(self) -> Path:
        return self._journal.folder

    @property
    def anchors(self) -> Anchors:
        return self._placement.anchors

    def follow(self, anchors: Anchors, proposals: list[Feature]) -> None:
        """Carry on over a new fusion, extraction or reconstruction of the same drive."""
        self._placement = Placement(anchors, proposals)
        self._placed_stamp = None
        self._read()

    def move_to(self, folder: Path) -> None:
        """Carry on with what another folder holds."""
        self._journal = Journal(folder)
        self._placed_stamp = None
        self._read()

    # Reading

    @property
    def features(self) -> dict[str, Feature]:
        """By id, as they stand: proposals and stored features, but for the deleted."""
        self._catch_up()
        return self._placement.features

    @property
    def claims(self) -> dict[str, Claim]:
        """By id, the stored features, the deleted included."""
        self._catch_up()
        return self._placement.claims

    @property
    def history(self) -> list[Step]:
        """Every editor's steps, oldest first."""
        self._catch_up()
        return self._journal.steps()

    def __getitem__(self, identity: str) -> Feature:
        self._catch_up()
        feature = self._placement.find(identity)
        if feature:
            return feature
        is_deleted = identity in self._placement.claims
        reason = "It has been deleted." if is_deleted else "It may have been replaced since you saw it."
        raise RoadError(f"No feature has the id {identity!r}. {reason}")

    def kept(self) -> list[Feature]:
        """What exports hold: all but the rejected, and the paint of rejected lines."""
        self._catch_up()
        return self._placement.kept()

    def corrections(self) -> list[Feature]:
        return corrections_among(self.features.values())

    def nearest(self, point: np.ndarray, reach_m: float) -> Feature | None:
        """The feature to pick at a [3] world point. Lines and spots come before the areas that they lie in."""
        self._catch_up()
        return self._placement.nearest(point, reach_m)

    def _file_stamp(self) -> object:
        return file_stamp(self.folder / ANNOTATIONS)

    def _catch_up(self) -> None:
        """Take in what other editors have saved."""
        if self._file_stamp() != self._placed_stamp:
            self._read()

    def _read(self) -> None:
        """Read the file whatever its stamp, which two quick writes can leave alike. Place its entries if new."""
        stamp = self._file_stamp()  # first, so that a write in between is noticed next time
        self._journal.read()
        if stamp != self._placed_stamp or self._journal.entries != self._placement.entries:
            self._placement.place(self._journal.entries)
            self._placed_stamp = stamp

    # Editing

    def add(self, kind: Kind, points: np.ndarray, **fields: Any) -> Feature:
        """Draw a feature through [N,3] world points."""
        values = {"status": "accepted", **fields, "id": new_id(), "kind": kind, "points": as_points(points)}
        feature = Feature.checked(values)
        feature.check_shape()
        self.apply(lambda: (Step(description=f"Draw {feature.title}"), [Edit(feature.id, feature)]))
        return feature

    def set(self, identity: str, **fields: object) -> None:
        """Change attributes, points or status. A proposal that is changed counts as accepted."""

        def plan() -> Plan:
            before = self[identity]
            after = before.edited(**fields)
            after.check_shape(unless_like=before)
            return Step(description=_describe_setting(before, fields)), [Edit(identity, after, tuple(fields))]

        self.apply(plan)

    def delete(self, identity: str) -> None:
        self.set(identity, status="deleted")

    def move_vertex(self, identity: str, vertex: int, point: np.ndarray) -> None:
        """Move a vertex to a [3] world point. `vertex` counts along the feature as this editor last saw it."""
        seen = self._placement.features.get(identity) or self[identity]

        def plan() -> Plan:
            before = self[identity]
            points = list(before.points)
            points[lines.find_vertex(before, seen, vertex)] = as_points([point])[0]
            after = before.edited(points=tuple(points))
            after.check_shape(unless_like=before)
            return Step(description=f"Move a vertex of {before.title}"), [Edit(identity, after, ("points",))]

        self.apply(plan)

    def split(self, identity: str, point: np.ndarray) -> None:
        """Cut a line at the place nearest a [3] world point. Both halves of a rejected line are rejected."""

        def plan() -> Plan:
            line = self[identity]
            first, second = lines.split(line, point)
            claim = self._placement.claims.get(identity)
            origin = claim.origin if claim else line
            edits = [Edit(identity, first, ("points",)), Edit(second.id, second, origin=origin)]
            return Step(description=f"Split {line.title}", recut="split"), edits

        self.apply(plan)

    def join(self, identity: str, other: str) -> None:
        """Join two lines at their nearest ends. The result has the first line's attributes, and both texts."""

        def plan() -> Plan:
            first = self[identity]
            second = self[other]
            joined = lines.join(first, second)
            fields = ("points",) if joined.text == first.text else ("points", "text")
            edits = [Edit(identity, joined, fields), Edit(other, second.edited(status="deleted"), ("status",))]
            return Step(description=f"Join {first.title} and {second.title}", recut="join"), edits

        self.apply(plan)

    def apply(self, plan: Planner) -> Step | None:
        """Save edits as one step of undo. `plan` sees what is stored, and nobody else can change that meanwhile.

        Returns the step, or None if there was nothing to do.
        """
        step = self._write(plan)
        if step:
            self.undo_stack.push(step.id)
        return step

    def _write(self, plan: Planner) -> Step | None:
        if not (self.folder / MANIFEST).exists():  # if the map has gone, locking would make its folder again
            self._check_folder()
        with locked(self.folder):
            self._check_folder()
            self._read()
            step, edits = plan()
            changes = [self._placement.change_for(edit) for edit in edits]
            step = msgspec.structs.replace(step, changes=changes)
            if self._is_needless(step):
                return None
            step = self._journal.append(step)
            self._placement.place(self._journal.entries)
            self._placed_stamp = self._file_stamp()
        return step

    def _is_needless(self, step: Step) -> bool:
        """Whether a step changes nothing, and records nothing that is worth keeping."""
        if step.receipt or step.includes or not step.is_edit:
            return False
        if any(change.before != change.after for change in step.changes):
            return False
        if not any(change.fields for change in step.changes):
            return True
        # A verdict or value that stands already is still a step, so that it outlasts another editor's undo.
        return self._repeats_own_last_step(step)

    def _repeats_own_last_step(self, step: Step) -> bool:
        history = self._journal.steps()
        if not history or not self.undo_stack.done:
            return False
        last = history[-1]
        return last.id == self.undo_stack.done[-1] and last.description == step.description

    # Undoing

    def undo(self, step: int | None = None) -> Step | None:
        """Take back this editor's last step, or any editor's by its number. What others changed later stays.

        Returns the new step, whose description says what happened, or None if there is nothing to undo.
        """
        return self._reverse("Undo", step)

    def redo(self, step: int | None = None) -> Step | None:
        """Put back the step that this editor last undid, or any undone step by its number. Returns as `undo` does."""
        return self._reverse("Redo", step)

    def adopt_history(self) -> None:
        """Let `undo` and `redo` go through every editor's steps."""
        history = self.history
        done = [step.id for step in history if step.is_edit]
        undone = [step.undoes for step in history if step.undoes]
        self.undo_stack = UndoStack(done, undone)

    def _reverse(self, direction: Direction, number: int | None) -> Step | None:
        if number is None and not self.undo_stack.waiting(direction):
            return None
        step = self._write(lambda: self._plan_reversal(direction, number))
        if step:
            self.undo_stack.move(direction, step.undoes or step.redoes)
        return step

    def _plan_reversal(self, direction: Direction, number: int | None) -> Plan:
        history = self._journal.steps()
        chosen = self._choose_step(direction, number, history)
        if chosen is None:
            return Step(description=direction), []
        try:
            return plan_reversal(direction, chosen, history, self.anchors, self._placement.claims)
        except RoadError:
            if number is None:  # or it would bar the way to the steps before it
                self.undo_stack.drop(direction, chosen.id)
            raise

    def _choose_step(self, direction: Direction, number: int | None, history: list[Step]) -> Step | None:
        """The step with a number, or else this editor's last that nobody else has reversed already."""
        reversible = {step.id: step for step in reversible_steps(direction, history)}
        if number is None:
            own = [reversible[step_id] for step_id in self.undo_stack.waiting(direction) if step_id in reversible]
            return own[-1] if own else None
        for step in reversible.values():
            if step.number == number:
                return step
        state = "in force" if direction == "Undo" else "undone"
        raise RoadError(f"{self.folder}: its history has no edit numbered {number} that is {state}.")


def _describe_setting(feature: Feature, fields: dict[str, object]) -> str:
    verb = _VERB_OF_STATUS.get(str(fields.get("status")))
    if verb is None:
        return f"Set {', '.join(fields)} of {feature.title}"
    attributes = ", ".join(name for name in fields if name != "status")
    return f"{verb} {feature.title}, with new {attributes}" if attributes else f"{verb} {feature.title}"
