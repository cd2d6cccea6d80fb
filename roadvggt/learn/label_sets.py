"""Labelled pictures from data sets that disagree, as a set of allowed classes for each pixel.

A set is a bit mask over `classes.PICTURE_NAMES`.
"""

from dataclasses import dataclass
from pathlib import Path

import cv2
import msgspec
import numpy as np

from roadvggt.core import classes as c
from roadvggt.core.errors import RoadError
from roadvggt.core.pictures import files_in, read_ids, read_rgb


def bits(*ids: int) -> int:
    return sum(1 << i for i in ids)


ANY = bits(*range(len(c.PICTURE_NAMES)))
CARRIAGEWAY = bits(*c.CARRIAGEWAY)

# Names of ours, CamVid, Cityscapes, comma10k and Mapillary Vistas (after its last "--"). Any other name is `none`.
_NAMES = {
    bits(c.MARKING): "marking general lanemarkings lanemkgsdriv lanemkgsnondriv",
    bits(c.CURB): "curb kerb curb-cut",
    bits(c.ROAD): "road bike-lane crosswalk-plain service-lane pothole",
    bits(c.SIDEWALK): "sidewalk pedestrian-area",
    bits(c.TERRAIN): "terrain",
    bits(c.CROSSWALK): "crosswalk crosswalk-zebra",
    bits(c.MANHOLE): "manhole catch-basin",
    bits(c.VEGETATION): "vegetation tree vegetationmisc",
    bits(c.MOVABLE): "movable animal bicyclist car cartluggagepram child motorcyclescooter othermoving pedestrian "
    "suvpickuptruck train truck_bus mycar egovehicle person rider truck bus caravan trailer motorcycle bicycle "
    "ground-animal motorcyclist other-rider on-rails other-vehicle wheeled-slow car-mount ego-vehicle",
    bits(c.ROAD, c.MARKING): "parking",
    CARRIAGEWAY | bits(c.SIDEWALK, c.CURB, c.TERRAIN): "ground roadshoulder parkingblock",
    bits(c.NONE, c.TERRAIN): "railtrack rail-track sand",
    bits(c.NONE, c.MOVABLE): "dynamic",
    ANY & ~CARRIAGEWAY & ~bits(c.MOVABLE): "undrivable",
    ANY: "void unlabeled ignore outofroi rectificationborder",
}
_ALLOWED = {name: allowed for allowed, names in _NAMES.items() for name in names.split()}
# Where a data set has no name for the first class, its labellers gave those pixels the second.
_HIDDEN_IN = (
    (c.CROSSWALK, c.MARKING),
    (c.CROSSWALK, c.ROAD),
    (c.MARKING, c.ROAD),
    (c.MANHOLE, c.ROAD),
    (c.CURB, c.SIDEWALK),
    (c.CURB, c.TERRAIN),
    (c.TERRAIN, c.VEGETATION),
)


def allowed_by_id(names: dict[int, str]) -> np.ndarray:
    """The allowed classes for each of a data set's 256 ids. Id 255, and any id without a name, is unlabelled."""
    own = {i: _ALLOWED.get(n.split("--")[-1].lower().replace(" ", ""), bits(c.NONE)) for i, n in names.items()}
    own.pop(255, None)
    named = set(own.values())
    table = np.full(256, ANY, np.uint16)
    if bits(c.ROAD) not in named:  # a set that marks only a few classes marks all of each
        table &= ANY & ~sum(named & {bits(i) for i in c.FINE})
    for i, allowed in own.items():
        table[i] = allowed | bits(*(a for a, host in _HIDDEN_IN if allowed == bits(host) and bits(a) not in named))
    return table


def horizon_row(allowed: np.ndarray) -> float:
    """A guess from the labels: a little above where the carriageway ends."""
    rows = np.flatnonzero(((allowed & (ANY & ~CARRIAGEWAY)) == 0).mean(1) > 0.01)
    return float(rows[0]) - 0.012 * allowed.shape[1] if len(rows) else 0.5 * len(allowed)


def narrowed(allowed: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """Settle what is safe to settle: paint is bright, and a kerb lies along the road's edge."""
    allowed = allowed.copy()
    road = (allowed & (ANY & ~CARRIAGEWAY)) == 0
    grey = cv2.GaussianBlur(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (0, 0), 0.8)
    floor = cv2.morphologyEx(grey, cv2.MORPH_OPEN, np.ones((15, 31), np.uint8))
    bright = cv2.dilate((grey > 1.25 * floor + 10).astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
    allowed[road & ((allowed & bits(c.ROAD)) > 0) & ~bright] &= ANY & ~bits(c.MARKING)
    # Rows below the horizon stand for one camera height, so this is distance from the road in camera heights.
    below = np.maximum(np.arange(len(allowed)) - horizon_row(allowed), 1)[:, None]
    away = cv2.distanceTransform((~road).astype(np.uint8), cv2.DIST_L2, 3) / below
    beside = np.isin(allowed, (bits(c.SIDEWALK, c.CURB), bits(c.TERRAIN, c.CURB)))
    allowed[(allowed == bits(c.SIDEWALK, c.CURB)) & (away < 0.05)] = bits(c.CURB)
    allowed[beside & (away > 0.13)] &= ANY & ~bits(c.CURB)
    return allowed


@dataclass(frozen=True)
class Example:
    picture: Path
    labels: Path
    allowed_by_id: np.ndarray

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """The picture, and the classes that its labellers allow at each pixel."""
        rgb, ids = read_rgb(self.picture), read_ids(self.labels)
        if ids.shape != rgb.shape[:2]:
            raise RoadError(f"{self.labels}: its size differs from that of {self.picture}.")
        return rgb, self.allowed_by_id[ids]


def read_label_set(folder: Path) -> list[Example]:
    """A folder of `images/`, `labels/` and `classes.json`."""
    path = folder / "classes.json"
    try:
        table = allowed_by_id(msgspec.json.decode(path.read_text("utf-8-sig"), type=dict[int, str]))
    except (OSError, ValueError, IndexError) as error:
        raise RoadError(f'{path}: expected names for ids 0 to 255, such as {{"3": "road"}} ({error}).') from error
    labels = {p.stem: p for p in files_in(folder / "labels")}
    examples = [Example(p, labels[p.stem], table) for p in files_in(folder / "images") if p.stem in labels]
    if not examples:
        raise RoadError(f"{folder}: no picture in images/ has a label picture of the same name in labels/.")
    return examples
