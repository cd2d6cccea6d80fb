"""Random changes that make a few hundred daytime front-camera pictures stand for many cameras and streets."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from roadvggt.core import classes as c
from roadvggt.learn.label_sets import ANY, CARRIAGEWAY, bits, horizon_row

_CAMERA_HEIGHT_M = 1.5
_Stripe = tuple[float, float, float, float]  # left, right, near, far, in metres


def augmented(
    rgb: np.ndarray, allowed: np.ndarray, size: tuple[int, int], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A (width, height) crop of the ground and its allowed classes."""
    picture, allowed, horizon = _reframed(rgb, allowed, size, rng)
    for chance, zebra in ((0.45, False), (0.25, False), (0.25, True)):
        if rng.random() < chance:
            _paint(picture, allowed, horizon, zebra, rng)
    if rng.random() < 0.2:
        shade = np.clip(
            _noise(size, (int(rng.integers(3, 30)), int(rng.integers(3, 30))), rng) * rng.uniform(3, 12), 0, 1
        )
        picture *= 1 - shade[..., None] * rng.uniform(0.3, 0.7) * np.array([1, 0.97, 0.9], np.float32)
    if rng.random() < 0.15:
        _bonnet(picture, allowed, rng)
    return _relit(picture, rng), allowed


def _noise(size: tuple[int, int], cells: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    return cv2.resize(rng.standard_normal(cells[::-1], np.float32), size, interpolation=cv2.INTER_CUBIC)


def _reframed(
    rgb: np.ndarray, allowed: np.ndarray, size: tuple[int, int], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """Turn, roll, mirror and zoom the camera, and keep the band under the horizon."""
    (height, width), horizon = allowed.shape, horizon_row(allowed)
    row = size[1] * rng.uniform(0.08, 0.3)
    zoom = max(size[0] / width, (size[1] - row) / (height - horizon)) * rng.uniform(0.85, 1.4)
    focal = 0.75 * width
    spare = np.arctan(width / 2 / focal) - np.arctan(size[0] / 2 / (zoom * focal))
    turn = Rotation.from_euler("yz", [rng.uniform(-1, 1) * (max(spare, 0) + 0.05), rng.normal(0, 0.04)]).as_matrix()
    before = np.array([[focal, 0, width / 2], [0, focal, horizon], [0, 0, 1]])
    after = np.array([[rng.choice([-1, 1]) * zoom * focal, 0, size[0] / 2], [0, zoom * focal, row], [0, 0, 1]])
    warp = after @ turn @ np.linalg.inv(before)
    picture = cv2.warpPerspective(rgb, warp, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    allowed = cv2.warpPerspective(allowed, warp, size, flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)
    return picture.astype(np.float32) / 255, allowed, row


def _lines(rng: np.random.Generator) -> list[_Stripe]:
    width, dash = rng.choice([0.1, 0.12, 0.15, 0.2, 0.3, 0.45]), rng.choice([0.6, 1.5, 3, 60, 60])
    across = [[0], [0, 2 * width], [0, rng.uniform(1.5, 3.5)], [-2.6, 0, 2.6]][rng.integers(4)]
    return [(x, x + width, y, y + dash) for x in across for y in np.arange(-30, 30, dash * rng.uniform(1.6, 3))]


def _paint(picture: np.ndarray, allowed: np.ndarray, horizon: float, zebra: bool, rng: np.random.Generator) -> None:
    """Lay worn lines or a zebra crossing on the road, at any heading: side cameras see lines from the side."""
    height, width = allowed.shape
    heading = rng.choice([rng.normal(0, 0.15), rng.normal(np.pi / 2, 0.2), rng.uniform(0, np.pi)], p=[0.45, 0.25, 0.3])
    turn = np.array([[np.cos(heading), np.sin(heading)], [-np.sin(heading), np.cos(heading)]])
    focal = 0.75 * width
    nearest = focal * _CAMERA_HEIGHT_M / (height - horizon)
    centre = np.array([rng.uniform(-3, 3), nearest * rng.uniform(1, 3)])

    def drawn(stripes: list[_Stripe]) -> np.ndarray:
        canvas = np.zeros((3 * height, 3 * width), np.uint8)
        for left, right, near, far in stripes:
            steps = np.linspace(near, far, 40)
            x, y = (np.array([*((left, s) for s in steps), *((right, s) for s in steps[::-1])]) @ turn + centre).T
            y = np.maximum(y, nearest / 2)
            corners = np.stack([width / 2 + focal * x / y, horizon + focal * _CAMERA_HEIGHT_M / y], 1)
            cv2.fillPoly(canvas, [np.round(3 * corners).astype(np.int32)], 255)
        cover = cv2.resize(canvas, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32) / 255
        return cv2.GaussianBlur(cover, (0, 0), 0.8) * ((allowed & (ANY & ~CARRIAGEWAY)) == 0)

    if zebra:
        bar, length, span = rng.uniform(0.3, 0.6), rng.uniform(2.2, 4.5), rng.uniform(3, 9)
        stripes = [(x, x + bar, 0.0, length) for x in np.arange(-span, span, bar * rng.uniform(1.9, 2.8))]
        left, right = -span, stripes[-1][1]
        borders = [(left, right, y, y + 0.25) for y in (-0.1, length - 0.15)] if rng.random() < 0.4 else []
        cover, area = drawn(stripes + borders), drawn([(left, right, -0.05, length + 0.05)])
    else:
        cover = area = drawn(_lines(rng))
    allowed[(area > 0.5) & (allowed != bits(c.CROSSWALK))] = bits(c.CROSSWALK if zebra else c.MARKING)
    wear = _noise((width, height), (width // 6, height // 3), rng) + _noise((width, height), (12, 12), rng)
    cover = cover * np.clip(rng.uniform(0.7, 1.5) + rng.uniform(0, 0.3) * wear, 0, 1)
    tint = (1.05, rng.uniform(0.8, 0.95), rng.uniform(0.35, 0.7)) if not zebra and rng.random() < 0.35 else (1, 1, 1)
    paint = np.minimum((picture + 0.03) * rng.uniform(1.3, 2.3) * np.array(tint, np.float32), 1)
    picture += cover[..., None] * (paint - picture)


def _bonnet(picture: np.ndarray, allowed: np.ndarray, rng: np.random.Generator) -> None:
    height, width = allowed.shape
    bulge = np.linspace(-1, 1, width) ** 2 * rng.uniform(0.02, 0.2)
    inside = np.arange(height)[:, None] > height * (rng.uniform(0.72, 0.92) + bulge)
    colour = rng.uniform(0.05, 0.85) * rng.uniform(0.9, 1.1, 3)
    gloss = 1 + 0.08 * _noise((width, height), (4, 16), rng)[..., None]
    cover = cv2.GaussianBlur(inside.astype(np.float32), (0, 0), rng.uniform(1, 3))[..., None]
    picture += cover * (colour * gloss - picture)
    allowed[inside] = bits(c.MOVABLE)


def _relit(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    size = picture.shape[1::-1]
    grey = picture.mean(2, keepdims=True)
    picture = np.clip(grey + (picture - grey) * rng.uniform(0.35, 1.3), 0, 1) ** rng.uniform(0.6, 1.3)
    night = rng.random() < 0.12
    light = np.exp(rng.normal(-0.9 if night else 0, 0.2) + rng.normal(0, 0.12 if night else 0.04, 3))
    picture = picture * light * np.exp((0.4 if night else 0.1) * _noise(size, (4, 3), rng))[..., None]
    picture += (0.5 - picture) * rng.uniform(0, 0.35) * (not night and rng.random() < 0.5)
    picture += rng.standard_normal(picture.shape, np.float32) * rng.uniform(0, 0.035 if night else 0.012)
    return (np.clip(picture, 0, 1) * 255).astype(np.uint8)
