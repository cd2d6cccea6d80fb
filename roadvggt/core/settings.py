"""What a user can choose. These dataclasses are the command line, and are saved with each map."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from roadvggt.core.class_table import MAP_CLASSES
from roadvggt.core.errors import RoadError

MIN_RESOLUTION_M = 0.02
MAX_RESOLUTION_M = 0.5
Correction = Literal[
    "body", "level", "pool", "align", "kerbs", "exposure", "consensus", "rim", "tidy", "sharpen", "vote"
]
if TYPE_CHECKING:
    FineClass = str
else:  # the command line offers these as choices
    FineClass = Literal[tuple(road_class.name for road_class in MAP_CLASSES if road_class.is_fine)]
Deck = Literal["upper", "lower"]
Conflicts = Literal["list", "map", "cvat"]
Deletions = Literal["check", "apply", "skip"]


def _check_choice(settings: object, name: str) -> None:
    choices = get_args(type(settings).__annotations__[name])
    value = getattr(settings, name)
    if value not in choices:
        raise RoadError(f"{name} is one of {', '.join(choices)}; got {value!r}.")


@dataclass(frozen=True, kw_only=True)
class FusionSettings:
    """How dense Gaussians are fused. Changing these needs a new fusion, but no new prediction."""

    resolution: float = 0.05
    """The side of a grid cell in metres, from 0.02 to 0.5."""
    category_grouping: bool = True
    """Keep markings, kerbs, crosswalks and manholes apart from the surface around them."""
    junction_protection: bool = True
    """Keep road and sidewalk apart where they share a cell."""
    fine_classes: tuple[FineClass, ...] = get_args(FineClass)
    """The classes that category grouping keeps apart."""
    cameras_off: tuple[str, ...] = ()
    """Cameras whose pictures are left out of the fusion."""
    deck: Deck = "upper"
    """Which surface the rasters show where one road passes over another. The Gaussians hold both."""

    @property
    def fine_ids(self) -> tuple[int, ...]:
        return tuple(class_id for class_id, kind in enumerate(MAP_CLASSES) if kind.name in self.fine_classes)

    def __post_init__(self) -> None:
        _check_choice(self, "deck")
        if not set(self.fine_classes) <= set(get_args(FineClass)):
            raise RoadError(f"Fine classes are among {', '.join(get_args(FineClass))}; got {self.fine_classes}.")
        if not MIN_RESOLUTION_M <= self.resolution <= MAX_RESOLUTION_M:
            raise RoadError(
                f"The resolution is in metres, from {MIN_RESOLUTION_M} to {MAX_RESOLUTION_M}; got {self.resolution}."
            )


@dataclass(frozen=True, kw_only=True)
class PredictionSettings:
    """How dense Gaussians are predicted. Changing these needs a new prediction."""

    frames: str = ":"
    """The frames to use, as A:B: from A up to but not including B, counted from 0."""
    backbone: Literal["auto", "surface", "omnivggt"] = "auto"
    """Where depth comes from. `auto` is `surface` (LiDAR or the trajectory), but for a camera-only log on a GPU."""
    backbone_weights: Path | None = None
    """OmniVGGT.safetensors, in place of the one on Hugging Face."""
    segmenter: Literal["auto", "builtin", "mask2former", "files"] = "auto"
    """Where labels come from. `auto` takes a picture's label file, else Mask2Former on a GPU, else the built-in one."""
    segmenter_weights: Path | None = None
    """Weights from `roadvggt train-segmenter`, or a folder that holds a Mask2Former."""
    head: bool = False
    """Correct the `surface` backbone's Gaussians with the shipped head."""
    head_weights: Path | None = None
    """A Gaussian head from `roadvggt train`, for the backbone in use."""
    gaussians: Literal["2d", "3d"] = "2d"
    """Flat Gaussians, or the paper's 3D variant."""
    without: tuple[Correction, ...] = ()
    """Corrections to leave out, to see what they are worth."""
    check: bool = True
    """Refuse a log that makes no sense or whose views disagree, and leave out stretches that are wrong."""
    preset: Literal["default", "paper"] = "default"
    """`paper` selects OmniVGGT and leaves out every correction."""

    def __post_init__(self) -> None:
        for name in ("backbone_weights", "segmenter_weights", "head_weights"):
            if path := getattr(self, name):
                object.__setattr__(self, name, Path(path).absolute())
        for name in ("backbone", "segmenter", "gaussians", "preset"):
            _check_choice(self, name)
        if unknown := set(self.without) - set(get_args(Correction)):
            raise RoadError(f"No correction is named {unknown.pop()!r}. They are {', '.join(get_args(Correction))}.")
        if self.preset == "paper":
            if self.backbone == "surface":
                raise RoadError("--preset paper selects OmniVGGT, so it cannot go with --backbone surface.")
            object.__setattr__(self, "backbone", "omnivggt")

    def uses(self, correction: Correction) -> bool:
        """Whether a correction is to be made."""
        return self.preset != "paper" and correction not in self.without

    def frame_slice(self) -> slice:
        try:
            start, stop = (int(part) if part.strip() else None for part in self.frames.split(":"))
        except ValueError:
            raise RoadError(f"--frames takes A:B, such as 0:20 or 10:, not {self.frames!r}.") from None
        return slice(start, stop)


def as_flags(settings: FusionSettings | PredictionSettings) -> list[str]:
    """The command-line words that give these settings."""
    words = []
    for field in fields(settings):
        flag = field.name.replace("_", "-")
        value = getattr(settings, field.name)
        if value == field.default:
            continue
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif isinstance(value, tuple):
            words += [f"--{flag}", *map(str, value)]
        else:
            words += [f"--{flag}", str(value)]
    return words
