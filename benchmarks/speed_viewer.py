"""The viewer's part of drive_speed.py: from an action in the browser until the page has its result."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import browser
from playwright.sync_api import Browser, sync_playwright
from timing import launch, peak_gb, seconds

Action = Callable[[], object]

_PAUSE_S = 1.5
"""Before each action, so that a late picture of the last is not taken for its result."""
_HASTY_PAUSE_S = 0.7
"""Short enough for the last fusion to be still under way."""
_BACKGROUND_WORK_S = 8
"""Time for what follows a fusion, such as scoring, to end."""
_DEFAULT_RESOLUTION_M = 0.05
_FIRST_RESOLUTION_M = 0.1
_LATER_RESOLUTIONS_M = (0.2, 0.07, 0.04)
_HASTY_RESOLUTIONS_M = (0.03, 0.02, _DEFAULT_RESOLUTION_M)
# Pixels of the window that show road in the map view.
_INSPECTED_PIXELS = ((420, 360), (440, 360), (460, 360))
_MEASURED_PIXELS = ((420, 360), (470, 360))


@contextmanager
def running_viewer(
    chromium: Browser, name: str, flags: list[object], work: Path, **environment: str
) -> Iterator[browser.Page]:
    """A viewer's page, once it shows a road. This prints how long that took, and in the end the peak memory."""
    began = time.perf_counter()
    process = launch(
        "roadvggt-view",
        *flags,
        "--no-browser",
        "--port=0",
        stdout=subprocess.PIPE,
        env=os.environ | environment,
        cwd=work,
    )
    try:
        page = browser.Page(chromium, browser.printed_url(process))
        browser.until(page.pictures_received)
        print(f"viewer, {name}: first road after {time.perf_counter() - began:.1f} s", flush=True)
        yield page
        page.page.close()
    finally:
        process.terminate()
    print(f"  {peak_gb(process):.1f} GB", flush=True)


def time_to_picture(page: browser.Page, name: str, *actions: Action, pause_s: float = _PAUSE_S) -> None:
    def act_and_wait(act: Action, pictures_before: int) -> None:
        act()
        browser.until(lambda: page.pictures_received() > pictures_before)

    times_s = []
    for act in actions:
        time.sleep(pause_s)
        times_s.append(seconds(partial(act_and_wait, act, page.pictures_received())))
    print(f"  {name}:", *(f"{time_s:.2f}" for time_s in times_s), "s", flush=True)


def time_to_text(page: browser.Page, name: str, act: Action, text: str) -> None:
    def act_and_wait() -> None:
        act()
        page.text(text).wait_for()

    print(f"  {name}: {seconds(act_and_wait):.2f} s", flush=True)


def time_fusion(page: browser.Page) -> None:
    def slide_to(resolution_m: float) -> Action:
        return partial(page.control("Grid resolution").fill, str(resolution_m))

    time_to_picture(page, "slider, just after loading", slide_to(_FIRST_RESOLUTION_M))
    page.wait_for_map(_FIRST_RESOLUTION_M)
    for resolution_m in _LATER_RESOLUTIONS_M:
        time_to_picture(page, f"slider to {resolution_m}", slide_to(resolution_m))
        whole_s = seconds(partial(page.wait_for_map, resolution_m))
        print(f"    the whole drive after {whole_s:.1f} s more")
    time_to_picture(page, "slider, during a fusion", *map(slide_to, _HASTY_RESOLUTIONS_M), pause_s=_HASTY_PAUSE_S)
    page.wait_for_map(_DEFAULT_RESOLUTION_M)
    time_to_picture(page, "grouping switch", partial(page.control("Category grouping").dispatch_event, "click"))
    page.wait_for_map(_DEFAULT_RESOLUTION_M)


def time_tools(page: browser.Page) -> None:
    """Clicks are dispatched as events, which leaves Playwright's own checks out of the times."""

    def choose(label: str, name: str) -> Action:
        page.control(label).click()  # opening the menu is not timed
        return partial(page.page.get_by_role("option", name=name, exact=True).dispatch_event, "click")

    def press(name: str) -> Action:
        return partial(page.page.get_by_role("button", name=name, exact=True).last.dispatch_event, "click")

    def click(pixel: tuple[int, int]) -> Action:
        return partial(page.page.mouse.click, *pixel)

    time.sleep(_BACKGROUND_WORK_S)
    time_to_picture(page, "layer", choose("Layer", "Semantic"))
    time_to_picture(page, "view: top, driver, map", press("Top"), press("Driver"), press("Map"))
    page.tab("Rasters")
    time_to_picture(page, "overlay", choose("Overlay", "Elevation"))
    page.tab("Annotate")
    time_to_picture(page, "click to source photo", *map(click, _INSPECTED_PIXELS))
    page.choose("Click to", "Measure")
    start, end = _MEASURED_PIXELS
    page.page.mouse.click(*start)
    time_to_text(page, "click to measurement", click(end), "length m")
    page.tab("Files")
    time_to_text(page, "export ply", press("Export"), "Saved to")


def viewer(flags: list[object], work: Path) -> None:
    """Time two starts on the log that `flags` name, and then the work on its saved map in `work`."""
    with sync_playwright() as playwright:
        chromium = browser.launch(playwright)
        empty_caches = {"ROADVGGT_CACHE": str(work / "empty"), "NUMBA_CACHE_DIR": str(work / "kernels")}
        with running_viewer(chromium, "first start, kernels not yet compiled", flags, work, **empty_caches):
            pass
        with running_viewer(chromium, "second start", flags, work):
            pass
        with running_viewer(chromium, "saved map", ["--map", work / "map"], work) as page:
            time_fusion(page)
            time_tools(page)
