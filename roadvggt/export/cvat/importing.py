"""Importing a CVAT task, as one step of a map's history."""

from pathlib import Path
from typing import get_args

import msgspec

from roadvggt.core.errors import MassDeletionError, RoadError
from roadvggt.core.files import read_json
from roadvggt.core.settings import Conflicts, Deletions
from roadvggt.export.cvat.merger import ImportReport, Merger
from roadvggt.export.cvat.read import Task, read_task
from roadvggt.export.cvat.tracking import Tracked, as_exported, track
from roadvggt.maps.files import HANDOVERS
from roadvggt.pipeline.workspace import Workspace
from roadvggt.runtime.atomic import write_bytes_atomically
from roadvggt.vectors.edits import Edit
from roadvggt.vectors.feature import new_id
from roadvggt.vectors.history import Step, steps_in_force

_FEW_DELETIONS, _MANY_DELETIONS = 3, 20
_MASS_SHARE = 0.25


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
    report = ImportReport()

    def plan() -> tuple[Step, list[Edit]]:
        nonlocal report
        merger = Merger(work, task.handover, conflicts, deletions)
        report = merger.report
        before = exported | _last_receipt(annotations.history, work.folder, task.export_id)
        try:
            after = merger.take_in(track(before, task, merger.heights))
        except RoadError as error:
            raise RoadError(f"{path}: {error}") from error
        if deletions == "check" and not dry_run:
            _refuse_mass_deletion(path, report, before, task)
        step = Step(description=f"Import {Path(path).name}: {report.summary}")
        if after != before and not dry_run:
            step = msgspec.structs.replace(step, task=task.export_id, receipt=f"{task.export_id}-{new_id()}.json")
            differences = {identity: own for identity, own in after.items() if own != exported.get(identity)}
            write_bytes_atomically(work.folder / HANDOVERS / step.receipt, msgspec.json.encode(differences))
        return step, merger.edits

    if dry_run:
        plan()
    else:
        annotations.apply(plan)
    return report


def _last_receipt(history: list[Step], folder: Path, export_id: str) -> dict[str, Tracked]:
    """How the task differed from the export at its last import. One that was undone does not count."""
    receipts = [step.receipt for step in steps_in_force(history) if step.task == export_id]
    return read_json(folder / HANDOVERS / Path(receipts[-1]).name, dict[str, Tracked]) if receipts else {}


def _refuse_mass_deletion(path: str | Path, report: ImportReport, before: dict[str, Tracked], task: Task) -> None:
    present = [own for own in before.values() if not own.agreed_gone]
    expected = sum(any(piece.tile in task.tile_names for piece in own.pieces) for own in present)
    deleted = len(report.deleted)
    has_pre_labels = any(piece.id in before for piece in task.pieces)
    is_large_share = deleted > _FEW_DELETIONS and deleted >= _MASS_SHARE * expected
    if deleted and (deleted >= _MANY_DELETIONS or is_large_share or not has_pre_labels):
        cause = "" if has_pre_labels else " It has none of our pre-labels: was annotations.xml uploaded to the task?"
        raise MassDeletionError(f"{path}: would delete {deleted} of the {expected} features on its tiles.{cause}")
