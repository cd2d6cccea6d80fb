"""A feature: one line, area or spot on the map, with its attributes and its review status."""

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
"""[N,3] metres, as tuples so that features can be compared and hashed."""

KINDS: tuple[Kind, ...] = get_args(Kind)
LINES: tuple[Kind, ...] = ("line", "kerb")
AREAS: tuple[Kind, ...] = ("paint", "crosswalk", "correction")
SPOTS: tuple[Kind, ...] = ("note", "flag")

MIN_PROPOSED_LINE_M = 1.5
"""A shorter line, or piece of one, is not worth a review and is not proposed."""
MIN_PAINT_AREA_M2 = 0.06
"""A smaller patch of paint is taken for a fleck, and is not proposed."""

_MIN_LINE_M = 0.01
"""The points of a shorter line count as being at one place."""
_MAX_WIDTH_M = 100
"""No marking is so wide, so such a value is a mistake."""
_DECIMALS = 4
"""Points are kept to a tenth of a millimetre."""
_PRECISION_M = 10**-_DECIMALS
_ID_DIGITS = 12
"""Hexadecimal digits: short enough to read out, and too many for two features of a map to share by chance."""


def as_points(array: ArrayLike) -> Points:
    """[N,3] metres, rounded as features keep them."""
    rounded = np.round(np.asarray(array, float), _DECIMALS)
    return tuple((x, y, z) for x, y, z in rounded.tolist())


def fewest_points(kind: Kind) -> int:
    if kind in AREAS:
        return 3
    return 2 if kind in LINES else 1


def new_id() -> str:
    """A random id."""
    return uuid.uuid4().hex[:_ID_DIGITS]


def content_id(kind: str, points: Points) -> str:
    """The id of a proposal. Stored annotations refer to these, so the same shape gives the same id in every release."""
    return hashlib.sha256(repr((kind, points)).encode()).hexdigest()[:_ID_DIGITS]


def single_parts(geometry: shapely.Geometry) -> list[shapely.Geometry]:
    """Each point, line and polygon in a geometry."""
    return shapely.get_parts(shapely.get_parts(geometry)).tolist()  # a collection may hold a multipolygon


def open_ring(ring: shapely.LinearRing) -> np.ndarray:
    """[N,2] vertices of a ring, without the repeat of the first that closes it."""
    return shapely.get_coordinates(ring)[:-1]


