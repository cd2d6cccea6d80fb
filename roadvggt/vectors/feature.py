"""One thing on the map."""

import uuid
from typing import Any, Literal, get_args

import msgspec
import numpy as np
import shapely

from roadvggt.classes import NAMES
from roadvggt.errors import RoadError

Kind = Literal["line", "kerb", "paint", "crosswalk", "correction", "note", "flag"]
Status = Literal["proposed", "accepted", "rejected", "deleted"]
Pattern = Literal["", "solid", "dashed"]
Color = Literal["", "white", "yellow"]
Points = tuple[tuple[float, float, float], ...]
KINDS: tuple[Kind, ...] = get_args(Kind)
LINES, AREAS, SPOTS = KINDS[:2], KINDS[2:5], KINDS[5:]


def as_points(array: np.ndarray) -> Points:
    return tuple((x, y, z) for x, y, z in np.round(np.asarray(array, float), 4).tolist())


def new_id() -> str:
    return uuid.uuid4().hex[:12]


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
        fewest = 2 if self.kind in LINES else 3 if self.kind in AREAS else 1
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

    @property
    def shape(self) -> shapely.Geometry:
        if self.kind in AREAS:
            return shapely.Polygon(self.points, self.holes)
        return shapely.LineString(self.points) if self.kind in LINES else shapely.Point(self.points[0])

    @property
    def properties(self) -> dict[str, str | float]:
        return {name: getattr(self, name) for name in PROPERTIES}


PROPERTIES = [name for name in Feature.__struct_fields__ if name not in ("points", "holes")]
