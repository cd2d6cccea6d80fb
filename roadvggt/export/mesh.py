"""A textured mesh, as GLB."""

from pathlib import Path

import cv2
import numpy as np
import trimesh
from PIL import Image

from roadvggt.fusion.rows import BLOCK, Key
from roadvggt.maps.birdseye import Block
from roadvggt.maps.rasters import Rasters
from roadvggt.runtime.destinations import MAKER

_VERTEX_M = 0.2
_Y_UP = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


def _mesh(key: Key, block: Block, rasters: Rasters) -> trimesh.Trimesh | None:
    step = rasters.surface.resolution
    side = min(BLOCK, round(BLOCK * step / _VERTEX_M)) + 1
    uv = np.stack(np.meshgrid(*[np.linspace(0, 1, side)] * 2), 2).reshape(-1, 2)
    xy = (uv + np.array(key)) * BLOCK * step - rasters.surface.origin[:2]
    z = rasters.heights.at(xy + 1e-3)
    corner = np.arange(side * side).reshape(side, side)[:-1, :-1].reshape(-1, 1, 1)
    faces = (corner + np.array([[0, 1, side + 1], [0, side + 1, side]])).reshape(-1, 3)
    faces = faces[np.ptp(z[faces], axis=1) < 1]  # not unseen ground, nor the edge of a bridge
    if not len(faces):
        return None
    used, faces = np.unique(faces, return_inverse=True)
    texture = np.where(block.labels[..., None] > 0, block.rgb, cv2.dilate(block.rgb, np.ones((9, 9), np.uint8)))
    material = trimesh.visual.material.PBRMaterial(
        baseColorTexture=Image.fromarray(texture[::-1]), metallicFactor=0.0, roughnessFactor=1.0
    )
    visual = trimesh.visual.TextureVisuals(uv[used].clip(0.5 / BLOCK, 1 - 0.5 / BLOCK), material)
    return trimesh.Trimesh(np.c_[xy, z][used], faces.reshape(-1, 3), visual=visual, process=False)


def write_glb(rasters: Rasters, crs: str | None, path: Path) -> None:
    """Vertices have Z up, and each node turns them to glTF's Y up."""
    scene = trimesh.Scene(metadata={"generator": MAKER, "origin": rasters.surface.origin, "crs": crs})
    for key, block in rasters.blocks():
        if mesh := _mesh(key, block, rasters):
            scene.add_geometry(mesh, geom_name=f"road {key[0]} {key[1]}", transform=_Y_UP)
    path.write_bytes(trimesh.exchange.gltf.export_glb(scene))
