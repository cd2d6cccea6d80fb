"""Importing a CVAT task, as one step of a map's history."""

from pathlib import Path
from typing import get_args

import msgspec

from roadvggt.core.errors import MassDeletionError, RoadError
from roadvggt.core.files import read_json
from roadvggt.core.settings import Conflicts, Deletions
from roadvggt.export.cvat.export_world import ExportWorld
from roadvggt.export.cvat.merger import Merger
from roadvggt.export.cvat.read import Task, read_task
from roadvggt.export.cvat.report import ImportReport
from roadvggt.export.cvat.tracking import Tracked, features_as_exported, track_features
from roadvggt.maps.files import HANDOVERS
from roadvggt.pipeline.workspace import Workspace
from roadvggt.runtime.atomic import write_bytes_atomically
from roadvggt.vectors.edits import Edit
from roadvggt.vectors.feature import new_id
from roadvggt.vectors.history import Step, steps_in_force

# A task that lost its pre-labels looks as if they had all been deleted, so a mass deletion has to be confirmed.
_MANY_DELETIONS = 20
"""So many are a mass deletion on a map of any size."""
_MASS_SHARE = 0.25
"""So large a share of the features on the task's tiles is one too."""
_FEW_DELETIONS = 3
"""So few are none, whatever their share."""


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
    exported = features_as_exported(task.handover)
    report = ImportReport()

    def plan() -> tuple[Step, list[Edit]]:
        """`apply` calls this with the map locked, so that nobody edits it between the merge and its saving."""
        nonlocal report
        annotations = work.annotations
        before = exported | _read_last_receipt(work.folder, annotations.history, task.export_id)
        world = ExportWorld(task.handover, annotations.anchors, work.rasters)
        merger = Merger(annotations, task.handover, world, conflicts=conflicts, deletions=deletions)
        try:
            in_task = track_features(before, task, world.heights)
            after = merger.merge_task(in_task)
        except RoadError as error:
            raise RoadError(f"{path}: {error}") from error
        report = merger.report
        if deletions == "check" and not dry_run:
            _refuse_mass_deletion(path, len(report.deleted), before, task)

        step = Step(description=f"Import {Path(path).name}: {report.summary}")
        if after != before and not dry_run:
            receipt = _write_receipt(work.folder, task.export_id, exported, after)
            step = msgspec.structs.replace(step, task=task.export_id, receipt=receipt)
        return step, merger.edits

    if dry_run:
        plan()
    else:
        work.annotations.apply(plan)
    return report


def _write_receipt(map_folder: Path, export_id: str, exported: dict[str, Tracked], after: dict[str, Tracked]) -> str:
    """Store the features in which the task now differs from its export. Returns the file's name."""
    differences = {feature_id: tracked for feature_id, tracked in after.items() if tracked != exported.get(feature_id)}
    name = f"{export_id}-{new_id()}.json"
    write_bytes_atomically(map_folder / HANDOVERS / name, msgspec.json.encode(differences))
    return name


def _read_last_receipt(map_folder: Path, history: list[Step], export_id: str) -> dict[str, Tracked]:
    """How the task differed from the export at its last import. One that was undone does not count."""
    receipts = [step.receipt for step in steps_in_force(history) if step.task == export_id]
    if not receipts:
        return {}
    name = Path(receipts[-1]).name  # whatever the history says, nothing outside the folder is read
    return read_json(map_folder / HANDOVERS / name, dict[str, Tracked])


def _refuse_mass_deletion(path: str | Path, deleted: int, before: dict[str, Tracked], task: Task) -> None:
    if not deleted:
        return
    present = [tracked for tracked in before.values() if not tracked.agreed_gone]
    on_its_tiles = sum(any(piece.tile in task.tile_names for piece in tracked.pieces) for tracked in present)
    has_pre_labels = any(piece.id in before for piece in task.pieces)
    is_large_share = deleted > _FEW_DELETIONS and deleted >= _MASS_SHARE * on_its_tiles
    if deleted >= _MANY_DELETIONS or is_large_share or not has_pre_labels:
        cause = "" if has_pre_labels else " It has none of our pre-labels: was annotations.xml uploaded to the task?"
        raise MassDeletionError(f"{path}: would delete {deleted} of the {on_its_tiles} features on its tiles.{cause}")
