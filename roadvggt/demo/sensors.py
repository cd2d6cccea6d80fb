"""The demo car's cameras and LiDAR."""

from dataclasses import dataclass

import cv2
import numpy as np

from roadvggt.core.classes import FROM_VISTAS, NAMES
from roadvggt.demo.paving import texels
from roadvggt.demo.props import SKY, Prop
from roadvggt.demo.street import Street

_TO_VISTAS = np.array([np.flatnonzero(i == FROM_VISTAS)[-1] for i in range(len(NAMES))], np.uint8)
_SUBROWS = 3


@dataclass(frozen=True)
class Moment:
    """The world at one time."""

    streets: tuple[Street, ...]
    props: list[Prop]
    shadow: tuple[Street, float, float]
    """Where the moving car's shadow lies: its street, along and across."""

    def cast(self, eye: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Distance, colour and Vistas id along [3,H,W] unit rays."""
        distances, labels = np.full(rays.shape[1:], np.inf, np.float32), np.full(rays.shape[1:], SKY, np.uint8)
        haze = np.exp(-4 * np.abs(rays[2]))
        colors = cv2.merge(
            [(high + haze * (low - high)).astype(np.uint8) for high, low in ((96, 214), (148, 226), (222, 238))]
        )
        if (low := (rays[2] < 0.1).any(1)).any():
            band = slice(low.argmax(), len(low) - low[::-1].argmax())
            for street in self.streets:
                distance, color, label = self._ground(street, eye, rays[:, band])
                front = distance < distances[band]
                np.copyto(distances[band], distance, where=front)
                np.copyto(labels[band], label, where=front)
                cv2.copyTo(color, front.view(np.uint8), colors[band])
        for prop in self.props:
            if np.linalg.norm(prop.pose[:3, 3] - eye) < 70:
                prop.draw(eye, rays, distances, colors, labels)
        return distances, colors, labels

    def _ground(self, street: Street, eye: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        distance, along, across, on_face = street.hit(eye, rays)
        size, at = distance.shape[::-1], texels(along, across)
        label = cv2.remap(street.paving.labels, *at, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
        # A row of pixels spans much ground, so it is averaged over several.
        columns, rows = (cv2.resize(axis, (size[0], size[1] * _SUBROWS)) for axis in at)
        fine = cv2.remap(street.paving.colors, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        color = cv2.resize(fine, size, interpolation=cv2.INTER_AREA)
        shaded, middle, side = self.shadow
        dark = on_face | (shaded is street) & (np.abs(along - middle) < 2.3) & (np.abs(across - side) < 1.2)
        color[dark] = color[dark] * 0.6
        return distance, color, _TO_VISTAS[label]


class Lens:
    def __init__(self, intrinsics: np.ndarray, width: int, height: int) -> None:
        u, v = np.meshgrid(np.arange(width), np.arange(height))
        rays = np.tensordot(np.linalg.inv(intrinsics), np.stack([u, v, np.ones_like(u)]), 1)
        self.rays = (rays / np.linalg.norm(rays, axis=0)).astype(np.float32)
        self._vignette = cv2.merge([self.rays[2]] * 3)

    def photograph(self, moment: Moment, pose: np.ndarray, gain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """An RGB picture with this exposure and white balance, and its Vistas ids."""
        _, colors, labels = moment.cast(pose[:3, 3], np.tensordot(pose[:3, :3].astype(np.float32), self.rays, 1))
        return cv2.multiply(colors, cv2.transform(self._vignette, np.diag(gain)), dtype=cv2.CV_8U), labels


def scan(moment: Moment, pose: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A 40-beam sweep as float32 rows of x, y, z and intensity."""
    turn, rise = np.meshgrid(np.linspace(0, 2 * np.pi, 900, endpoint=False), np.radians(np.linspace(5, -28, 40)))
    rays = np.stack([np.cos(rise) * np.cos(turn), np.cos(rise) * np.sin(turn), np.sin(rise)])
    distances, colors, _ = moment.cast(pose[:3, 3], np.tensordot(pose[:3, :3], rays, 1).astype(np.float32))
    hit = distances < 60
    points = rays[:, hit] * (distances[hit] + rng.normal(0, 0.012, hit.sum()))
    return np.c_[points.T, colors[hit].mean(1) / 255].astype("<f4")
