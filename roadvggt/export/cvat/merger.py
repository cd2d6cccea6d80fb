"""Merging a task's features with the map's: three ways, field by field. docs/cvat.md has the table of outcomes.

As in git, `ours` is the map's version of a feature, `theirs` is the task's, and `base` is what the two last agreed on.
"""

from typing import NamedTuple

import msgspec
import shapely

from roadvggt.core.settings import Conflicts, Deletions
from roadvggt.export.cvat.export_world import ExportWorld
from roadvggt.export.cvat.handover import Handover
from roadvggt.export.cvat.report import ImportReport, describe, describe_change, describe_conflict
from roadvggt.export.cvat.tracking import Tracked
from roadvggt.vectors.annotations import Annotations
from roadvggt.vectors.claims import Claim, Proposals, is_same_thing
from roadvggt.vectors.edits import Edit, edits_between
from roadvggt.vectors.feature import Feature
from roadvggt.vectors.history import Step, steps_in_force
from roadvggt.vectors.merging import changed_fields, merge

_SAME_SHAPE_M = 0.01
"""Outlines this near each other differ only by rounding, and by being carried between worlds."""
_SEARCH_M = 1.0
"""Around a feature of the task, for its counterpart under another id: well beyond how far a new fusion moves it."""


class _Ours(NamedTuple):
    """The map's feature for one of the task's."""

    stored: Feature
    as_edited: Feature
    """The task's base with what was changed on the map. It differs where another fusion has redrawn the feature."""

    @classmethod
    def unredrawn(cls, feature: Feature) -> "_Ours":
        return cls(stored=feature, as_edited=feature)

    @property
    def origin(self) -> Feature | None:
        """The proposal that an edit of it begins from, if it is one."""
        return self.stored if self.stored.status == "proposed" else None


