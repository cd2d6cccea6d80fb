"""The road as a textured mesh in a GLB file: a height field for each block."""

from pathlib import Path

import cv2
import numpy as np
import trimesh
from PIL import Image

from roadvggt.fusion.rows import BLOCK, Key
from roadvggt.maps.birdseye import Block
from roadvggt.maps.rasters import Rasters
from roadvggt.runtime.destinations import MAKER

_VERTEX_SPACING_M = 0.2
"""Coarser than the cells: fine detail is in the texture."""
_NUDGE_M = 1e-3
"""A vertex on a border between cells reads its height just off it, so that both blocks beside it read the same."""
_MAX_FACE_RISE_M = 1
"""A face that rises more would hang from the edge of a bridge."""
_BLEED_KERNEL_PX = 9
"""Colours are spread into unseen cells, so that a face at the road's edge has no black fringe."""
_HALF_TEXEL = 0.5 / BLOCK
"""Nearer to a texture's edge than this, a viewer would blend in its opposite edge."""
_Y_UP_FROM_Z_UP = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


def write_glb(rasters: Rasters, crs: str | None, path: Path) -> None:
    """Vertices are relative to the local origin with Z up, and each node turns them to glTF's Y up."""
    scene = trimesh.Scene(metadata={"generator": MAKER, "origin": rasters.surface.origin, "crs": crs})
    for (x, y), block in rasters.blocks():
        mesh = _block_mesh((x, y), block, rasters)
        if mesh is not None:
            scene.add_geometry(mesh, geom_name=f"road {x} {y}", transform=_Y_UP_FROM_Z_UP)
    path.write_bytes(trimesh.exchange.gltf.export_glb(scene))


def _block_mesh(key: Key, block: Block, rasters: Rasters) -> trimesh.Trimesh | None:
    """None if too little of the block was seen for a single face."""
    cell_m = rasters.surface.resolution
    side = min(BLOCK, round(BLOCK * cell_m / _VERTEX_SPACING_M)) + 1
    steps = np.linspace(0, 1, side)
    uv = np.stack(np.meshgrid(steps, steps), 2).reshape(-1, 2)
    xy = (uv + np.array(key)) * BLOCK * cell_m - rasters.surface.origin[:2]
    z = rasters.heights.at(xy + _NUDGE_M)

    faces = _grid_faces(side)
    rises_m = np.ptp(z[faces], axis=1)
    faces = faces[rises_m < _MAX_FACE_RISE_M]  # a face with a corner on unseen ground rises by NaN, and goes too
    if not len(faces):
        return None
    used, renumbered_faces = np.unique(faces, return_inverse=True)
    vertices = np.c_[xy, z][used]
    visual = trimesh.visual.TextureVisuals(uv[used].clip(_HALF_TEXEL, 1 - _HALF_TEXEL), _material(block))
    return trimesh.Trimesh(vertices, renumbered_faces.reshape(-1, 3), visual=visual, process=False)


def _grid_faces(side: int) -> np.ndarray:
    """[faces,3] two anticlockwise triangles for each square of side x side vertices, numbered row by row."""
    vertex_numbers = np.arange(side * side).reshape(side, side)
    south_west = vertex_numbers[:-1, :-1].reshape(-1, 1, 1)
    east = 1
    north = side
    triangles = np.array([[0, east, north + east], [0, north + east, north]])
    return (south_west + triangles).reshape(-1, 3)


def _material(block: Block) -> trimesh.visual.material.PBRMaterial:
    """Matt, with the block's colours."""
    bled = cv2.dilate(block.rgb, np.ones((_BLEED_KERNEL_PX, _BLEED_KERNEL_PX), np.uint8))
    texture = np.where(block.is_seen[..., None], block.rgb, bled)
    north_up = Image.fromarray(texture[::-1])
    return trimesh.visual.material.PBRMaterial(baseColorTexture=north_up, metallicFactor=0.0, roughnessFactor=1.0)
