"""Following each feature through a CVAT task, from the export to each import. The map's own edits play no part here."""

from itertools import count

import msgspec
import numpy as np
import shapely

from roadvggt.core.errors import RoadError
from roadvggt.export.cvat.assembly import Heights, assemble_outline
from roadvggt.export.cvat.gaps import connected_parts
from roadvggt.export.cvat.grouping import attach_strays
from roadvggt.export.cvat.handover import ATTRIBUTES, OFF_THE_TILES, Handover, Piece
from roadvggt.export.cvat.pairing import Earlier, Group, Pair, pair_pieces, vertex_distance_m
from roadvggt.export.cvat.read import Task
from roadvggt.vectors.feature import AREAS, SPOTS, Feature, content_id

_MAX_PROBLEMS_LISTED = 10
"""So that the message fits on a screen."""
_SET_IN_CVAT = ("kind", *(name for name in ATTRIBUTES if name != "id"))
"""The fields of a feature, beside its points, that can be changed in CVAT."""


class Tracked(msgspec.Struct, frozen=True, omit_defaults=True):
    """One feature of a task, as a receipt stores it. Its points are in the world as it was at the export."""

    latest: Feature
    """As the task has it, or last had it."""
    pieces: list[Piece]
    gone: bool = False
    """It has been deleted in CVAT."""
    agreed: Feature | None = None
    """What the map has taken in: the base of the three-way merge. None for a feature that is new in the task."""
    agreed_gone: bool = False
    """The map has taken in that it was deleted."""

    @property
    def has_unmerged_change(self) -> bool:
        if self.gone != self.agreed_gone:
            return True
        return not self.gone and self.latest != self.agreed

    def settled(self) -> "Tracked":
        """With nothing left for the map to take in."""
        return msgspec.structs.replace(self, agreed=self.latest, agreed_gone=self.gone)


def features_as_exported(handover: Handover) -> dict[str, Tracked]:
    """The task before anyone touched it, by feature id."""
    pieces = handover.cut_into_pieces()
    sent = [feature for feature in handover.features if feature.id in pieces]
    return {feature.id: Tracked(feature, pieces[feature.id], agreed=feature) for feature in sent}


def track_features(before: dict[str, Tracked], task: Task, heights: Heights) -> dict[str, Tracked]:
    """The features as the task now has them. Raises one error that names the tile of each shape that cannot be used."""
    # A feature counts as gone until a group of its pieces turns up.
    after = {feature_id: msgspec.structs.replace(tracked, gone=True) for feature_id, tracked in before.items()}
    problems = []
    for group in _group_pieces(before, task):
        previous = before[group.owner] if group.owner is not None else None
        try:
            features = _features_of(group, previous, task.handover.tolerance_m, heights)
        except RoadError as error:
            problems.append(f"{_describe_place(group, task)}: {error}")
            continue
        for tracked in features:
            if tracked.agreed is None:
                tracked = _with_lasting_id(tracked, task.export_id, taken=after)
            after[tracked.latest.id] = tracked
    if problems:
        raise RoadError(_list_problems(problems))
    return after


def _group_pieces(before: dict[str, Tracked], task: Task) -> list[Group]:
    """A group for each feature that the task has."""
    earlier = [Earlier(owner, piece, tracked.gone) for owner, tracked in before.items() for piece in tracked.pieces]
    owned, strays = pair_pieces(earlier, task.pieces, task.handover.tolerance_m)
    _add_absent_pieces(owned, before, task)
    groups = attach_strays(list(owned.values()), strays, set(before), task.handover.tolerance_m)
    _own_pasted_groups(groups, missing_ids=before.keys() - owned.keys())
    return groups


def _add_absent_pieces(owned: dict[str, Group], before: dict[str, Tracked], task: Task) -> None:
    """A piece on a tile that did not come back is as it was. One off the tiles goes when the rest of it is deleted."""
    for owner, tracked in before.items():
        absent = [piece for piece in tracked.pieces if piece.tile not in task.tile_names]
        is_in_another_job = not tracked.gone and any(piece.tile != OFF_THE_TILES for piece in absent)
        if owner in owned or is_in_another_job:
            group = owned.setdefault(owner, Group(owner))
            group.pairs += [Pair(piece, piece) for piece in absent]


def _own_pasted_groups(groups: list[Group], missing_ids: set[str]) -> None:
    """A new group with the id of a feature that has no pieces left is that feature: cut, and pasted elsewhere."""
    for group in groups:
        given_id = group.pieces[0].id
        if group.owner is None and given_id in missing_ids:
            group.owner = given_id
            missing_ids = missing_ids - {given_id}