class Merger:
    """Works out one import's `edits` and its `report`, from what is stored when it is made. It changes nothing."""

    def __init__(
        self,
        annotations: Annotations,
        handover: Handover,
        world: ExportWorld,
        *,
        conflicts: Conflicts,
        deletions: Deletions,
    ) -> None:
        self.report = ImportReport()
        self.edits: list[Edit] = []
        self._world = world
        self._on_conflict = conflicts
        self._on_deletion = deletions
        self._features = annotations.features
        """All that the map shows, proposals included."""
        self._claims = annotations.claims
        """All that users have drawn or touched, the deleted included."""
        self._claim_list = list(self._claims.values())
        self._claim_tree = shapely.STRtree([(claim.origin or claim.feature).shape for claim in self._claim_list])
        self._recut_lines = _lines_recut_since(handover, annotations.history)
        self._matched_ids: set[str] = set()
        """Of the map's features that stand for one of the task's, and so can stand for no other."""

    def merge_task(self, features: dict[str, Tracked]) -> dict[str, Tracked]:
        """Returns the task's features, each with what is agreed after this import."""
        self._matched_ids = set(features)
        merged = {}
        for tracked in features.values():
            if tracked.agreed is None:
                tracked = self._take_new(tracked)
            if tracked.has_unmerged_change:
                tracked = self._take_change(tracked)
            merged[tracked.latest.id] = tracked
        self._keep_proposals_beside_new_shapes(features)
        return merged

    def _take_new(self, tracked: Tracked) -> Tracked:
        """Add a new shape. If the map has it already, its attributes are left to be merged like any other change."""
        feature = self._world.to_present(tracked.latest)
        twin_id = self._find_twin(feature)
        if twin_id is None:
            self.edits.append(Edit(feature.id, feature))
            self.report.added.append(describe(feature))
            return tracked.settled()
        self._matched_ids.add(twin_id)
        latest = tracked.latest.changed(id=twin_id)
        as_drawn = Feature(id=twin_id, kind=latest.kind, points=latest.points, status=latest.status, label=latest.label)
        return msgspec.structs.replace(tracked, latest=latest, agreed=as_drawn)

    def _find_twin(self, feature: Feature) -> str | None:
        """The id under which a new shape is here already, by way of a copy of this map or an earlier release."""
        if feature.id in self._claims:
            return feature.id
        for claim in self._unmatched_claims_near(feature):
            if _coincide(claim.feature, feature):
                return claim.feature.id
        return None

    def _take_change(self, tracked: Tracked) -> Tracked:
        """Merge a feature that was changed, deleted or brought back in CVAT."""
        assert tracked.agreed is not None
        base = self._world.to_present(tracked.agreed)
        theirs = self._world.to_present(tracked.latest)
        ours = self._find_ours(base)
        if self._clashes_with_recut(base, theirs, is_gone=tracked.gone):
            problem = f"{describe(base)} was split or joined here, and changed in CVAT."
            return self._keep_ours(tracked, f"{problem} To take CVAT's, undo that and import again.")
        if tracked.gone:
            return self._take_deletion(tracked, base, ours)
        is_deleted_only_here = ours.stored.status == "deleted" and not tracked.agreed_gone
        if is_deleted_only_here and self._on_conflict != "cvat":
            return self._keep_ours(tracked, f"{describe(base)} is deleted here, and changed in CVAT.")

        unsettled = self._take_fields(base, ours, theirs)
        for half_id in self._recut_lines.get(base.id, ()):
            if half_id in self._features:
                unsettled += self._take_fields(base, _Ours.unredrawn(self._features[half_id]), theirs)
        # A field in conflict keeps its old base, so that the next import finds the conflict again.
        agreed = tracked.latest.changed(**tracked.agreed.values_of(unsettled))
        return msgspec.structs.replace(tracked.settled(), agreed=agreed)

    def _find_ours(self, base: Feature) -> _Ours:
        """By its id, or else by its place, as another fusion may have proposed it again under another id."""
        if base.id in self._claims:
            return _Ours.unredrawn(self._claims[base.id].feature)
        if base.id in self._features:
            return _Ours.unredrawn(self._features[base.id])
        for claim in self._unmatched_claims_near(base):
            if claim.origin and is_same_thing(claim.origin, base):
                self._matched_ids.add(claim.feature.id)
                changed_here = claim.feature.values_of(changed_fields(claim.origin, claim.feature))
                return _Ours(stored=claim.feature, as_edited=base.changed(**changed_here))
        return _Ours.unredrawn(base)

    def _unmatched_claims_near(self, feature: Feature) -> list[Claim]:
        numbers = self._claim_tree.query(feature.shape, "dwithin", _SEARCH_M)
        near = [self._claim_list[number] for number in sorted(numbers)]
        return [claim for claim in near if claim.feature.id not in self._matched_ids]

    def _clashes_with_recut(self, base: Feature, theirs: Feature, is_gone: bool) -> bool:
        """A line that was split or joined here can take only attributes, and only if it is still there."""
        if base.id not in self._recut_lines:
            return False
        return is_gone or base.id not in self._features or "points" in changed_fields(base, theirs)

    def _take_fields(self, base: Feature, ours: _Ours, theirs: Feature) -> list[str]:
        """Edit our feature to have what they changed. Returns the fields that stay in conflict."""
        here = ours.as_edited
        # A task has no statuses: a line that is rejected here stays so, whatever else changes.
        base = base.changed(status=here.status)
        there = theirs.changed(id=here.id, status=here.status)
        if _coincide(here, there):
            there = there.changed(points=here.points)
        winner, loser = (there, here) if self._on_conflict == "cvat" else (here, there)
        merged, conflicts = merge(base, winner, loser)

        result = ours.stored.changed(**merged.values_of(changed_fields(here, merged)))
        if ours.stored.status == "deleted":
            self._bring_back(ours.stored, result, theirs)
        else:
            for edit in edits_between(ours.stored, result, ours.origin):
                self.edits.append(edit)
                self.report.changed.append(describe_change(result, edit.fields))
        if self._on_conflict != "list" or not conflicts:
            return []
        self.report.conflicts.append(describe_conflict(here, there, conflicts))
        return conflicts

    def _take_deletion(self, tracked: Tracked, base: Feature, ours: _Ours) -> Tracked:
        here = ours.as_edited
        if here.status in ("deleted", "rejected"):
            return tracked.settled()
        if self._on_deletion == "skip":
            return tracked
        is_changed_here = here.status != "proposed" and bool(changed_fields(base, here))
        if is_changed_here and self._on_conflict != "cvat":
            return self._keep_ours(tracked, f"{describe(here)} is deleted in CVAT, and was accepted or changed here.")
        deleted = ours.stored.changed(status="deleted")
        self.edits.append(Edit(deleted.id, deleted, fields=("status",), origin=ours.origin))
        self.report.deleted.append(describe(deleted))
        return tracked.settled()

    def _bring_back(self, stored: Feature, result: Feature, theirs: Feature) -> None:
        """Restore a deleted feature. A proposal that comes back as it was is a proposal again."""
        fields = changed_fields(stored, result)
        is_untouched = not fields and not changed_fields(result.changed(status="proposed"), theirs)
        feature = None if is_untouched else result.changed(status="accepted")
        self.edits.append(Edit(stored.id, feature, fields=("status", *fields)))
        self.report.added.append(f"{describe(result)}, which was deleted")

    def _keep_ours(self, tracked: Tracked, conflict: str) -> Tracked:
        """The map keeps its version. Unless the user chose that, the conflict is listed at this import and later."""
        if self._on_conflict == "map":
            return tracked.settled()
        self.report.conflicts.append(conflict)
        return tracked

    def _keep_proposals_beside_new_shapes(self, features: dict[str, Tracked]) -> None:
        """A drawn feature takes the place of a proposal under it. One that the task still has is stored, to stay."""
        edited_ids = {edit.id for edit in self.edits}
        proposals = []
        for feature_id, tracked in features.items():
            is_proposal = feature_id in self._features and feature_id not in self._claims
            if is_proposal and not tracked.gone and feature_id not in edited_ids:
                proposals.append(self._features[feature_id])
        drawn = [Claim(edit.feature, None) for edit in self.edits if edit.feature and edit.id not in self._features]
        surviving_ids = {proposal.id for proposal in Proposals(proposals).unclaimed(drawn)}
        displaced = [proposal for proposal in proposals if proposal.id not in surviving_ids]
        self.edits += [Edit(proposal.id, proposal, fields=("status",)) for proposal in displaced]


def _lines_recut_since(handover: Handover, history: list[Step]) -> dict[str, list[str]]:
    """The ids of the lines whose splits or joins were made or undone since the export, each with those split off it."""
    in_force = {step.id for step in steps_in_force(history)}
    halves_of: dict[str, list[str]] = {}
    for step in history:
        is_in_force = step.id in in_force
        was_in_force = step.id in handover.recuts
        if not step.recut or is_in_force == was_in_force:
            continue
        first, second = step.changes
        halves_of.setdefault(first.id, [])
        halves_of.setdefault(second.id, [])
        if step.recut == "split" and is_in_force:
            for line_id, halves in halves_of.items():
                if first.id == line_id or first.id in halves:  # a half of a half is the whole line's too
                    halves.append(second.id)
    return halves_of


def _coincide(one: Feature, other: Feature) -> bool:
    return one.kind == other.kind and one.shape.hausdorff_distance(other.shape) < _SAME_SHAPE_M
