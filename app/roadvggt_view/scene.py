"""The trajectory and cameras, drawn by the browser over the streamed render."""

import numpy as np
import viser
from viser import _messages
from viser.transforms import SO3

from roadvggt.maps.road import RoadMap
from roadvggt.maps.viewpoints import FIELD_OF_VIEW, Viewpoint

_PATH_COLOR, _CAMERA_COLOR = (70, 170, 255), (255, 190, 60)


def set_map_controls(client: viser.ClientHandle, on: bool) -> None:
    """Like a map: a drag pans, and the wheel zooms to the pointer. viser has no setting for it, so the page is told."""
    change = f"c.mouseButtons.left = {2 if on else 1}; c.dollyToCursor = {str(on).lower()};"
    source = f"{{const c = window.__viserMutable.cameraControl; {change}}}"
    client._websock_connection.queue_message(_messages.RunJavascriptMessage(source))


def segments(lines: list[np.ndarray]) -> np.ndarray:
    """[N,2,3] of polylines."""
    return np.concatenate([np.stack([line[:-1], line[1:]], 1) for line in lines] or [np.empty((0, 2, 3))])


def draw_lines(
    scene: viser.SceneApi, name: str, lines: list[np.ndarray], color: tuple[int, int, int], pixels: float = 2
) -> None:
    ends = segments(lines)
    scene.add_line_segments(
        name,
        ends if len(ends) else np.zeros((1, 2, 3)),
        color,
        thickness=pixels,
        thickness_units="screen",
        visible=len(ends) > 0,
    )


def crosses(points: np.ndarray, size_m: float = 0.12) -> list[np.ndarray]:
    return [point + size_m * np.array([(1, side, 0), (-1, -side, 0)]) for point in points for side in (1, -1)]


def look(client: viser.ClientHandle, viewpoint: Viewpoint, fov: float = FIELD_OF_VIEW) -> None:
    with client.atomic():
        camera = client.camera
        camera.fov, camera.far = fov, 1e5
        camera.position = viewpoint.eye
        camera.look_at = viewpoint.target
        camera.up_direction = (0, 0, 1)


class Markers:
    def __init__(self, scene: viser.SceneApi) -> None:
        scene.set_up_direction("+z")
        self._scene, self._cameras = scene, list[viser.CameraFrustumHandle]()
        self.root = scene.add_frame("/drive", show_axes=False)

    def draw_path(self, road: RoadMap) -> None:
        draw_lines(self._scene, "/drive/path", [road.local_trajectory()[:, :3, 3]], _PATH_COLOR, 1.5)

    def draw_cameras(self, road: RoadMap, frame: int) -> None:
        for old in self._cameras:
            old.remove()
        self._cameras = []
        for i, picture in enumerate(p for p in road.survey.pictures if p.frame == frame):
            assert picture.size is not None and picture.intrinsics is not None
            pose, (width, height) = np.array(picture.world_from_sensor), picture.size
            self._cameras.append(
                self._scene.add_camera_frustum(
                    f"/drive/camera-{i}",
                    fov=2 * np.arctan(height / 2 / picture.intrinsics[1][1]),
                    aspect=width / height,
                    scale=0.35,
                    color=_CAMERA_COLOR,
                    wxyz=SO3.from_matrix(pose[:3, :3]).wxyz,
                    position=pose[:3, 3] - road.origin,
                )
            )
