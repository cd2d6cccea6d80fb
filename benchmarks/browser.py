"""Driving the viewer's page in Chromium, for the tests and the benchmarks."""

import io
import re
import shutil
import time

import numpy as np
from PIL import Image

_FLAGS = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--disable-background-networking", "--disable-quic"]

_COUNT_PICTURES = """
window.pictures = 0;
const create = URL.createObjectURL;
URL.createObjectURL = (blob) => {
  if (blob.type === "image/jpeg" && blob.size > 3000) window.pictures++;
  return create(blob);
};
"""


def launch(playwright):
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


class Page:
    def __init__(self, browser, url, width=1280, height=720):
        self.page = browser.new_page(viewport={"width": width, "height": height})
        self.page.set_default_timeout(60_000)
        self.page.add_init_script(_COUNT_PICTURES)
        self.page.goto(url + ("&" if "?" in url else "?") + "fixedDpr=1")
        self.text("Grid resolution").wait_for()

    def text(self, text):
        return self.page.get_by_text(text).first

    def control(self, label):
        return self.page.locator(
            f"xpath=//label[normalize-space()='{label}']/ancestor::div[.//input][1]//input[not(@type='hidden')]"
        ).last

    def enter(self, label, value):
        self.control(label).fill(str(value))
        self.control(label).press("Enter")

    def choose(self, label, option):
        self.control(label).click()
        self.page.get_by_role("option", name=option, exact=True).click()

    def tab(self, name):
        self.page.get_by_role("tab", name=name).click()

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def value(self, label):
        return self.control(label).input_value()

    def errors(self):
        return self.page.locator("div[style^='color:#ff8787']").all_inner_texts()

    def count(self, resolution):
        """The number of Gaussians, once a finished map shows at this resolution."""
        line = self.text(re.compile(rf"^[\d,]+ Gaussians at {resolution} m$")).inner_text()
        return int(line.split()[0].replace(",", ""))

    def picture(self):
        """What shows to the left of the control panel."""
        shot = self.page.screenshot(clip={"x": 0, "y": 100, "width": 820, "height": 600})
        return np.asarray(Image.open(io.BytesIO(shot)).convert("RGB")).astype(int)

    def pictures_received(self):
        """How many renders of a road the page has been given to show."""
        return self.page.evaluate("window.pictures")

    def share_of(self, color, tolerance=20):
        return (np.abs(self.picture() - color).max(2) < tolerance).mean()
