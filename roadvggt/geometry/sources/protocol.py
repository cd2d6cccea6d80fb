"""What the pipeline asks of a source of ground points."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from roadvggt.geometry.photo import Photo
from roadvggt.geometry.returns import Returns
from roadvggt.logs.log import Frame, View
from roadvggt.networks.feature_map import FeatureMap


@dataclass(frozen=True, eq=False, kw_only=True)
class Shot:
    """A picture that has just been read and labelled."""

    frame_index: int
    frame: Frame
    view: View
    photo: Photo
    size: tuple[int, int]
    """The width and height of the whole picture, of which the photo lacks the sky."""
    features: Callable[[], FeatureMap]
    """Gives what the Gaussian head takes. It runs a network, so it is called only if the cache cannot answer."""
    inputs: object
    """All that the photo and the features depend on, for the cache."""


class GroundSource(Protocol):
    """Gives points on the ground around each frame. Heights, pitch and roll are all fitted to them."""

    @property
    def needs_pictures(self) -> bool:
        """Whether a frame has no points until `observe` has had its pictures."""

    def observe(self, shots: list[Shot]) -> list[Shot]:
        """Take in the pictures of a few consecutive frames. Returns them, with its own features if it has any."""

    def returns(self, frame_index: int) -> Returns:
        """One frame's points, in its ego frame. Several threads may ask at once."""

    def report(self) -> None:
        """Add to the runtime's report what can be said only of the whole drive."""
