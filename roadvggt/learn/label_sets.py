"""Reading labelled pictures from data sets that disagree, as a set of allowed classes for each pixel."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from roadvggt.core.classes import (
    CROSSWALK,
    CURB,
    FINE,
    MANHOLE,
    MARKING,
    MOVABLE,
    NONE,
    PICTURE_NAMES,
    ROAD,
    SIDEWALK,
    TERRAIN,
    UNLABELLED_ID,
    VEGETATION,
    class_of_vistas_name,
)
from roadvggt.core.errors import RoadError
from roadvggt.core.pictures import files_in, read_ids, read_rgb
from roadvggt.learn.class_sets import ANY, CARRIAGEWAY, class_set, complement

_OTHER_NAMES = {
    class_set(MARKING): "lanemarkings lanemkgsdriv lanemkgsnondriv",
    class_set(CURB): "kerb",
    class_set(VEGETATION): "tree vegetationmisc",
    class_set(MOVABLE): (
        "animal cartluggagepram child motorcyclescooter mycar othermoving pedestrian suvpickuptruck train truck_bus"
    ),
}
"""The names in CamVid, Cityscapes and comma10k that neither we nor Mapillary Vistas have."""
_AMBIGUOUS_NAMES = {
    class_set(ROAD, MARKING): "parking",
    CARRIAGEWAY | class_set(SIDEWALK, CURB, TERRAIN): "ground roadshoulder parkingblock",
    class_set(NONE, TERRAIN): "railtrack rail-track sand",
    class_set(NONE, MOVABLE): "dynamic",
    complement(CARRIAGEWAY | class_set(MOVABLE)): "undrivable",
    ANY: "void unlabeled ignore outofroi rectificationborder",
}
"""Names that span several of our classes. In training this overrules the one class that a Vistas name has in a map."""


class _Hiding(NamedTuple):
    """Where a data set has no name for the `hidden` class, its labellers gave those pixels the `host`."""

    hidden: int
    host: int


_HIDINGS = (
    _Hiding(CROSSWALK, host=MARKING),
    _Hiding(CROSSWALK, host=ROAD),
    _Hiding(MARKING, host=ROAD),
    _Hiding(MANHOLE, host=ROAD),
    _Hiding(CURB, host=SIDEWALK),
    _Hiding(CURB, host=TERRAIN),
    _Hiding(TERRAIN, host=VEGETATION),
)


def _plain_name(name: str) -> str:
    """Without capitals, spaces, or the groups that Vistas puts first, as in "construction--flat--road"."""
    return name.split("--")[-1].lower().replace(" ", "")


_ALLOWED_BY_NAME = {
    **{name: allowed for allowed, names in (_OTHER_NAMES | _AMBIGUOUS_NAMES).items() for name in names.split()},
    **{_plain_name(name): class_set(class_id) for class_id, name in enumerate(PICTURE_NAMES)},
}
"""Our own names come last, so that a class that is added under one of the others means itself."""


def _allowed_by_name(name: str) -> int:
    """A name that Vistas does not have either is `none`."""
    plain = _plain_name(name)
    return _ALLOWED_BY_NAME.get(plain, class_set(class_of_vistas_name(plain)))


def allowed_by_id(names: dict[int, str]) -> np.ndarray:
    """[256] the allowed classes for each of a data set's ids. Id 255, and any id without a name, is unlabelled."""
    # No pixel has a negative id, though Cityscapes names one.
    in_use = {label_id: name for label_id, name in names.items() if label_id >= 0 and label_id != UNLABELLED_ID}
    as_named = {label_id: _allowed_by_name(name) for label_id, name in in_use.items()}
    labelled_classes = {class_id for class_id in range(len(PICTURE_NAMES)) if class_set(class_id) in as_named.values()}

    unlabelled = ANY
    if ROAD not in labelled_classes:  # a set that marks only a few classes marks all of each
        unlabelled = complement(class_set(*labelled_classes.intersection(FINE)))
    table = np.full(256, unlabelled, np.uint16)

    hidings = [hiding for hiding in _HIDINGS if hiding.hidden not in labelled_classes]
    for label_id, allowed in as_named.items():
        hidden = [hiding.hidden for hiding in hidings if allowed == class_set(hiding.host)]
        table[label_id] = allowed | class_set(*hidden)
    return table


@dataclass(frozen=True)
class Example:
    """One labelled picture of a data set, on the disk."""

    picture: Path
    labels: Path
    allowed_by_id: np.ndarray
    """[256] uint16 sets of classes."""

    @property
    def is_sparsely_labelled(self) -> bool:
        """Whether its data set marks only a few classes, and leaves the rest of a picture unlabelled."""
        return self.allowed_by_id[UNLABELLED_ID] != ANY

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """The [H,W,3] uint8 picture, and the [H,W] classes that its labellers allow at each pixel."""
        rgb = read_rgb(self.picture)
        ids = read_ids(self.labels)
        if ids.shape != rgb.shape[:2]:
            raise RoadError(f"{self.labels}: its size differs from that of {self.picture}.")
        return rgb, self.allowed_by_id[ids]


def read_label_set(folder: Path) -> list[Example]:
    """A folder of `images/`, `labels/` and `classes.json`."""
    path = folder / "classes.json"
    try:
        names = msgspec.json.decode(path.read_text("utf-8-sig"), type=dict[int, str])
        table = allowed_by_id(names)
    except (OSError, ValueError, IndexError) as error:
        raise RoadError(f'{path}: expected names for ids 0 to 255, such as {{"3": "road"}} ({error}).') from error
    labels = {file.stem: file for file in files_in(folder / "labels")}
    pictures = [file for file in files_in(folder / "images") if file.stem in labels]
    if not pictures:
        raise RoadError(f"{folder}: no picture in images/ has a label picture of the same name in labels/.")
    return [Example(picture, labels[picture.stem], table) for picture in pictures]