def _features_of(group: Group, previous: Tracked | None, tolerance_m: float, heights: Heights) -> list[Tracked]:
    """The feature as its pieces now have it. If they no longer hang together, the shorter parts are new features."""
    earlier = previous.latest if previous else None
    values = _changed_values(group, earlier)
    moved = [new for old, new in group.pairs if old is None or vertex_distance_m(old, new) > tolerance_m]
    if previous and not moved and len(group.pairs) == len(previous.pieces):
        return [_relabel(previous, group, values)]

    if earlier:
        values = earlier.values_of(_SET_IN_CVAT) | values
    values |= {"id": group.owner or "", "status": "accepted"}
    features = [
        Tracked(_build_feature(pieces, values, earlier, tolerance_m, heights), pieces)
        for pieces in _split_into_parts(group, moved)
    ]
    if previous:
        features[0] = msgspec.structs.replace(features[0], agreed=previous.agreed, agreed_gone=previous.agreed_gone)
    return features


def _changed_values(group: Group, earlier: Feature | None) -> dict[str, object]:
    """The fields that were set on any piece since the last time. Different texts are joined."""
    values: dict[str, object] = {}
    for name in _SET_IN_CVAT:
        entries = _new_entries(group, name)
        if len(entries) > 1 and earlier:  # a piece that was added may only repeat what the feature had
            entries = [entry for entry in entries if entry != str(getattr(earlier, name))]
        if len(entries) > 1 and name != "text":
            raise RoadError(f"Its pieces in different tiles disagree on {name}: {' or '.join(map(repr, entries))}.")
        if entries:
            text = " ".join(entry for entry in entries if entry)
            values[name] = float(text or 0) if name == "width_m" else text
    return values


def _new_entries(group: Group, name: str) -> list[str]:
    """What was entered for one field on the group's pieces since the last time, in order and without repeats."""
    entries = [_entry(new, name) for old, new in group.pairs if _entry(old, name) != _entry(new, name)]
    return list(dict.fromkeys(entries))


def _entry(piece: Piece | None, name: str) -> str:
    if piece is None:
        return ""
    return piece.kind if name == "kind" else piece.attributes.get(name, "")


def _relabel(previous: Tracked, group: Group, values: dict[str, object]) -> Tracked:
    """For a feature that has not moved. Its earlier vertices are kept, as they are not rounded to CVAT's decimals."""
    pieces = [msgspec.structs.replace(new, xy=old.xy) for old, new in group.pairs if old]
    if all(piece in previous.pieces for piece in pieces):
        pieces = previous.pieces  # in their earlier order, so that an untouched feature compares equal
    latest = previous.latest.edited(**values) if values else previous.latest
    return msgspec.structs.replace(previous, latest=latest, pieces=pieces, gone=False)


def _split_into_parts(group: Group, moved: list[Piece]) -> list[list[Piece]]:
    """A point on a border has a piece in each tile. It stays one feature, with a piece that was moved first."""
    if group.pieces[0].kind in SPOTS:
        unmoved = [piece for piece in group.pieces if piece not in moved]
        return [moved + unmoved]
    return connected_parts(group.pieces)


def _build_feature(
    pieces: list[Piece], values: dict[str, object], earlier: Feature | None, tolerance_m: float, heights: Heights
) -> Feature:
    """With these values and the outline of these pieces. A point is where its first piece is."""
    drawn = pieces[:1] if pieces[0].kind in SPOTS else pieces
    points = assemble_outline(drawn, earlier.points if earlier else (), tolerance_m, heights)
    feature = Feature.checked(values | {"points": points})
    if earlier and feature.kind in AREAS:  # CVAT has no holes, so the earlier ones stay where they still fit
        holes = tuple(hole for hole in earlier.holes if feature.shape.contains(shapely.Polygon(hole)))
        feature = feature.changed(holes=holes)
    feature.check_shape()
    return feature


def _with_lasting_id(tracked: Tracked, export_id: str, taken: dict[str, Tracked]) -> Tracked:
    """A new shape gets the same id whenever, and into whichever copy of the map, its task is imported."""
    flat_outline = tuple((x, y, 0.0) for x, y, _ in tracked.latest.points)  # heights differ between maps
    ids = (content_id(f"{export_id} {tracked.latest.kind} {attempt}", flat_outline) for attempt in count())
    free_id = next(candidate for candidate in ids if candidate not in taken)
    return msgspec.structs.replace(tracked, latest=tracked.latest.changed(id=free_id))


def _describe_place(group: Group, task: Task) -> str:
    """Where a user finds the group in CVAT."""
    in_task = [piece for piece in group.pieces if piece.tile in task.tile_names]
    piece = (in_task or group.pieces)[0]
    u, v = task.handover.to_pixels(np.array(piece.xy[0]), piece.tile)
    return f"{task.tile_names.get(piece.tile, piece.tile)}, the {piece.kind} at pixel {u:.0f}, {v:.0f}"


def _list_problems(problems: list[str]) -> str:
    lines = ["Nothing was imported. Mend these shapes in CVAT, and export the task again:"]
    lines += problems[:_MAX_PROBLEMS_LISTED]
    if len(problems) > _MAX_PROBLEMS_LISTED:
        lines.append(f"And {len(problems) - _MAX_PROBLEMS_LISTED} more.")
    return "\n  ".join(lines)
