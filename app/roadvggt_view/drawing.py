"""Lines and markers, which the browser draws over the streamed render. All points are local."""

import numpy as np
import viser
from viser.transforms import SO3

from roadvggt.core.agreement import Verdict
from roadvggt.maps.road import RoadMap

Rgb = tuple[int, int, int]

LINE_PX = 2
"""The usual width of a line."""
_CROSS_M = 0.12
"""From the middle of a cross to its ends, along each axis."""
_CROSS_STROKES = np.array([[(1, 1, 0), (-1, -1, 0)], [(1, -1, 0), (-1, 1, 0)]])
"""[2,2,3] the ends of a cross's two diagonals."""
VERDICT_COLORS: dict[Verdict, Rgb] = {"passed": (70, 170, 255), "wrong": (255, 80, 60), "not measured": (190, 190, 190)}
"""Of the path. Blue and red stay apart for those who cannot tell green from red."""
_PATH_PX = 2.5
_CAMERA_COLOR = (255, 190, 60)
_FRUSTUM_M = 0.35
"""Small, so that the cameras of one car can be told apart."""


def draw_lines(scene: viser.SceneApi, name: str, lines: list[np.ndarray], color: Rgb, width_px: float) -> None:
    """Draw [N,3] polylines as one node, in place of any node of that name."""
    segments = _segments(lines)
    has_any = len(segments) > 0
    if not has_any:  # a hidden stand-in takes the place of what was drawn before
        segments = np.zeros((1, 2, 3))
    scene.add_line_segments(name, segments, color, thickness=width_px, thickness_units="screen", visible=has_any)


def crosses(points: np.ndarray, size_m: float = _CROSS_M) -> list[np.ndarray]:
    """The [2,3] lines of a level cross at each of [N,3] points."""
    return [point + size_m * stroke for point in points for stroke in _CROSS_STROKES]


def _segments(lines: list[np.ndarray]) -> np.ndarray:
    """[segments,2,3] the ends of each segment of [N,3] polylines."""
    if not lines:
        return np.empty((0, 2, 3))
    return np.concatenate([np.stack([line[:-1], line[1:]], 1) for line in lines])


class DriveMarkers:
    """The car's path, and the cameras of one frame."""

    def __init__(self, scene: viser.SceneApi) -> None:
        scene.set_up_direction("+z")
        self._scene = scene
        self._frustums: list[viser.CameraFrustumHandle] = []
        self.root = scene.add_frame("/drive", show_axes=False)
        """The node that hides or removes them all."""

    def draw_path(self, road: RoadMap) -> None:
        """Each step has the colour of the verdict on the frame that it starts from."""
        positions = road.local_trajectory()[:, :3, 3]
        verdicts = road.agreement.verdicts(len(positions))
        for verdict, color in VERDICT_COLORS.items():
            steps = [positions[frame : frame + 2] for frame, its in enumerate(verdicts) if its == verdict]
            draw_lines(self._scene, f"/drive/path/{verdict}", steps, color, _PATH_PX)

    def draw_cameras(self, road: RoadMap, frame: int | None) -> None:
        """Show the cameras of this frame, or none."""
        for frustum in self._frustums:
            frustum.remove()
        self._frustums = []
        cameras = [road.local_camera(picture) for picture in road.survey.pictures if picture.frame == frame]
        for number, camera in enumerate(cameras):
            frustum = self._scene.add_camera_frustum(
                f"/drive/camera-{number}",
                fov=camera.vertical_fov,
                aspect=camera.width / camera.height,
                scale=_FRUSTUM_M,
                color=_CAMERA_COLOR,
                wxyz=SO3.from_matrix(camera.world_from_camera[:3, :3]).wxyz,
                position=camera.eye,
            )
            self._frustums.append(frustum)
