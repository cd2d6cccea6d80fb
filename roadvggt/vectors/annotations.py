"""What users have done to a map's vectors. It is kept in the map's folder, and written at each change."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import shapely

from roadvggt.errors import RoadError
from roadvggt.geometry import transform
from roadvggt.logs.files import read_json
from roadvggt.predict.prediction import Survey
from roadvggt.vectors.anchors import Anchored, Anchors
from roadvggt.vectors.feature import AREAS, LINES, Feature, Kind, as_points, new_id
from roadvggt.writing import ANNOTATIONS, folder_lock, write_whole

FORMAT_VERSION = 1
_CLAIM_M = 0.2


class _Entry(msgspec.Struct, frozen=True):
    now: Anchored
    was: Anchored | None = None
    """The proposal that this began as. Later proposals in its place stay hidden."""


class _File(msgspec.Struct):
    format_version: int
    entries: list[_Entry] = []


_Change = dict[str, _Entry | None]


def _read(folder: Path) -> dict[str, _Entry]:
    path = folder / ANNOTATIONS
    if not path.exists():
        return {}
    if (version := read_json(path, dict[str, object]).get("format_version")) != FORMAT_VERSION:
        raise RoadError(
            f"{path}: has format version {version}, and this release reads {FORMAT_VERSION}. Upgrade RoadVGGT."
        )
    return {entry.now.feature.id: entry for entry in read_json(path, _File).entries}


def _unclaimed(proposal: Feature, claims: shapely.Geometry) -> list[Feature]:
    if not claims.intersects(shape := proposal.shape):
        return [proposal]
    if proposal.kind in AREAS:
        return [proposal] if shapely.make_valid(shape).intersection(claims).area < 0.5 * shape.area else []
    rest = [part for part in shapely.get_parts(shape.difference(claims)) if part.length > 1.5]
    if shape.length - sum(part.length for part in rest) < min(4 * _CLAIM_M, 0.5 * shape.length):  # it only crosses
        return [proposal]
    return [proposal.changed(id=f"{proposal.id}-{i}", points=as_points(part.coords)) for i, part in enumerate(rest)]


class Annotations:
    """Only what a user has touched is stored. Everything else is proposed afresh from the map."""

    def __init__(self, folder: Path, survey: Survey, proposals: list[Feature]) -> None:
        self.folder = folder
        self._entries = _read(folder)
        self._undo: list[_Change] = []
        self._redo: list[_Change] = []
        self.follow(survey, proposals)

    def follow(self, survey: Survey, proposals: list[Feature]) -> None:
        """Carry on over a new fusion, extraction or reconstruction of the same drive."""
        self._anchors, self._proposals = Anchors(survey), proposals
        self._refresh()

    def _refresh(self) -> None:
        own = [self._anchors.place(entry.now) for entry in self._entries.values()]
        former = [self._anchors.place(entry.was) for entry in self._entries.values() if entry.was]
        claiming = [*former, *(feature for feature in own if feature.status != "deleted")]
        claims = {
            kind: shapely.union_all(
                [f.shape.buffer(_CLAIM_M if kind in LINES else 0.05) for f in claiming if f.kind == kind]
            )
            for kind in {proposal.kind for proposal in self._proposals}
        }
        shapely.prepare(list(claims.values()))
        fresh = [part for proposal in self._proposals for part in _unclaimed(proposal, claims[proposal.kind])]
        fresh = [f.changed(id=f"{f.id}+{len(own)}") if f.id in self._entries else f for f in fresh]
        self.features = {f.id: f for f in (*fresh, *own) if f.status != "deleted"}

    def __getitem__(self, identity: str) -> Feature:
        if identity not in self.features:
            raise RoadError(f"No feature has the id {identity!r}.")
        return self.features[identity]

    def kept(self) -> list[Feature]:
        """What exports hold: all but the rejected."""
        return [feature for feature in self.features.values() if feature.status != "rejected"]

    def _write(self, folder: Path, change: Callable[[dict[str, _Entry]], _Change]) -> _Change:
        """Apply a change to the file as it now is, as another process may be editing too. Returns what undoes it."""
        try:
            with folder_lock(folder):
                before = _read(folder)
                changed = change(before)
                entries = {identity: entry for identity, entry in (before | changed).items() if entry}
                write_whole(folder / ANNOTATIONS, msgspec.json.encode(_File(FORMAT_VERSION, list(entries.values()))))
        except OSError as error:
            raise RoadError(f"{folder / ANNOTATIONS}: the change was not saved ({error.strerror}).") from error
        self.folder, self._entries = folder, entries
        self._refresh()
        return {identity: before.get(identity) for identity in changed}

    def put(self, features: Iterable[Feature], began_as: Iterable[Feature] = ()) -> None:
        """Store these, as one step of undo. `began_as` names proposals that may no longer be on the map."""
        proposals = self.features | {feature.id: feature for feature in began_as}

        def entry(feature: Feature, old: _Entry | None) -> _Entry:
            was = old.was if old else self._anchors.tie(proposals[feature.id]) if feature.id in proposals else None
            return _Entry(self._anchors.tie(feature), was)

        self._undo.append(self._write(self.folder, lambda stored: {f.id: entry(f, stored.get(f.id)) for f in features}))
        self._redo.clear()

    def move_to(self, folder: Path) -> None:
        """Copy everything into another map folder, beside what it holds, and carry on there."""
        own = dict[str, _Entry | None](_read(self.folder))
        if own or (folder / ANNOTATIONS).exists():
            self._write(folder, lambda _: own)
        self.folder = folder

    def absorb(self, others: "list[tuple[Annotations, np.ndarray]]") -> None:
        """Take in other maps' annotations, each moved by the motion that took its map into this one's world."""

        def moved(stored: Anchored, other: "Annotations", motion: np.ndarray) -> Anchored:
            feature = other._anchors.place(stored)
            outline, *holes = (
                as_points(transform(motion, np.array(ring))) for ring in (feature.points, *feature.holes)
            )
            return self._anchors.tie(feature.changed(points=outline, holes=tuple(holes)))

        entries: _Change = {}
        for other, motion in others:
            for identity, entry in other._entries.items():
                now = moved(entry.now, other, motion)
                if identity in entries:  # a copy of one map, edited apart
                    now = msgspec.structs.replace(now, feature=now.feature.changed(id=new_id()))
                entries[now.feature.id] = _Entry(now, entry.was and moved(entry.was, other, motion))
        if entries:
            self._write(self.folder, lambda _: entries)

    def _replay(self, source: list[_Change], target: list[_Change]) -> bool:
        if not source:
            return False
        target.append(self._write(self.folder, lambda _: source[-1]))
        source.pop()
        return True

    def undo(self) -> bool:
        return self._replay(self._undo, self._redo)

    def redo(self) -> bool:
        return self._replay(self._redo, self._undo)

    def add(self, kind: Kind, points: np.ndarray, **fields: Any) -> Feature:
        feature = Feature(new_id(), kind, as_points(points), "accepted", **fields)
        self.put([feature])
        return feature

    def set(self, identity: str, **fields: object) -> None:
        """Change attributes, points or status. A proposal that is changed counts as accepted."""
        feature = self[identity]
        self.put(
            [feature.changed(**({"status": "accepted" if feature.status == "proposed" else feature.status} | fields))]
        )

    def delete(self, identity: str) -> None:
        self.set(identity, status="deleted")

    def move_vertex(self, identity: str, vertex: int, point: np.ndarray) -> None:
        points = np.array(self[identity].points)
        points[vertex] = point
        self.set(identity, points=as_points(points))

    def _line(self, identity: str) -> Feature:
        if self[identity].kind not in LINES:
            raise RoadError("Only lines and kerbs can be split or joined.")
        return self[identity].changed(status="accepted")

    def split(self, identity: str, point: np.ndarray) -> None:
        from shapely.ops import substring

        line = self._line(identity)
        cut, length = line.shape.project(shapely.Point(point)), line.shape.length
        if not 0.05 < cut < length - 0.05:
            raise RoadError("A line cannot be split at its end.")
        first, second = (as_points(substring(line.shape, *ends).coords) for ends in ((0, cut), (cut, length)))
        self.put([line.changed(points=first), line.changed(id=new_id(), points=second)])

    def join(self, identity: str, other: str) -> None:
        """Join at the nearest ends. The result has the first line's attributes, and both texts."""
        a, b = self._line(identity), self._line(other)
        if a.kind != b.kind or identity == other:
            raise RoadError("Joining takes two different lines of one kind.")
        ways = [(p, q) for p in (a.points, a.points[::-1]) for q in (b.points, b.points[::-1])]
        p, q = min(ways, key=lambda way: np.linalg.norm(np.subtract(way[0][-1], way[1][0])))
        text = " ".join(filter(None, dict.fromkeys((a.text, b.text))))
        self.put([a.changed(points=p + q[p[-1] == q[0] :], text=text), b.changed(status="deleted")])

    def nearest(self, point: np.ndarray, reach_m: float) -> Feature | None:
        """Lines and spots come before the areas that they lie in."""
        spot = shapely.Point(point)
        found = [(f.shape.distance(spot) + 0.3 * reach_m * (f.kind in AREAS), f.id) for f in self.features.values()]
        return self.features[min(found)[1]] if found and min(found)[0] < reach_m else None
