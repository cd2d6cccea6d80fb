"""Moving a browser's camera, and choosing how the mouse moves it."""

import json

import viser
from viser import _messages

from roadvggt.maps.viewpoints import Viewpoint

_FAR_PLANE_M = 1e5
"""Far enough for a view of a whole drive."""
# What a mouse button does, as the page's camera-controls library numbers it.
_ORBIT = 1
_PAN = 2


def move_camera(client: viser.ClientHandle, viewpoint: Viewpoint, vertical_fov: float) -> None:
    """Look from a local viewpoint, with a field of view in radians."""
    with client.atomic():
        camera = client.camera
        camera.fov = vertical_fov
        camera.far = _FAR_PLANE_M
        camera.position = viewpoint.eye
        camera.look_at = viewpoint.target
        camera.up_direction = (0, 0, 1)


def set_map_controls(client: viser.ClientHandle, is_on: bool) -> None:
    """Like a map: a drag pans, and the wheel zooms to the pointer. viser has no setting for it, so the page is told."""
    script = f"""{{
        const controls = window.__viserMutable.cameraControl;
        controls.mouseButtons.left = {_PAN if is_on else _ORBIT};
        controls.dollyToCursor = {json.dumps(is_on)};
    }}"""
    client._websock_connection.queue_message(_messages.RunJavascriptMessage(script))
