"""The one table of classes. It needs no NumPy, so `--help` does not wait for it; `classes.py` derives the arrays."""

from dataclasses import dataclass, field

MAX_MAP_CLASSES = 12
"""Fusion has a table row for every set of classes, and training keeps such a set in 16 bits."""


@dataclass(frozen=True)
class RoadClass:
    """One kind of ground, or of thing that hides it."""

    name: str
    color: tuple[int, int, int] = (0, 0, 0)
    is_carriageway: bool = False
    """Cars drive on it."""
    is_fine: bool = False
    """It is small or thin, so category grouping keeps it apart from the surface around it."""
    vistas: dict[int, str] = field(default_factory=dict)
    """The Mapillary Vistas v1.2 classes that count as this one: their names by their ids."""
    vistas_aliases: tuple[str, ...] = ()
    """Their other names, in v1.2's configuration file and in v2.0."""


MAP_CLASSES = (
    RoadClass("none"),
    RoadClass(
        "marking",
        color=(255, 255, 255),
        is_carriageway=True,
        is_fine=True,
        vistas={24: "Lane Marking - General"},
        vistas_aliases=("general",),
    ),
    RoadClass("curb", color=(240, 90, 60), is_fine=True, vistas={2: "Curb", 9: "Curb Cut"}),
    RoadClass(
        "road",
        color=(110, 80, 140),
        is_carriageway=True,
        vistas={7: "Bike Lane", 8: "Crosswalk - Plain", 10: "Parking", 13: "Road", 14: "Service Lane", 43: "Pothole"},
        vistas_aliases=("Driveway", "Road Shoulder"),
    ),
    RoadClass("sidewalk", color=(235, 140, 200), vistas={11: "Pedestrian Area", 15: "Sidewalk"}),
    RoadClass("terrain", color=(130, 200, 110), vistas={29: "Terrain"}),
    RoadClass(
        "crosswalk",
        color=(255, 205, 60),
        is_carriageway=True,
        is_fine=True,
        vistas={23: "Lane Marking - Crosswalk"},
        vistas_aliases=("crosswalk-zebra",),
    ),
    RoadClass(
        "manhole", color=(50, 170, 220), is_carriageway=True, is_fine=True, vistas={36: "Catch Basin", 41: "Manhole"}
    ),
)
"""A class's id is its place here. Saved maps hold these ids, so a new class goes at the end."""

PICTURE_ONLY_CLASSES = (
    # Masked with a wide margin.
    RoadClass(
        "movable",
        vistas={
            0: "Bird",
            1: "Ground Animal",
            19: "Person",
            20: "Bicyclist",
            21: "Motorcyclist",
            22: "Other Rider",
            52: "Bicycle",
            53: "Boat",
            54: "Bus",
            55: "Car",
            56: "Caravan",
            57: "Motorcycle",
            58: "On Rails",
            59: "Other Vehicle",
            60: "Trailer",
            61: "Truck",
            62: "Wheeled Slow",
            63: "Car Mount",
            64: "Ego Vehicle",
        },
        vistas_aliases=("Rider",),
    ),
    # Terrain where LiDAR finds it flat. Vistas has a class for grass, so its own Vegetation is never ground.
    RoadClass("vegetation"),
)
"""Their ids follow the map's, and are never saved."""

if len(MAP_CLASSES) > MAX_MAP_CLASSES:
    raise ValueError(f"The class table is over its limit of {MAX_MAP_CLASSES} map classes.")
