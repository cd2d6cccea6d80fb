"""What is drawn over a finished render: a map's scale bar and overview, a blended photo, a difference."""

import cv2
import numpy as np

from roadvggt.core.camera import Camera
from roadvggt.render.overlay import Overlay

_WHITE, _MARGIN_PX = (255, 255, 255), 14


def with_contrast(picture: np.ndarray, middle: float, contrast: float) -> np.ndarray:
    """Stretched about the grey level `middle`."""
    return cv2.LUT(picture, np.clip(middle + contrast * (np.arange(256) - middle), 0, 255).astype(np.uint8))


def difference(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Black where they are the same, and white from a quarter of full brightness."""
    return cv2.convertScaleAbs(cv2.absdiff(a, b), alpha=4)


def with_photo(picture: np.ndarray, camera: Camera, photo: np.ndarray, own: Camera, share: float) -> np.ndarray:
    """Blend in a photo, if the render was made from where it was taken."""
    if np.linalg.norm((camera.world_from_camera - own.world_from_camera)[:3, 3]) > 0.02:
        return picture
    turn = (camera.camera_from_world @ own.world_from_camera)[:3, :3]
    warp = camera.intrinsics @ turn @ np.linalg.inv(own.intrinsics)
    warped = cv2.warpPerspective(
        photo, warp, (camera.width, camera.height), picture.copy(), borderMode=cv2.BORDER_TRANSPARENT
    )
    return cv2.addWeighted(warped, share, picture, 1 - share, 0)


def draw_map_hud(picture: np.ndarray, camera: Camera, ground_z: float, overlay: Overlay) -> None:
    """A scale bar, and an overview that marks what is in view. For a camera that looks straight down, north up."""
    height, width = picture.shape[:2]
    eye, zoom = camera.world_from_camera[:3, 3], height / 720
    metres_per_px, side = (eye[2] - ground_z) / camera.intrinsics[0, 0], height // 4
    if metres_per_px <= 0 or width < 2 * side or height < 100:
        return
    power = 10 ** np.floor(np.log10(metres_per_px * width / 5))
    metres = max(step * power for step in (1, 2, 5) if step * power <= metres_per_px * width / 4.99)
    left, bottom = side + 2 * _MARGIN_PX, height - _MARGIN_PX
    right, tick = left + round(metres / metres_per_px), round(8 * zoom)
    bar = np.array([(left, bottom - tick), (left, bottom), (right, bottom), (right, bottom - tick)], np.int32)
    for color, thickness in (((0, 0, 0), 4), (_WHITE, 2)):
        cv2.polylines(picture, [bar], False, color, thickness)
    cv2.putText(
        picture,
        f"{metres:g} m",
        (left + tick, bottom - tick),
        cv2.FONT_HERSHEY_SIMPLEX,
        0.6 * zoom,
        _WHITE,
        1,
        cv2.LINE_AA,
    )

    inset, (centre, span) = overlay.overview("RGB", side)[..., :3].copy(), overlay.rasters.extent
    corners = eye[:2] + metres_per_px * np.array([(-width, height), (width, -height)]) / 2
    first, second = (side * (0.5 + (corners - centre) * (1, -1) / span)).clip(-side, 2 * side).astype(int).tolist()
    cv2.rectangle(inset, first, second, (255, 190, 60), 2)
    cv2.rectangle(inset, (0, 0), (side - 1, side - 1), _WHITE)
    cv2.putText(inset, "N ^", (4, round(18 * zoom)), cv2.FONT_HERSHEY_SIMPLEX, 0.5 * zoom, _WHITE, 1, cv2.LINE_AA)
    picture[bottom - side : bottom, _MARGIN_PX : _MARGIN_PX + side] = inset
