"""Whether the cameras keep the LiDAR's time, and if not, the offset at which returns fit the pictures' labels best.

At each offset a picture is posed afresh and meets the sweep that is then nearest in time, so traffic bears it out too.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from roadvggt.calibrate.poses.path import CarPath, unbroken_runs
from roadvggt.check.overlay import project_visible
from roadvggt.check.spacing import evenly_spaced
from roadvggt.core import classes
from roadvggt.core.camera import Camera
from roadvggt.geometry.sources.lidar import LidarReturns
from roadvggt.logs.log import Frame, View
from roadvggt.runtime.threads import Threads
from roadvggt.segment.labeller import Labeller, PictureError

_MAX_OFFSET_S = 1.0
_MIN_OFFSET_S = 0.07
"""A smaller offset is left to the alignment: a LiDAR takes about this long for one turn."""

_FIRST_LOOK_PICTURES = 5
_FIRST_LOOK_OFFSETS_S = np.linspace(-_MAX_OFFSET_S, _MAX_OFFSET_S, 21)
_MAX_REMAINING_AT_FIRST_LOOK = 0.9
"""A first look is all that a sound log pays for. It only decides whether to look closely."""
_PICTURES = 24
_OFFSETS_S = np.linspace(-_MAX_OFFSET_S, _MAX_OFFSET_S, 201)
_SMOOTHED_OFFSETS = 7
"""Mismatches are averaged over so many, which finds the middle of a flat minimum."""

# At night, wrong labels alone can make some offset look good, and to take it would ruin a sound log.
_MAX_REMAINING = 0.7
"""An offset must cut the mismatch to this share of what it is with none."""
_RIVAL_S = 0.25
_MAX_SHARE_OF_RIVAL = 0.8
"""And to this share of what it is with any that differs from it by so much."""
_MIN_AGREEMENT = 1.8
"""And the pictures must be for it by so many standard deviations, each having about one vote."""
_FEW_RETURNS = 30
_SLIGHT_MISMATCH = 0.003
"""A picture with no more returns in view, or no more mismatch, than these has less of a vote."""
_DOUBTED_RETURNS = 3
"""So many are counted against an offset and for the log, so that a few returns in view decide nothing."""
_MAX_RETURNS = 3000
"""Of each kind in a frame. More would only take longer."""
_NEIGHBOURS_S = _MAX_OFFSET_S + 1
"""A picture is compared with the frames within this time of its own."""

_OPEN_GROUND = (*classes.CARRIAGEWAY, classes.SIDEWALK, classes.TERRAIN)
_NOT_GROUND = (classes.NONE, classes.MOVABLE)


class _Counts(NamedTuple):
    """Of two kinds of returns: those that stand on the ground, and then those of the ground itself.

    Each kind has its own share of the mismatch, or the many returns on open road would hide the rest.
    """

    in_view: np.ndarray
    """[pictures,offsets,2], with no offset in the middle."""
    wrong: np.ndarray
    """[pictures,offsets,2] standing things on open ground, and ground on something else."""

    def mismatches(self) -> np.ndarray:
        """[offsets] of all pictures together, at worst."""
        return ((self.wrong.sum(0) + _DOUBTED_RETURNS) / (self.in_view.sum(0) + _DOUBTED_RETURNS)).sum(1)

    def mismatch_as_logged(self) -> float:
        """With no offset, at best."""
        shares = self.wrong.sum(0) / (self.in_view.sum(0) + _DOUBTED_RETURNS)
        return float(shares[len(shares) // 2].sum())

    def pictures_agree_on(self, offset_index: int) -> bool:
        """Whether an offset helps in more of them than chance would give."""
        by_offset = (self.wrong / (self.in_view + _FEW_RETURNS)).sum(2).T
        as_logged = by_offset[len(by_offset) // 2]
        mended = by_offset[offset_index]
        votes = (as_logged - mended) / (as_logged + mended + _SLIGHT_MISMATCH)
        return bool(votes.sum() > _MIN_AGREEMENT * np.linalg.norm(votes))


def measure_clock(frames: list[Frame], lidar: LidarReturns, labeller: Labeller, threads: Threads) -> float | None:
    """The seconds to add to the pictures' times. None if they are right, or if nothing shows that they are not."""

    def count(picture_count: int, offsets_s: np.ndarray) -> _Counts:
        count_in = partial(_count_returns, frames=frames, lidar=lidar, labeller=labeller, offsets_s=offsets_s)
        per_picture = threads.map(count_in, _sample_pictures(frames, picture_count))
        return _Counts(*np.stack(per_picture, 1))

    if not any(frame.sweeps for frame in frames) or not _sample_pictures(frames, 1):
        return None
    first_look = count(_FIRST_LOOK_PICTURES, _FIRST_LOOK_OFFSETS_S)
    if first_look.mismatches().min() > _MAX_REMAINING_AT_FIRST_LOOK * first_look.mismatch_as_logged():
        return None
    return _clearly_best_offset_s(count(_PICTURES, _OFFSETS_S))


