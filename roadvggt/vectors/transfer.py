"""Taking annotations along to another map folder."""

import shutil
from pathlib import Path

import numpy as np

from roadvggt.geometry import transform
from roadvggt.vectors.annotations import Annotations, Edit, edits_between
from roadvggt.vectors.feature import Feature, as_points, new_id
from roadvggt.vectors.history import HANDOVERS, USERS_WORK, Change, Step
from roadvggt.vectors.merging import changed_fields, merge


def copy_files(folder: Path, draft: Path, *, only_handovers: bool = False) -> None:
    """`annotations.json` is copied first, so the history holds every step that it names, whoever is editing."""
    for name in [HANDOVERS] if only_handovers else USERS_WORK:
        source = folder / name
        if source.is_dir():
            (draft / name).mkdir()
            for file in source.glob("*.json"):
                shutil.copyfile(file, draft / name / file.name)
        elif source.exists():
            shutil.copyfile(source, draft / name)


def merge_into(target: Annotations, source: Annotations) -> None:
    """Bring what was done in one folder into another of the same drive, as one step that can be undone there.

    Where both changed one field since they parted, the source wins, as it is what the user asked to save.
    """

    def plan() -> tuple[Step, list[Edit]]:
        first_changes = _first_own_changes(target, source) | _first_own_changes(source, target)
        edits: list[Edit] = []
        for identity in source.claims | first_changes:
            own, other = source.claims.get(identity), target.claims.get(identity)
            base = None
            if (change := first_changes.get(identity)) and change.before:
                base = source.anchors.place(change.before.now)
            if own and other:
                base = base or (own.origin if own.origin and own.origin.id == identity else other.feature)
                edits += edits_between(other.feature, merge(base, own.feature, other.feature).feature)
            elif own and (base is None or changed_fields(base, own.feature)):
                edits.append(Edit(identity, own.feature, origin=own.origin))
            elif other and base and not changed_fields(base, other.feature):  # the source has undone it
                edits.append(Edit(identity, None))
        return Step(description=f"Bring in the annotations of {source.folder}"), edits

    target.apply(plan)


def _first_own_changes(annotations: Annotations, other: Annotations) -> dict[str, Change]:
    """For each feature, its first change that the other folder's history lacks."""
    shared = {step.id for step in other.history}
    own_steps = [step for step in annotations.history if step.id not in shared]
    return {change.id: change for step in reversed(own_steps) for change in step.changes}


def absorb(target: Annotations, sources: list[tuple[Annotations, np.ndarray]]) -> None:
    """Take in other maps' annotations, each moved by the 4x4 motion that took its map into the target's world."""
    edits: dict[str, Edit] = {}
    for source, motion in sources:
        for feature, origin in source.claims.values():
            moved = _moved(feature, motion)
            if moved.id in edits:  # a copy of one map, edited apart
                moved = moved.changed(id=new_id())
            edits[moved.id] = Edit(moved.id, moved, origin=_moved(origin, motion) if origin else None)
    target.apply(lambda: (Step(description="Bring in the annotations of the merged maps"), list(edits.values())))


def _moved(feature: Feature, motion: np.ndarray) -> Feature:
    outline, *holes = (as_points(transform(motion, np.array(ring))) for ring in (feature.points, *feature.holes))
    return feature.changed(points=outline, holes=tuple(holes))
