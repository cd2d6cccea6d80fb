"""Finding a wrong distortion model from the matches between a camera's views.

Such a lens bends the map by decimetres, but bends two views of one spot nearly alike, so they still seem to agree. What
is left between them has a pattern of its own. It is fitted here, beside all else that could leave a pattern.
"""

from typing import NamedTuple

import numpy as np

from roadvggt.check.agreement.links import Link, PosedView
from roadvggt.check.spacing import evenly_spaced
from roadvggt.core.least_squares import fit_robustly

_MAX_LINKS = 40
"""For each camera. More would add time, and not accuracy."""
_MIN_BASELINE_M = 1.0
"""A patch must cross part of the picture for the lens to show."""
_TOLERANCES = (8, 4, 2)
"""In standard deviations."""
_BEND_PERCENTILE = 90
"""A lens is judged towards the picture's edges."""
_MAX_BEND_M = 0.12
"""About the width of a line."""
_MIN_SIGMAS = 4
"""Sound real cameras come within about 2 standard deviations of no distortion."""
_MIN_SIGMAS_ASSUMED = 6
"""On assumed heights they come within 3, as the road's own shape passes for a lens's."""

# Standard deviations. A motion is a shift in metres and then a turn in radians, both in the camera's axes.
_K1_SIGMA = 1.0
_MOUNTING_SIGMAS = (0.02, 0.1, 0.02, *np.radians([1, 1, 1]))
"""Wide, as the alignment has moved the camera to make up for its lens."""
_STEP_SIGMAS = (0.02, 0.01, 0.05, *np.radians([0.1, 0.1, 0.1]))
"""Of the motion between the two views of a link."""
_MEASURED_GROUND_SIGMAS = (0.005, 0.001, 0.0005, 0.0002)
_ASSUMED_GROUND_SIGMAS = (0.03, 0.02, 0.01, 0.005)
"""Of the ground under a link: its height in metres, its slopes across and ahead, and its camber for each metre."""


class LensFit(NamedTuple):
    """The radial distortion that is left in a camera's pictures."""

    k1: float
    """To add to OpenCV's first coefficient."""
    k1_sigma: float
    bend_m: float
    """How far it moves the ground at the edge of a picture against that in the middle."""
    heights_assumed: bool

    @property
    def is_wrong(self) -> bool:
        """Whether it is both certain and enough to spoil a map."""
        min_sigmas = _MIN_SIGMAS_ASSUMED if self.heights_assumed else _MIN_SIGMAS
        return abs(self.k1) > min_sigmas * self.k1_sigma and self.bend_m > _MAX_BEND_M


class _Equations(NamedTuple):
    """One link's, in standard deviations."""

    by_camera: np.ndarray
    """[N,2,7] by k1 and the mounting's motion."""
    by_link: np.ndarray
    """[N,2,10] by the step's motion and the ground's shape, each in its own standard deviations."""
    shifts: np.ndarray
    """[N,2]."""


def fit_lens(links: list[Link]) -> LensFit | None:
    """From links between views of one camera. None if none of them can tell."""
    moved = [link for link in links if np.linalg.norm(link.second.eye - link.first.eye) > _MIN_BASELINE_M]
    links = evenly_spaced([link for link in moved if len(link.matches)], _MAX_LINKS)
    if not links:
        return None
    equations = [_equations_of(link) for link in links]
    design = _joint_design(equations)
    shifts = np.concatenate([each.shifts for each in equations])
    camera_sigmas = np.array([_K1_SIGMA, *_MOUNTING_SIGMAS])
    prior = np.diag(np.r_[camera_sigmas**-2, np.ones(design.shape[2] - len(camera_sigmas))])

    def normal_matrix(weights: np.ndarray) -> np.ndarray:  # [N] to [U,U]
        rows = (design * np.sqrt(weights)[:, None, None]).reshape(-1, len(prior))
        return rows.T @ rows + prior

    def solve(weights: np.ndarray) -> np.ndarray:  # [N] to [U]
        return np.linalg.solve(normal_matrix(weights), np.einsum("nru,nr->u", design, weights[:, None] * shifts))

    def errors_of(solution: np.ndarray) -> np.ndarray:  # [U] to [N]
        return np.linalg.norm(shifts - design @ solution, axis=1)

    fit = fit_robustly(solve, errors_of, np.linalg.norm(shifts, axis=1), _TOLERANCES)
    k1 = float(fit.solution[0])
    k1_variance = np.linalg.inv(normal_matrix(fit.weights))[0, 0]
    return LensFit(
        k1=k1,
        k1_sigma=float(np.sqrt(k1_variance)),
        bend_m=abs(k1) * _bend_for_unit_k1_m(links),
        heights_assumed=any(link.heights_assumed for link in links),
    )


