"""Writing a CVAT task: its pictures, its labels and its pre-labels."""

import json
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import msgspec
import numpy as np

from roadvggt.core.classes import NAMES
from roadvggt.core.pictures import write_picture
from roadvggt.export.cvat.handover import ATTRIBUTES, BLOCKS_PER_TILE, TILE_PX, Handover, Tile, cvat_type, handover_file
from roadvggt.fusion.rows import BLOCK
from roadvggt.maps.rasters import Rasters
from roadvggt.pipeline.workspace import Workspace
from roadvggt.runtime.atomic import write_bytes_atomically
from roadvggt.runtime.destinations import new_folder
from roadvggt.vectors.feature import KINDS, new_id
from roadvggt.vectors.history import steps_in_force

_CHOICES = {"pattern": ["", "solid", "dashed"], "color": ["", "white", "yellow"], "label": ["", *NAMES]}


def write_cvat(work: Workspace, out: Path) -> None:
    with new_folder(out) as folder:
        rasters, survey = work.rasters, work.road.survey
        tiles = sorted({(x // BLOCKS_PER_TILE, y // BLOCKS_PER_TILE) for x, y in rasters.surface.heights})
        features = work.annotations.kept()
        recuts = [step.id for step in steps_in_force(work.annotations.history) if step.recut]
        handover = Handover(rasters.surface.resolution, tiles, features, survey.times_s, survey.trajectory, recuts)
        export_id = new_id()
        # Where names do not match, as in a task made from a zip, CVAT goes by frame numbers. It numbers pictures in
        # the order of their names, so each name starts with its number.
        names = {(x, y): f"{number:06}-{export_id}_{x}_{y}.png" for number, (x, y) in enumerate(tiles)}

        (folder / "images").mkdir()
        rasters.surface.runtime.threads.map(partial(_write_tile, rasters, folder / "images"), names.items())
        _pre_labels(handover, names).write(folder / "annotations.xml", "utf-8", xml_declaration=True)
        (folder / "labels.json").write_text(json.dumps(_labels(), indent=1))
        record = handover_file(work.folder, export_id)
        if record.parent.resolve() == out.resolve():  # the task goes into the map's own cvat/
            record = folder / record.name
        write_bytes_atomically(record, msgspec.json.encode(handover))


def _write_tile(rasters: Rasters, folder: Path, job: tuple[Tile, str]) -> None:
    (x, y), name = job
    blocks = np.zeros((BLOCKS_PER_TILE, BLOCK, BLOCKS_PER_TILE, BLOCK, 3), np.uint8)
    for east, north in np.ndindex(BLOCKS_PER_TILE, BLOCKS_PER_TILE):
        key = (BLOCKS_PER_TILE * x + east, BLOCKS_PER_TILE * y + north)
        if key in rasters.surface.heights:
            blocks[north, :, east] = rasters.block(key).rgb
    write_picture(folder / name, blocks.reshape(TILE_PX, TILE_PX, 3)[::-1])


def _pre_labels(handover: Handover, names: dict[Tile, str]) -> ElementTree.ElementTree:
    root = ElementTree.Element("annotations")
    ElementTree.SubElement(root, "version").text = "1.1"
    images = {
        tile: ElementTree.SubElement(root, "image", id=str(number), name=name, width=str(TILE_PX), height=str(TILE_PX))
        for number, (tile, name) in enumerate(names.items())
    }
    for pieces in handover.pieces().values():
        for piece in (piece for piece in pieces if piece.tile in images):
            pixels = handover.to_pixels(np.array(piece.xy), piece.tile)
            shape = ElementTree.SubElement(
                images[piece.tile],
                cvat_type(piece.kind),
                label=piece.kind,
                points=";".join(f"{u:.2f},{v:.2f}" for u, v in pixels),
                occluded="0",
                z_order="0",
                source="auto",
            )
            for name, value in piece.attributes.items():
                ElementTree.SubElement(shape, "attribute", name=name).text = value
    ElementTree.indent(root)
    return ElementTree.ElementTree(root)


def _labels() -> list[dict[str, object]]:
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
