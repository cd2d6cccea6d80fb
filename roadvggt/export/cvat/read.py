"""Reading what CVAT exports."""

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
from roadvggt.vectors.feature import KINDS, SPOTS, fewest_points

_MAX_XML_BYTES = 200 << 20
_FURTHEST_PX = 100 * TILE_PX
_TILE_NAME = re.compile(r"(?P<export>[0-9a-f]{12})_(?P<x>-?\d{1,9})_(?P<y>-?\d{1,9})\.png$")


class Task(NamedTuple):
    export_id: str
    handover: Handover
    tile_names: dict[Tile, str]
    """The tiles that came back. One job of a task has only some."""
    pieces: list[Piece]


def read_task(path: Path, map_folder: Path) -> Task:
    """`path` is a zip, its `annotations.xml`, or a folder that holds that."""
    try:
        images = _images(path)
        export_ids = {name["export"] for name, _ in images}
        if len(export_ids) != 1:
            raise RoadError(f"{path}: holds the tiles of {len(export_ids)} exports. Import one at a time.")
        export_id = export_ids.pop()
        record = handover_file(map_folder, export_id)
        if not record.exists():
            raise RoadError(f"{path}: was not exported from {map_folder}, which has no {record.name} in cvat/.")
        task = Task(export_id, read_json(record, Handover), {}, [])
        for name, image in images:
            tile = (int(name["x"]), int(name["y"]))
            if tile in task.tile_names:
                raise ValueError(f"{name.string} is in it twice")
            task.tile_names[tile] = name.string
            for shape in image:
                try:
                    task.pieces.extend(_pieces(shape, tile, task.handover))
                except ValueError as error:
                    raise ValueError(f"{name.string} {error}") from error
    except (OSError, LookupError, ValueError, ElementTree.ParseError, zipfile.BadZipFile, zlib.error) as error:
        raise RoadError(f"{path}: cannot be imported as CVAT for images 1.1: {error}.") from error
    return task


def _images(path: Path) -> list[tuple[re.Match[str], ElementTree.Element]]:
    source: Path | zipfile.Path = path
    if path.is_dir():
        source = path / "annotations.xml"
    elif zipfile.is_zipfile(path):
        source = zipfile.Path(path, "annotations.xml")
    with source.open("rb") as file:
        content = file.read(_MAX_XML_BYTES + 1)
    if len(content) > _MAX_XML_BYTES:
        raise ValueError(f"it is over the limit of {_MAX_XML_BYTES >> 20} MiB")
    images = []
    for image in ElementTree.fromstring(content).iter("image"):
        name = _TILE_NAME.search(image.get("name", ""))
        if not name:
            raise ValueError(f"{image.get('name')!r} is not one of our tiles")
        images.append((name, image))
    return images


def _pieces(shape: ElementTree.Element, tile: Tile, handover: Handover) -> list[Piece]:
    """One piece, or for a `points` shape one for each point."""
    label = shape.get("label", "")
    kind = next((kind for kind in KINDS if kind == label and cvat_type(kind) == shape.tag), None)
    if kind is None:
        raise ValueError(f"has a {shape.tag} labelled {label!r}, which labels.json does not offer")
    try:
        pixels = np.array([(float(u), float(v)) for u, v in (p.split(",") for p in shape.get("points", "").split(";"))])
    except ValueError:
        raise ValueError(f"has a {kind} whose points are not pairs of numbers") from None
    if not (np.abs(pixels) < _FURTHEST_PX).all():
        raise ValueError(f"has a {kind} far outside the tile")
    if len(pixels) < fewest_points(kind):
        raise ValueError(f"has a {kind} of fewer than {fewest_points(kind)} points")

    given = {element.get("name"): (element.text or "").strip() for element in shape.iter("attribute")}
    attributes = {name: given[name] for name in ATTRIBUTES if name in given}
    if width := attributes.get("width_m"):
        try:
            attributes["width_m"] = str(float(width.replace(",", ".")))
        except ValueError:
            raise ValueError(f"has a {kind} whose width_m, {width!r}, is not a number of metres") from None
    xy = handover.to_world(pixels, tile)
    return [Piece.of(tile, kind, part, attributes) for part in (xy[:, None] if kind in SPOTS else [xy])]
