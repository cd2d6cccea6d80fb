"""Taking one step out of the history, or putting it back, while every other step stands.

Each feature that the step touched is worked out again from its first recorded state and the steps in force. So a
field that someone set later keeps their value, and gets the right one when they undo too.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from roadvggt.core.errors import RoadError
from roadvggt.vectors.anchors import Anchors
from roadvggt.vectors.claims import Claim
from roadvggt.vectors.edits import Edit
from roadvggt.vectors.feature import Feature, Points
from roadvggt.vectors.history import Change, Step, steps_in_force
from roadvggt.vectors.merging import changed_fields, same_points


@dataclass
class UndoStack:
    """The ids of one editor's steps, oldest first."""

    done: list[str] = field(default_factory=list)
    undone: list[str] = field(default_factory=list)


class _Replayed(NamedTuple):
    """A feature before and after a step is taken out or put back. None where it is not stored."""

    change: Change
    before: Feature | None
    after: Feature | None
    overruled_by: Step | None
    """A later step that keeps a part of this change from having any effect."""


def reversal(
    verb: str, step: Step, steps: list[Step], anchors: Anchors, claims: dict[str, Claim]
) -> tuple[Step, list[Edit]]:
    """The new step and its edits. `verb` is "Undo" for a step that is in force, and "Redo" for one that is not."""
    edits, overruling = [], set()
    for change, before, after, overruled_by in _replay(step, steps, anchors):
        stored = claims.get(change.id)
        if before and after and stored:  # only the difference is applied, as the history may lack some edits
            after = stored.feature.changed(**after.values_of(changed_fields(before, after)))
        entry = change.after or change.before
        origin = anchors.place(entry.was) if entry and entry.was else None
        edits.append(Edit(change.id, after, change.fields, origin))
        if overruled_by:
            overruling.add(overruled_by.number)
    description = f"{verb} step {step.number} ({step.description})"
    if overruling:
        description += f", but for what was changed later by step {', '.join(map(str, sorted(overruling)))}"
    if verb == "Undo":
        return Step(description=description, undoes=step.id), edits
    return Step(description=description, redoes=step.id), edits


def _replay(step: Step, steps: list[Step], anchors: Anchors) -> list[_Replayed]:
    """The features of a step, once it is undone if it is in force, or else redone."""
    in_force = {other.id for other in steps_in_force(steps)}
    _refuse_if_entangled(step, steps, in_force)
    wanted = {change.id for change in step.changes}
    edits_of = defaultdict(list)
    for other in steps:
        for change in other.changes:
            if change.id in wanted and other.is_edit:
                edits_of[change.id].append((other, change))

    results = []
    for change in step.changes:
        edits = edits_of[change.id]
        before = _state(edits, in_force, anchors)
        after = _state(edits, in_force ^ {step.id}, anchors)
        later = [
            other
            for other, own in edits
            if other.number > step.number and other.id in in_force and set(own.fields) & set(change.fields)
        ]
        effect = changed_fields(before, after) if before and after else change.fields
        overruled = later and not set(change.fields) <= set(effect)
        results.append(_Replayed(change, before, after, later[-1] if overruled else None))
    return results


def _refuse_if_entangled(step: Step, steps: list[Step], in_force: set[str]) -> None:
    """Splits and joins make new lines out of old ones, and an import starts from the last of its task."""
    fields_of = {change.id: set(change.fields) for change in step.changes}

    def is_entangled(other: Step) -> bool:
        shared = [change for change in other.changes if change.id in fields_of]
        if other.recut:
            return bool(shared)
        if step.recut:
            return any(set(change.fields) & (fields_of[change.id] | {"points", "status"}) for change in shared)
        return bool(step.task) and other.task == step.task

    def refuse(other: Step, relation: str) -> NoReturn:
        raise RoadError(
            f"Step {step.number} ({step.description}) is left as it is, because step {other.number} "
            f"({other.description}) {relation}"
        )

    for other in reversed(steps):
        if other.number > step.number and other.id in in_force and is_entangled(other):
            refuse(other, "builds on it. Undo that one first.")
    if step.id not in in_force:
        for other in steps_in_force([earlier for earlier in steps if earlier.number < step.number]):
            if other.id not in in_force and (other.recut or other.task) and is_entangled(other):
                refuse(other, "came before it, and is undone. Redo that one first.")


def _state(edits: list[tuple[Step, Change]], in_force: set[str], anchors: Anchors) -> Feature | None:
    first = edits[0][1].before
    feature = anchors.place(first.now) if first else None
    for step, change in edits:
        if step.id in in_force:
            feature = _applied(change, feature, anchors)
    return feature


def _applied(change: Change, feature: Feature | None, anchors: Anchors) -> Feature | None:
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
        values["points"] = _with_moves(feature.points, before.points, after.points) or after.points
    return feature.edited(**values)


def _with_moves(points: Points, before: Points, after: Points) -> Points | None:
    """`points` with the vertices moved that differ between two other versions. None if the counts differ."""
    if not len(points) == len(before) == len(after):
        return None
    return tuple(
        own if same_points((old,), (new,)) else new for own, old, new in zip(points, before, after, strict=True)
    )
