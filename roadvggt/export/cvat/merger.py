"""Merging a task's features with the map's: three ways, field by field, against what the two last agreed on."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import numpy as np
import shapely

from roadvggt.core.settings import Conflicts, Deletions
from roadvggt.export.cvat.handover import Handover
from roadvggt.export.cvat.tracking import Tracked
from roadvggt.pipeline.workspace import Workspace
from roadvggt.vectors.anchors import Anchors
from roadvggt.vectors.claims import Claim, Proposals, is_same_thing
from roadvggt.vectors.edits import Edit, edits_between
from roadvggt.vectors.feature import Feature, as_points
from roadvggt.vectors.history import Step, steps_in_force
from roadvggt.vectors.merging import changed_fields, merge

_SAME_SHAPE_M = 0.01
_SHAPE = ("points", "holes")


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


class _Ours(NamedTuple):
    """The map's feature for one of the task's."""

    stored: Feature
    as_edited: Feature
    """The task's base with what was changed on the map. It differs where another fusion has redrawn the feature."""

    @property
    def origin(self) -> Feature | None:
        return self.stored if self.stored.status == "proposed" else None


class Merger:
    """Works out one import's edits and its report, from what is stored when it is made."""

    def __init__(self, work: Workspace, handover: Handover, conflicts: Conflicts, deletions: Deletions) -> None:
        self.report = ImportReport()
        self.edits: list[Edit] = []
        self._conflicts = conflicts
        self._deletions = deletions
        self._rasters = work.rasters
        self._features = work.annotations.features
        self._claims = work.annotations.claims
        self._anchors = work.annotations.anchors
        self._anchors_then = Anchors(handover.times_s, handover.trajectory) if handover.times_s else None
        self._recut = _recut_since(handover, work.annotations.history)
        self._claim_list = list(self._claims.values())
        self._claim_tree = shapely.STRtree([(origin or own).shape for own, origin in self._claim_list])
        self._spoken_for: set[str] = set()
        """The ids of the map's features that stand for one of the task's."""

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
            if tracked.gone != tracked.agreed_gone or (tracked.latest != tracked.agreed and not tracked.gone):
                tracked = self._take_change(tracked)
            result[tracked.latest.id] = tracked
        self._keep_proposals_beside_new_shapes(task)
        return result

    def _carried(self, feature: Feature) -> Feature:
        """From the world of the export to the map's present one."""
        return self._anchors.place(self._anchors_then.tie(feature)) if self._anchors_then else feature

    def _claims_near(self, feature: Feature) -> list[Claim]:
        numbers = self._claim_tree.query(feature.shape, "dwithin", 1.0)
        return [self._claim_list[n] for n in sorted(numbers) if self._claim_list[n].feature.id not in self._spoken_for]

    def _take_new(self, tracked: Tracked) -> Tracked:
        """A new shape may be here already, by way of a copy of this map or an earlier release's import."""
        feature = self._carried(tracked.latest)
        twins = [
            own.id for own, _ in self._claims_near(feature) if own.kind == feature.kind and _coincide(own, feature)
        ]
        if feature.id not in self._claims and not twins:
            self.edits.append(Edit(feature.id, feature))
            self.report.added.append(_named(feature))
            return _agreed(tracked)
        latest = tracked.latest.changed(id=feature.id if feature.id in self._claims else twins[0])
        self._spoken_for.add(latest.id)
        as_drawn = Feature(latest.id, latest.kind, latest.points, latest.status, label=latest.label)
        return msgspec.structs.replace(tracked, latest=latest, agreed=as_drawn)

    def _keep_proposals_beside_new_shapes(self, task: dict[str, Tracked]) -> None:
        """A drawn feature takes the place of a proposal under it. One that the task still has is stored, to stay."""
        edited = {edit.id for edit in self.edits}
        untouched = [identity for identity, own in task.items() if not own.gone and identity not in edited]
        proposals = [self._features[i] for i in untouched if i in self._features and i not in self._claims]
        drawn = [Claim(edit.feature, None) for edit in self.edits if edit.feature and edit.id not in self._features]
        left = {proposal.id for proposal in Proposals(proposals).unclaimed(drawn)}
        self.edits += [Edit(proposal.id, proposal, ("status",)) for proposal in proposals if proposal.id not in left]

    def _ours(self, base: Feature) -> _Ours:
        own = self._claims[base.id].feature if base.id in self._claims else self._features.get(base.id)
        if own:
            return _Ours(own, own)
        for own, origin in self._claims_near(base):  # another fusion has proposed it again, under another id
            if origin and is_same_thing(origin, base):
                self._spoken_for.add(own.id)
                return _Ours(own, base.changed(**own.values_of(changed_fields(origin, own))))
        return _Ours(base, base)

    def _take_change(self, tracked: Tracked) -> Tracked:
        assert tracked.agreed is not None
        base, theirs = self._carried(tracked.agreed), self._carried(tracked.latest)
        ours = self._ours(base)
        if base.id in self._recut:
            is_whole = base.id in self._features and not tracked.gone
            if not is_whole or "points" in changed_fields(base, theirs):
                advice = "To take CVAT's, undo that and import again."
                return self._conflict(
                    tracked, f"{_named(base)} was split or joined here, and changed in CVAT. {advice}"
                )
        if tracked.gone:
            return self._take_deletion(tracked, base, ours)
        if ours.stored.status == "deleted" and not tracked.agreed_gone and self._conflicts != "cvat":
            return self._conflict(tracked, f"{_named(base)} is deleted here, and changed in CVAT.")

        halves = [self._features[half] for half in self._recut.get(base.id, ()) if half in self._features]
        unsettled = self._take_fields(base, ours, theirs)
        for half in halves:
            unsettled += self._take_fields(base, _Ours(half, half), theirs)
        agreed = tracked.latest.changed(**tracked.agreed.values_of(unsettled))
        return msgspec.structs.replace(_agreed(tracked), agreed=agreed)

    def _take_fields(self, base: Feature, ours: _Ours, theirs: Feature) -> list[str]:
        """Returns the fields that stay in conflict."""
        stored, own = ours
        # A task has no verdicts: a line that is rejected here stays so, whatever else changes.
        start, other = base.changed(status=own.status), theirs.changed(id=own.id, status=own.status)
        if own.kind == other.kind and _coincide(own, other):
            other = other.changed(points=own.points)
        merged, conflicts = merge(start, other, own) if self._conflicts == "cvat" else merge(start, own, other)
        result = stored.changed(**merged.values_of(changed_fields(own, merged)))
        if stored.status == "deleted":
            self._bring_back(stored, result, theirs)
        else:
            for edit in edits_between(stored, result, ours.origin):
                self.edits.append(edit)
                self.report.changed.append(f"{_named(result)}: {', '.join(map(_field_name, edit.fields))}")
        if self._conflicts != "list" or not conflicts:
            return []
        self.report.conflicts.append(f"{_named(own)}: {'; '.join(_both(name, own, other) for name in conflicts)}.")
        return conflicts

    def _take_deletion(self, tracked: Tracked, base: Feature, ours: _Ours) -> Tracked:
        stored, own = ours
        if own.status in ("deleted", "rejected"):
            return _agreed(tracked)
        if self._deletions == "skip":
            return tracked
        if own.status != "proposed" and changed_fields(base, own) and self._conflicts != "cvat":
            return self._conflict(tracked, f"{_named(own)} is deleted in CVAT, and was accepted or changed here.")
        self.edits.append(Edit(stored.id, stored.changed(status="deleted"), ("status",), ours.origin))
        self.report.deleted.append(_named(stored))
        return _agreed(tracked)

    def _bring_back(self, stored: Feature, result: Feature, theirs: Feature) -> None:
        """A proposal that comes back as it was is a proposal again."""
        fields = changed_fields(stored, result)
        is_untouched = not fields and not changed_fields(result.changed(status="proposed"), theirs)
        feature = None if is_untouched else result.changed(status="accepted")
        self.edits.append(Edit(stored.id, feature, ("status", *fields)))
        self.report.added.append(f"{_named(result)}, which was deleted")

    def _conflict(self, tracked: Tracked, message: str) -> Tracked:
        """The map keeps its version. Unless the user chose that, it is listed now and at each later import."""
        if self._conflicts == "map":
            return _agreed(tracked)
        self.report.conflicts.append(message)
        return tracked


