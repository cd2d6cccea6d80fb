"""The demo street's surface, drawn in its own coordinates: `along` the centre line and `across` it, to the left."""

from dataclasses import dataclass

import cv2
import numpy as np

from roadvggt.core import classes as c

TEXEL_M = 0.02
START_M, HALF_WIDTH_M = -30.0, 10.0
ROAD_M, KERB_M, SIDEWALK_M = 4.0, 4.2, 6.6
"""How far from the centre line each ends."""
LINE_M, EDGE_LINE_M = 0.16, 3.44
"""The width of lane lines, and where the edge lines begin."""
TREE_ACROSS_M, TREE_EVERY_M = 7.8, 13.0
_BLOCK_M, _CROSSING_M = 64.0, 30.0
_WHITE, _YELLOW = (226, 226, 218), (222, 180, 62)
_ARROW = [(0, -0.1), (2.6, -0.1), (2.6, -0.36), (4, 0), (2.6, 0.36), (2.6, 0.1), (0, 0.1)]
_TURN = [(0, -0.1), (2.5, -0.1), (3, -0.5), (2.3, -0.5), (3.1, -1), (4.3, -0.5), (3.6, -0.5), (2.8, 0.1), (0, 0.1)]


def texels(along: np.ndarray, across: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Column and row, with texel centres at whole numbers."""
    return (along - START_M) / TEXEL_M - 0.5, (across + HALF_WIDTH_M) / TEXEL_M - 0.5


@dataclass(frozen=True, eq=False)
class Paving:
    colors: np.ndarray
    labels: np.ndarray

    def _region(self, along: tuple[float, float], across: tuple[float, float]) -> tuple[slice, slice]:
        columns, rows = np.rint(np.array(texels(np.sort(along), np.sort(across))) + 0.5).clip(0).astype(int)
        return slice(*rows), slice(*columns)

    def fill(self, along: tuple[float, float], across: tuple[float, float], color: tuple | None, label: int) -> None:
        region = self._region(along, across)
        self.labels[region] = label
        if color is not None:
            self.colors[region] = color

    def polygon(self, corners: np.ndarray, color: tuple, label: int) -> None:
        points = [np.rint(np.stack(texels(*corners.T), 1)).astype(np.int32)]
        cv2.fillPoly(self.colors, points, color)
        cv2.fillPoly(self.labels, points, label)


def _noise(shape: tuple[int, ...], size_m: float, rng: np.random.Generator) -> np.ndarray:
    coarse = [max(2, int(n * TEXEL_M / size_m)) for n in shape[:2]]
    return cv2.resize(rng.standard_normal(coarse, np.float32), (shape[1], shape[0]), interpolation=cv2.INTER_LINEAR)


def _lay(paving: Paving, end: float, rng: np.random.Generator) -> None:
    whole = (START_M, end)
    paving.fill(whole, (-HALF_WIDTH_M, HALF_WIDTH_M), (84, 118, 56), c.TERRAIN)
    paving.fill(whole, (-SIDEWALK_M, SIDEWALK_M), (112, 106, 100), c.SIDEWALK)
    for side in (-1, 1):
        for row, across in enumerate(np.arange(KERB_M, SIDEWALK_M - 0.1, 0.6)):
            for along in np.arange(START_M - 0.4 * (row % 2), end, 0.8):
                slab = tuple(np.array([168, 158, 146]) + rng.normal(0, 6))
                paving.fill((along, along + 0.78), (side * (across + 0.02), side * (across + 0.6)), slab, c.SIDEWALK)
        paving.fill(whole, (side * ROAD_M, side * KERB_M), (120, 120, 118), c.CURB)
        for along in np.arange(START_M, end):
            paving.fill((along, along + 0.98), (side * ROAD_M, side * KERB_M), (rng.normal(186, 5),) * 3, c.CURB)
    paving.fill(whole, (-ROAD_M, ROAD_M), (88, 89, 93), c.ROAD)
    for along in np.arange(START_M, end, 11) + rng.uniform(0, 8):
        across, shade = rng.uniform(-3.6, 2), rng.choice([72, 78, 99])
        patch = (along, along + rng.uniform(1, 3.5)), (across, across + rng.uniform(0.6, 1.5))
        paving.fill(*patch, (shade, shade, shade + 4), c.ROAD)
        crack = np.cumsum(rng.normal(rng.normal(0, 0.06, 2), 0.06, (40, 2)), 0) + np.array(
            [along + 5, rng.uniform(-2, 2)]
        )
        points = np.stack(texels(crack[:, 0], crack[:, 1].clip(-3.9, 3.9)), 1).astype(np.int32)
        cv2.polylines(paving.colors, [points], False, (52, 52, 55), 1, cv2.LINE_AA)


def _mark(paving: Paving, start: float) -> None:
    """One block of markings: lane lines, arrows, stop lines, a zebra crossing and two manholes."""
    zebra = start + _CROSSING_M
    for along in ((start, zebra - 1), (zebra + 5, start + _BLOCK_M)):
        for side in (-1, 1):
            paving.fill(along, (side * EDGE_LINE_M, side * (EDGE_LINE_M + LINE_M)), _WHITE, c.MARKING)
    for along in (*np.arange(start + 1, zebra - 13, 6), *np.arange(zebra + 17, start + _BLOCK_M - 2, 6)):
        paving.fill((along, along + 3), (-LINE_M / 2, LINE_M / 2), _YELLOW, c.MARKING)
    paving.fill((zebra, zebra + 4), (-3.75, 3.75), None, c.CROSSWALK)
    for across in np.arange(-3.75, 3.5):
        paving.fill((zebra, zebra + 4), (across, across + 0.5), _WHITE, c.CROSSWALK)
    for side, stop, arrow in ((-1, zebra - 2, _ARROW), (1, zebra + 6, _TURN)):
        paving.fill((stop, stop + side * 9), (-LINE_M / 2, LINE_M / 2), _YELLOW, c.MARKING)
        paving.fill((stop, stop + side * 0.4), (side * 0.3, side * 3.2), _WHITE, c.MARKING)
        for back in (8, 20):
            paving.polygon(-side * np.array(arrow) + (stop + side * back, side * 1.75), _WHITE, c.MARKING)
        turn = np.linspace(0, 2 * np.pi, 40)
        for radius, shade in ((0.42, 120), (0.36, 54), (0.24, 70), (0.2, 54)):
            ring = radius * np.stack([np.cos(turn), np.sin(turn)], 1) + (stop + side * 13, side * 2.5)
            paving.polygon(ring, (shade + 8, shade, shade - 4), c.MANHOLE)


def draw_paving(length_m: float, seed: int) -> Paving:
    rng, end = np.random.default_rng(seed), length_m - START_M
    shape = (round(2 * HALF_WIDTH_M / TEXEL_M), round((end - START_M) / TEXEL_M))
    paving = Paving(np.zeros((*shape, 3), np.uint8), np.zeros(shape, np.uint8))
    _lay(paving, end, rng)
    for start in np.arange(-_BLOCK_M, end, _BLOCK_M):
        _mark(paving, start)
    across = np.abs((np.arange(shape[0], dtype=np.float32)[:, None] + 0.5) * TEXEL_M - HALF_WIDTH_M)
    grain = 0.05 * _noise(shape, 0.04, rng) + 0.025 * _noise(shape, 0.25, rng) + 0.03 * _noise(shape, 2, rng)
    tyres = 0.07 * np.exp(-(((np.abs(across - 1.75) - 0.75) / 0.3) ** 2))
    gutter = 0.16 * np.exp(-(((across - ROAD_M + 0.1) / 0.2) ** 2)) * (across < ROAD_M)
    light = 1 + grain * np.where(across > SIDEWALK_M, np.float32(2.2), np.float32(1)) - tyres - gutter

    canopy = np.zeros((shape[0] // 10, shape[1] // 10), np.float32)
    for along in np.arange(START_M, end, TREE_EVERY_M):
        for side in (-1, 1):
            column, row = texels(along + 1, np.array(side * TREE_ACROSS_M - 1.2))
            cv2.circle(canopy, (int(column) // 10, int(row) // 10), 10, 1, -1)
    canopy = cv2.resize(cv2.GaussianBlur(canopy, (0, 0), 3), shape[::-1])
    light *= 1 - 0.3 * np.clip(4 * (canopy * (1 + 0.35 * _noise(shape, 0.3, rng)) - 0.5), 0, 1)
    return Paving(cv2.multiply(paving.colors, cv2.merge([light] * 3), dtype=cv2.CV_8U), paving.labels)
