"""Following each feature through a CVAT task, from the export to each import.

CVAT's files give shapes no lasting identity, and our `id` attribute is only a hint: a copied shape keeps it, and a new
one may have none. So the shapes that come back are paired with those seen last time, by that hint and by their place.
"""

from collections import defaultdict
from dataclasses import dataclass, field

import msgspec
import numpy as np
import shapely

from roadvggt.errors import RoadError
from roadvggt.export.cvat.assembly import ROUNDING_PX, Heights, assembled, connected_groups, gap_m
from roadvggt.export.cvat.handover import ATTRIBUTES, Handover, Piece, cvat_type
from roadvggt.export.cvat.read import Task
from roadvggt.vectors.feature import AREAS, SPOTS, Feature, new_id

_UNNAMED_MOVE_M = 3.0  # a shape with no id that is further than this from any earlier one is a new shape
_MOST_PROBLEMS = 10


class Tracked(msgspec.Struct, frozen=True, omit_defaults=True):
    """One feature of a task. Its points are in the world as it was at the export."""

    latest: Feature
    """As the task has it, or last had it."""
    pieces: list[Piece]
    gone: bool = False
    agreed: Feature | None = None
    """What the map has taken in: the base of the three-way merge. None for a feature that is new in the task."""
    agreed_gone: bool = False


@dataclass
class _Found:
    """A feature's pieces now, each beside the one that it was, if any."""

    pairs: list[tuple[Piece | None, Piece]] = field(default_factory=list)

    @property
    def pieces(self) -> list[Piece]:
        return [piece for _, piece in self.pairs]


def as_exported(handover: Handover) -> dict[str, Tracked]:
    pieces = handover.pieces()
    return {f.id: Tracked(f, pieces[f.id], agreed=f) for f in handover.features if f.id in pieces}


def track(before: dict[str, Tracked], task: Task, heights: Heights) -> dict[str, Tracked]:
    """The features as the task now has them. Raises one error that names the tile of each shape that cannot be used."""
    tolerance_m = ROUNDING_PX * task.handover.resolution
    found, strays = _pair(before, task, tolerance_m)
    for identity, tracked in before.items():
        if identity in found or not tracked.gone:  # tiles that did not come back are as they were
            found[identity].pairs += [(piece, piece) for piece in tracked.pieces if piece.tile not in task.tile_names]
    _attach(strays, found, before)

    after, problems = dict(before), []
    for identity, own in found.items():
        if not own.pairs:
            after[identity] = msgspec.structs.replace(before[identity], gone=True)
            continue
        try:
            after |= _updated(identity, before.get(identity), own, task.handover.resolution, heights)
        except RoadError as error:
            piece = next((new for old, new in own.pairs if new is not old and new.tile in task.tile_names), None)
            problems.append(f"{_place(piece or own.pieces[0], task)}: {error}")
    if problems:
        more = [f"And {len(problems) - _MOST_PROBLEMS} more."] if len(problems) > _MOST_PROBLEMS else []
        heading = "Nothing was imported. Mend these shapes in CVAT, and export the task again:"
        raise RoadError("\n  ".join([heading, *problems[:_MOST_PROBLEMS], *more]))
    return after


def _place(piece: Piece, task: Task) -> str:
    u, v = task.handover.to_pixels(np.array(piece.xy[0]), piece.tile)
    return f"{task.tile_names.get(piece.tile, piece.tile)}, the {piece.kind} at pixel {u:.0f}, {v:.0f}"


def _distance_m(one: Piece, other: Piece) -> float:
    """The furthest that a vertex of either is from the other's vertices."""
    return shapely.hausdorff_distance(shapely.multipoints(one.xy), shapely.multipoints(other.xy))


def _pair(before: dict[str, Tracked], task: Task, tolerance_m: float) -> tuple[dict[str, _Found], list[Piece]]:
    """Pair each piece with at most one earlier piece of its tile, best pairs first. Returns the others too."""
    earlier = [(identity, piece) for identity, tracked in before.items() for piece in tracked.pieces]
    tree = shapely.STRtree([shapely.multipoints(piece.xy) for _, piece in earlier])
    with_id = defaultdict(list)
    for number, (_, piece) in enumerate(earlier):
        if piece.id:
            with_id[piece.id, piece.tile].append(number)

    candidates = []
    for new_number, new in enumerate(task.pieces):
        near = tree.query(shapely.multipoints(new.xy), "dwithin", _UNNAMED_MOVE_M).tolist()
        for old_number in {*near, *with_id[new.id, new.tile]}:
            owner, old = earlier[old_number]
            if (old.tile, cvat_type(old.kind)) != (new.tile, cvat_type(new.kind)):
                continue
            distance_m = _distance_m(old, new)
            has_moved = distance_m > tolerance_m
            if not has_moved or (old.id == new.id and (new.id or _may_be_reshaped(old, new, distance_m))):
                relabelled = (old.kind, old.attributes) != (new.kind, old.attributes | new.attributes)
                rank = (has_moved, old.id != new.id, before[owner].gone, has_moved * distance_m, relabelled)
                candidates.append((rank, old_number, new_number))

    found = defaultdict[str, _Found](_Found)
    old_taken, new_taken = set(), set()
    for _, old_number, new_number in sorted(candidates):
        if old_number not in old_taken and new_number not in new_taken:
            old_taken.add(old_number)
            new_taken.add(new_number)
            (owner, old), new = earlier[old_number], task.pieces[new_number]
            # An attribute that the file leaves out has not changed.
            found[owner].pairs.append((old, msgspec.structs.replace(new, attributes=old.attributes | new.attributes)))
    return found, [piece for number, piece in enumerate(task.pieces) if number not in new_taken]


