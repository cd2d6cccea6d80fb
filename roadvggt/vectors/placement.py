"""Stored features laid over one map's proposals: what an editor sees. Nothing here touches a file."""

import numpy as np
import shapely

from roadvggt.vectors.anchors import Anchored, Anchors
from roadvggt.vectors.claims import Claim, Proposals, is_rest
from roadvggt.vectors.edits import Edit
from roadvggt.vectors.feature import AREAS, Feature
from roadvggt.vectors.history import Change, Entry
from roadvggt.vectors.merging import same_points
from roadvggt.vectors.refused_paint import without_refused_paint

_AREA_HANDICAP = 0.3
"""When picking, an area counts as this share of the reach further away, so that a line inside it can be picked."""


class Placement:
    """The stored entries in one map's world, with the proposals that they leave."""

    def __init__(self, anchors: Anchors, proposals: list[Feature]) -> None:
        self.anchors = anchors
        self.entries: dict[str, Entry] = {}
        """By id, what was last placed."""
        self.claims: dict[str, Claim] = {}
        """By id, the stored features, the deleted included."""
        self.features: dict[str, Feature] = {}
        """By id, proposals and stored features, but for the deleted."""
        self._proposals = Proposals(proposals)
        self._claim_of: dict[Entry, Claim] = {}  # so that an edit places only the entries that it changes

    def place(self, entries: dict[str, Entry]) -> None:
        """Replace `claims` and `features` with new dicts, so that whoever holds the old ones can tell."""
        self._claim_of = {entry: self._claim_of.get(entry) or self._claim(entry) for entry in entries.values()}
        self.claims = {identity: self._claim_of[entry] for identity, entry in entries.items()}
        proposed = {feature.id: feature for feature in self._proposals.unclaimed(self.claims.values())}
        stored = {identity: claim.feature for identity, claim in self.claims.items()}
        everything = proposed | stored
        self.features = {identity: feature for identity, feature in everything.items() if feature.status != "deleted"}
        self.entries = entries

    def kept(self) -> list[Feature]:
        """All but the rejected, and the paint of rejected lines."""
        features = [feature for feature in self.features.values() if feature.status != "rejected"]
        return without_refused_paint(features, list(self.claims.values()))

    def find(self, identity: str) -> Feature | None:
        """One of `features`, or a rest of a paint outline, which only `kept` lists."""
        if identity in self.features:
            return self.features[identity]
        if is_rest(identity):
            return next((feature for feature in self.kept() if feature.id == identity), None)
        return None

    def nearest(self, point: np.ndarray, reach_m: float) -> Feature | None:
        """The feature nearest a [3] world point, seen from above, if any is within reach."""
        spot = shapely.Point(point)

        def distance_m(feature: Feature) -> float:
            handicap_m = _AREA_HANDICAP * reach_m if feature.kind in AREAS else 0.0
            return feature.shape.distance(spot) + handicap_m

        nearest = min(self.features.values(), key=lambda feature: (distance_m(feature), feature.id), default=None)
        return nearest if nearest and distance_m(nearest) < reach_m else None

    def change_for(self, edit: Edit) -> Change:
        """An edit as it is to be stored."""
        before = self.entries.get(edit.id)
        if edit.feature is None:
            after = None
        elif before is None:
            origin = edit.origin or self.find(edit.id)
            after = Entry(now=self.anchors.tie(edit.feature), was=self.anchors.tie(origin) if origin else None)
        else:
            after = Entry(now=self._tie_again(edit.feature, before.now), was=before.was)
        return Change(edit.id, before=before, after=after, fields=edit.fields)

    def _claim(self, entry: Entry) -> Claim:
        origin = self.anchors.place(entry.was) if entry.was else None
        return Claim(self.anchors.place(entry.now), origin)

    def _tie_again(self, feature: Feature, stored: Anchored) -> Anchored:
        """A shape that has not moved keeps its frames, which this map may lack."""
        placed = self.claims[feature.id].feature
        has_moved = not same_points(feature.points, placed.points) or feature.holes != placed.holes
        if has_moved:
            return self.anchors.tie(feature)
        with_stored_shape = feature.changed(points=stored.feature.points, holes=stored.feature.holes)
        return Anchored(with_stored_shape, stored.times_s, stored.in_ego)
