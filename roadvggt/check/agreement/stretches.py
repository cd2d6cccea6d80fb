"""From the outcomes of a drive's steps to its stretches: those that are wrong, and the agreement on each."""

from collections import defaultdict
from itertools import groupby

import numpy as np

from roadvggt.check.agreement.links import Link
from roadvggt.check.agreement.steps import Comparisons, Outcome, Step, outcome_of, typical_gap_m
from roadvggt.core.agreement import StretchAgreement, Verdict

_STRETCH_M = 20.0
"""As the ground's. A wrong stretch is as long as its fault, and the road between such is cut evenly."""
_DOUBTED_STEPS = 4
"""Blank steps this near one that disagrees are taken to share its fault."""
_MAX_STEPS_BETWEEN = 7
"""Frames that are all off by the same amount agree with one another, so a short run between two faults goes too."""
_MIN_RUN_STEPS = 3
"""On assumed heights or between passes, so many steps in a row must fail: a dip or a change of light spoils one."""
_MIN_UNCONFIRMED_STEPS = 2
"""Both frames of a lone step that fails have agreed with their other neighbours."""
_STEP_WEIGHTS_M = (0.1, 10)
"""A step counts by its length within these, so that neither a wait nor a jump outweighs the driving."""
_CM_PER_M = 100


def wrong_ranges(steps: list[Step]) -> list[range]:
    """The frames of each wrong stretch, in order. Both ends of a step that disagrees are in one."""
    return _frames_of_runs(steps, _suspect_steps(steps) | _suspect_passes(steps))


def wrong_share(steps: list[Step], travel: np.ndarray) -> float:
    """How much of the driving that could be judged is wrong in itself, given the [frames] metres driven."""
    wrong_frames = {frame for frames in _frames_of_runs(steps, _suspect_steps(steps)) for frame in frames}
    wrong_m = 0.0
    judged_m = 0.0
    for step in steps:
        length_m = float(np.clip(travel[step.last_frame] - travel[step.first_frame], *_STEP_WEIGHTS_M))
        is_wrong = {step.first_frame, step.last_frame} <= wrong_frames
        wrong_m += length_m * is_wrong
        judged_m += length_m * (is_wrong or step.outcome is Outcome.AGREE)
    return wrong_m / judged_m if judged_m else 0.0


def _suspect_steps(steps: list[Step]) -> set[int]:
    """The numbers of the steps whose own views are not to be trusted."""
    suspects: set[int] = set()
    runs = _runs_without_agreement([step.outcome for step in steps])
    for run in runs:
        for number in run:
            step = steps[number]
            if step.outcome is Outcome.DISAGREE and (len(run) >= _MIN_RUN_STEPS or not step.heights_assumed):
                suspects.update(range(number - _DOUBTED_STEPS, number + _DOUBTED_STEPS + 1))
    return suspects & {number for run in runs for number in run}


def _suspect_passes(steps: list[Step]) -> set[int]:
    """The numbers of the steps that would double an earlier pass."""
    suspects = set()
    for run in _runs_without_agreement([step.with_earlier_pass for step in steps]):
        disagreeing = [number for number in run if steps[number].with_earlier_pass is Outcome.DISAGREE]
        if len(disagreeing) >= _MIN_RUN_STEPS:
            suspects |= set(run)
    return suspects


def _runs_without_agreement(outcomes: list[Outcome]) -> list[list[int]]:
    """The numbers in each run of outcomes that disagree or are blank."""
    runs = groupby(range(len(outcomes)), lambda number: outcomes[number] is Outcome.AGREE)
    return [list(numbers) for agrees, numbers in runs if not agrees]


def _frames_of_runs(steps: list[Step], suspects: set[int]) -> list[range]:
    """Join steps that are near one another, given by their numbers, into ranges of frames."""
    runs: list[list[int]] = []
    for number in sorted(suspects):
        if runs and number - runs[-1][-1] <= _MAX_STEPS_BETWEEN + 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    return [range(steps[run[0]].first_frame, steps[run[-1]].last_frame + 1) for run in runs]


def judge_stretches(
    comparisons: Comparisons, wrong: list[range], travel: np.ndarray, is_assumed: np.ndarray
) -> list[StretchAgreement]:
    """Stretches that hold every frame once, given the [frames] metres driven and whose heights are assumed."""
    set_apart = sorted([*wrong, *_unconfirmed_ranges(comparisons.steps, wrong)], key=lambda frames: frames.start)
    ranges = sorted([*set_apart, *_ranges_between(set_apart, travel)], key=lambda frames: frames.start)
    range_of = {frame: frames for frames in ranges for frame in frames}
    links_of = defaultdict[range, list[Link]](list)
    for step in comparisons.steps:
        first, last = range_of[step.first_frame], range_of[step.last_frame]
        is_in_sound_stretch = first not in wrong and last not in wrong and step.outcome is not Outcome.BLANK
        if is_in_sound_stretch or step.outcome is Outcome.DISAGREE:
            links_of[last] += step.links
    for link in comparisons.within_frames:
        frames = range_of[link.first.frame_index]
        if frames not in wrong and outcome_of([link]) is Outcome.AGREE:
            links_of[frames].append(link)
    return [
        _judge(frames, links_of[frames], is_wrong=frames in wrong, heights_assumed=bool(is_assumed[frames].any()))
        for frames in ranges
    ]


def _unconfirmed_ranges(steps: list[Step], wrong: list[range]) -> list[range]:
    """Frames that are not known to be wrong, but agree with neither neighbour, and so must not pass with the rest."""
    unconfirmed: set[int] = set()
    for run in _runs_without_agreement([step.outcome for step in steps]):
        if _MIN_UNCONFIRMED_STEPS <= len(run) < len(steps):
            unconfirmed.update(range(steps[run[0]].first_frame + 1, steps[run[-1]].last_frame))
    frames = np.array(sorted(unconfirmed.difference(*wrong)), int)
    runs = np.split(frames, 1 + np.flatnonzero(np.diff(frames) > 1))
    return [range(run[0], run[-1] + 1) for run in runs if len(run)]


def _ranges_between(set_apart: list[range], travel: np.ndarray) -> list[range]:
    """All other frames, in ranges of about equal length, given the [frames] metres driven."""
    starts = [0, *(frames.stop for frames in set_apart)]
    stops = [*(frames.start for frames in set_apart), len(travel)]
    ranges: list[range] = []
    for start, stop in zip(starts, stops, strict=True):
        if start == stop:
            continue
        along_m = np.r_[0, np.diff(travel[start:stop]).clip(max=_STRETCH_M).cumsum()]
        count = max(1, round(along_m[-1] / _STRETCH_M))
        firsts = np.unique(start + along_m.searchsorted(along_m[-1] * np.arange(count) / count)).tolist()
        ranges += map(range, firsts, [*firsts[1:], stop])
    return ranges


def _judge(frames: range, links: list[Link], *, is_wrong: bool, heights_assumed: bool) -> StretchAgreement:
    views_m = typical_gap_m([link.gaps_m() for link in links])
    lidar_m = typical_gap_m([link.height_gaps_m() for link in links if not link.heights_assumed])
    verdict: Verdict = "not measured" if views_m is None else "passed"
    return StretchAgreement(
        first_frame=frames[0],
        last_frame=frames[-1],
        verdict="wrong" if is_wrong else verdict,
        views_cm=_to_cm(views_m),
        lidar_cm=_to_cm(lidar_m),
        heights_assumed=heights_assumed,
    )


def _to_cm(distance_m: float | None) -> float | None:
    """To a millimetre."""
    return None if distance_m is None else round(_CM_PER_M * distance_m, 1)
