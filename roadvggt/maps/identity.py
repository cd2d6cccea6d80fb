"""Telling one drive from another, wherever its log is kept and whichever of its frames a map uses."""

from typing import Annotated, Literal

import msgspec
import numpy as np
from numpy.typing import ArrayLike

DriveMatch = Literal["same", "different", "unsure"]
Track = list[tuple[float, float, float]]
"""Each frame's time in seconds, and its x and y in the world."""
MERGED = "merged"
"""The format of a drive that is several maps joined."""

_CLOSEST_FIRST = ("same", "unsure", "different")
_CORRECTED_M = 50.0
"""As far as a better solution of the same GPS track moves it."""
_REFINED_M = 5.0
"""As far as our own refinement moves a logged pose."""
_UNCHANGED_M = 0.01
"""As far as rounding moves the very same pose."""
_CALENDAR_S = 1e6
"""Smaller times count from the start of a recording, and say nothing of which one it is."""


class DriveIdentity(msgspec.Struct, frozen=True):
    """What a map remembers of its whole log, to know it again."""

    path: str
    format: str
    scene: str
    track: Annotated[Track, msgspec.Meta(min_length=1)]
    pictures: list[str] = []
    """The SHA-256 of a few pictures' files."""
    written_track: Track = []
    """The same frames in the units and coordinates of the log's own files, if those are not `track`'s."""

    def compare(self, other: "DriveIdentity") -> DriveMatch:
        """Whether two logs are one drive, though an earlier release may have read one of them just as it is written."""
        matches = [self._compare_as_read(other)]
        if bool(self.written_track) != bool(other.written_track):
            matches.append(self._as_written()._compare_as_read(other._as_written()))
        return min(matches, key=_CLOSEST_FIRST.index)

    def times_by_written(self) -> dict[float, float]:
        """Each frame's time in seconds, by the time that its log's files give it, where the two may differ."""
        return {written[0]: read[0] for written, read in zip(self.written_track, self.track, strict=False)}

    def _as_written(self) -> "DriveIdentity":
        return msgspec.structs.replace(self, track=self.written_track or self.track)

    def _compare_as_read(self, other: "DriveIdentity") -> DriveMatch:
        """By calendar time and place, else by their pictures, else by their names.

        Names and times are not enough by themselves: many logs are called `log`, and count from 0.
        """
        is_same_log = (self.path, self.scene) == (other.path, other.scene)
        if MERGED in (self.format, other.format) and not is_same_log:
            return "different"
        apart_m = np.r_[_distances_m(self, other), _distances_m(other, self)]
        if not len(apart_m):  # they were never recording at once
            return "different"
        furthest_m = apart_m.max()
        typical_m = np.median(apart_m)

        start_s, _, _ = self.track[0]
        if start_s > _CALENDAR_S and furthest_m < _REFINED_M:
            return "same"

        if set(self.pictures) & set(other.pictures):
            return "same" if is_same_log or typical_m < _CORRECTED_M else "different"
        if self.pictures and other.pictures:  # with the very same poses, they may only have been blurred or saved again
            return "unsure" if furthest_m < _UNCHANGED_M else "different"

        if is_same_log:
            return "same" if typical_m < _CORRECTED_M else "unsure"
        if typical_m > _CORRECTED_M:
            return "different"
        return "same" if self.scene == other.scene and furthest_m < _REFINED_M else "unsure"


def track_of(times_s: list[float], trajectory: ArrayLike) -> Track:
    """`trajectory` is [N,4,4]: each frame's world_from_ego."""
    world_from_ego = np.reshape(trajectory, (-1, 4, 4))
    xy = world_from_ego[:, :2, 3]
    return [(time_s, x, y) for time_s, x, y in np.c_[times_s, xy].tolist()]


def _distances_m(one: DriveIdentity, other: DriveIdentity) -> np.ndarray:
    """[N] how far each frame of one drive is from where the other was then, while both were recording."""
    times, x, y = np.array(one.track).T
    other_times, other_x, other_y = np.array(sorted(other.track)).T
    east = x - np.interp(times, other_times, other_x)
    north = y - np.interp(times, other_times, other_y)
    is_shared = (times >= other_times[0]) & (times <= other_times[-1])
    return np.hypot(east, north)[is_shared]
