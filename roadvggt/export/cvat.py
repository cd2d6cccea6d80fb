"""Handing a map to CVAT as tiles with pre-labels ("CVAT for images 1.1"), and taking the edits back.

Each export is recorded in the map's folder, so that an import changes only what was changed in CVAT.
"""

import json
import re
import zipfile
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast
from xml.etree import ElementTree

import cv2
import msgspec
import numpy as np
import shapely
from scipy.spatial import KDTree

from roadvggt.classes import NAMES
from roadvggt.device import as_done
from roadvggt.errors import RoadError
from roadvggt.fusion.rows import BLOCK
from roadvggt.logs.files import read_json
from roadvggt.render.rasters import Rasters
from roadvggt.store import digest
from roadvggt.vectors.annotations import Annotations
from roadvggt.vectors.feature import AREAS, KINDS, LINES, Feature, Kind, as_points, new_id
from roadvggt.writing import new_folder, write_whole

_BLOCKS = 4
TILE_PX = _BLOCKS * BLOCK
_CHOICES = {"pattern": ["", "solid", "dashed"], "color": ["", "white", "yellow"], "label": ["", *NAMES]}
_ATTRIBUTES = ("id", *_CHOICES, "width_m", "text")
_MAX_XML_BYTES = 200 << 20
_NAME = re.compile(r"([0-9a-f]{12})_(-?\d{1,9})_(-?\d{1,9})\.png$")
_Tile = tuple[int, int]


class _Record(msgspec.Struct):
    resolution: float
    tiles: list[_Tile]
    features: list[Feature]

    def to_pixels(self, xy: np.ndarray, tile: _Tile) -> np.ndarray:
        return (xy / self.resolution - TILE_PX * np.array([tile[0], tile[1] + 1])) * (1, -1)

    def to_world(self, pixels: np.ndarray, tile: _Tile) -> np.ndarray:
        return (pixels * (1, -1) + TILE_PX * np.array([tile[0], tile[1] + 1])) * self.resolution


@dataclass(frozen=True, eq=False)
class _Piece:
    """A feature's part in one tile."""

    tile: _Tile
    kind: str
    pixels: np.ndarray
    attributes: dict[str, str]

    def matches(self, other: "_Piece") -> bool:
        return (
            self.tile == other.tile
            and self.pixels.shape == other.pixels.shape
            and np.allclose(self.pixels, other.pixels, atol=0.02)
        )


def _tag(kind: str) -> str:
    return "polyline" if kind in LINES else "polygon" if kind in AREAS else "points"


def _pieces(record: _Record) -> dict[str, list[_Piece]]:
    boxes = [shapely.box(*(record.resolution * TILE_PX * np.array([x, y, x + 1, y + 1]))) for x, y in record.tiles]
    tree, pieces = shapely.STRtree(boxes), defaultdict(list)
    for feature in record.features:
        shape = shapely.make_valid(shapely.Polygon(feature.points)) if feature.kind in AREAS else feature.shape
        # XML cannot hold control characters.
        attributes = {name: re.sub(r"[\x00-\x08\x0b-\x1f]", "", str(getattr(feature, name))) for name in _ATTRIBUTES}
        for i in sorted(tree.query(shape).tolist()):
            for part in shapely.get_parts(shape if boxes[i].covers(shape) else shape.intersection(boxes[i])):
                if not part.is_empty and part.geom_type == feature.shape.geom_type:
                    xy = (
                        shapely.get_coordinates(part.exterior)[:-1]
                        if feature.kind in AREAS
                        else shapely.get_coordinates(part)
                    )
                    pieces[feature.id].append(
                        _Piece(record.tiles[i], feature.kind, record.to_pixels(xy, record.tiles[i]), attributes)
                    )
    return pieces


def _labels() -> list[dict[str, object]]:
    attributes = [
        {
            "name": name,
            "mutable": False,
            "input_type": "select" if name in _CHOICES else "text",
            "default_value": "",
            "values": _CHOICES.get(name, [""]),
        }
        for name in _ATTRIBUTES
    ]
    return [{"name": kind, "type": _tag(kind), "attributes": attributes} for kind in KINDS]