class Feature(msgspec.Struct, frozen=True, omit_defaults=True):
    """One line, area or spot on the map. docs/annotating.md describes the kinds."""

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
            noun = "point" if fewest == 1 else "points"
            raise RoadError(f"A {self.kind} needs at least {fewest} {noun} on the map.")
        if self.kind == "correction" and self.label not in NAMES:
            raise RoadError(f"A correction's class is one of {', '.join(NAMES)}; got {self.label!r}.")
        if self.kind not in KINDS or self.status not in get_args(Status) or not 0 <= self.width_m < _MAX_WIDTH_M:
            raise RoadError(f"No feature is of kind {self.kind!r}, {self.status!r} and {self.width_m} m wide.")
        if self.pattern not in get_args(Pattern) or self.color not in get_args(Color):
            raise RoadError(f"Lines are solid or dashed, and white or yellow; got {self.pattern!r} and {self.color!r}.")

    # Attributes

    @classmethod
    def checked(cls, values: dict[str, Any]) -> "Feature":
        """From a user's values, whose types are checked so that the file that they go into can be read again."""
        unknown = values.keys() - cls.__struct_fields__
        if unknown:
            raise RoadError(f"A feature's fields are {', '.join(FIELDS)}; got {unknown.pop()!r}.")
        try:
            plain_values = msgspec.to_builtins(values, enc_hook=lambda array: array.tolist())
            return msgspec.convert(plain_values, cls)
        except (msgspec.ValidationError, AttributeError) as error:
            raise RoadError(f"A {values['kind']} cannot have these values: {error}.") from error

    def changed(self, **fields: Any) -> "Feature":
        """A copy with these values, whose types are trusted. For a user's values there is `edited`."""
        return Feature(**(msgspec.structs.asdict(self) | fields))

    def edited(self, **fields: Any) -> "Feature":
        """A copy with a user's values. A proposal that is edited counts as accepted."""
        if "id" in fields:
            raise RoadError("A feature's id cannot be changed.")
        status = "accepted" if self.status == "proposed" else self.status
        return Feature.checked(msgspec.structs.asdict(self) | {"status": status} | fields)

    def values_of(self, fields: Iterable[str]) -> dict[str, Any]:
        """The named fields, as `changed` and `edited` take them."""
        return {name: getattr(self, name) for name in fields}

    @property
    def properties(self) -> dict[str, str | float]:
        """All but its geometry, as GIS files hold it."""
        return self.values_of(PROPERTIES)

    @property
    def title(self) -> str:
        """What messages and the history call it."""
        return f"{self.kind} {self.id}"

    # Geometry

    @property
    def rings(self) -> tuple[Points, ...]:
        """Its points, and then each hole."""
        return (self.points, *self.holes)

    @property
    def outline(self) -> Points:
        """The polyline that shows it. An area's is closed."""
        return self.points + self.points[:1] if self.kind in AREAS else self.points

    def nearest_vertex(self, point: np.ndarray) -> int:
        """The index of the one of its points that is nearest a [3] world point."""
        return int(np.linalg.norm(np.subtract(self.points, point), axis=1).argmin())

    def with_rings(self, rings: Iterable[ArrayLike]) -> "Feature":
        """A copy with other `rings`, each [N,3] in the world."""
        points, *holes = map(as_points, rings)
        return self.changed(points=points, holes=tuple(holes))

    @property
    def shape(self) -> shapely.Geometry:
        if self.kind in AREAS:
            return shapely.Polygon(self.points, self.holes)
        if self.kind in LINES:
            return shapely.LineString(self.points)
        return shapely.Point(self.points[0])

    @property
    def has_valid_shape(self) -> bool:
        return self.shape.length >= _MIN_LINE_M if self.kind in LINES else self.shape.is_valid

    def check_shape(self, unless_like: "Feature | None" = None) -> None:
        """Refuse a line of no length, or an area that crosses itself. One that was so before an edit may stay so."""
        if self.has_valid_shape or (unless_like and not unless_like.has_valid_shape):
            return
        if self.kind in LINES:
            raise RoadError(f"A {self.kind} needs two points at different places.")
        raise RoadError(f"The outline of this {self.kind} would cross itself, or enclose nothing.")

    def valid_parts(self) -> list["Feature"]:
        """As GIS programs need it: an outline that crosses itself gives its loops, and a line of no length nothing."""
        if self.has_valid_shape:
            return [self]
        if self.kind not in AREAS:
            return []
        loops = self.reshaped(shapely.make_valid(self.shape))
        numbered = [loop.changed(id=f"{self.id}-{number}") for number, loop in enumerate(loops[1:], start=1)]
        return loops[:1] + numbered

    def reshaped(self, geometry: shapely.Geometry) -> list["Feature"]:
        """A copy of this area for each polygon in a geometry, largest first, at the heights of its nearest vertices."""
        vertices = np.concatenate(self.rings)
        tree = KDTree(vertices[:, :2])

        def with_heights(ring: shapely.LinearRing) -> np.ndarray:
            """[N,3]."""
            xy = open_ring(ring)
            _, nearest = tree.query(xy)
            return np.c_[xy, vertices[nearest, 2]]

        areas = shapely.MultiPolygon([part for part in single_parts(geometry) if part.area])
        snapped = shapely.set_precision(areas, _PRECISION_M)  # so that rounding their points leaves them valid
        polygons = [part for part in shapely.get_parts(snapped) if part.area]
        polygons.sort(key=lambda polygon: -polygon.area)
        return [self.with_rings(map(with_heights, [polygon.exterior, *polygon.interiors])) for polygon in polygons]


FIELDS = tuple(name for name in Feature.__struct_fields__ if name != "id")
"""What an edit can set."""
PROPERTIES = [name for name in Feature.__struct_fields__ if name not in ("points", "holes")]
"""The fields that are not geometry."""
