"""Writing a CVAT task: its pictures, its labels and its pre-labels."""

import json
from pathlib import Path
from typing import get_args
from xml.etree import ElementTree

import msgspec
import numpy as np

from roadvggt.core.classes import NAMES
from roadvggt.core.pictures import write_picture
from roadvggt.export.cvat.handover import (
    ATTRIBUTES,
    BLOCKS_PER_TILE,
    TILE_PX,
    Handover,
    Piece,
    Tile,
    cvat_type,
    handover_file,
)
from roadvggt.fusion.rows import BLOCK
from roadvggt.maps.rasters import Rasters
from roadvggt.pipeline.workspace import Workspace
from roadvggt.runtime.atomic import write_bytes_atomically
from roadvggt.runtime.destinations import new_folder
from roadvggt.vectors.feature import KINDS, Color, Pattern, new_id
from roadvggt.vectors.history import steps_in_force

_CHOICES = {"pattern": get_args(Pattern), "color": get_args(Color), "label": ("", *NAMES)}
"""The attributes that CVAT offers as a list. The others are free text."""


def write_cvat(work: Workspace, out: Path) -> None:
    """Make the task in the new folder `out`, and keep its handover in the map's folder."""
    with new_folder(out) as draft:
        handover = _make_handover(work)
        export_id = new_id()
        names = _picture_names(handover.tiles, export_id)
        _write_pictures(work.rasters, names, draft / "images")
        _pre_labels(handover, names).write(draft / "annotations.xml", "utf-8", xml_declaration=True)
        (draft / "labels.json").write_text(json.dumps(_label_definitions(), indent=1))
        record = handover_file(work.folder, export_id)
        if record.parent.resolve() == out.resolve():  # the task goes into the map's own cvat/
            record = draft / record.name
        write_bytes_atomically(record, msgspec.json.encode(handover))


def _make_handover(work: Workspace) -> Handover:
    surface = work.rasters.surface
    return Handover(
        resolution=surface.resolution,
        tiles=sorted({(x // BLOCKS_PER_TILE, y // BLOCKS_PER_TILE) for x, y in surface.keys}),
        features=work.annotations.kept(),
        times_s=work.road.survey.times_s,
        trajectory=work.road.survey.trajectory,
        recuts=[step.id for step in steps_in_force(work.annotations.history) if step.recut],
    )


def _picture_names(tiles: list[Tile], export_id: str) -> dict[Tile, str]:
    """A name tells an import which export and which tile a picture is.

    Where names do not match, as in a task made from a zip, CVAT goes by frame numbers. It numbers pictures in the
    order of their names, so each name starts with its number.
    """
    return {(x, y): f"{number:06}-{export_id}_{x}_{y}.png" for number, (x, y) in enumerate(tiles)}


def _write_pictures(rasters: Rasters, names: dict[Tile, str], folder: Path) -> None:
    folder.mkdir()
    rasters.surface.runtime.threads.map(lambda tile: write_picture(folder / names[tile], _draw(rasters, tile)), names)


def _draw(rasters: Rasters, tile: Tile) -> np.ndarray:
    """[TILE_PX,TILE_PX,3] uint8, north up."""
    x, y = tile
    blocks = np.zeros((BLOCKS_PER_TILE, BLOCK, BLOCKS_PER_TILE, BLOCK, 3), np.uint8)
    for east, north in np.ndindex(BLOCKS_PER_TILE, BLOCKS_PER_TILE):
        key = (BLOCKS_PER_TILE * x + east, BLOCKS_PER_TILE * y + north)
        if key in rasters.surface.keys:
            blocks[north, :, east] = rasters.block(key).rgb
    return blocks.reshape(TILE_PX, TILE_PX, 3)[::-1]


def _pre_labels(handover: Handover, names: dict[Tile, str]) -> ElementTree.ElementTree:
    """The content of `annotations.xml`: an <image> for each tile, with a shape for each piece."""
    root = ElementTree.Element("annotations")
    ElementTree.SubElement(root, "version").text = "1.1"
    images = {
        tile: ElementTree.SubElement(root, "image", id=str(number), name=name, width=str(TILE_PX), height=str(TILE_PX))
        for number, (tile, name) in enumerate(names.items())
    }
    for pieces in handover.cut_into_pieces().values():
        for piece in pieces:
            if piece.tile in images:
                images[piece.tile].append(_shape_element(piece, handover))
    ElementTree.indent(root)
    return ElementTree.ElementTree(root)


def _shape_element(piece: Piece, handover: Handover) -> ElementTree.Element:
    pixels = handover.to_pixels(np.array(piece.xy), piece.tile)
    shape = ElementTree.Element(
        cvat_type(piece.kind),
        label=piece.kind,
        points=";".join(f"{u:.2f},{v:.2f}" for u, v in pixels),
        occluded="0",
        z_order="0",
        source="auto",
    )
    for name, value in piece.attributes.items():
        ElementTree.SubElement(shape, "attribute", name=name).text = value
    return shape


def _label_definitions() -> list[dict[str, object]]:
    """The content of `labels.json`: what CVAT calls a label is a kind of feature."""
    attributes = [
        {
            "name": name,
            "mutable": False,
            "input_type": "select" if name in _CHOICES else "text",
            "default_value": "",
            "values": _CHOICES.get(name, [""]),
        }
        for name in ATTRIBUTES
    ]
    return [{"name": kind, "type": cvat_type(kind), "attributes": attributes} for kind in KINDS]