def _picture(rasters: Rasters, tile: _Tile) -> np.ndarray:
    """The bytes of a PNG."""
    picture = np.zeros((_BLOCKS, BLOCK, _BLOCKS, BLOCK, 3), np.uint8)
    for i, j in np.ndindex(_BLOCKS, _BLOCKS):
        if (key := (_BLOCKS * tile[0] + i, _BLOCKS * tile[1] + j)) in rasters.surface.heights:
            picture[j, :, i] = rasters.block(key).rgb
    return cv2.imencode(".png", picture.reshape(TILE_PX, TILE_PX, 3)[::-1, :, ::-1])[1]


def write_cvat(rasters: Rasters, annotations: Annotations, out: Path) -> None:
    tiles = sorted({(x // _BLOCKS, y // _BLOCKS) for x, y in rasters.surface.heights})
    record, identity = _Record(rasters.surface.resolution, tiles, annotations.kept()), new_id()
    root = ElementTree.Element("annotations")
    ElementTree.SubElement(root, "version").text = "1.1"
    size, images = {"width": str(TILE_PX), "height": str(TILE_PX)}, {}
    with new_folder(out) as folder:
        (folder / "images").mkdir()
        pictures = as_done(partial(_picture, rasters), tiles)
        for i, ((x, y), picture) in enumerate(zip(tiles, pictures, strict=True)):
            picture.tofile(folder / "images" / (name := f"{identity}_{x}_{y}.png"))
            images[x, y] = ElementTree.SubElement(root, "image", size, id=str(i), name=name)
        for piece in (piece for pieces in _pieces(record).values() for piece in pieces):
            points = ";".join(f"{u:.2f},{v:.2f}" for u, v in piece.pixels)
            shape = ElementTree.SubElement(
                images[piece.tile],
                _tag(piece.kind),
                label=piece.kind,
                points=points,
                occluded="0",
                z_order="0",
                source="auto",
            )
            for name, value in piece.attributes.items():
                ElementTree.SubElement(shape, "attribute", name=name).text = value
        ElementTree.indent(root)
        ElementTree.ElementTree(root).write(folder / "annotations.xml", "utf-8", xml_declaration=True)
        (folder / "labels.json").write_text(json.dumps(_labels(), indent=1))
        (annotations.folder / "cvat").mkdir(exist_ok=True)
        write_whole(annotations.folder / "cvat" / f"{identity}.json", msgspec.json.encode(record))


def _parsed(path: Path) -> tuple[str, set[_Tile], dict[str, list[_Piece]]]:
    """The export's id, the tiles that came back, and their shapes by feature id."""
    exports, tiles, pieces = set(), set(), defaultdict(list)
    try:
        source = (
            path / "annotations.xml"
            if path.is_dir()
            else zipfile.Path(path, "annotations.xml")
            if zipfile.is_zipfile(path)
            else path
        )
        with source.open("rb") as file:
            if len(content := file.read(_MAX_XML_BYTES + 1)) > _MAX_XML_BYTES:
                raise ValueError(f"it is over the limit of {_MAX_XML_BYTES >> 20} MiB")
        for image in ElementTree.fromstring(content).iter("image"):
            if not (name := _NAME.search(image.get("name", ""))):
                raise ValueError(f"{image.get('name')!r} is not one of our tiles")
            exports.add(name[1])
            tiles.add(tile := (int(name[2]), int(name[3])))
            for shape in image:
                if (kind := shape.get("label", "")) not in KINDS or shape.tag != _tag(kind):
                    raise ValueError(f"{name[0]} has a {shape.tag} labelled {kind!r}, which labels.json does not offer")
                attributes = {a.get("name", ""): a.text or "" for a in shape.iter("attribute")}
                pixels = np.array([pair.split(",") for pair in shape.get("points", "").split(";")], float).reshape(
                    -1, 2
                )
                if not (np.abs(pixels) < 100 * TILE_PX).all():
                    raise ValueError(f"{name[0]} has a {kind} far outside the tile")
                pieces[attributes.get("id", "")].append(_Piece(tile, kind, pixels, attributes))
    except (OSError, LookupError, ValueError, ElementTree.ParseError, zipfile.BadZipFile) as error:
        raise RoadError(f"{path}: cannot be imported as CVAT for images 1.1: {error}.") from error
    if len(exports) != 1:
        raise RoadError(f"{path}: holds the tiles of {len(exports)} exports. Import one at a time.")
    return exports.pop(), tiles, pieces


def _merged(outlines: list[np.ndarray], kind: str, snap_m: float) -> list[np.ndarray]:
    """Pieces from neighbouring tiles made whole again."""
    if len(outlines) < 2 or kind not in LINES + AREAS:
        return outlines
    if kind in AREAS:
        whole = shapely.union_all(
            [shapely.make_valid(shapely.Polygon(xy)).buffer(snap_m / 8, join_style="mitre") for xy in outlines]
        )
        parts = shapely.get_parts(whole.buffer(-snap_m / 8, join_style="mitre"))
        return [shapely.get_coordinates(part.exterior)[:-1] for part in parts if not part.is_empty]
    ends = np.array([xy[i] for xy in outlines for i in (0, -1)])
    for a, b in sorted(KDTree(ends).query_pairs(snap_m)):
        ends[b] = ends[a]
    lines = [np.r_[ends[[2 * i]], xy[1:-1], ends[[2 * i + 1]]] for i, xy in enumerate(outlines)]
    return [
        shapely.get_coordinates(part) for part in shapely.get_parts(shapely.line_merge(shapely.MultiLineString(lines)))
    ]


def _rebuilt(
    pieces: list[_Piece], model: _Piece, old: Feature | None, record: _Record, rasters: Rasters
) -> list[Feature]:
    kind = cast(Kind, model.kind)
    fields: dict[str, Any] = {name: model.attributes.get(name, "") for name in _ATTRIBUTES[1:]}
    try:
        width = float(fields.pop("width_m").replace(",", ".") or 0)
    except ValueError:
        raise RoadError(
            f"A {kind}'s width_m is {model.attributes['width_m']!r}, which is not a number of metres."
        ) from None
    features: list[Feature] = []
    for xy in _merged([record.to_world(p.pixels, p.tile) for p in pieces], kind, 8 * record.resolution):
        # Named by its content, so that a second import of the same file adds nothing.
        identity = old.id if old and not features else digest(kind, xy.tolist())[:12]
        holes = (
            tuple(h for h in old.holes if shapely.Polygon(xy).contains(shapely.Polygon(h)))
            if old and kind in AREAS
            else ()
        )
        features.append(
            Feature(identity, kind, as_points(rasters.on_ground(xy)), "accepted", width_m=width, holes=holes, **fields)
        )
    return features


def import_cvat(rasters: Rasters, annotations: Annotations, path: Path) -> int:
    """Apply what was changed in CVAT, as one step of undo. Returns how many features that touched."""
    identity, tiles, found = _parsed(path)
    if not (stored := annotations.folder / "cvat" / f"{identity}.json").exists():
        raise RoadError(f"{path}: was not exported from {annotations.folder}, which has no {stored.name} in cvat/.")
    record = read_json(stored, _Record)
    sent, changed, began_as = _pieces(record), [], []
    for old in record.features:
        before, now = sent[old.id], [*found.pop(old.id, []), *(p for p in sent[old.id] if p.tile not in tiles)]
        relabelled = [
            p
            for p in now
            if before and (p.kind, before[0].attributes | p.attributes) != (old.kind, before[0].attributes)
        ]
        if relabelled or len(now) != len(before) or not all(any(p.matches(q) for q in before) for p in now):
            changed += (
                _rebuilt(now, [*relabelled, *now][0], old, record, rasters) if now else [old.changed(status="deleted")]
            )
            began_as.append(old)
    changed += [
        feature
        for pieces in found.values()
        for piece in pieces
        for feature in _rebuilt([piece], piece, None, record, rasters)
    ]
    if changed:
        annotations.put(changed, began_as)
    return len(changed)
