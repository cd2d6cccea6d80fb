"""What is drawn over a finished render: a map's scale bar and overview, a blended photo, a difference."""

import cv2
import numpy as np

from roadvggt.core.camera import Camera
from roadvggt.render.overlay import Overlay

_DIFFERENCE_GAIN = 4
"""Small differences would not show at their own brightness."""
_SAME_PLACE_M = 0.02
"""A photo is warped by the turn between two cameras alone, which is right only if they are in one place."""

_WHITE = (255, 255, 255)
_BLACK = (0, 0, 0)
_AMBER = (255, 190, 60)
_MARGIN_PX = 14
_MIN_HEIGHT_PX = 100
"""In a smaller picture the text could not be read."""

# Sizes in a picture of the reference height. They grow with the picture.
_REFERENCE_HEIGHT_PX = 720
_TICK_PX = 8
_BAR_FONT_SCALE = 0.6
_NORTH_FONT_SCALE = 0.5
_NORTH_BASELINE_PX = 18

_BARS_ACROSS = 5
"""The scale bar is the longest round length that fits so many times across the picture."""
_BARS_ACROSS_SLACK = 0.01
"""So that rounding never refuses a length that fits exactly."""
_ROUND_DIGITS = (1, 2, 5)


def with_contrast(picture: np.ndarray, middle: float, contrast: float) -> np.ndarray:
    """An [H,W,3] uint8 picture, stretched about the grey level `middle`."""
    levels = middle + contrast * (np.arange(256) - middle)
    return cv2.LUT(picture, levels.clip(0, 255).astype(np.uint8))


def difference(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of two [H,W,3] uint8 pictures: black where they are the same, and white from a quarter of full brightness."""
    return cv2.convertScaleAbs(cv2.absdiff(a, b), alpha=_DIFFERENCE_GAIN)


def with_photo(
    picture: np.ndarray, camera: Camera, photo: np.ndarray, photo_camera: Camera, share: float
) -> np.ndarray:
    """An [H,W,3] uint8 render with a share of a photo blended in, if it was made from where the photo was taken."""
    if np.linalg.norm(camera.eye - photo_camera.eye) > _SAME_PLACE_M:
        return picture
    turn = (camera.camera_from_world @ photo_camera.world_from_camera)[:3, :3]
    render_from_photo = camera.intrinsics @ turn @ np.linalg.inv(photo_camera.intrinsics)
    warped = cv2.warpPerspective(
        photo, render_from_photo, (camera.width, camera.height), dst=picture.copy(), borderMode=cv2.BORDER_TRANSPARENT
    )
    return cv2.addWeighted(warped, share, picture, 1 - share, 0)


def draw_map_hud(picture: np.ndarray, camera: Camera, ground_z: float, overlay: Overlay) -> None:
    """Draw a scale bar, and an overview that marks what is in view, on an [H,W,3] uint8 picture.

    It is for a camera that looks straight down, north up.
    """
    height, width = picture.shape[:2]
    metres_per_px = (camera.eye[2] - ground_z) / camera.fx
    inset_px = height // 4
    if metres_per_px <= 0 or width < 2 * inset_px or height < _MIN_HEIGHT_PX:
        return
    zoom = height / _REFERENCE_HEIGHT_PX
    bottom = height - _MARGIN_PX
    _draw_scale_bar(picture, metres_per_px, left=inset_px + 2 * _MARGIN_PX, bottom=bottom, zoom=zoom)

    view_corners = camera.eye[:2] + metres_per_px * np.array([(-width, height), (width, -height)]) / 2
    inset = _overview_inset(overlay, view_corners, inset_px, zoom)
    picture[bottom - inset_px : bottom, _MARGIN_PX : _MARGIN_PX + inset_px] = inset


def _scale_bar_m(view_width_m: float) -> float:
    power_of_ten = 10 ** np.floor(np.log10(view_width_m / _BARS_ACROSS))
    longest_m = view_width_m / (_BARS_ACROSS - _BARS_ACROSS_SLACK)
    return max(digit * power_of_ten for digit in _ROUND_DIGITS if digit * power_of_ten <= longest_m)


def _draw_scale_bar(picture: np.ndarray, metres_per_px: float, left: int, bottom: int, zoom: float) -> None:
    """On an [H,W,3] picture."""
    length_m = _scale_bar_m(metres_per_px * picture.shape[1])
    right = left + round(length_m / metres_per_px)
    tick_px = round(_TICK_PX * zoom)
    top = bottom - tick_px
    bar = np.array([(left, top), (left, bottom), (right, bottom), (right, top)], np.int32)
    cv2.polylines(picture, [bar], isClosed=False, color=_BLACK, thickness=4)
    cv2.polylines(picture, [bar], isClosed=False, color=_WHITE, thickness=2)
    _draw_text(picture, f"{length_m:g} m", (left + tick_px, top), _BAR_FONT_SCALE * zoom)


def _overview_inset(overlay: Overlay, view_corners: np.ndarray, side_px: int, zoom: float) -> np.ndarray:
    """[side,side,3]: the whole map, with a frame between the view's [2,2] north-west and south-east corners."""
    inset = overlay.overview("RGB", side_px)[..., :3].copy()
    centre, side_m = overlay.rasters.extent
    right_and_down_m = (view_corners - centre) * (1, -1)
    corners_px = side_px * (0.5 + right_and_down_m / side_m)
    top_left, bottom_right = corners_px.clip(-side_px, 2 * side_px).astype(int).tolist()  # OpenCV takes 32 bits
    cv2.rectangle(inset, top_left, bottom_right, _AMBER, thickness=2)
    cv2.rectangle(inset, (0, 0), (side_px - 1, side_px - 1), _WHITE)
    _draw_text(inset, "N ^", (4, round(_NORTH_BASELINE_PX * zoom)), _NORTH_FONT_SCALE * zoom)
    return inset


def _draw_text(picture: np.ndarray, text: str, bottom_left: tuple[int, int], font_scale: float) -> None:
    """In white, on an [H,W,3] picture."""
    cv2.putText(picture, text, bottom_left, cv2.FONT_HERSHEY_SIMPLEX, font_scale, _WHITE, 1, cv2.LINE_AA)