def _clearly_best_offset_s(counts: _Counts) -> float | None:
    """Among `_OFFSETS_S`."""
    mismatches = uniform_filter1d(counts.mismatches(), _SMOOTHED_OFFSETS, mode="nearest")
    best = int(mismatches.argmin())
    offset_s = float(_OFFSETS_S[best])
    if not _MIN_OFFSET_S <= abs(offset_s) < _MAX_OFFSET_S:  # at the search's end, the truth may be any way beyond
        return None
    is_rival = np.abs(_OFFSETS_S - offset_s) > _RIVAL_S
    beats_log = mismatches[best] <= _MAX_REMAINING * counts.mismatch_as_logged()
    beats_rivals = mismatches[best] <= _MAX_SHARE_OF_RIVAL * mismatches[is_rival].min()
    return offset_s if beats_log and beats_rivals and counts.pictures_agree_on(best) else None


def _sample_pictures(frames: list[Frame], count: int) -> list[tuple[int, View]]:
    """Views from all along a drive, with their frames' indices. Those at its ends lack the sweeps on one side."""
    inner_indices = range(len(frames))[1:-1]
    return evenly_spaced([(index, view) for index in inner_indices for view in frames[index].views], count)


def _count_returns(
    sampled: tuple[int, View], *, frames: list[Frame], lidar: LidarReturns, labeller: Labeller, offsets_s: np.ndarray
) -> np.ndarray:
    """[2,offsets,2] one view's part of each field of `_Counts`, had it been taken later by [offsets] seconds."""
    frame_index, view = sampled
    counts = np.zeros((2, len(offsets_s), 2))
    in_view, wrong = counts
    around = _frames_around(frames, frame_index)
    swept = [index for index in around if frames[index].sweeps]
    if not swept:
        return counts
    sweep_times_s = np.array([frames[index].sweeps[len(frames[index].sweeps) // 2].time_s for index in swept])
    path = CarPath([frames[index] for index in around])
    try:
        picture = labeller.label(view, frames[frame_index])
    except PictureError:  # a broken picture costs only itself
        return counts
    height, width = picture.labels.shape

    for row, later_s in enumerate(offsets_s):
        nearest = swept[np.abs(sweep_times_s - (view.time_s + later_s)).argmin()]
        world_from_camera = path.motion(view.time_s, later_s) @ view.world_from_camera
        ego_from_camera = np.linalg.solve(frames[nearest].world_from_ego, world_from_camera)
        camera = Camera(ego_from_camera, picture.intrinsics, width, height)
        returns = lidar.of_frame(nearest)
        standing = returns.clutter[returns.clutter_heights > 0]
        for kind, (points, wrong_labels) in enumerate(((standing, _OPEN_GROUND), (returns.ground, _NOT_GROUND))):
            thinned = points[:: len(points) // _MAX_RETURNS + 1]
            labels = picture.labels[project_visible(camera, thinned).nearest_pixels()]
            in_view[row, kind] = len(labels)
            wrong[row, kind] = np.isin(labels, wrong_labels).sum()
    return counts


def _frames_around(frames: list[Frame], frame_index: int) -> list[int]:
    """The indices of the frames of its unbroken run that are near a frame in time."""
    run = next(run for run in unbroken_runs(frames) if frame_index < run.stop)
    time_s = frames[frame_index].time_s
    return [index for index in range(run.start, run.stop) if abs(frames[index].time_s - time_s) < _NEIGHBOURS_S]