def _joint_design(equations: list[_Equations]) -> np.ndarray:
    """[N,2,U] for the camera's unknowns, and then for each link's."""
    by_camera = np.concatenate([each.by_camera for each in equations])
    by_link = np.concatenate([each.by_link for each in equations])
    owners = np.repeat(np.arange(len(equations)), [len(each.shifts) for each in equations])
    by_links = np.zeros((len(owners), 2, len(equations), by_link.shape[2]))
    by_links[np.arange(len(owners)), :, owners] = by_link
    return np.concatenate([by_camera, by_links.reshape(len(owners), 2, -1)], 2)


def _equations_of(link: Link) -> _Equations:
    points = link.matches.points
    first_slides = _slides(link.first, points)
    second_slides = _slides(link.second, points)
    by_step = second_slides[..., 1:] * _STEP_SIGMAS

    across_m, _, ahead_m = ((points - link.second.eye) @ link.second.pose[:3, :3]).T
    shapes = np.stack([np.ones(len(points)), across_m, ahead_m, across_m**2], 1)
    ground_sigmas = _ASSUMED_GROUND_SIGMAS if link.heights_assumed else _MEASURED_GROUND_SIGMAS
    by_ground = link.parallax()[..., None] * (shapes * ground_sigmas)[:, None]

    whitening = np.linalg.cholesky(link.matches.information).transpose(0, 2, 1)
    return _Equations(
        by_camera=whitening @ (second_slides - first_slides),
        by_link=whitening @ np.concatenate([by_step, by_ground], 2),
        shifts=np.einsum("nij,nj->ni", whitening, link.matches.shifts),
    )


def _slides(view: PosedView, points: np.ndarray) -> np.ndarray:
    """[N,2,7] how a view's patches at [N,3] points slide over level ground with k1, and with the camera's motion."""
    rotation = view.pose[:3, :3]
    in_camera = (points - view.eye) @ rotation
    off_axis = in_camera * (1, 1, 0)
    squared_radii = (off_axis**2).sum(1) / in_camera[:, 2] ** 2
    by_k1 = off_axis * squared_radii[:, None]
    by_shift = np.broadcast_to(np.eye(3), (len(points), 3, 3))
    by_turn = np.cross(in_camera[:, None], np.eye(3))
    lifted = rotation @ np.concatenate([by_k1[..., None], by_shift, by_turn], 2)
    rays = points - view.eye
    return lifted[:, :2] - (rays[:, :2] / rays[:, 2:])[..., None] * lifted[:, 2:]


def _bend_for_unit_k1_m(links: list[Link]) -> float:
    """How unevenly a k1 of 1 moves the matched ground, in the nearer view of each link."""
    in_first = np.concatenate([_slides(link.first, link.matches.points)[..., 0] for link in links])
    in_second = np.concatenate([_slides(link.second, link.matches.points)[..., 0] for link in links])
    slides_m = np.linalg.norm([in_first, in_second], axis=2).max(0)
    at_middle_m, at_edge_m = np.percentile(slides_m, [100 - _BEND_PERCENTILE, _BEND_PERCENTILE])
    return float(at_edge_m - at_middle_m)
