"""The stage that decides whether the solves have failed: on a stretch, which is left out, or on the whole drive."""

from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from roadvggt.check.agreement.causes import Inquiry
from roadvggt.check.agreement.links import Scene, posed_views
from roadvggt.check.agreement.steps import Comparisons, choose_stations, compare_along
from roadvggt.check.agreement.stretches import judge_stretches, wrong_ranges, wrong_share
from roadvggt.core.agreement import Agreement, StretchAgreement
from roadvggt.core.errors import RoadError
from roadvggt.core.findings import Finding
from roadvggt.logs.log import Frame, travel_m
from roadvggt.maps.measured_ground import pack_return_cells
from roadvggt.pipeline.drive import Drive, Geometry
from roadvggt.pipeline.pose_stages import ground_with_kerbs
from roadvggt.pipeline.solution import Inspection
from roadvggt.pipeline.views import ViewStore

_STAGE = "Checking agreement"
_MAX_WRONG_SHARE = 0.5
"""If more of a drive is wrong, the rest is more likely to have passed by chance than to be right."""
_SWEEP_REACH_M = 12.0
"""A sweep that was taken this far along the drive still measures the ground that a frame's cameras see best."""


class Checked(NamedTuple):
    """What the later stages carry on with."""

    drive: Drive
    """It withholds the frames of wrong stretches, beside any that it withheld before."""
    geometry: Geometry
    """Its ground has no points of theirs."""
    inspection: Inspection


def check_agreement(drive: Drive, views: ViewStore, geometry: Geometry) -> Checked:
    """Measure how well the views agree. Leave out the stretches that are wrong, and refuse a drive that is."""
    frames = geometry.frames
    runtime = drive.runtime
    with runtime.report.timing("agreement"):
        return_cells = runtime.map(_STAGE, lambda index: _return_cells(drive, index), range(len(frames)))
        travel = travel_m(frames)
        is_assumed = _lacks_sweeps_near(np.array([any(cells) for cells in return_cells]), travel)
        scene = Scene(
            views=posed_views(frames), photos=views.small_photo, ground=geometry.ground, is_assumed=is_assumed
        )
        comparisons = compare_along(frames, choose_stations(frames, drive.withheld), scene, runtime.threads)
        stretches = judge_stretches(comparisons, wrong_ranges(comparisons.steps), travel, is_assumed)
        fault = _fault_of_drive(drive, frames, comparisons, travel)

    if fault and _may_act(drive):
        log = drive.log
        raise RoadError(
            f"{log.root}: {log.scene} would not give a sound map.\n  {fault}\nIf the log is right, use --no-check."
        )
    if fault:
        runtime.report.warn(fault)
        stretches = [msgspec.structs.replace(stretch, verdict="wrong") for stretch in stretches]
    else:
        stretches = [_deal_with(stretch, drive) for stretch in stretches]

    agreement = Agreement.of(stretches)
    if agreement.left_out_frames:
        drive = replace(drive, withheld=drive.withheld | agreement.left_out_frames)
        geometry = Geometry(frames, ground_with_kerbs(drive, views, frames))
    return Checked(drive, geometry, Inspection(agreement, return_cells))


def _may_act(drive: Drive) -> bool:
    """Whether to refuse and leave out, or only to warn. The limits are set for poses that have been solved."""
    settings = drive.settings
    return settings.check and settings.uses("level") and settings.uses("align")


def _return_cells(drive: Drive, frame_index: int) -> bytes:
    return pack_return_cells(drive.lidar.of_frame(frame_index).ground)


def _lacks_sweeps_near(has_returns: np.ndarray, travel: np.ndarray) -> np.ndarray:
    """[frames] whether none of those that [frames] `has_returns` marks is near, given the [frames] metres driven."""
    swept_m = travel[has_returns]
    return swept_m.searchsorted(travel - _SWEEP_REACH_M) == swept_m.searchsorted(travel + _SWEEP_REACH_M)


def _fault_of_drive(drive: Drive, frames: list[Frame], comparisons: Comparisons, travel: np.ndarray) -> Finding | None:
    """What makes all of it wrong, if anything does. `travel` is the [frames] metres driven."""
    inquiry = Inquiry(
        logged=drive.logged_frames,
        solved=frames,
        lidar=drive.lidar,
        labeller=drive.models.labeller,
        comparisons=comparisons,
        poses_were_noisy=drive.noise is not None,
    )
    share = wrong_share(comparisons.steps, travel)
    if share <= _MAX_WRONG_SHARE:
        return inquiry.hidden_fault()
    cause = inquiry.likeliest_cause()
    return Finding(f"Its views disagree on {share:.0%} of the drive. The likeliest cause: {cause.problem}", cause.mend)


def _deal_with(stretch: StretchAgreement, drive: Drive) -> StretchAgreement:
    """Name a wrong stretch to the user, and mark it as left out if it is to be."""
    if stretch.verdict != "wrong":
        return stretch
    frames = drive.logged_frames
    skipped = drive.settings.frame_slice().start or 0
    numbers = f"{skipped + stretch.first_frame} to {skipped + stretch.last_frame}"
    start_s = frames[stretch.first_frame].time_s - frames[0].time_s
    end_s = frames[stretch.last_frame].time_s - frames[0].time_s
    problem = (
        f"The views of frames {numbers} ({start_s:.1f} to {end_s:.1f} s into the drive) disagree on where the road is, "
        "most likely because their poses are wrong."
    )
    left_out = _may_act(drive)
    mend = "They are left out; --no-check keeps them." if left_out else "They are kept, so the map is wrong there."
    drive.runtime.report.warn(Finding(problem, mend))
    return msgspec.structs.replace(stretch, left_out=left_out)
