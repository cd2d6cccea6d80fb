"""What stands on and beside the demo street: houses, trees and cars, made of boxes and balls."""

from dataclasses import dataclass

import numpy as np

from roadvggt.core.poses import rigid
from roadvggt.demo.paving import START_M, TREE_ACROSS_M, TREE_EVERY_M
from roadvggt.demo.street import Street

# Mapillary Vistas ids
BUILDING, VEGETATION, SKY, CAR, EGO = 17, 30, 27, 55, 64
_WALLS = ((176, 104, 82), (214, 198, 168), (150, 160, 172), (196, 150, 110), (226, 222, 210))
_GLASS = (48, 62, 80)
_STRIDE = 8


@dataclass(frozen=True, eq=False)
class Prop:
    pose: np.ndarray
    half_size: tuple[float, float, float]
    color: tuple[int, int, int]
    label: int
    ball: bool = False

    def _enter(self, eye: np.ndarray, rays: np.ndarray, pad: float | np.ndarray = 0) -> tuple[np.ndarray, np.ndarray]:
        """Where [3,H,W] rays enter it (inf for a miss), and that place as [3,H,W] from -1 to 1."""
        size = (np.array(self.half_size) + pad).astype(np.float32)
        start = (self.pose[:3, :3].T @ (eye - self.pose[:3, 3]) / size).astype(np.float32)[:, None, None]
        steps = np.tensordot((self.pose[:3, :3] / size).T.astype(np.float32), rays, 1)
        if self.ball:
            length, middle = (steps * steps).sum(0), -(steps * start).sum(0)
            room = middle**2 - length * ((start * start).sum() - 1)
            near, hits = (middle - np.sqrt(np.abs(room))) / length, (room > 0) & (middle > 0)
        else:
            pace = 1 / (steps + np.float32(1e-12))
            near, far = (-start * pace - np.abs(pace)).max(0), (-start * pace + np.abs(pace)).min(0)
            hits = (near < far) & (far > 0)
        return np.where(hits, near, np.float32("inf")), start + steps * near

    def draw(
        self, eye: np.ndarray, rays: np.ndarray, distances: np.ndarray, colors: np.ndarray, labels: np.ndarray
    ) -> None:
        """Draw it where it is nearer than what these [H,W] images hold."""
        coarse = rays[:, ::_STRIDE, ::_STRIDE]
        spacing = max(
            np.linalg.norm(coarse[:, 0, 0] - coarse[:, 0, 1]), np.linalg.norm(coarse[:, 0, 0] - coarse[:, 1, 0])
        )
        pad = 1.5 * spacing * np.linalg.norm(eye - self.pose[:3, 3])
        rows, columns = np.nonzero(np.isfinite(self._enter(eye, coarse, pad)[0]))
        if not len(rows):
            return
        window = tuple(slice(max(n.min() - 1, 0) * _STRIDE, (n.max() + 2) * _STRIDE) for n in (rows, columns))
        distance, place = self._enter(eye, rays[:, window[0], window[1]])
        front = (distance < distances[window]) & (distance > 0)
        x, y, z = (axis[front] for axis in place)
        shade = (
            0.75 + 0.25 * z + 0.1 * np.sin(17 * x + 9 * z) * np.sin(19 * y)
            if self.ball
            else 1 - 0.2 * (np.abs(x) > 0.999)
        )
        color = shade.astype(np.float32)[:, None] * np.array(self.color, np.float32)
        if self.label == BUILDING:
            color[(np.sin(4.5 * np.pi * (x + y)) > 0.2) & (np.sin(2.1 * self.half_size[2] * (z + 1) - 3.5) > 0.1)] = (
                _GLASS
            )
        distances[window][front], colors[window][front], labels[window][front] = distance[front], color, self.label


def _part(pose: np.ndarray, centre: tuple[float, float, float]) -> np.ndarray:
    return pose @ rigid(None, centre)


def car(pose: np.ndarray) -> list[Prop]:
    wheels = [(x, y, 0.32) for x in (-1.35, 1.35) for y in (-0.82, 0.82)]
    return [
        Prop(_part(pose, (0, 0, 0.58)), (2.15, 0.88, 0.33), (190, 36, 40), CAR),
        Prop(_part(pose, (0.25, 0, 1.15)), (1.15, 0.78, 0.25), _GLASS, CAR),
        *(Prop(_part(pose, wheel), (0.32, 0.14, 0.32), (30, 30, 32), CAR, ball=True) for wheel in wheels),
    ]


def bonnet(world_from_ego: np.ndarray) -> Prop:
    return Prop(_part(world_from_ego, (2.1, 0, 0.75)), (1.0, 0.9, 0.2), (205, 210, 218), EGO, ball=True)


def roadside(street: Street) -> list[Prop]:
    rng, props = np.random.default_rng(street.seed), []
    for along in np.arange(START_M, street.length_m - START_M, TREE_EVERY_M) if street.built_up else ():
        for side in (-1, 1):
            tree, house = street.pose(along, side * TREE_ACROSS_M), street.pose(along + 4, side * 13.6)
            height, wall = rng.uniform(3.5, 6.5), _WALLS[rng.integers(len(_WALLS))]
            props += [
                Prop(_part(tree, (0, 0, 1.5)), (0.14, 0.14, 1.6), (86, 66, 48), VEGETATION),
                Prop(_part(tree, (0, 0, 4.6)), (2, 2, 1.9), (66, 112, 52), VEGETATION, ball=True),
                Prop(_part(house, (0, 0, height - 0.5)), (7.7, 4, height), wall, BUILDING),
            ]
    return props
