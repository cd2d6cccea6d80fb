"""Taking annotations along to another map folder."""

import shutil
from pathlib import Path

import numpy as np

from roadvggt.core.poses import transform
from roadvggt.maps.files import HANDOVERS, USERS_WORK
from roadvggt.vectors.annotations import Annotations
from roadvggt.vectors.edits import Edit, edits_between
from roadvggt.vectors.feature import Feature, as_points, new_id
from roadvggt.vectors.history import Change, Step, steps_in_force
from roadvggt.vectors.merging import changed_fields, merge

_REGISTRATION_M = 0.05  # how far laying one map on another may move the same feature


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

    Where both changed one field since they parted, the source wins, as it is what the user asked to save. A rejection
    or deletion in the target stands, since any edit of a proposal accepts it.
    """
    description = f"Bring in the annotations of {source.folder.resolve()}"

    def plan() -> tuple[Step, list[Edit]]:
        new_steps = _steps_beyond(source, target)
        source_changes = _first_changes(new_steps)
        target_changes = _first_changes(_steps_beyond(target, source))
        merges = [step for step in steps_in_force(target.history) if step.description == description]
        brought_before = _first_changes(merges)
        edits: list[Edit] = []
        for identity in source.claims | source_changes:
            own, other = source.claims.get(identity), target.claims.get(identity)
            if identity not in source_changes and identity in brought_before:
                continue
            change = source_changes.get(identity) or target_changes.get(identity)
            base = source.anchors.place(change.before.now) if change and change.before else None
            if own and other:
                base = base or (own.origin if own.origin and own.origin.id == identity else other.feature)
                is_older = identity not in source_changes and identity in target_changes
                winner, loser = (other, own) if is_older else (own, other)
                merged = merge(base, winner.feature, loser.feature).feature
                if merged.status == "accepted" and base.status == "proposed":
                    merged = merged.changed(status=other.feature.status)
                edits += edits_between(other.feature, merged)
            elif own and (identity in source_changes or identity not in target_changes):
                edits.append(Edit(identity, own.feature, origin=own.origin))
            elif other and base and not changed_fields(base, other.feature):  # the source has undone it
                edits.append(Edit(identity, None))
        includes = [step.id for step in new_steps]
        return Step(description=description, includes=includes), edits

    target.apply(plan)


def _steps_beyond(annotations: Annotations, other: Annotations) -> list[Step]:
    """The steps that another folder has neither made nor brought in."""
    known = {step.id for step in other.history}
    known |= {identity for step in steps_in_force(other.history) for identity in step.includes}
    return [step for step in annotations.history if step.id not in known]


def _first_changes(steps: list[Step]) -> dict[str, Change]:
    return {change.id: change for step in reversed(steps) for change in step.changes}


def absorb(target: Annotations, sources: list[tuple[Annotations, np.ndarray]]) -> None:
    """Take in other maps' annotations, each moved by the 4x4 motion that took its map into the target's world."""
    edits: dict[str, Edit] = {}
    for source, motion in sources:
        for feature, origin in source.claims.values():
            moved = _moved(feature, motion)
            if (twin := edits.get(moved.id)) and twin.feature:  # these maps are copies of one
                apart_m = moved.shape.hausdorff_distance(twin.feature.shape)
                if moved.properties == twin.feature.properties and apart_m < _REGISTRATION_M:
                    continue
                moved = moved.changed(id=new_id())
            edits[moved.id] = Edit(moved.id, moved, origin=_moved(origin, motion) if origin else None)
    target.apply(lambda: (Step(description="Bring in the annotations of the merged maps"), list(edits.values())))


def _moved(feature: Feature, motion: np.ndarray) -> Feature:
    outline, *holes = (as_points(transform(motion, np.array(ring))) for ring in (feature.points, *feature.holes))
    return feature.changed(points=outline, holes=tuple(holes))
