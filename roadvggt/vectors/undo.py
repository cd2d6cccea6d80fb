"""Undo and redo: taking one step out of the history, or putting it back, while every other step stands.

Each feature that the step touched is worked out again from its first recorded state and the steps in force. So a
field that someone set later keeps their value, and gets the right one when they undo too.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, NoReturn

from roadvggt.core.errors import RoadError
from roadvggt.vectors.anchors import Anchors
from roadvggt.vectors.claims import Claim
from roadvggt.vectors.edits import Edit, Plan
from roadvggt.vectors.feature import Feature, Points
from roadvggt.vectors.history import Change, Step, steps_in_force
from roadvggt.vectors.merging import changed_fields, same_points

Direction = Literal["Undo", "Redo"]
"""As a step's description spells it."""
_RECUT_FIELDS = frozenset({"points", "status"})
"""Whatever else it sets, a split or a join decides where its lines run and which of them exist."""


@dataclass
class UndoStack:
    """The ids of one editor's steps, oldest first."""

    done: list[str] = field(default_factory=list)
    undone: list[str] = field(default_factory=list)

    def push(self, step_id: str) -> None:
        """Record a new edit, after which there is nothing to redo."""
        self.done.append(step_id)
        self.undone.clear()

    def waiting(self, direction: Direction) -> list[str]:
        """The steps that can go in a direction, with the next one last."""
        return self.done if direction == "Undo" else self.undone

    def drop(self, direction: Direction, step_id: str) -> None:
        waiting = self.waiting(direction)
        waiting[:] = [other for other in waiting if other != step_id]

    def move(self, direction: Direction, step_id: str) -> None:
        """Record that a step has been undone or redone."""
        destination = self.undone if direction == "Undo" else self.done
        destination.append(step_id)
        self.drop(direction, step_id)


def reversible_steps(direction: Direction, steps: list[Step]) -> list[Step]:
    """The edits that are in force, for an undo, or that are undone, for a redo."""
    in_force = steps_in_force(steps)
    if direction == "Undo":
        return in_force
    ids_in_force = {step.id for step in in_force}
    return [step for step in steps if step.is_edit and step.id not in ids_in_force]


def plan_reversal(
    direction: Direction, step: Step, history: list[Step], anchors: Anchors, claims: dict[str, Claim]
) -> Plan:
    """The new step that undoes or redoes one of the `reversible_steps`, and its edits."""
    replays = _replay(step, history, anchors)
    edits = [_edit_for(replay, claims.get(replay.change.id), anchors) for replay in replays]

    description = f"{direction} step {step.number} ({step.description})"
    overruling = sorted({replay.overruled_by.number for replay in replays if replay.overruled_by})
    if overruling:
        description += f", but for what was changed later by step {', '.join(map(str, overruling))}"
    if direction == "Undo":
        return Step(description=description, undoes=step.id), edits
    return Step(description=description, redoes=step.id), edits


class _PastChange(NamedTuple):
    """A change, and the step that made it."""

    step: Step
    change: Change


class _Replay(NamedTuple):
    """A feature before and after a step is taken out or put back. None where it is not stored."""

    change: Change
    before: Feature | None
    after: Feature | None
    overruled_by: Step | None
    """A later step that keeps a part of this change from having any effect."""


def _edit_for(replay: _Replay, stored: Claim | None, anchors: Anchors) -> Edit:
    feature = replay.after
    if replay.before and replay.after and stored:  # only the difference is applied, as the history may lack some edits
        difference = replay.after.values_of(changed_fields(replay.before, replay.after))
        feature = stored.feature.changed(**difference)
    entry = replay.change.after or replay.change.before
    origin = anchors.place(entry.was) if entry and entry.was else None
    return Edit(replay.change.id, feature, fields=replay.change.fields, origin=origin)


