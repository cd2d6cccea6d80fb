"""Which frames are given up for a pattern of steps, and how a drive's agreement is summed up."""

from types import SimpleNamespace

import numpy as np
import pytest

from roadvggt.check.agreement.steps import Comparisons, Outcome, Step
from roadvggt.check.agreement.stretches import judge_stretches, wrong_ranges, wrong_share
from roadvggt.core.agreement import Agreement, StretchAgreement

OUTCOMES = {".": Outcome.AGREE, "X": Outcome.DISAGREE, "_": Outcome.BLANK}
GAPS_M = np.full(10, 0.012)


def steps(pattern, *, passes=None, heights_assumed=False):
    """A step from each frame to the next, for each character."""
    links = [SimpleNamespace(heights_assumed=heights_assumed, gaps_m=lambda: GAPS_M, height_gaps_m=lambda: GAPS_M)]
    pairs = zip(pattern, passes or "." * len(pattern), strict=True)
    return [Step(index, index + 1, links, OUTCOMES[own], OUTCOMES[other]) for index, (own, other) in enumerate(pairs)]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("..____..", []),
        ("...X....", [range(3, 5)]),
        ("..X....X..", [range(2, 9)]),  # a run of frames that are all off alike
        ("X..........X", [range(2), range(11, 13)]),
        ("________X.", [range(4, 10)]),
    ],
)
def test_a_wrong_stretch_has_both_ends_of_each_step_that_disagrees(pattern, expected):
    assert wrong_ranges(steps(pattern)) == expected


def test_on_assumed_heights_only_a_run_of_failures_is_wrong():
    assert wrong_ranges(steps("..X..XX..", heights_assumed=True)) == []
    assert wrong_ranges(steps("..X_X....", heights_assumed=True)) == [range(2, 6)]


def test_a_second_pass_that_would_be_doubled_is_left_out_but_does_not_condemn_the_drive():
    drive = steps("........", passes="...XXXXX")
    assert wrong_ranges(drive) == [range(3, 9)]
    assert wrong_share(drive, 3.0 * np.arange(9)) == 0


def test_frames_that_matched_nothing_do_not_pass_with_their_neighbours():
    drive = Comparisons(steps("..___._.."), within_frames=[])
    stretches = judge_stretches(drive, wrong=[], travel=3.0 * np.arange(10), is_assumed=np.zeros(10, bool))
    found = [(stretch.frames, stretch.verdict, stretch.views_cm) for stretch in stretches]
    assert found == [(range(3), "passed", 1.2), (range(3, 5), "not measured", None), (range(5, 10), "passed", 1.2)]


def test_a_wait_does_not_hide_that_most_of_the_driving_is_wrong():
    travel = np.r_[0, 4, 8, 12, 16, np.full(20, 16)]
    assert wrong_share(steps("XXXX" + "." * 20), travel) == pytest.approx(16 / 18)


def test_two_drives_keep_their_stretches_and_what_is_left_out_is_in_no_figure():
    passed = StretchAgreement(first_frame=0, last_frame=4, verdict="passed", views_cm=1.0, lidar_cm=0.8)
    wrong = StretchAgreement(first_frame=0, last_frame=1, verdict="wrong", views_cm=40.0, left_out=True)
    assumed = StretchAgreement(first_frame=2, last_frame=3, verdict="passed", views_cm=5.0, heights_assumed=True)
    joined = Agreement.of([passed]).followed_by(Agreement.of([wrong, assumed]), first_frame=6)
    assert joined.left_out_frames == {6, 7}
    assert joined.verdicts(10)[4:] == ["passed", "not measured", "wrong", "wrong", "passed", "passed"]
    assert joined.describe() == (
        "Agreement: 3.0 cm between views (partly on assumed heights), 0.8 cm with the LiDAR. "
        "Stretches: 2 passed, 1 wrong and left out."
    )
