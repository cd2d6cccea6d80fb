"""Five browsers, with reloads, thrash the slider for a minute while the demo street is inferred.

python benchmarks/viewer_soak.py
"""

import os
import random
import subprocess
import tempfile
import time
from pathlib import Path

import browser
from playwright.sync_api import sync_playwright
from timing import launch

_PAGES = 5
_WINDOW_PX = (900, 500)
_ROUNDS = 6
"""One page is reloaded after each."""
_ROUND_S = 10
_RESOLUTIONS_M = [centimetres / 100 for centimetres in range(3, 41)]
_LAST_RESOLUTION_M = 0.47
"""It is none of the others, so no page can show it by chance."""
_BYTES_PER_GB = 1e9


def resident_gb(process: subprocess.Popen) -> float:
    """On Linux."""
    _, resident_pages, *_ = Path(f"/proc/{process.pid}/statm").read_text().split()
    return int(resident_pages) * os.sysconf("SC_PAGESIZE") / _BYTES_PER_GB


def thrash(pages: list[browser.Page], viewer: subprocess.Popen) -> None:
    changes = 0
    for _ in range(_ROUNDS):
        round_ends_at = time.monotonic() + _ROUND_S
        while time.monotonic() < round_ends_at:
            random.choice(pages).enter("Grid resolution", random.choice(_RESOLUTIONS_M))
            changes += 1
        random.choice(pages).page.reload()
        print(f"{changes} changes, {resident_gb(viewer):.2f} GB", flush=True)
    pages[0].enter("Grid resolution", _LAST_RESOLUTION_M)
    print("All five end on the last setting:", [page.wait_for_map(_LAST_RESOLUTION_M) for page in pages])


def main() -> None:
    random.seed(0)
    with tempfile.TemporaryDirectory() as empty_cache, sync_playwright() as playwright:
        environment = os.environ | {"ROADVGGT_CACHE": empty_cache}
        viewer = launch("roadvggt-view", "--no-browser", "--port", 0, stdout=subprocess.PIPE, env=environment)
        try:
            chromium = browser.launch(playwright)
            url = browser.printed_url(viewer)
            pages = [browser.Page(chromium, url, *_WINDOW_PX) for _ in range(_PAGES)]
            thrash(pages, viewer)
        finally:
            viewer.terminate()
            viewer.wait()


if __name__ == "__main__":
    main()
