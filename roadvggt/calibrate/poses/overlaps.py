"""Matching views that look at the same ground, and solving for the motions that make their matches agree."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from roadvggt.calibrate.poses.matches import MIN_MATCHES, Ortho, enough_agree, information, match
from roadvggt.core.least_squares import fit_robustly, solve_normal
from roadvggt.geometry.ground import Ground
from roadvggt.geometry.photo import Photo
from roadvggt.geometry.sampling import sample_ground
from roadvggt.logs.log import Frame
from roadvggt.runtime.memo import shared_cache
from roadvggt.runtime.threads import Threads

Photos = Callable[[int], Photo]
"""Gives the photo of each view, counted through the frames."""
_REACH_M = 17.0


def view_pairs(frames: list[Frame], frame_pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """For each pair of frames, each view with its two best partners."""
    first = np.cumsum([0, *(len(frame.views) for frame in frames)])
    poses = np.array([view.world_from_camera for frame in frames for view in frame.views])
    targets = poses[:, :2, 3] + 8 * poses[:, :2, 2]
    pairs = set()
    for a, b in frame_pairs:
        for i in range(first[a], first[a + 1]):
            apart = np.linalg.norm(targets[first[b] : first[b + 1]] - targets[i], axis=1)
            partners = first[b] + np.argsort(apart)[: min(2 + (a == b), np.count_nonzero(apart < 12))]
            pairs |= {(min(i, j), max(i, j)) for j in partners.tolist() if j != i}
    return sorted(pairs)


def _slide(points: np.ndarray, eye: np.ndarray) -> np.ndarray:
    """[N,2,6]: how a pixel's place on the ground slides when its camera shifts and turns."""
    rays = points - eye
    moves = np.concatenate([np.broadcast_to(np.eye(3), (len(rays), 3, 3)), np.cross(rays[:, None], np.eye(3))], 2)
    return moves[:, :2] - (rays[:, :2] / rays[:, 2:])[..., None] * moves[:, 2:]


def _equations(found: np.ndarray, eyes: np.ndarray) -> np.ndarray:
    """[N,2,13]: the coefficients of two views' motions, and the measured shift, in standard deviations."""
    ours, theirs = (_slide(found[:, :3], eyes[:, k]) for k in (0, 1))
    # An error in the ground's height slides the two views differently, and no pose should answer for it.
    parallax = 0.008 * (ours - theirs)[:, :, 2]
    noise = np.linalg.inv(information(found))
    whiten = np.linalg.inv(np.linalg.cholesky(noise + parallax[:, None] * parallax[..., None]))
    return whiten @ np.concatenate([ours, -theirs, found[:, 3:5, None]], 2)


class Overlaps(NamedTuple):
    pairs: np.ndarray
    """[P,2]: the views that have matches."""
    counts: np.ndarray
    equations: np.ndarray

    @classmethod
    def of(
        cls,
        frames: list[Frame],
        pairs: list[tuple[int, int]],
        photos: Photos,
        ground: Ground,
        per_metre: int,
        search_px: int,
        threads: Threads,
    ) -> "Overlaps":
        views = [(k, view) for k, frame in enumerate(frames) for view in frame.views]

        def drawn(index: int) -> Ortho | None:
            k, view = views[index]
            samples = sample_ground(photos(index), view.world_from_camera, ground.under(k), {_REACH_M: per_metre})
            return Ortho.of(samples, per_metre, search_px)

        ortho = shared_cache(drawn, 128)

        def compared(pair: tuple[int, int]) -> np.ndarray:
            a, b = map(ortho, pair)
            return match(a, b, per_metre, search_px) if a and b else np.empty((0, 9))

        found = threads.map(compared, pairs)
        counts, indices = np.array([len(rows) for rows in found], int), np.array(pairs, int).reshape(-1, 2)
        eyes = np.array([view.world_from_camera[:3, 3] for _, view in views])[indices.repeat(counts, 0)]
        return cls(
            indices[counts > 0], counts[counts > 0], _equations(np.concatenate([np.empty((0, 9)), *found]), eyes)
        )

    def solved(self, motions: sparse.csr_matrix, prior: sparse.spmatrix, start: np.ndarray) -> np.ndarray | None:
        """The unknowns that the matches ask for, or None if they agree with none.

        `motions` turns unknowns into each view's shift and turn, `prior` is their information about 0, and the views
        were matched at `start`.
        """
        equations, size, starts = self.equations, motions.shape[0], np.cumsum(self.counts) - self.counts
        if len(equations) < MIN_MATCHES:
            return None
        columns = (6 * self.pairs[..., None] + np.arange(6)).reshape(-1, 12)
        places = columns.repeat(12, 1).ravel(), np.tile(columns, 12).ravel()

        def solve(weights: np.ndarray) -> np.ndarray:
            blocks = _gram(equations, weights, starts, self.counts)
            normal = motions.T @ sparse.csr_matrix((blocks[:, :12, :12].ravel(), places), (size, size)) @ motions
            target = motions.T @ np.bincount(columns.ravel(), blocks[:, 12, :12].ravel(), size)
            return solve_normal(normal + prior, target - prior @ start)

        def errors_of(step: np.ndarray) -> np.ndarray:
            moves = np.c_[-(motions @ step)[columns], np.ones(len(columns))]
            return np.linalg.norm(np.einsum("nrk,nk->nr", equations, moves.repeat(self.counts, 0)), axis=1)

        fit = fit_robustly(solve, errors_of, np.linalg.norm(equations[..., 12], axis=1), (30, 15, 8, 4, 3, 2, 2))
        return start + fit.solution if enough_agree(fit.errors < 2) else None


def _gram(equations: np.ndarray, weights: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """[P,13,13]: each pair's weighted sum of its equations' outer products."""
    blocks = np.empty((len(counts), 13, 13))
    for count in np.unique(counts):  # pairs with as many matches share one product
        rows = starts[counts == count, None] + np.arange(count)
        own = (equations[rows] * np.sqrt(weights[rows])[..., None, None]).reshape(len(rows), -1, 13)
        blocks[counts == count] = own.transpose(0, 2, 1) @ own
    return blocks
