"""Following each feature through a CVAT task, from the export to each import."""

from itertools import count

import msgspec
import numpy as np
import shapely

from roadvggt.core.errors import RoadError
from roadvggt.export.cvat.assembly import ROUNDING_PX, Heights, assembled, connected_groups
from roadvggt.export.cvat.handover import ATTRIBUTES, OFF_THE_TILES, Handover, Piece
from roadvggt.export.cvat.pairing import Earlier, Group, Pair, attach, distance_m, pair
from roadvggt.export.cvat.read import Task
from roadvggt.vectors.feature import AREAS, SPOTS, Feature, content_id

_MOST_PROBLEMS = 10
_SET_IN_CVAT = ("kind", *(name for name in ATTRIBUTES if name != "id"))


class Tracked(msgspec.Struct, frozen=True, omit_defaults=True):
    """One feature of a task. Its points are in the world as it was at the export."""

    latest: Feature
    """As the task has it, or last had it."""
    pieces: list[Piece]
    gone: bool = False
    agreed: Feature | None = None
    """What the map has taken in: the base of the three-way merge. None for a feature that is new in the task."""
    agreed_gone: bool = False


def as_exported(handover: Handover) -> dict[str, Tracked]:
    pieces = handover.pieces()
    return {f.id: Tracked(f, pieces[f.id], agreed=f) for f in handover.features if f.id in pieces}


def track(before: dict[str, Tracked], task: Task, heights: Heights) -> dict[str, Tracked]:
    """The features as the task now has them. Raises one error that names the tile of each shape that cannot be used."""
    after = {identity: msgspec.structs.replace(tracked, gone=True) for identity, tracked in before.items()}
    problems = []
    for group in _groups(before, task):
        try:
            for tracked in _updated(group, before.get(group.owner or ""), task.handover.resolution, heights):
                tracked = _with_lasting_id(tracked, task.export_id, after) if tracked.agreed is None else tracked
                after[tracked.latest.id] = tracked
        except RoadError as error:
            piece = next((piece for piece in group.pieces if piece.tile in task.tile_names), group.pieces[0])
            problems.append(f"{_place(piece, task)}: {error}")
    if problems:
        more = [f"And {len(problems) - _MOST_PROBLEMS} more."] if len(problems) > _MOST_PROBLEMS else []
        heading = "Nothing was imported. Mend these shapes in CVAT, and export the task again:"
        raise RoadError("\n  ".join([heading, *problems[:_MOST_PROBLEMS], *more]))
    return after


def _groups(before: dict[str, Tracked], task: Task) -> list[Group]:
    tolerance_m = ROUNDING_PX * task.handover.resolution
    earlier = [Earlier(identity, piece, own.gone) for identity, own in before.items() for piece in own.pieces]
    owned, strays = pair(earlier, task.pieces, tolerance_m)
    for identity, tracked in before.items():
        absent = [piece for piece in tracked.pieces if piece.tile not in task.tile_names]  # so they are as they were
        is_in_another_job = not tracked.gone and any(piece.tile != OFF_THE_TILES for piece in absent)
        if identity in owned or is_in_another_job:
            owned.setdefault(identity, Group(identity)).pairs += [Pair(piece, piece) for piece in absent]
    groups = attach(list(owned.values()), strays, set(before), tolerance_m)
    for group in groups:
        given_id = group.pieces[0].id
        if group.owner is None and given_id in before and given_id not in owned:  # it was cut, and pasted elsewhere
            group.owner = given_id
            owned[given_id] = group
    return groups


def _with_lasting_id(tracked: Tracked, export_id: str, taken: dict[str, Tracked]) -> Tracked:
    """A new shape gets the same id whenever, and into whichever copy of the map, its task is imported."""
    outline = tuple((x, y, 0.0) for x, y, _ in tracked.latest.points)
    ids = (content_id(f"{export_id} {tracked.latest.kind} {attempt}", outline) for attempt in count())
    identity = next(identity for identity in ids if identity not in taken)
    return msgspec.structs.replace(tracked, latest=tracked.latest.changed(id=identity))


def _place(piece: Piece, task: Task) -> str:
    u, v = task.handover.to_pixels(np.array(piece.xy[0]), piece.tile)
    return f"{task.tile_names.get(piece.tile, piece.tile)}, the {piece.kind} at pixel {u:.0f}, {v:.0f}"


def _value(piece: Piece | None, name: str) -> str:
    if piece is None:
        return ""
    return piece.kind if name == "kind" else piece.attributes.get(name, "")


def _new_values(group: Group, latest: Feature | None) -> dict[str, object]:
    """The fields that were set on any piece since the last time."""
    values: dict[str, object] = {}
    for name in _SET_IN_CVAT:
        texts = list(
            dict.fromkeys(_value(new, name) for old, new in group.pairs if _value(old, name) != _value(new, name))
        )
        if len(texts) > 1 and latest:  # a piece that was added may only repeat what the feature had
            texts = [text for text in texts if text != str(getattr(latest, name))]
        if len(texts) > 1 and name != "text":
            raise RoadError(f"Its pieces in different tiles disagree on {name}: {' or '.join(map(repr, texts))}.")
        if texts:
            text = " ".join(filter(None, texts))
            values[name] = float(text or 0) if name == "width_m" else text
    return values


def _updated(group: Group, tracked: Tracked | None, resolution: float, heights: Heights) -> list[Tracked]:
    """The feature as its pieces now have it. If they no longer hang together, the shorter parts are new features."""
    values = _new_values(group, tracked.latest if tracked else None)
    moved = [new for old, new in group.pairs if old is None or distance_m(old, new) > ROUNDING_PX * resolution]
    if tracked and not moved and len(group.pairs) == len(tracked.pieces):
        return [_relabelled(tracked, group, values)]

    earlier = tracked.latest if tracked else None
    if earlier:
        values = earlier.values_of(_SET_IN_CVAT) | values
    if group.pieces[0].kind in SPOTS:  # one on a border is in both tiles, and goes where either was moved
        parts = [[*moved, *(piece for piece in group.pieces if piece not in moved)]]
    else:
        parts = connected_groups(group.pieces)
    results = []
    for pieces in parts:
        drawn = pieces[:1] if pieces[0].kind in SPOTS else pieces
        points = assembled(drawn, earlier.points if earlier else (), resolution, heights)
        feature = Feature.checked(values | {"id": group.owner or "", "points": points, "status": "accepted"})
        if earlier and feature.kind in AREAS:  # CVAT has no holes
            holes = tuple(hole for hole in earlier.holes if feature.shape.contains(shapely.Polygon(hole)))
            feature = feature.changed(holes=holes)
        feature.check_shape()
        results.append(Tracked(feature, pieces))
    if tracked:
        results[0] = msgspec.structs.replace(results[0], agreed=tracked.agreed, agreed_gone=tracked.agreed_gone)
    return results


def _relabelled(tracked: Tracked, group: Group, values: dict[str, object]) -> Tracked:
    """The earlier vertices are kept, as they are not rounded to CVAT's decimals."""
    pieces = [msgspec.structs.replace(new, xy=old.xy) for old, new in group.pairs if old]
    if all(piece in tracked.pieces for piece in pieces):
        pieces = tracked.pieces
    latest = tracked.latest.edited(**values) if values else tracked.latest
    return msgspec.structs.replace(tracked, latest=latest, pieces=pieces, gone=False)
