"""`manifest.json`: how a map was made. It is read without torch, so that a wrong folder is refused at once."""

from pathlib import Path
from typing import Any

import msgspec

from roadvggt.core.agreement import Agreement
from roadvggt.core.errors import RoadError
from roadvggt.core.files import read_json
from roadvggt.core.settings import FusionSettings, PredictionSettings
from roadvggt.maps.files import MANIFEST
from roadvggt.runtime.atomic import complete_stopped_write

FORMAT_VERSION = 1


class Source(msgspec.Struct, frozen=True):
    """The log that a map was made from."""

    path: str
    format: str
    scene: str
    options: dict[str, bool]
    """The switches that the log was opened with."""
    inputs: str = ""
    """A fingerprint of the log's frames and files, and of the weights, as they were then."""


class Settings(msgspec.Struct):
    """The settings that a map was made with."""

    prediction: PredictionSettings
    fusion: FusionSettings


class Manifest(msgspec.Struct):
    """The content of `manifest.json`."""

    format_version: int
    source: Source
    settings: Settings
    models: dict[str, str]
    crs: str | None
    """The world's coordinate reference system, if the log is placed on the earth."""
    origin: tuple[float, float, float]
    """The world position that the Gaussians are relative to."""
    counts: dict[str, int]
    timings: dict[str, float]
    """Seconds, by stage."""
    warnings: list[str]
    agreement: Agreement = msgspec.field(default_factory=Agreement)
    """A map that was saved without one counts as not measured."""


def read_manifest(folder: Path) -> Manifest:
    """It first completes a save that was stopped half way. A later release's format is refused by name."""
    complete_stopped_write(folder)
    path = folder / MANIFEST
    if not path.exists():
        raise RoadError(f"{folder}: is not a map folder: it has no manifest.json.")
    content = read_json(path, dict[str, Any])
    version = content.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise RoadError(
            f"{path}: has format version {version}, and this release reads up to {FORMAT_VERSION}. Upgrade RoadVGGT."
        )
    try:
        return msgspec.convert(content, Manifest, dec_hook=lambda kind, value: kind(value))  # paths are text
    except msgspec.ValidationError as error:
        raise RoadError(f"{path}: is not the manifest of a RoadVGGT map ({error}).") from error
