"""Reading the XML that CVAT exports, as pieces.

The steps raise `ValueError` with the end of a sentence, which `read_task` starts with the file's name.
"""

import re
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from roadvggt.core.errors import RoadError
from roadvggt.core.files import read_json
from roadvggt.export.cvat.handover import ATTRIBUTES, TILE_PX, Handover, Piece, Tile, cvat_type, handover_file
from roadvggt.vectors.feature import KINDS, SPOTS, Kind, fewest_points

_MAX_XML_MIB = 200
"""The file is parsed whole in memory, and a small zip may hold a huge one."""
_MAX_XML_BYTES = _MAX_XML_MIB << 20
_FURTHEST_PX = 100 * TILE_PX
"""A shape may overhang its tile, but only a damaged one by so much."""
_PICTURE_NAME = re.compile(r"(?P<export>[0-9a-f]{12})_(?P<x>-?\d{1,9})_(?P<y>-?\d{1,9})\.png$")
"""Only the end of a name counts, as CVAT may put folders before it."""


class Task(NamedTuple):
    """What came back from CVAT, with the record of what was sent."""

    export_id: str
    handover: Handover
    tile_names: dict[Tile, str]
    """The tiles that came back. One job of a task has only some."""
    pieces: list[Piece]


class _Image(NamedTuple):
    """An <image> of the XML."""

    name: str
    export_id: str
    tile: Tile
    shapes: list[ElementTree.Element]


def read_task(path: Path, map_folder: Path) -> Task:
    """`path` is a zip, its `annotations.xml`, or a folder that holds that."""
    try:
        images = [_parse_image(element) for element in _read_xml(path).iter("image")]
        export_ids = {image.export_id for image in images}
        if len(export_ids) != 1:
            raise RoadError(f"{path}: holds the tiles of {len(export_ids)} exports. Import one at a time.")
        export_id = export_ids.pop()
        record = handover_file(map_folder, export_id)
        if not record.exists():
            raise RoadError(f"{path}: was not exported from {map_folder}, which has no {record.name} in cvat/.")
        return _parse_task(export_id, read_json(record, Handover), images)
    except (OSError, LookupError, ValueError, ElementTree.ParseError, zipfile.BadZipFile, zlib.error) as error:
        raise RoadError(f"{path}: cannot be imported as CVAT for images 1.1: {error}.") from error


def _read_xml(path: Path) -> ElementTree.Element:
    source: Path | zipfile.Path = path
    if path.is_dir():
        source = path / "annotations.xml"
    elif zipfile.is_zipfile(path):
        source = zipfile.Path(path, "annotations.xml")
    with source.open("rb") as file:
        content = file.read(_MAX_XML_BYTES + 1)
    if len(content) > _MAX_XML_BYTES:
        raise ValueError(f"it is over the limit of {_MAX_XML_MIB} MiB")
    return ElementTree.fromstring(content)


def _parse_image(element: ElementTree.Element) -> _Image:
    name = element.get("name", "")
    parts = _PICTURE_NAME.search(name)
    if not parts:
        raise ValueError(f"{element.get('name')!r} is not one of our tiles")
    return _Image(name, export_id=parts["export"], tile=(int(parts["x"]), int(parts["y"])), shapes=list(element))


def _parse_task(export_id: str, handover: Handover, images: list[_Image]) -> Task:
    tile_names = {}
    pieces = []
    for image in images:
        if image.tile in tile_names:
            raise ValueError(f"{image.name} is in it twice")
        tile_names[image.tile] = image.name
        try:
            for shape in image.shapes:
                pieces += _parse_shape(shape, image.tile, handover)
        except ValueError as error:
            raise ValueError(f"{image.name} {error}") from error
    return Task(export_id, handover, tile_names, pieces)


def _parse_shape(shape: ElementTree.Element, tile: Tile, handover: Handover) -> list[Piece]:
    """One piece, or for a `points` shape one for each point."""
    kind = _parse_kind(shape)
    xy = handover.to_world(_parse_pixels(shape, kind), tile)
    attributes = _parse_attributes(shape, kind)
    if kind in SPOTS:
        return [Piece.of(tile, kind, point[None], attributes) for point in xy]
    return [Piece.of(tile, kind, xy, attributes)]


def _parse_kind(shape: ElementTree.Element) -> Kind:
    label = shape.get("label", "")
    for kind in KINDS:
        if kind == label and cvat_type(kind) == shape.tag:
            return kind
    raise ValueError(f"has a {shape.tag} labelled {label!r}, which labels.json does not offer")


def _parse_pixels(shape: ElementTree.Element, kind: Kind) -> np.ndarray:
    """[N,2] from text like "u,v;u,v"."""
    pairs = [pair.split(",") for pair in shape.get("points", "").split(";")]
    try:
        pixels = np.array([(float(u), float(v)) for u, v in pairs])
    except ValueError:
        raise ValueError(f"has a {kind} whose points are not pairs of numbers") from None
    if not (np.abs(pixels) < _FURTHEST_PX).all():
        raise ValueError(f"has a {kind} far outside the tile")
    if len(pixels) < fewest_points(kind):
        raise ValueError(f"has a {kind} of fewer than {fewest_points(kind)} points")
    return pixels


def _parse_attributes(shape: ElementTree.Element, kind: Kind) -> dict[str, str]:
    """A width is rewritten as we write it, so that "0,30" is no change from "0.3"."""
    given = {element.get("name"): (element.text or "").strip() for element in shape.iter("attribute")}
    attributes = {name: given[name] for name in ATTRIBUTES if name in given}
    width = attributes.get("width_m")
    if width:
        try:
            attributes["width_m"] = str(float(width.replace(",", ".")))
        except ValueError:
            raise ValueError(f"has a {kind} whose width_m, {width!r}, is not a number of metres") from None
    return attributes