def _may_be_reshaped(old: Piece, new: Piece, distance_m: float) -> bool:
    return distance_m < _UNNAMED_MOVE_M or bool(set(old.xy) & set(new.xy))


def _attach(strays: list[Piece], found: dict[str, _Found], before: dict[str, Tracked]) -> None:
    """A piece that carries a feature with its id on into another tile joins it. Any other is a new feature."""
    owners_with_id, strays_with_id = defaultdict(set), defaultdict(list)
    for identity, own in found.items():
        for piece in own.pieces:
            owners_with_id[piece.id].add(identity)
    for piece in strays:
        strays_with_id[piece.id or new_id()].append(piece)

    for given_id, waiting in strays_with_id.items():
        owners = owners_with_id[given_id]
        while waiting:
            gaps = [
                (min(gap_m(piece, other) for other in found[owner].pieces), number, owner)
                for number, piece in enumerate(waiting)
                for owner in owners
                if all(other.tile != piece.tile for other in found[owner].pieces)  # or it is a copy
            ]
            gap, number, owner = min(gaps, default=(np.inf, 0, ""))
            if gap == np.inf:
                number = 0
                moved_here = given_id in before and not found[given_id].pairs
                owner = given_id if moved_here else new_id()
            found[owner].pairs.append((None, waiting.pop(number)))
            owners.add(owner)


def _new_values(own: _Found, latest: Feature | None) -> dict[str, object]:
    """The fields that were set on any piece since the last time."""
    values: dict[str, object] = {}
    for name in ("kind", *ATTRIBUTES[1:]):

        def value(piece: Piece, name: str = name) -> str:
            return piece.kind if name == "kind" else piece.attributes.get(name, "")

        changed = [value(new) for old, new in own.pairs if (value(old) != value(new) if old else value(new))]
        distinct = list(dict.fromkeys(changed))
        if len(distinct) > 1 and latest:  # a piece that was added may only repeat what the feature had
            distinct = [text for text in distinct if text != str(getattr(latest, name))]
        if len(distinct) > 1 and name != "text":
            raise RoadError(f"Its pieces in different tiles disagree on {name}: {' or '.join(map(repr, distinct))}.")
        if distinct:
            text = " ".join(filter(None, distinct))
            values[name] = float(text or 0) if name == "width_m" else text
    return values


def _updated(
    identity: str, tracked: Tracked | None, own: _Found, resolution: float, heights: Heights
) -> dict[str, Tracked]:
    """The feature as its pieces now have it. If they no longer hang together, the shorter parts are new features."""
    values = _new_values(own, tracked.latest if tracked else None)
    moved = [new for old, new in own.pairs if old is None or _distance_m(old, new) > ROUNDING_PX * resolution]
    if tracked and not moved and len(own.pairs) == len(tracked.pieces):
        latest = tracked.latest.edited(**values) if values else tracked.latest
        # The earlier vertices are kept, as they are not rounded to CVAT's decimals.
        pieces = [msgspec.structs.replace(new, xy=old.xy) for old, new in own.pairs if old]
        is_unchanged = all(piece in tracked.pieces for piece in pieces)
        pieces = tracked.pieces if is_unchanged else pieces
        return {identity: msgspec.structs.replace(tracked, latest=latest, pieces=pieces, gone=False)}

    first = own.pieces[0]
    # A note on a border is in both tiles, and is where the one that was moved is.
    groups = [(moved or [first])[:1]] if first.kind in SPOTS else connected_groups(own.pieces)
    if tracked:
        earlier = tracked.latest
        values = {name: getattr(earlier, name) for name in ("kind", *ATTRIBUTES[1:])} | values
    results = {}
    for number, group in enumerate(groups):
        points = assembled(group, earlier.points if tracked else (), resolution, heights)
        outline = shapely.Polygon(points) if first.kind in AREAS else None
        holes = tuple(h for h in earlier.holes if outline.contains(shapely.Polygon(h))) if tracked and outline else ()
        is_same_feature = number == 0
        fields = values | {"id": identity if is_same_feature else new_id(), "points": points, "holes": holes}
        latest = Feature.checked(fields | {"status": "accepted"})
        latest.check_shape()
        pieces = own.pieces if len(groups) == 1 else group
        if tracked and is_same_feature:
            results[latest.id] = msgspec.structs.replace(tracked, latest=latest, pieces=pieces, gone=False)
        else:
            results[latest.id] = Tracked(latest, pieces)
    return results
