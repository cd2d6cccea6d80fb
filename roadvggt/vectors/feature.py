"""One thing on the map."""

import hashlib
import uuid
from collections.abc import Iterable
from typing import Any, Literal, get_args

import msgspec
import numpy as np
import shapely
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from roadvggt.core.classes import NAMES
from roadvggt.core.errors import RoadError

Kind = Literal["line", "kerb", "paint", "crosswalk", "correction", "note", "flag"]
Status = Literal["proposed", "accepted", "rejected", "deleted"]
Pattern = Literal["", "solid", "dashed"]
Color = Literal["", "white", "yellow"]
Points = tuple[tuple[float, float, float], ...]
KINDS: tuple[Kind, ...] = get_args(Kind)
LINES, AREAS, SPOTS = KINDS[:2], KINDS[2:5], KINDS[5:]
_SHORTEST_LINE_M = 0.01
_DECIMALS = 4


def as_points(array: ArrayLike) -> Points:
    return tuple((x, y, z) for x, y, z in np.round(np.asarray(array, float), _DECIMALS).tolist())


def fewest_points(kind: Kind) -> int:
    return 2 if kind in LINES else 3 if kind in AREAS else 1


def new_id() -> str:
    return uuid.uuid4().hex[:12]


def content_id(kind: str, points: Points) -> str:
    """The id of a proposal. Stored annotations refer to these, so the same shape gives the same id in every release."""
    return hashlib.sha256(repr((kind, points)).encode()).hexdigest()[:12]


def single_parts(geometry: shapely.Geometry) -> list[shapely.Geometry]:
    """Each point, line and polygon in a geometry."""
    return shapely.get_parts(shapely.get_parts(geometry)).tolist()  # a collection may hold a multipolygon


class Feature(msgspec.Struct, frozen=True, omit_defaults=True):
    id: str
    kind: Kind
    points: Points
    """In the world. An area's outline is not closed."""
    status: Status = "proposed"
    pattern: Pattern = ""
    color: Color = ""
    width_m: float = 0.0
    label: str = ""
    """The class that a correction gives the ground inside it."""
    text: str = ""
    holes: tuple[Points, ...] = ()

    def __post_init__(self) -> None:
        fewest = fewest_points(self.kind)
        if len(self.points) < fewest or not np.isfinite(self.points).all():
            raise RoadError(f"A {self.kind} needs at least {fewest} point{'s' * (fewest > 1)} on the map.")
        if self.kind == "correction" and self.label not in NAMES:
            raise RoadError(f"A correction's class is one of {', '.join(NAMES)}; got {self.label!r}.")
        if self.kind not in KINDS or self.status not in get_args(Status) or not 0 <= self.width_m < 100:
            raise RoadError(f"No feature is of kind {self.kind!r}, {self.status!r} and {self.width_m} m wide.")
        if self.pattern not in get_args(Pattern) or self.color not in get_args(Color):
            raise RoadError(f"Lines are solid or dashed, and white or yellow; got {self.pattern!r} and {self.color!r}.")

    def changed(self, **fields: Any) -> "Feature":
        return Feature(**(msgspec.structs.asdict(self) | fields))

    def values_of(self, fields: Iterable[str]) -> dict[str, Any]:
        """The named fields, as `changed` and `edited` take them."""
        return {name: getattr(self, name) for name in fields}

    @classmethod
    def checked(cls, values: dict[str, Any]) -> "Feature":
        """From a user's values, whose types are checked so that the file that they go into can be read again."""
        if unknown := values.keys() - cls.__struct_fields__:
            raise RoadError(f"A feature's fields are {', '.join(FIELDS)}; got {unknown.pop()!r}.")
        try:
            return msgspec.convert(msgspec.to_builtins(values, enc_hook=lambda array: array.tolist()), cls)
        except (msgspec.ValidationError, AttributeError) as error:
            raise RoadError(f"A {values['kind']} cannot have these values: {error}.") from error

    def edited(self, **fields: Any) -> "Feature":
        """With a user's values. A proposal that is edited counts as accepted."""
        if "id" in fields:
            raise RoadError("A feature's id cannot be changed.")
        status = "accepted" if self.status == "proposed" else self.status
        return Feature.checked(msgspec.structs.asdict(self) | {"status": status} | fields)

    def check_shape(self, unless_like: "Feature | None" = None) -> None:
        """Refuse a line of no length, or an area that crosses itself. One that was so before an edit may stay so."""
        if self.has_valid_shape or (unless_like and not unless_like.has_valid_shape):
            return
        if self.kind in LINES:
            raise RoadError(f"A {self.kind} needs two points at different places.")
        raise RoadError(f"The outline of this {self.kind} would cross itself, or enclose nothing.")

    @property
    def has_valid_shape(self) -> bool:
        return self.shape.length >= _SHORTEST_LINE_M if self.kind in LINES else self.shape.is_valid

    def valid_parts(self) -> list["Feature"]:
        """As GIS programs need it: an outline that crosses itself gives its loops, and a line of no length nothing."""
        if self.has_valid_shape:
            return [self]
        parts = self.reshaped(shapely.make_valid(self.shape)) if self.kind in AREAS else []
        return [part.changed(id=f"{self.id}-{number}") if number else part for number, part in enumerate(parts)]

    def reshaped(self, geometry: shapely.Geometry) -> list["Feature"]:
        """A copy of this area for each polygon in a geometry, largest first, at the heights of its nearest vertices."""
        vertices = np.concatenate([self.points, *self.holes])
        tree = KDTree(vertices[:, :2])

        def raised(ring: shapely.LinearRing) -> Points:
            xy = shapely.get_coordinates(ring)[:-1]
            return as_points(np.c_[xy, vertices[tree.query(xy)[1], 2]])

        areas = shapely.MultiPolygon([part for part in single_parts(geometry) if part.area])
        parts = shapely.get_parts(shapely.set_precision(areas, 10**-_DECIMALS))  # so that rounding leaves them valid
        polygons = sorted((part for part in parts if part.area), key=lambda part: -part.area)
        return [self.changed(points=raised(p.exterior), holes=tuple(map(raised, p.interiors))) for p in polygons]

    @property
    def title(self) -> str:
        return f"{self.kind} {self.id}"

    @property
    def shape(self) -> shapely.Geometry:
        if self.kind in AREAS:
            return shapely.Polygon(self.points, self.holes)
        return shapely.LineString(self.points) if self.kind in LINES else shapely.Point(self.points[0])

    @property
    def properties(self) -> dict[str, str | float]:
        return self.values_of(PROPERTIES)


FIELDS = tuple(name for name in Feature.__struct_fields__ if name != "id")
"""What an edit can set."""
PROPERTIES = [name for name in Feature.__struct_fields__ if name not in ("points", "holes")]