def _replay(step: Step, history: list[Step], anchors: Anchors) -> list[_Replay]:
    """The features of a step, once it is undone if it is in force, or else redone."""
    in_force = {other.id for other in steps_in_force(history)}
    _refuse_if_entangled(step, history, in_force)
    in_force_afterwards = in_force ^ {step.id}
    past_of = _past_changes({change.id for change in step.changes}, history)

    replays = []
    for change in step.changes:
        past = past_of[change.id]
        before = _feature_after(past, in_force, anchors)
        after = _feature_after(past, in_force_afterwards, anchors)
        affected_fields = changed_fields(before, after) if before and after else change.fields
        overruled_by = None
        if not set(change.fields) <= set(affected_fields):
            later = [other for other in past if other.step.number > step.number and other.step.id in in_force]
            overruled_by = _last_to_set(change.fields, later)
        replays.append(_Replay(change, before, after, overruled_by))
    return replays


def _past_changes(identities: set[str], history: list[Step]) -> dict[str, list[_PastChange]]:
    """For each of some features, what every edit did to it, oldest first, whether or not that edit is in force."""
    past_of = defaultdict(list)
    for step in history:
        for change in step.changes:
            if change.id in identities and step.is_edit:
                past_of[change.id].append(_PastChange(step, change))
    return past_of


def _last_to_set(fields: tuple[str, ...], past: list[_PastChange]) -> Step | None:
    for step, change in reversed(past):
        if set(change.fields) & set(fields):
            return step
    return None


def _refuse_if_entangled(step: Step, history: list[Step], in_force: set[str]) -> None:
    """Steps that build on each other are undone newest first, and redone oldest first."""

    def refuse(other: Step, relation: str) -> NoReturn:
        raise RoadError(
            f"Step {step.number} ({step.description}) is left as it is, because step {other.number} "
            f"({other.description}) {relation}"
        )

    fields_of = {change.id: set(change.fields) for change in step.changes}

    def is_entangled(other: Step) -> bool:
        """Splits and joins make new lines out of old ones, and an import starts from the last of its task."""
        on_same_features = [change for change in other.changes if change.id in fields_of]
        if other.recut:
            return bool(on_same_features)
        if step.recut:
            return any(set(change.fields) & (fields_of[change.id] | _RECUT_FIELDS) for change in on_same_features)
        return bool(step.task) and other.task == step.task

    for other in reversed(history):
        if other.number > step.number and other.id in in_force and is_entangled(other):
            refuse(other, "builds on it. Undo that one first.")

    is_redo = step.id not in in_force
    if is_redo:
        in_force_then = steps_in_force([other for other in history if other.number < step.number])
        for other in in_force_then:
            if other.id not in in_force and (other.recut or other.task) and is_entangled(other):
                refuse(other, "came before it, and is undone. Redo that one first.")


def _feature_after(past: list[_PastChange], in_force: set[str], anchors: Anchors) -> Feature | None:
    """A feature as it is after those of its changes whose steps are in force. None if it is then not stored."""
    first_entry = past[0].change.before
    feature = anchors.place(first_entry.now) if first_entry else None
    for step, change in past:
        if step.id in in_force:
            feature = _apply_change(change, feature, anchors)
    return feature


def _apply_change(change: Change, feature: Feature | None, anchors: Anchors) -> Feature | None:
    """Set a change's fields on a version of its feature, which need not be the one that it was made on."""
    if change.after is None:
        return None
    after = anchors.place(change.after.now)
    origin = change.after.was
    proposal = anchors.place(origin) if origin and origin.feature.id == change.id else None
    feature = feature or proposal
    if feature is None:  # it is drawn by this change, or is kept by it after its drawing was undone
        return after

    values = after.values_of(change.fields)
    before = anchors.place(change.before.now) if change.before else proposal
    if "points" in values and before:
        values["points"] = _move_vertices(feature.points, before.points, after.points)
    return feature.edited(**values)


def _move_vertices(points: Points, before: Points, after: Points) -> Points:
    """`points` with the vertices moved that differ between two other versions, or `after` if their counts differ."""
    if not len(points) == len(before) == len(after):
        return after
    vertices = zip(points, before, after, strict=True)
    return tuple(own if same_points((old,), (new,)) else new for own, old, new in vertices)
