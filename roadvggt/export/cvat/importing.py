"""Merging a CVAT task into a map: three ways, field by field, against what the two last agreed on."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

import msgspec
import numpy as np

from roadvggt.errors import MassDeletionError, RoadError
from roadvggt.export.cvat.read import Task, read_task
from roadvggt.export.cvat.tracking import Tracked, as_exported, track
from roadvggt.logs.files import read_json
from roadvggt.maps.workspace import Workspace
from roadvggt.runtime.atomic import write_bytes_atomically
from roadvggt.settings import Conflicts, Deletions
from roadvggt.vectors.anchors import Anchors
from roadvggt.vectors.annotations import Edit, edits_between
from roadvggt.vectors.claims import is_same_thing
from roadvggt.vectors.feature import Feature, as_points, new_id
from roadvggt.vectors.history import HANDOVERS, Step, steps_in_force
from roadvggt.vectors.merging import changed_fields, merge

_FEW_DELETIONS, _MANY_DELETIONS = 3, 20
_MASS_SHARE = 0.25
_SAME_SHAPE_M = 0.01
_Outcome = Literal["added", "changed", "deleted"]


@dataclass
class ImportReport:
    """What an import did. Each list has a line for each feature."""

    added: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    """What both sides changed, and the map keeps its own version of."""

    @property
    def summary(self) -> str:
        counts = f"{len(self.added)} added, {len(self.changed)} changed, {len(self.deleted)} deleted"
        return counts + (f", {len(self.conflicts)} in conflict" if self.conflicts else "")

    def lines(self, most: int | None = None) -> list[str]:
        """Conflicts first, and at most so many lines of each sort."""
        sorts = {"Conflict": self.conflicts, "Deleted": self.deleted, "Changed": self.changed, "Added": self.added}
        lines = []
        for heading, items in sorts.items():
            lines += [f"{heading}: {item}" for item in items[:most]]
            if most is not None and len(items) > most:
                lines.append(f"{heading}: {len(items) - most} more")
        return lines


def import_cvat(
    work: Workspace,
    path: str | Path,
    *,
    conflicts: Conflicts = "list",
    deletions: Deletions = "check",
    dry_run: bool = False,
) -> ImportReport:
    """Apply what was changed in CVAT since the export or the last import, as one step of undo."""
    if conflicts not in get_args(Conflicts) or deletions not in get_args(Deletions):
        raise RoadError(f"conflicts is one of {get_args(Conflicts)}, and deletions one of {get_args(Deletions)}.")
    task = read_task(Path(path), work.folder)
    exported = as_exported(task.handover)
    annotations = work.annotations
    merger = _Merger(work, task, conflicts, deletions)

    def plan() -> tuple[Step, list[Edit]]:
        before = exported | _last_receipt(annotations.history, work.folder, task.export_id)
        try:
            now = track(before, task, merger.heights)
        except RoadError as error:
            raise RoadError(f"{path}: {error}") from error
        after = merger.take_in(now)
        if deletions == "check" and not dry_run:
            _refuse_mass_deletion(path, merger.report, before, task)
        receipt = ""
        if after != before and not dry_run:
            receipt = f"{task.export_id}-import-{new_id()}.json"
            differences = {identity: own for identity, own in after.items() if own != exported.get(identity)}
            write_bytes_atomically(work.folder / HANDOVERS / receipt, msgspec.json.encode(differences))
        return Step(description=f"Import {Path(path).name}: {merger.report.summary}", receipt=receipt), merger.edits

    if dry_run:
        plan()
    else:
        annotations.apply(plan)
    return merger.report


def _last_receipt(history: list[Step], folder: Path, export_id: str) -> dict[str, Tracked]:
    """How the task differed from the export at its last import. One that was undone does not count."""
    receipts = [step.receipt for step in steps_in_force(history) if step.receipt.startswith(export_id)]
    return read_json(folder / HANDOVERS / Path(receipts[-1]).name, dict[str, Tracked]) if receipts else {}


def _refuse_mass_deletion(path: str | Path, report: ImportReport, before: dict[str, Tracked], task: Task) -> None:
    expected = sum(
        not own.agreed_gone and all(piece.tile in task.tile_names for piece in own.pieces) for own in before.values()
    )
    deleted = len(report.deleted)
    has_pre_labels = any(piece.id in before for piece in task.pieces)
    is_large_share = deleted > _FEW_DELETIONS and deleted >= _MASS_SHARE * expected
    if deleted and (deleted >= _MANY_DELETIONS or is_large_share or not has_pre_labels):
        cause = "" if has_pre_labels else " It has none of our pre-labels: was annotations.xml uploaded to the task?"
        raise MassDeletionError(f"{path}: would delete {deleted} of the {expected} features on its tiles.{cause}")


class _Merger:
    """Works out one import's edits and its report."""

    def __init__(self, work: Workspace, task: Task, conflicts: Conflicts, deletions: Deletions) -> None:
        self.report = ImportReport()
        self.edits: list[Edit] = []
        self._annotations = work.annotations
        self._rasters = work.rasters
        self._conflicts = conflicts
        self._deletions = deletions
        handover = task.handover
        self._anchors_then = Anchors(handover.times_s, handover.trajectory) if handover.times_s else None
        self._spoken_for: set[str] = set()
        """The ids of the map's features that stand for one of the task's."""

    def _carried(self, feature: Feature) -> Feature:
        """From the world of the export to the map's present one."""
        return self._annotations.anchors.place(self._anchors_then.tie(feature)) if self._anchors_then else feature

    def heights(self, xy: np.ndarray) -> np.ndarray:
        """The ground's [N] heights at [N,2] places, in the world of the export."""
        then = self._rasters.on_ground(xy)
        now = np.array(self._carried(Feature("", "note", as_points(then))).points)
        return self._rasters.on_ground(now[:, :2])[:, 2] - (now[:, 2] - then[:, 2])

    def take_in(self, task: dict[str, Tracked]) -> dict[str, Tracked]:
        """Returns the task's features, each with what is agreed after this import."""
        self._spoken_for = set(task)
        result = {}
        for tracked in task.values():
            if tracked.agreed is None:
                tracked = self._take_new(tracked)
            elif tracked.gone != tracked.agreed_gone or (tracked.latest != tracked.agreed and not tracked.gone):
                tracked = self._take_change(tracked, tracked.agreed)
            result[tracked.latest.id] = tracked
        return result

    def _take_new(self, tracked: Tracked) -> Tracked:
        feature = self._carried(tracked.latest)
        twin = next((own for own, _ in self._annotations.claims.values() if self._is_twin(own, feature)), None)
        if twin:  # it came by another way, such as an import into a copy of this map
            self._spoken_for.add(twin.id)
            tracked = msgspec.structs.replace(tracked, latest=tracked.latest.changed(id=twin.id))
        else:
            self._record("added", Edit(feature.id, feature), _named(feature))
        return _agreed(tracked)

    def _is_twin(self, own: Feature, new: Feature) -> bool:
        if own.id in self._spoken_for or (own.kind, own.text) != (new.kind, new.text) or own.status == "deleted":
            return False
        return own.shape.hausdorff_distance(new.shape) < _SAME_SHAPE_M

    def _ours(self, base: Feature) -> tuple[Feature, Feature]:
        """The map's feature for one of the task's, and the base with what was changed on the map."""
        claims = self._annotations.claims
        own = claims[base.id].feature if base.id in claims else self._annotations.features.get(base.id)
        if own:
            return own, own
        for own, origin in claims.values():  # another fusion has proposed it again, under another id
            if origin and own.id not in self._spoken_for and is_same_thing(origin, base):
                self._spoken_for.add(own.id)
                return own, base.changed(**{name: getattr(own, name) for name in changed_fields(origin, own)})
        return base, base

    def _take_change(self, tracked: Tracked, agreed: Feature) -> Tracked:
        base = self._carried(agreed)
        stored, ours = self._ours(base)
        origin = stored if stored.status == "proposed" else None
        if tracked.gone:
            return self._take_deletion(tracked, base, stored, ours, origin)

        theirs = self._carried(tracked.latest)
        comes_back = ours.status == "deleted"
        if comes_back and not tracked.agreed_gone and self._conflicts != "cvat":
            return self._conflict(tracked, f"{_named(ours)} is deleted here, and changed in CVAT.")

        # A task has no verdicts: a line that is rejected here stays so, whatever else changes.
        merged, conflicts = merge(base.changed(status=ours.status), ours, theirs.changed(status=ours.status))
        taken = changed_fields(ours, merged) + (conflicts if self._conflicts == "cvat" else [])
        result = stored.changed(**{name: getattr(theirs if name in conflicts else merged, name) for name in taken})
        if comes_back:
            self._bring_back(stored, result, theirs)
        else:
            for edit in edits_between(stored, result, origin):
                self._record("changed", edit, f"{_named(result)}: {', '.join(map(_field_name, edit.fields))}")

        if self._conflicts != "list" or not conflicts:
            return _agreed(tracked)
        self.report.conflicts.append(f"{_named(ours)}: {'; '.join(_both(name, ours, theirs) for name in conflicts)}.")
        unsettled = {name: getattr(agreed, name) for name in conflicts}
        return msgspec.structs.replace(_agreed(tracked), agreed=tracked.latest.changed(**unsettled))

    def _take_deletion(
        self, tracked: Tracked, base: Feature, stored: Feature, ours: Feature, origin: Feature | None
    ) -> Tracked:
        if ours.status in ("deleted", "rejected"):
            return _agreed(tracked)
        if self._deletions == "skip":
            return tracked
        if ours.status != "proposed" and changed_fields(base, ours) and self._conflicts != "cvat":
            return self._conflict(tracked, f"{_named(ours)} is deleted in CVAT, and was accepted or changed here.")
        self._record("deleted", Edit(stored.id, stored.changed(status="deleted"), ("status",), origin), _named(stored))
        return _agreed(tracked)

    def _bring_back(self, stored: Feature, result: Feature, theirs: Feature) -> None:
        """A proposal that comes back as it was is a proposal again."""
        fields = changed_fields(stored, result)
        is_untouched = (
            theirs.status == "proposed" and not fields and not changed_fields(result.changed(status="proposed"), theirs)
        )
        feature = None if is_untouched else result.changed(status="accepted")
        self._record("added", Edit(stored.id, feature, ("status", *fields)), f"{_named(result)}, which was deleted")

    def _conflict(self, tracked: Tracked, message: str) -> Tracked:
        """The map keeps its version. Unless the user chose that, it is listed now and at each later import."""
        if self._conflicts == "map":
            return _agreed(tracked)
        self.report.conflicts.append(message)
        return tracked

    def _record(self, outcome: _Outcome, edit: Edit, line: str) -> None:
        self.edits.append(edit)
        getattr(self.report, outcome).append(line)


def _agreed(tracked: Tracked) -> Tracked:
    return msgspec.structs.replace(tracked, agreed=tracked.latest, agreed_gone=tracked.gone)


def _named(feature: Feature) -> str:
    x, y, _ = feature.points[0]
    return f"{feature.title} at {x:.1f}, {y:.1f}"


def _field_name(name: str) -> str:
    return "shape" if name == "points" else name


def _both(name: str, ours: Feature, theirs: Feature) -> str:
    if name in ("points", "holes"):
        return f"its {_field_name(name)} was changed both here and in CVAT"
    return f"{name} is {getattr(ours, name)!r} here and {getattr(theirs, name)!r} in CVAT"
