"""Clicking places on the road, for the viewer's tests."""

import numpy as np
from browser import until


def settled_camera(page):
    page.page.wait_for_timeout(700)
    return page.client.camera


def click_at(page, point, times=1):
    """In the map view, click a point that is relative to the map's origin."""
    camera, box = settled_camera(page), page.page.locator("canvas").first.bounding_box()
    east, north, up = point - camera.position
    pixels = box["height"] / 2 / np.tan(camera.fov / 2) / -up
    x, y = box["x"] + box["width"] / 2 + east * pixels, box["y"] + box["height"] / 2 - north * pixels
    page.page.mouse.click(x, y, click_count=times)


def map_clicker(page, street):
    """Switch to the map view, and give a function that clicks a place on the street."""
    page.tab("Drive")
    page.press("Map")
    until(lambda: page.client.client_id in page.app.state.now.map_views)

    def click(along, across, times=1):
        click_at(page, street.point(np.array([float(along)]), np.array([float(across)]))[0], times)

    return click


def annotating(page, street, tool):
    page.count(0.05)
    click = map_clicker(page, street)
    page.tab("Annotate")
    page.choose("Click to", tool)
    return click
