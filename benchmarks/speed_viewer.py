"""The viewer's part of drive_speed.py: from an action in the browser until the page has its result."""

import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import browser
from playwright.sync_api import Browser, sync_playwright
from timing import launch, peak_gb, seconds


@contextmanager
def started(
    chromium: Browser, name: str, flags: list[object], work: Path, **environment: str
) -> Iterator[browser.Page]:
    began, options = time.perf_counter(), {"stdout": subprocess.PIPE, "env": os.environ | environment, "cwd": work}
    process = launch("roadvggt-view", *flags, "--no-browser", "--port", 0, **options)
    try:
        page = browser.Page(chromium, re.search(r"http\S+", process.stdout.readline())[0])
        browser.until(page.pictures_received)
        print(f"viewer, {name}: first road after {time.perf_counter() - began:.1f} s", flush=True)
        yield page
        page.page.close()
    finally:
        process.terminate()
    print(f"  {peak_gb(process):.1f} GB", flush=True)


def to_picture(page: browser.Page, name: str, *actions: Callable[[], object], pause_s: float = 1.5) -> None:
    times = []
    for act in actions:
        time.sleep(pause_s)
        before = page.pictures_received()
        times.append(seconds(lambda: (act(), browser.until(lambda: page.pictures_received() > before))))  # noqa: B023
    print(f"  {name}:", *(f"{t:.2f}" for t in times), "s", flush=True)


def to_text(page: browser.Page, name: str, act: Callable[[], object], text: str) -> None:
    print(f"  {name}: {seconds(lambda: (act(), page.text(text).wait_for())):.2f} s", flush=True)


def fusing(page: browser.Page) -> None:
    slider, switch = page.control("Grid resolution"), page.control("Category grouping")
    to_picture(page, "slider, just after loading", lambda: slider.fill("0.1"))
    page.count(0.1)
    for metres in (0.2, 0.07, 0.04):
        to_picture(page, f"slider to {metres}", lambda metres=metres: slider.fill(str(metres)))
        print(f"    the whole drive after {seconds(lambda metres=metres: page.count(metres)):.1f} s more")
    to_picture(
        page, "slider, during a fusion", *(lambda m=m: slider.fill(m) for m in ("0.03", "0.02", "0.05")), pause_s=0.7
    )
    page.count(0.05)
    to_picture(page, "grouping switch", lambda: switch.dispatch_event("click"))
    page.count(0.05)


def working(page: browser.Page) -> None:
    def option(label: str, name: str) -> Callable[[], object]:
        page.control(label).click()
        return lambda: page.page.get_by_role("option", name=name, exact=True).dispatch_event("click")

    def button(name: str) -> Callable[[], object]:
        return lambda: page.page.get_by_role("button", name=name, exact=True).last.dispatch_event("click")

    time.sleep(8)
    to_picture(page, "layer", option("Layer", "Semantic"))
    to_picture(page, "view: top, driver, map", *map(button, ("Top", "Driver", "Map")))
    page.tab("Rasters")
    to_picture(page, "overlay", option("Overlay", "Elevation"))
    page.tab("Annotate")
    to_picture(page, "click to source photo", *(lambda x=x: page.page.mouse.click(x, 360) for x in (420, 440, 460)))
    page.choose("Click to", "Measure")
    page.page.mouse.click(420, 360)
    to_text(page, "click to measurement", lambda: page.page.mouse.click(470, 360), "length m")
    page.tab("Files")
    to_text(page, "export ply", button("Export"), "Saved to")


def viewer(flags: list[object], work: Path) -> None:
    with sync_playwright() as playwright:
        chromium = browser.launch(playwright)
        fresh = {"ROADVGGT_CACHE": str(work / "empty"), "NUMBA_CACHE_DIR": str(work / "kernels")}
        with started(chromium, "first start, kernels not yet compiled", flags, work, **fresh):
            pass
        with started(chromium, "second start", flags, work):
            pass
        with started(chromium, "saved map", ["--map", work / "map"], work) as page:
            fusing(page)
            working(page)
