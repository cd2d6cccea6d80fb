"""What stands on and beside the demo street: cars, trees and houses, which a reconstruction must leave out."""

import numpy as np

from roadvggt.demo.paving import MARGIN_M, SIDES, START_M, TREE_ACROSS_M, TREE_EVERY_M
from roadvggt.demo.props import GLASS_RGB, Part, Prop
from roadvggt.demo.street import Street

# Mapillary Vistas v1.2 ids.
_BUILDING = 17
_VEGETATION = 30
_CAR = 55
_EGO_VEHICLE = 64

_BODY = Part(centre_m=(0, 0, 0.58), half_size_m=(2.15, 0.88, 0.33), color=(190, 36, 40), vistas_id=_CAR)
_CABIN = Part(centre_m=(0.25, 0, 1.15), half_size_m=(1.15, 0.78, 0.25), color=GLASS_RGB, vistas_id=_CAR)
_WHEELS = tuple(
    Part(centre_m=(x, y, 0.32), half_size_m=(0.32, 0.14, 0.32), color=(30, 30, 32), vistas_id=_CAR, is_round=True)
    for x in (-1.35, 1.35)
    for y in (-0.82, 0.82)
)
_BONNET = Part(
    centre_m=(2.1, 0, 0.75), half_size_m=(1.0, 0.9, 0.2), color=(205, 210, 218), vistas_id=_EGO_VEHICLE, is_round=True
)
_TRUNK = Part(centre_m=(0, 0, 1.5), half_size_m=(0.14, 0.14, 1.6), color=(86, 66, 48), vistas_id=_VEGETATION)
_CANOPY = Part(centre_m=(0, 0, 4.6), half_size_m=(2, 2, 1.9), color=(66, 112, 52), vistas_id=_VEGETATION, is_round=True)

_HOUSE_AFTER_TREE_M = 4
_HOUSE_ACROSS_M = 13.6
_HOUSE_HALF_LENGTH_M = 7.7
"""More than half their spacing, so that they join up on the outside of the bend too."""
_HOUSE_HALF_DEPTH_M = 4
_HOUSE_HALF_HEIGHTS_M = (3.5, 6.5)
"""The range that each is drawn from."""
_HOUSE_SUNK_M = 0.5
"""So that no gap shows under a wall."""
_WALL_COLORS = ((176, 104, 82), (214, 198, 168), (150, 160, 172), (196, 150, 110), (226, 222, 210))


def car(world_from_car: np.ndarray) -> list[Prop]:
    """A car that stands at this [4,4] pose."""
    return [Prop(world_from_car, part) for part in (_BODY, _CABIN, *_WHEELS)]


def bonnet(world_from_ego: np.ndarray) -> Prop:
    """What the front camera sees of its own car, which has this [4,4] pose."""
    return Prop(world_from_ego, _BONNET)


def roadside(street: Street) -> list[Prop]:
    """The trees and houses on both sides of a street that is built up."""
    if not street.built_up:
        return []
    rng = np.random.default_rng(street.seed)
    props = []
    for along in np.arange(START_M, street.length_m + MARGIN_M, TREE_EVERY_M):
        for side in SIDES:
            world_from_tree = street.pose(along, side * TREE_ACROSS_M)
            world_from_house = street.pose(along + _HOUSE_AFTER_TREE_M, side * _HOUSE_ACROSS_M)
            props.append(Prop(world_from_tree, _TRUNK))
            props.append(Prop(world_from_tree, _CANOPY))
            props.append(Prop(world_from_house, _random_house(rng)))
    return props


def _random_house(rng: np.random.Generator) -> Part:
    half_height_m = rng.uniform(*_HOUSE_HALF_HEIGHTS_M)
    return Part(
        centre_m=(0, 0, half_height_m - _HOUSE_SUNK_M),
        half_size_m=(_HOUSE_HALF_LENGTH_M, _HOUSE_HALF_DEPTH_M, half_height_m),
        color=_WALL_COLORS[rng.integers(len(_WALL_COLORS))],
        vistas_id=_BUILDING,
        has_windows=True,
    )
