"""Class ids, and the lookups that follow from `class_table.py`."""

import re

import numpy as np

from roadvggt.core.class_table import MAP_CLASSES, PICTURE_ONLY_CLASSES

_PICTURE_CLASSES = (*MAP_CLASSES, *PICTURE_ONLY_CLASSES)

NAMES = tuple(road_class.name for road_class in MAP_CLASSES)
"""Of the classes that a map can hold, by id."""
PICTURE_NAMES = tuple(road_class.name for road_class in _PICTURE_CLASSES)
"""Of the classes that a picture's labels can hold, by id."""

NONE = NAMES.index("none")
MARKING = NAMES.index("marking")
CURB = NAMES.index("curb")
ROAD = NAMES.index("road")
SIDEWALK = NAMES.index("sidewalk")
TERRAIN = NAMES.index("terrain")
CROSSWALK = NAMES.index("crosswalk")
MANHOLE = NAMES.index("manhole")
MOVABLE = PICTURE_NAMES.index("movable")
VEGETATION = PICTURE_NAMES.index("vegetation")

GROUND = tuple(class_id for class_id in range(len(NAMES)) if class_id != NONE)
CARRIAGEWAY = tuple(class_id for class_id, road_class in enumerate(MAP_CLASSES) if road_class.is_carriageway)
FINE = tuple(class_id for class_id, road_class in enumerate(MAP_CLASSES) if road_class.is_fine)
BARE_CARRIAGEWAY = tuple(class_id for class_id in CARRIAGEWAY if class_id not in FINE)
"""The road's own surface, without what is painted on it or set into it."""
UNLABELLED_ID = 255
"""In a label file, a pixel that has no class."""

COLORS = np.array([road_class.color for road_class in MAP_CLASSES], np.uint8)
"""[classes,3] RGB."""


def _letters(name: str) -> str:
    """Data sets and models write one name with other capitals, spaces and hyphens."""
    return re.sub("[^a-z]", "", name.lower())


def _vistas_id_table() -> np.ndarray:
    """[256], for any byte of a label file."""
    table = np.full(256, NONE, np.uint8)
    for class_id, road_class in enumerate(_PICTURE_CLASSES):
        table[list(road_class.vistas)] = class_id
    return table


FROM_VISTAS = _vistas_id_table()
"""[256] our picture class for each Mapillary Vistas v1.2 id."""

_FROM_VISTAS_NAME = {
    _letters(name): class_id
    for class_id, road_class in enumerate(_PICTURE_CLASSES)
    for name in (*road_class.vistas.values(), *road_class.vistas_aliases)
}


def class_of_vistas_name(name: str) -> int:
    """Our picture class for a class of Mapillary Vistas v1.2 or v2.0."""
    letters = _letters(name)
    is_marking = letters.startswith("lanemarking")  # v2.0 has dozens of kinds
    return _FROM_VISTAS_NAME.get(letters, MARKING if is_marking else NONE)
