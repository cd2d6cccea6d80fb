"""Loop closure: taking out the drift between two passes over one place, which can be far more than a frame's own error.

A wide search lays each later pass roughly on an earlier one, and matches between their views then refine that. Only
matches between passes move the frames. Those along the drive have small biases, which would add up and bend it.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import sparse

from roadvggt.calibrate.poses.drift import DriftWalk
from roadvggt.calibrate.poses.matches import Search
from roadvggt.calibrate.poses.motions import solve_motions
from roadvggt.calibrate.poses.overlaps import Photos, match_views
from roadvggt.calibrate.poses.pairs import pairs_along, view_pairs
from roadvggt.calibrate.poses.passes import Closure, Revisit, find_revisits, place_revisit, views_of_one_place
from roadvggt.calibrate.poses.unknowns import Unknowns
from roadvggt.calibrate.poses.wide_search import Doubt
from roadvggt.core.findings import Finding
from roadvggt.core.poses import rigid
from roadvggt.geometry.ground import Ground
from roadvggt.geometry.height_field import HeightField
from roadvggt.logs.log import Frame, travel_m
from roadvggt.runtime.context import Runtime

_SEARCHES = (Search(per_metre=10, radius_px=12), Search(per_metre=20, radius_px=8))
"""From 1.2 m, which covers what the wide search leaves, down to 40 cm, which is well within the alignment's reach."""

_MOUNTING_GAPS_M = (5,)
"""Frames this far apart see the same ground from angles that show a mounting's error."""
_MOUNTING_PAIRS = 30
"""Of frames. They are plenty for a few numbers, however long the drive."""

_CARRIED_M = 100
"""Of driving. A section this near to one with a clear fit has drifted little from it."""
_MAY_BE_DOUBLED = "The road may be doubled there. --frames can leave one pass out."
_MENDS = {
    Doubt.REPEATS: _MAY_BE_DOUBLED,
    Doubt.UNLIKE: _MAY_BE_DOUBLED,
    Doubt.UNPROVEN: "They are lined up there, which is right unless the log has drifted by a metre or more.",
    Doubt.TWIN_DECK: "They are kept as two decks.",
}
"""The other doubts are a road nearby and a bridge, where nothing is wrong."""


def close_loops(frames: list[Frame], photos: Photos, ground: Ground, runtime: Runtime) -> list[Frame] | None:
    """The frames without their drift. None if the drive has no second pass, or its passes cannot be matched."""
    sections = find_revisits(frames)
    if not sections:
        return None
    mounted = _with_mountings(frames, photos, ground, runtime)
    place = partial(place_revisit, frames=mounted, photos=photos, ground=ground)
    outcomes = runtime.map("Seeking second passes", place, sections)
    for finding in _describe_doubts(frames, sections, outcomes):
        runtime.report.warn(finding)

    closures = [outcome for outcome in outcomes if isinstance(outcome, Closure)]
    walk = DriftWalk(frames, closures)
    rough_drifts, lifts_m = walk.solve()
    drifts = _refine(_lifted(mounted, lifts_m), rough_drifts, walk, photos, _CarriedGround(ground, frames), runtime)
    if drifts is None and not closures:
        return None

    # The mountings are left to the alignment, which knows more of them.
    unknowns = Unknowns(_lifted(frames, lifts_m))
    return unknowns.apply(_frames_only(unknowns, rough_drifts if drifts is None else drifts))


