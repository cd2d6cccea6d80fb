"""Following thin bands of cells, such as painted lines and kerbs, and joining the pieces."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from roadvggt.core.grid import cell_keys

_STEP_M, _SEED_RADIUS_M, _MAX_GAP_M, _MIN_LENGTH_M = 0.4, 0.7, 0.9, 0.8
_MIN_ELONGATION = 5


@dataclass(frozen=True, eq=False)
class Stroke:
    points: np.ndarray
    """[N,2]."""
    width_m: float
    cells: np.ndarray
    """Indices of the cells that it took."""

    @property
    def length_m(self) -> float:
        return float(np.linalg.norm(np.diff(self.points, axis=0), axis=1).sum())

    def end(self, last: bool) -> tuple[np.ndarray, np.ndarray]:
        """A tip, and the direction out of it."""
        points = self.points if last else self.points[::-1]
        out = points[-1] - points[max(len(points) - 8, 0)]
        return points[-1], out / np.linalg.norm(out)


class _Tracer:
    def __init__(self, cells: np.ndarray, cell_m: float) -> None:
        self.cells, self.cell_m, self.tree, self.free = cells, cell_m, KDTree(cells), np.ones(len(cells), bool)

    def seeds(self) -> list[tuple[int, np.ndarray, float]]:
        """Cells where the band is most like a line, with its direction and width there."""
        chosen, found = np.unique(cell_keys(self.cells, 0.5), return_index=True)[1], []
        for index, near in zip(
            chosen.tolist(), self.tree.query_ball_point(self.cells[chosen], _SEED_RADIUS_M), strict=True
        ):
            if len(near) * self.cell_m > 0.5:
                (across, along), axes = np.linalg.eigh(
                    np.cov(self.cells[near].T, bias=True) + np.eye(2) * self.cell_m**2 / 12
                )
                if along > _MIN_ELONGATION * across:
                    found.append((along / (across + 0.003), index, axes[:, 1], float(np.sqrt(12 * across))))
        return [seed[1:] for seed in sorted(found, key=lambda seed: -seed[0])]

    def _take(self, centre: np.ndarray, ahead: np.ndarray, width: float) -> np.ndarray:
        reach = width / 2 + 0.1
        near = np.array(self.tree.query_ball_point(centre, np.hypot(reach, _STEP_M)), int)
        along, across = ((self.cells[near] - centre) @ np.array([ahead, (-ahead[1], ahead[0])]).T).T
        inside = near[self.free[near] & (along < _STEP_M / 2) & (along > -_STEP_M) & (np.abs(across) < reach)]
        self.free[inside] = False
        return inside

    def _follow(self, start: np.ndarray, ahead: np.ndarray, width: float) -> tuple[list[np.ndarray], list[np.ndarray]]:
        points, taken, here, gap = [start], [], start, 0.0
        while gap < _MAX_GAP_M:
            here = here + _STEP_M * ahead
            cells = self._take(here, ahead, width)
            if len(cells) * self.cell_m**2 < 0.15 * width * _STEP_M:
                gap += _STEP_M
                continue
            side, gap = np.array([-ahead[1], ahead[0]]), 0.0
            here = here + side * ((self.cells[cells] - here) @ side).mean()
            points.append(here)
            taken.append(cells)
            chord = here - points[max(len(points) - 5, 0)]
            ahead = ahead + chord / np.linalg.norm(chord) * min(len(points) / 4, 1)
            ahead /= np.linalg.norm(ahead)
        if taken:  # end on the last of the paint
            points[-1] = points[-1] + ahead * (((self.cells[taken[-1]] - points[-1]) @ ahead).max() + self.cell_m / 2)
        return points[1:], taken

    def stroke(self, index: int, ahead: np.ndarray, width: float) -> Stroke | None:
        own = self._take(self.cells[index], ahead, 2 * width)
        start = self.cells[own].mean(0)
        (back, behind), (forth, before) = self._follow(start, -ahead, width), self._follow(start, ahead, width)
        points, taken = np.array([*back[::-1], start, *forth]), [*behind, *before]
        if not taken:
            return None
        points[1:-1] = (points[:-2] + 2 * points[1:-1] + points[2:]) / 4
        inner = [*behind[1:-1], *before[1:-1]] or taken
        stroke = Stroke(
            points, float(np.median([len(c) for c in inner])) * self.cell_m**2 / _STEP_M, np.concatenate([own, *taken])
        )
        return stroke if stroke.length_m >= _MIN_LENGTH_M else None


def trace(cells: np.ndarray, cell_m: float) -> list[Stroke]:
    """Centrelines of the bands among [N,2] cell centres."""
    if not len(cells):
        return []
    tracer = _Tracer(cells, cell_m)
    return [stroke for seed in tracer.seeds() if tracer.free[seed[0]] and (stroke := tracer.stroke(*seed))]


def chains(
    strokes: list[Stroke], max_gap_m: float, belong: Callable[[Stroke, Stroke, np.ndarray], bool]
) -> list[list[Stroke]]:
    """Strokes that continue one another, in order and all facing one way. `belong` also gets the gap's two ends."""
    if not strokes:
        return []
    tips, outs = (
        np.array(part) for part in zip(*(s.end(last) for s in strokes for last in (False, True)), strict=True)
    )
    pairs = sorted(
        KDTree(tips).query_pairs(max_gap_m), key=lambda pair: (np.linalg.norm(tips[pair[0]] - tips[pair[1]]), pair)
    )
    links: dict[int, int] = {}
    far_end = {tip: tip ^ 1 for tip in range(len(tips))}
    for a, b in pairs:
        if a in links or b in links or far_end[a] == b:
            continue
        gap, heading = tips[b] - tips[a], (outs[a] - outs[b]) / 2
        sideways = abs(gap[0] * heading[1] - gap[1] * heading[0])
        in_line = outs[a] @ outs[b] < -0.93 and gap @ heading > -0.8 and sideways < 0.2 + 0.03 * np.linalg.norm(gap)
        if in_line and belong(strokes[a // 2], strokes[b // 2], tips[[a, b]]):
            links[a], links[b] = b, a
            far_end[far_end[a]], far_end[far_end[b]] = far_end[b], far_end[a]
    found = []
    for first in (tip for tip in range(len(tips)) if tip not in links and tip < far_end[tip]):
        chain, tip = [], first
        while tip >= 0:
            stroke = strokes[tip // 2]
            chain.append(Stroke(stroke.points[::-1], stroke.width_m, stroke.cells) if tip % 2 else stroke)
            tip = links.get(tip ^ 1, -1)
        found.append(chain)
    return found
