"""The demo world at one moment, and the casting of rays into it."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from roadvggt.core.classes import CROSSWALK, CURB, MANHOLE, MARKING, NAMES, ROAD, SIDEWALK, TERRAIN, UNLABELLED_ID
from roadvggt.demo.paving import texels
from roadvggt.demo.props import Prop, RayImage
from roadvggt.demo.street import GroundHits, Street

_VISTAS_IDS = {MARKING: 24, CURB: 2, ROAD: 13, SIDEWALK: 15, TERRAIN: 29, CROSSWALK: 23, MANHOLE: 41}
"""For each class that the street has, the Mapillary Vistas class of the same name."""
_TO_VISTAS = np.array([_VISTAS_IDS.get(label, UNLABELLED_ID) for label in range(len(NAMES))], np.uint8)
"""[classes]."""
_SKY_VISTAS_ID = 27
_ZENITH_RGB = (96, 148, 222)
_HORIZON_RGB = (214, 226, 238)
_HAZE_FALLOFF = 4
"""How quickly the sky turns from the one to the other, with the sine of the elevation."""

_MAX_GROUND_RISE = 0.1
"""No street is steep enough for a ray that rises faster to meet it, so rows of such rays are skipped."""
_MAX_PROP_DISTANCE_M = 70
"""Props further off are skipped, so that a picture of a long street costs little more than one of a short street."""
_SUBROWS = 3
"""A row of pixels spans much ground, so its colour is averaged over several."""
_SHADOW_LIGHT = 0.6
_SHADOW_HALF_LENGTH_M = 2.3
_SHADOW_HALF_WIDTH_M = 1.2


class Shadow(NamedTuple):
    """The middle of a moving car's shadow."""

    street: Street
    along_m: float
    across_m: float

    def covers(self, hits: GroundHits) -> np.ndarray:
        """[H,W] whether each hit on its street lies in it."""
        within_length = np.abs(hits.along - self.along_m) < _SHADOW_HALF_LENGTH_M
        within_width = np.abs(hits.across - self.across_m) < _SHADOW_HALF_WIDTH_M
        return within_length & within_width


@dataclass(frozen=True)
class Scene:
    """All that the demo car's sensors can see at one time."""

    streets: tuple[Street, ...]
    props: tuple[Prop, ...] = ()
    shadow: Shadow | None = None

    def cast(self, eye: np.ndarray, rays: np.ndarray) -> RayImage:
        """What [3,H,W] float32 unit rays from a [3] eye meet."""
        image = _sky(rays)
        ground_rows = np.flatnonzero((rays[2] < _MAX_GROUND_RISE).any(1))
        if len(ground_rows):
            band = slice(ground_rows[0], ground_rows[-1] + 1)
            for street in self.streets:
                _draw_nearer(image, band, self._cast_ground(street, eye, rays[:, band]))
        for prop in self.props:
            if np.linalg.norm(prop.centre - eye) < _MAX_PROP_DISTANCE_M:
                prop.draw(eye, rays, image)
        return image

    def _cast_ground(self, street: Street, eye: np.ndarray, rays: np.ndarray) -> RayImage:
        """Of [3,H,W] rays, as if there were only this street."""
        hits = street.hit(eye, rays)
        columns, rows = texels(hits.along, hits.across)
        labels = cv2.remap(street.paving.labels, columns, rows, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
        colors = _sample_colors(street.paving.colors, columns, rows)
        in_shade = hits.on_kerb_face
        if self.shadow and self.shadow.street is street:
            in_shade = in_shade | self.shadow.covers(hits)
        colors[in_shade] = colors[in_shade] * _SHADOW_LIGHT
        return RayImage(hits.distance, colors, _TO_VISTAS[labels])


def _sky(rays: np.ndarray) -> RayImage:
    """What [3,H,W] rays see if they meet nothing."""
    haze = np.exp(-_HAZE_FALLOFF * np.abs(rays[2]))
    channels = [
        (zenith + haze * (horizon - zenith)).astype(np.uint8)
        for zenith, horizon in zip(_ZENITH_RGB, _HORIZON_RGB, strict=True)
    ]
    return RayImage(
        distances=np.full(haze.shape, np.inf, np.float32),
        colors=cv2.merge(channels),
        vistas_ids=np.full(haze.shape, _SKY_VISTAS_ID, np.uint8),
    )


def _sample_colors(texture: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """[H,W,3] a texture's colours at [H,W] columns and rows."""
    height, width = columns.shape
    fine_size = (width, height * _SUBROWS)
    fine_columns = cv2.resize(columns, fine_size)
    fine_rows = cv2.resize(rows, fine_size)
    fine = cv2.remap(texture, fine_columns, fine_rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return cv2.resize(fine, (width, height), interpolation=cv2.INTER_AREA)


def _draw_nearer(image: RayImage, band: slice, layer: RayImage) -> None:
    """Copy a layer into a band of rows, where it is nearer. These calls are quicker than indexing with a mask."""
    is_nearer = layer.distances < image.distances[band]
    np.copyto(image.distances[band], layer.distances, where=is_nearer)
    np.copyto(image.vistas_ids[band], layer.vistas_ids, where=is_nearer)
    cv2.copyTo(layer.colors, is_nearer.view(np.uint8), image.colors[band])