def _with_mountings(frames: list[Frame], photos: Photos, ground: Ground, runtime: Runtime) -> list[Frame]:
    """The frames with their cameras roughly aligned. Half a degree of pitch smears a pass by a metre along the road."""
    frame_pairs = pairs_along(frames, _MOUNTING_GAPS_M)
    pairs = view_pairs(frames, frame_pairs[:: 1 + len(frame_pairs) // _MOUNTING_PAIRS])
    unknowns = Unknowns(frames)
    prior = sparse.diags(unknowns.sigmas**-2)

    solution = np.zeros(len(unknowns.sigmas))
    for search in _SEARCHES:
        moved = unknowns.apply(solution)
        overlaps = match_views(moved, pairs, photos=photos, ground=ground, search=search, threads=runtime.threads)
        found = solve_motions(overlaps, unknowns, prior=prior, start=solution)
        if found is None:
            return frames
        solution = found
    solution[: unknowns.frame_size] = 0
    return unknowns.apply(solution)


def _refine(
    frames: list[Frame], drifts: np.ndarray, walk: DriftWalk, photos: Photos, ground: "_CarriedGround", runtime: Runtime
) -> np.ndarray | None:
    """[frames,3] drifts from matching the passes' views, starting at rough ones. None unless the last round agrees."""
    unknowns = Unknowns(frames)
    solution = _frames_only(unknowns, drifts)
    pairs = views_of_one_place(unknowns.apply(solution))
    if not pairs:
        return None
    prior = sparse.block_diag([walk.plan_prior(), sparse.diags(unknowns.sigmas[unknowns.frame_size :] ** -2)])

    for search in runtime.track("Lining up passes", _SEARCHES):
        moved = unknowns.apply(solution)
        ground.carry_to(moved)
        overlaps = match_views(moved, pairs, photos=photos, ground=ground, search=search, threads=runtime.threads)
        found = solve_motions(overlaps, unknowns, prior=prior, start=solution)
        if found is not None:
            solution = found
    return None if found is None else solution[: unknowns.frame_size].reshape(drifts.shape)


def _frames_only(unknowns: Unknowns, drifts: np.ndarray) -> np.ndarray:
    """[U] values of the unknowns that move the frames by [frames,3] drifts, and nothing else."""
    return np.pad(drifts.ravel(), (0, len(unknowns.sigmas) - unknowns.frame_size))


def _lifted(frames: list[Frame], lifts_m: np.ndarray) -> list[Frame]:
    return [frame.moved(rigid(None, (0, 0, lift_m))) for frame, lift_m in zip(frames, lifts_m, strict=True)]


class _CarriedGround(Ground):
    """A fitted ground that each frame takes along as it is shifted, which spares fitting it again."""

    def __init__(self, ground: Ground, frames: list[Frame]) -> None:
        self._ground = ground
        self._fitted_at = np.array([frame.position for frame in frames])
        self._shifts = np.zeros_like(self._fitted_at)

    def carry_to(self, frames: list[Frame]) -> None:
        self._shifts = np.array([frame.position for frame in frames]) - self._fitted_at

    def under(self, frame_index: int) -> HeightField:
        field = self._ground.under(frame_index)
        shift = self._shifts[frame_index]
        return HeightField(field.corner + shift[:2], field.heights + np.float32(shift[2]))


def _describe_doubts(
    frames: list[Frame], sections: Sequence[Revisit], outcomes: Sequence[Closure | Doubt]
) -> list[Finding]:
    """One for each cause, naming the frames that pass a place again and are not surely lined up."""
    travel = travel_m(frames)
    sure = [each.later for each in outcomes if isinstance(each, Closure) and each.fit.across is None]
    frames_by_doubt: dict[Doubt, list[str]] = {}
    for section, outcome in zip(sections, outcomes, strict=True):
        first, last = section.later[[0, -1]]
        if (np.abs(travel[sure] - travel[first]) < _CARRIED_M).any():
            continue
        doubt = Doubt.REPEATS if isinstance(outcome, Closure) else outcome
        if doubt in _MENDS:
            frames_by_doubt.setdefault(doubt, []).append(f"{first} to {last}")

    findings = []
    for doubt, spans in frames_by_doubt.items():
        problem = f"Frames {', '.join(spans)} come by an earlier pass, but the two have no clear fit: {doubt.value}."
        findings.append(Finding(problem, _MENDS[doubt]))
    return findings
