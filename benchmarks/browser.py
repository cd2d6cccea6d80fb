"""Driving the viewer's page in Chromium, for the tests and the benchmarks."""

import io
import re
import shutil
import subprocess
import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from playwright.sync_api import Browser, Locator, Playwright

Result = TypeVar("Result")

_FLAGS = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--disable-background-networking", "--disable-quic"]
"""WebGL without a GPU, and no traffic of Chromium's own."""
_TIMEOUT_S = 60
_POLL_S = 0.02
_RENDER_AREA = {"x": 0, "y": 100, "width": 820, "height": 600}
"""In pixels of the default window: left of the control panel."""
_COLOR_TOLERANCE = 20
"""Out of 255. The renders come as JPEG."""

# A JPEG of under 3000 bytes is the plain background that is sent while there is no road.
_COUNT_PICTURES = """
window.pictures = 0;
const create = URL.createObjectURL;
URL.createObjectURL = (blob) => {
  if (blob.type === "image/jpeg" && blob.size > 3000) window.pictures++;
  return create(blob);
};
"""


def launch(playwright: Playwright) -> Browser:
    """The system's Chromium if there is one, and else Playwright's."""
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)


def printed_url(viewer: subprocess.Popen) -> str:
    """The address in the first line that a `roadvggt-view` process prints."""
    return re.search(r"http\S+", viewer.stdout.readline())[0]


def until(condition: Callable[[], Result], seconds: float = _TIMEOUT_S) -> Result:
    """Wait for a condition to give something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(_POLL_S)
    return result


class Page:
    """The viewer's page, in a browser context of its own. Controls are found by their labels."""

    def __init__(self, browser: Browser, url: str, width: int = 1280, height: int = 720) -> None:
        self.page = browser.new_page(viewport={"width": width, "height": height})
        self.page.set_default_timeout(_TIMEOUT_S * 1000)
        self.page.add_init_script(_COUNT_PICTURES)
        separator = "&" if "?" in url else "?"
        self.page.goto(f"{url}{separator}fixedDpr=1")  # or viser lowers its resolution on a slow machine
        self.text("Grid resolution").wait_for()

    def text(self, text: str | re.Pattern) -> Locator:
        return self.page.get_by_text(text).first

    def control(self, label: str) -> Locator:
        row = f"//label[normalize-space()='{label}']/ancestor::div[.//input][1]"
        return self.page.locator(f"xpath={row}//input[not(@type='hidden')]").last

    def enter(self, label: str, value: object) -> None:
        self.control(label).fill(str(value))
        self.control(label).press("Enter")

    def choose(self, label: str, option: str) -> None:
        self.control(label).click()
        self.page.get_by_role("option", name=option, exact=True).click()

    def tab(self, name: str) -> None:
        self.page.get_by_role("tab", name=name).click()

    def press(self, name: str) -> None:
        self.page.get_by_role("button", name=name, exact=True).click()

    def press_export(self) -> None:
        """The folder that holds this button has the same name, and counts as a button too."""
        self.page.get_by_role("button", name="Export", exact=True).last.click()

    def value(self, label: str) -> str:
        return self.control(label).input_value()

    def errors(self) -> list[str]:
        """The lines in red."""
        return self.page.locator("div[style^='color:#ff8787']").all_inner_texts()

    def wait_for_map(self, resolution_m: float) -> int:
        """Wait until a finished map shows at this resolution, and return its number of Gaussians."""
        status = self.text(re.compile(rf"^[\d,]+ Gaussians at {resolution_m} m$")).inner_text()
        count, _, _ = status.partition(" ")
        return int(count.replace(",", ""))

    def picture(self) -> np.ndarray:
        """[H,W,3] int: what shows to the left of the control panel."""
        png = self.page.screenshot(clip=_RENDER_AREA)
        return np.asarray(Image.open(io.BytesIO(png)).convert("RGB")).astype(int)

    def pictures_received(self) -> int:
        """How many renders of a road the page has been given to show."""
        return self.page.evaluate("window.pictures")

    def share_of(self, color: ArrayLike, tolerance: int = _COLOR_TOLERANCE) -> float:
        """The share of the picture that has about this colour."""
        differences = np.abs(self.picture() - color).max(2)
        return (differences < tolerance).mean()
