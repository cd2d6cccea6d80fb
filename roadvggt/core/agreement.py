"""How well a drive's views agree with one another and with its LiDAR, as a map keeps it. See docs/maps.md."""

from collections import Counter
from statistics import median
from typing import Literal

import msgspec

Verdict = Literal["passed", "wrong", "not measured"]

ON_ASSUMED_HEIGHTS = "on assumed heights"
"""What stands beside any number that rests on ground which no LiDAR or depth camera measured."""


class StretchAgreement(msgspec.Struct, frozen=True, kw_only=True):
    """What was measured on one stretch of a drive. A distance is None where nothing could measure it."""

    first_frame: int
    last_frame: int
    """Both are indices in the map's trajectory, and both frames belong to the stretch."""
    verdict: Verdict
    views_cm: float | None = None
    """How far apart two views put one patch of ground. Three patches in four are within this."""
    lidar_cm: float | None = None
    """How far above or below the LiDAR's ground the rays of two views meet, likewise."""
    heights_assumed: bool = False
    """Whether the views were compared on ground that no sweep measured, on all or part of it."""
    left_out: bool = False
    """Whether its frames added nothing to the map."""

    @property
    def frames(self) -> range:
        return range(self.first_frame, self.last_frame + 1)

    @property
    def outcome(self) -> str:
        """Its verdict, and what became of it if it is wrong."""
        if self.verdict != "wrong":
            return self.verdict
        return "wrong and left out" if self.left_out else "wrong but kept"

    def describe(self) -> str:
        """A few words, to stand beside its frames."""
        if self.verdict != "passed":
            return self.outcome
        words = f"{self.views_cm:.1f} cm"
        if self.heights_assumed:
            words += f" {ON_ASSUMED_HEIGHTS}"
        if self.lidar_cm is not None:
            words += f", LiDAR {self.lidar_cm:.1f} cm"
        return words


class Agreement(msgspec.Struct, frozen=True, kw_only=True):
    """A whole drive's agreement. Frames that are in none of its stretches were not measured."""

    views_cm: float | None = None
    lidar_cm: float | None = None
    """Both are medians over the stretches that are in the map."""
    heights_assumed: bool = False
    """Whether any of the stretches behind `views_cm` has assumed heights."""
    stretches: tuple[StretchAgreement, ...] = ()

    @classmethod
    def of(cls, stretches: list[StretchAgreement]) -> "Agreement":
        measured = [stretch for stretch in stretches if stretch.views_cm is not None and not stretch.left_out]
        return cls(
            views_cm=_median_cm([stretch.views_cm for stretch in measured]),
            lidar_cm=_median_cm([stretch.lidar_cm for stretch in measured]),
            heights_assumed=any(stretch.heights_assumed for stretch in measured),
            stretches=tuple(stretches),
        )

    @property
    def left_out_frames(self) -> frozenset[int]:
        return frozenset(frame for stretch in self.stretches if stretch.left_out for frame in stretch.frames)

    def verdicts(self, frame_count: int) -> list[Verdict]:
        """For each frame of the trajectory."""
        by_frame = {frame: stretch.verdict for stretch in self.stretches for frame in stretch.frames}
        return [by_frame.get(frame, "not measured") for frame in range(frame_count)]

    def followed_by(self, other: "Agreement", first_frame: int) -> "Agreement":
        """Of two drives in one trajectory, in which the other starts at `first_frame`."""
        renumbered = [
            msgspec.structs.replace(
                stretch, first_frame=first_frame + stretch.first_frame, last_frame=first_frame + stretch.last_frame
            )
            for stretch in other.stretches
        ]
        return Agreement.of([*self.stretches, *renumbered])

    def describe(self) -> str:
        """A sentence or two for the user."""
        return f"Agreement: {self._describe_distances()}.{self._describe_verdicts()}"

    def _describe_distances(self) -> str:
        if self.views_cm is None:
            return "none" if "wrong" in {stretch.verdict for stretch in self.stretches} else "not measured"
        words = f"{self.views_cm:.1f} cm between views"
        if self.heights_assumed:
            partly = "" if self.lidar_cm is None else "partly "
            words += f" ({partly}{ON_ASSUMED_HEIGHTS})"
        if self.lidar_cm is not None:
            words += f", {self.lidar_cm:.1f} cm with the LiDAR"
        return words

    def _describe_verdicts(self) -> str:
        counts = Counter(stretch.outcome for stretch in self.stretches)
        listed = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
        return f" Stretches: {listed}." if counts else ""


def _median_cm(distances_cm: list[float | None]) -> float | None:
    """Of those that were measured, to a millimetre."""
    measured = [distance for distance in distances_cm if distance is not None]
    return round(median(measured), 1) if measured else None