def _recut_since(handover: Handover, history: list[Step]) -> dict[str, list[str]]:
    """The lines whose splits or joins were made or undone since the export, each with the halves split off it."""
    in_force = {step.id for step in steps_in_force(history)}
    recut: dict[str, list[str]] = defaultdict(list)
    for step in history:
        if step.recut and (step.id in in_force) != (step.id in handover.recuts):
            first, second = (change.id for change in step.changes)
            if step.recut == "split" and step.id in in_force:
                for halves in (recut[first], *(halves for halves in recut.values() if first in halves)):
                    halves.append(second)
            recut.setdefault(first, [])
            recut.setdefault(second, [])
    return dict(recut)


def _agreed(tracked: Tracked) -> Tracked:
    return msgspec.structs.replace(tracked, agreed=tracked.latest, agreed_gone=tracked.gone)


def _coincide(one: Feature, other: Feature) -> bool:
    return one.shape.hausdorff_distance(other.shape) < _SAME_SHAPE_M


def _named(feature: Feature) -> str:
    x, y, _ = feature.points[0]
    return f"{feature.title} at {x:.1f}, {y:.1f}"


def _field_name(name: str) -> str:
    return "shape" if name == "points" else name


def _both(name: str, ours: Feature, theirs: Feature) -> str:
    if name in _SHAPE:
        return f"its {_field_name(name)} was changed both here and in CVAT"
    return f"{name} is {getattr(ours, name)!r} here and {getattr(theirs, name)!r} in CVAT"
