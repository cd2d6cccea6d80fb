"""Clicking places on the road, for the viewer's tests."""

import numpy as np
from browser import until

_CAMERA_SETTLES_MS = 700
"""The page eases its camera to a new place, and reports it to the server on the way."""


def settled_camera(page):
    page.page.wait_for_timeout(_CAMERA_SETTLES_MS)
    return page.client.camera


def click_at(page, point, times=1):
    """In the map view, click a [3] local point. The projection is its own, so that it checks the viewer's."""
    camera = settled_camera(page)
    canvas = page.page.locator("canvas").first.bounding_box()
    east, north, up = point - camera.position
    focal_px = canvas["height"] / 2 / np.tan(camera.fov / 2)
    pixels_per_m = focal_px / -up
    x = canvas["x"] + canvas["width"] / 2 + east * pixels_per_m
    y = canvas["y"] + canvas["height"] / 2 - north * pixels_per_m
    page.page.mouse.click(x, y, click_count=times)


def show_map_view(page):
    page.tab("Drive")
    page.press("Map")
    until(lambda: page.client.client_id in page.app.state.now.map_views)


def map_clicker(page, street):
    """Switch to the map view, and give a function that clicks so many metres along and across the street."""
    show_map_view(page)

    def click(along_m, across_m, times=1):
        (point,) = street.point(np.array([along_m], float), np.array([across_m], float))
        click_at(page, point, times)

    return click


def annotating(page, street, tool):
    """As `map_clicker`, once the map is there, and with this tool chosen."""
    page.wait_for_map(0.05)
    click = map_clicker(page, street)
    page.tab("Annotate")
    page.choose("Click to", tool)
    return click
