"""Taking annotations along to another map folder: copying them, or merging them with what is there."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from roadvggt.core.poses import transform
from roadvggt.maps.files import HANDOVERS, USERS_WORK
from roadvggt.vectors.annotations import Annotations
from roadvggt.vectors.claims import Claim
from roadvggt.vectors.edits import Edit, Plan, edits_between
from roadvggt.vectors.feature import Feature, new_id
from roadvggt.vectors.history import Change, Step, steps_in_force
from roadvggt.vectors.merging import changed_fields, merge

_REGISTRATION_M = 0.05
"""How far laying one map on another may move the same feature."""


def copy_files(folder: Path, draft: Path, *, only_handovers: bool = False) -> None:
    """Copy users' work into the draft of another map folder.

    `annotations.json` is copied first, so the history holds every step that it names, whoever is editing.
    """
    names = (HANDOVERS,) if only_handovers else USERS_WORK
    for name in names:
        source = folder / name
        if source.is_dir():
            (draft / name).mkdir()
            for file in source.glob("*.json"):
                shutil.copyfile(file, draft / name / file.name)
        elif source.exists():
            shutil.copyfile(source, draft / name)


def merge_into(target: Annotations, source: Annotations) -> None:
    """Bring what was done in one folder into another of the same drive, as one step that can be undone there.

    Where both changed one field since they parted, the source wins, as it is what the user asked to save. A rejection
    or deletion in the target stands, since any edit of a proposal accepts it.
    """
    target.apply(lambda: _FolderMerge(target, source).plan())


class _FolderMerge:
    """A three-way merge of two folders' annotations, by what each has done that the other does not know of."""

    def __init__(self, target: Annotations, source: Annotations) -> None:
        self._source_folder = str(source.folder.resolve())
        self._anchors = source.anchors
        self._new_steps = _steps_unknown_to(target, source.history)
        self._changed_in_source = _first_changes(self._new_steps)
        self._changed_in_target = _first_changes(_steps_unknown_to(source, target.history))
        earlier_merges = [step for step in steps_in_force(target.history) if step.merged_from == self._source_folder]
        self._merged_before = _first_changes(earlier_merges)
        self._source_claims = source.claims
        self._target_claims = target.claims

    def plan(self) -> Plan:
        step = Step(
            description=f"Bring in the annotations of {self._source_folder}",
            includes=[step.id for step in self._new_steps],
            merged_from=self._source_folder,
        )
        # A feature whose edits the source has undone is among its changes, and no longer among its claims.
        identities = dict.fromkeys([*self._source_claims, *self._changed_in_source])
        return step, [edit for identity in identities for edit in self._edits_of(identity)]

    def _edits_of(self, identity: str) -> Iterator[Edit]:
        """What the target needs done to one feature, if anything."""
        if identity in self._merged_before and identity not in self._changed_in_source:
            return
        in_source = self._source_claims.get(identity)
        in_target = self._target_claims.get(identity)
        base = self._before_they_parted(identity)
        if in_source and in_target:
            merged = self._merge_versions(base, in_source, in_target)
            yield from edits_between(in_target.feature, merged)
        elif in_source:
            if not self._changed_only_in_target(identity):  # or else the target has undone it
                yield Edit(identity, in_source.feature, origin=in_source.origin)
        elif in_target and base and not changed_fields(base, in_target.feature):  # the source has undone it
            yield Edit(identity, None)

    def _changed_only_in_target(self, identity: str) -> bool:
        return identity in self._changed_in_target and identity not in self._changed_in_source

    def _before_they_parted(self, identity: str) -> Feature | None:
        """The feature before either side changed it. None if neither has, or if it was not stored then."""
        change = self._changed_in_source.get(identity) or self._changed_in_target.get(identity)
        if change is None or change.before is None:
            return None
        return self._anchors.place(change.before.now)

    def _merge_versions(self, base: Feature | None, in_source: Claim, in_target: Claim) -> Feature:
        identity = in_source.feature.id
        if base is None:
            proposal = in_source.origin
            base = proposal if proposal and proposal.id == identity else in_target.feature

        if self._changed_only_in_target(identity):
            merged = merge(base, ours=in_target.feature, theirs=in_source.feature).feature
        else:
            merged = merge(base, ours=in_source.feature, theirs=in_target.feature).feature

        if base.status == "proposed" and merged.status == "accepted":  # perhaps only because it was edited
            return merged.changed(status=in_target.feature.status)
        return merged


def _steps_unknown_to(annotations: Annotations, steps: list[Step]) -> list[Step]:
    """Those of some steps that a folder has neither made nor brought in."""
    history = annotations.history
    made = {step.id for step in history}
    brought_in = {step_id for step in steps_in_force(history) for step_id in step.includes}
    return [step for step in steps if step.id not in made and step.id not in brought_in]


def _first_changes(steps: list[Step]) -> dict[str, Change]:
    """By feature id, the earliest change that these steps made to it."""
    return {change.id: change for step in reversed(steps) for change in step.changes}


def absorb(target: Annotations, sources: list[tuple[Annotations, np.ndarray]]) -> None:
    """Take in other maps' annotations, each moved by the [4,4] motion that took its map into the target's world."""
    edits: dict[str, Edit] = {}
    for source, target_from_source in sources:
        for claim in source.claims.values():
            feature = _moved(claim.feature, target_from_source)
            earlier = edits.get(feature.id)
            if earlier and earlier.feature:  # these maps are copies of one
                if _is_duplicate(feature, earlier.feature):
                    continue
                feature = feature.changed(id=new_id())
            origin = _moved(claim.origin, target_from_source) if claim.origin else None
            edits[feature.id] = Edit(feature.id, feature, origin=origin)
    step = Step(description="Bring in the annotations of the merged maps")
    target.apply(lambda: (step, list(edits.values())))


def _is_duplicate(one: Feature, other: Feature) -> bool:
    return one.properties == other.properties and one.shape.hausdorff_distance(other.shape) < _REGISTRATION_M


def _moved(feature: Feature, motion: np.ndarray) -> Feature:
    """After a [4,4] motion."""
    return feature.with_rings(transform(motion, np.array(ring)) for ring in feature.rings)
