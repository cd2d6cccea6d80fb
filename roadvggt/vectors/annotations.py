"""What users have done to a map's vectors. Any number of editors and processes may work on one folder.

An edit sets some fields of a feature as it is stored at that moment, and is saved at once as a step of the history.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import shapely

from roadvggt.core.errors import RoadError
from roadvggt.maps.files import ANNOTATIONS
from roadvggt.runtime.atomic import locked
from roadvggt.runtime.fingerprint import file_stamp
from roadvggt.vectors import lines
from roadvggt.vectors.anchors import Anchored, Anchors
from roadvggt.vectors.claims import Claim, Proposals, is_rest
from roadvggt.vectors.edits import Edit
from roadvggt.vectors.feature import AREAS, Feature, Kind, as_points, new_id
from roadvggt.vectors.history import Change, Entry, Journal, Step, steps_in_force
from roadvggt.vectors.merging import same_points
from roadvggt.vectors.paint import without_refused_paint
from roadvggt.vectors.undo import UndoStack, reversal

_VERDICTS = {"accepted": "Accept", "rejected": "Reject", "deleted": "Delete"}


class Annotations:
    """Only what a user has touched is stored. Everything else is proposed afresh from the map."""

    def __init__(self, folder: Path, anchors: Anchors, check_folder: Callable[[], None] = lambda: None) -> None:
        """`check_folder` is called before each write, and may raise to refuse it."""
        self.undo_stack = UndoStack()
        """Whose steps `undo` and `redo` go through. A program with several editors sets it before each edit."""
        self._check_folder = check_folder
        self._journal = Journal(folder)
        self._stamp: object = None
        self.follow(anchors, [])

    @property
    def folder(self) -> Path:
        return self._journal.folder

    def follow(self, anchors: Anchors, proposals: list[Feature]) -> None:
        """Carry on over a new fusion, extraction or reconstruction of the same drive."""
        self.anchors = anchors
        self._proposals = Proposals(proposals)
        self._claim_of: dict[Entry, Claim] = {}
        self._read()

    def move_to(self, folder: Path) -> None:
        """Carry on with what another folder holds."""
        self._journal = Journal(folder)
        self._read()

    # Reading

    @property
    def features(self) -> dict[str, Feature]:
        """By id, as they are now: proposals and stored features, but for the deleted."""
        self._catch_up()
        return self._features

    @property
    def claims(self) -> dict[str, Claim]:
        """By id, the stored features, the deleted included."""
        self._catch_up()
        return self._claims

    @property
    def history(self) -> list[Step]:
        """Every editor's steps, oldest first."""
        self._catch_up()
        return self._journal.steps()

    def __getitem__(self, identity: str) -> Feature:
        if feature := self.features.get(identity) or self._paint_rest(identity):
            return feature
        reason = "It has been deleted." if identity in self._claims else "It may have been replaced since you saw it."
        raise RoadError(f"No feature has the id {identity!r}. {reason}")

    def kept(self) -> list[Feature]:
        """What exports hold: all but the rejected, and the paint of rejected lines."""
        features = [feature for feature in self.features.values() if feature.status != "rejected"]
        return without_refused_paint(features, list(self._claims.values()))

    def _paint_rest(self, identity: str) -> Feature | None:
        return next((feature for feature in self.kept() if feature.id == identity), None) if is_rest(identity) else None

    def corrections(self) -> list[Feature]:
        return [f for f in self.features.values() if f.kind == "correction" and f.status != "rejected"]

    def nearest(self, point: np.ndarray, reach_m: float) -> Feature | None:
        """Lines and spots come before the areas that they lie in."""
        spot = shapely.Point(point)
        found = [(f.shape.distance(spot) + 0.3 * reach_m * (f.kind in AREAS), f.id) for f in self.features.values()]
        return self._features[min(found)[1]] if found and min(found)[0] < reach_m else None

    def _catch_up(self) -> None:
        if file_stamp(self.folder / ANNOTATIONS) != self._stamp:
            self._read()

    def _read(self) -> None:
        stamp = file_stamp(self.folder / ANNOTATIONS)
        self._journal.read()
        self._place_entries()
        self._stamp = stamp

    def _place_entries(self) -> None:
        place, entries = self.anchors.place, self._journal.entries
        self._claim_of = {
            entry: self._claim_of.get(entry) or Claim(place(entry.now), place(entry.was) if entry.was else None)
            for entry in entries.values()
        }
        self._claims = {identity: self._claim_of[entry] for identity, entry in entries.items()}
        proposed = {feature.id: feature for feature in self._proposals.unclaimed(self._claims.values())}
        features = proposed | {identity: claim.feature for identity, claim in self._claims.items()}
        self._features = {identity: feature for identity, feature in features.items() if feature.status != "deleted"}

    # Editing

    def add(self, kind: Kind, points: np.ndarray, **fields: Any) -> Feature:
        feature = Feature.checked(
            {"status": "accepted", **fields, "id": new_id(), "kind": kind, "points": as_points(points)}
        )
        feature.check_shape()
        self.apply(lambda: (Step(description=f"Draw {feature.title}"), [Edit(feature.id, feature)]))
        return feature

    def set(self, identity: str, **fields: object) -> None:
        """Change attributes, points or status. A proposal that is changed counts as accepted."""

        def plan() -> tuple[Step, list[Edit]]:
            before = self[identity]
            after = before.edited(**fields)
            after.check_shape(unless_like=before)
            attributes = ", ".join(name for name in fields if name != "status")
            verdict = _VERDICTS.get(str(fields.get("status")))
            if verdict:
                description = f"{verdict} {before.title}" + (f", with new {attributes}" if attributes else "")
            else:
                description = f"Set {', '.join(fields)} of {before.title}"
            return Step(description=description), [Edit(identity, after, tuple(fields))]

        self.apply(plan)

    def delete(self, identity: str) -> None:
        self.set(identity, status="deleted")

    def move_vertex(self, identity: str, vertex: int, point: np.ndarray) -> None:
        """`vertex` counts along the feature as this editor last saw it."""
        seen = self._features.get(identity) or self[identity]

        def plan() -> tuple[Step, list[Edit]]:
            before = self[identity]
            points = list(before.points)
            points[lines.find_vertex(before, seen, vertex)] = as_points([point])[0]
            after = before.edited(points=tuple(points))
            after.check_shape(unless_like=before)
            return Step(description=f"Move a vertex of {before.title}"), [Edit(identity, after, ("points",))]

        self.apply(plan)

    def split(self, identity: str, point: np.ndarray) -> None:
        """Both halves of a rejected line are rejected."""

        def plan() -> tuple[Step, list[Edit]]:
            line = self[identity]
            first, second = lines.split(line, point)
            origin = self._claims[identity].origin if identity in self._claims else line
            edits = [Edit(identity, first, ("points",)), Edit(second.id, second, origin=origin)]
            return Step(description=f"Split {line.title}", recut="split"), edits

        self.apply(plan)

    def join(self, identity: str, other: str) -> None:
        """Join at the nearest ends. The result has the first line's attributes, and both texts."""

        def plan() -> tuple[Step, list[Edit]]:
            first, second = self[identity], self[other]
            joined = lines.joined(first, second)
            edits = [
                Edit(identity, joined, ("points",) if joined.text == first.text else ("points", "text")),
                Edit(other, second.edited(status="deleted"), ("status",)),
            ]
            return Step(description=f"Join {first.title} and {second.title}", recut="join"), edits

        self.apply(plan)

    def apply(self, plan: Callable[[], tuple[Step, list[Edit]]]) -> Step | None:
        """Save edits as one step of undo. `plan` sees what is stored now, and nobody else can change that meanwhile.

        Returns the step, or None if there was nothing to do.
        """
        step = self._write(plan)
        if step:
            self.undo_stack.done.append(step.id)
            self.undo_stack.undone.clear()
        return step

    def _write(self, plan: Callable[[], tuple[Step, list[Edit]]]) -> Step | None:
        self._check_folder()  # locking would make a folder that has gone
        with locked(self.folder):
            self._check_folder()
            self._read()
            step, edits = plan()
            step = msgspec.structs.replace(step, changes=list(map(self._change, edits)))
            if self._is_needless(step):
                return None
            step = self._journal.append(step)
            self._place_entries()
            self._stamp = file_stamp(self.folder / ANNOTATIONS)
        return step

    def _is_needless(self, step: Step) -> bool:
        """A verdict or value that stands already is still a step, so that it outlasts another editor's undo."""
        if step.receipt or step.includes or not step.is_edit:
            return False
        if any(change.before != change.after for change in step.changes):
            return False
        if not any(change.fields for change in step.changes):
            return True
        last = self._journal.steps()[-1:]
        return any([own.id] == self.undo_stack.done[-1:] and own.description == step.description for own in last)

    def _change(self, edit: Edit) -> Change:
        before = self._journal.entries.get(edit.id)
        if edit.feature is None:
            return Change(edit.id, before, None, edit.fields)
        if before is None:
            origin = edit.origin or self._features.get(edit.id) or self._paint_rest(edit.id)
            after = Entry(self.anchors.tie(edit.feature), self.anchors.tie(origin) if origin else None)
        else:
            after = Entry(self._tied_like(edit.feature, before.now), before.was)
        return Change(edit.id, before, after, edit.fields)

    def _tied_like(self, feature: Feature, stored: Anchored) -> Anchored:
        """A shape that has not moved keeps its frames, which this map may lack."""
        placed = self._claims[feature.id].feature
        if not same_points(feature.points, placed.points) or feature.holes != placed.holes:
            return self.anchors.tie(feature)
        unmoved = feature.changed(points=stored.feature.points, holes=stored.feature.holes)
        return Anchored(unmoved, stored.times_s, stored.in_ego)

    # Undoing

    def undo(self, step: int | None = None) -> Step | None:
        """Take back this editor's last step, or any editor's by its number. What others changed later stays.

        Returns the new step, whose description says what happened, or None if there is nothing to undo.
        """
        return self._reverse("Undo", step, self.undo_stack.done, self.undo_stack.undone)

    def redo(self, step: int | None = None) -> Step | None:
        return self._reverse("Redo", step, self.undo_stack.undone, self.undo_stack.done)

    def adopt_history(self) -> None:
        """Let `undo` and `redo` go through every editor's steps."""
        steps = self.history
        done = [step.id for step in steps if step.is_edit]
        self.undo_stack = UndoStack(done, [step.undoes for step in steps if step.undoes])

    def _reverse(self, verb: str, number: int | None, source: list[str], destination: list[str]) -> Step | None:
        def plan() -> tuple[Step, list[Edit]]:
            steps = self._journal.steps()
            in_force = {step.id for step in steps_in_force(steps)}
            edits = [step for step in steps if step.is_edit]
            eligible = {step.id: step for step in edits if (step.id in in_force) == (verb == "Undo")}
            if number is None:
                chosen = [eligible[identity] for identity in source if identity in eligible]
            elif not (chosen := [step for step in eligible.values() if step.number == number]):
                state = "in force" if verb == "Undo" else "undone"
                raise RoadError(f"{self.folder}: its history has no edit numbered {number} that is {state}.")
            if not chosen:
                return Step(description=verb), []
            try:
                return reversal(verb, chosen[-1], steps, self.anchors, self._claims)
            except RoadError:
                if number is None:  # or it would bar the way to the steps before it
                    _remove(source, chosen[-1].id)
                raise

        if number is None and not source:
            return None
        step = self._write(plan)
        if step:
            destination.append(step.undoes or step.redoes)
            _remove(source, destination[-1])
        return step


def _remove(step_ids: list[str], identity: str) -> None:
    step_ids[:] = [other for other in step_ids if other != identity]
