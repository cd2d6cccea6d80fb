"""A drive through the command line, through Python and through the viewer in a browser, from an empty cache.

    python benchmarks/drive_speed.py scene|long|FLAGS OF roadvggt reconstruct

`scene` is a generated drive of 240 pictures at 1600 x 900, labelled by the built-in segmenter. `long` is a generated,
diagonal drive of 2 km with one small camera and label files.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import browser
import numpy as np
from playwright.sync_api import Browser, sync_playwright
from timing import launch, peak_gb, seconds

import roadvggt
from roadvggt.demo import write_demo
from roadvggt.demo.street import Street

_LONG = {
    "long": Street(2016, 5000, 0.01, heading=0.58, built_up=False, seed=20),
    "loop": Street(2016, 250, 0.01, built_up=False, seed=21),
}


def generated(kind: str, folder: Path) -> list[object]:
    if kind == "scene":
        write_demo(folder, (Street(length_m=140, radius_m=160, seed=11),), width=1600)
        return ["--log", folder, "--segmenter", "builtin"]
    write_demo(folder, (_LONG[kind],), width=480, cameras=("front",))
    return ["--log", folder]


def command(name: str, *arguments: object) -> float:
    started = time.perf_counter()
    memory = peak_gb(launch("roadvggt", *arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
    print(f"{name}: {(elapsed := time.perf_counter() - started):.1f} s, {memory:.1f} GB", flush=True)
    return elapsed


def command_line(flags: list[object], work: Path) -> None:
    command("--help", "--help")
    elapsed = command("reconstruct", "reconstruct", *flags, "--out", work / "map")
    manifest = json.loads((work / "map/manifest.json").read_text())
    print(f"  {elapsed / manifest['counts']['pictures']:.2f} s a picture", manifest["counts"], manifest["timings"])
    command("reconstruct from the cache", "reconstruct", *flags, "--out", work / "map")
    for kind in ("ply", "glb", "gpkg", "geojson", "cvat"):
        command(f"export {kind}", "export", "--map", work / "map", "--format", kind, "--out", work / f"export.{kind}")


def python(folder: Path) -> None:
    print(f"Python open_map: {seconds(lambda: roadvggt.open_map(folder)):.2f} s")
    work = roadvggt.Workspace(folder)
    print(f"Python vectors: {seconds(lambda: work.annotations):.2f} s")
    point = np.array(work.road.survey.trajectory)[:, :3, 3][len(work.road.survey.trajectory) // 2]
    print(f"Python edit: {seconds(lambda: work.annotations.add('flag', point[None]), 3):.3f} s")
    path = roadvggt.CameraPath(work.road.drive_path().keyframes[:3])
    filming = seconds(lambda: roadvggt.write_video(work.road.surface, path, folder.with_suffix(".mp4")))
    print(f"Python video at 1280 x 720: {(30 * path.seconds + 1) / filming:.1f} frames a second", flush=True)


def interact(page: browser.Page) -> None:
    def to_next_picture(act: Callable[[], None]) -> float:
        time.sleep(1.5)
        before = page.pictures_received()
        return seconds(lambda: (act(), browser.until(lambda: page.pictures_received() > before)))

    page.count(0.05)
    slider, times = page.control("Grid resolution"), []
    for metres in (0.1, 0.2, 0.07):
        times.append(to_next_picture(lambda metres=metres: slider.fill(str(metres))))
        page.count(metres)
    print("  slider to new picture:", *(f"{t:.2f}" for t in times), "s")
    page.tab("Annotate")
    time.sleep(8)
    clicks = [to_next_picture(lambda x=x: page.page.mouse.click(x, 450)) for x in (440, 460, 480)]
    print("  click to source photo:", *(f"{t:.2f}" for t in clicks), "s")


def viewer(chromium: Browser, name: str, flags: list[object], environment: dict[str, str]) -> None:
    started, options = time.perf_counter(), {"stdout": subprocess.PIPE, "env": os.environ | environment}
    process = launch("roadvggt-view", *flags, "--no-browser", "--port", 0, **options)
    try:
        page = browser.Page(chromium, re.search(r"http\S+", process.stdout.readline())[0])
        page.text("Gaussians at").wait_for()
        browser.until(page.pictures_received)
        print(f"viewer, {name}: first road after {time.perf_counter() - started:.1f} s", flush=True)
        if name == "second start":
            interact(page)
        page.page.close()
    finally:
        process.terminate()
    print(f"  {peak_gb(process):.1f} GB")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        work, flags = Path(folder), sys.argv[1:] or ["scene"]
        os.environ["ROADVGGT_CACHE"] = str(work / "cache")
        if len(flags) == 1:  # in another process, as a child's peak memory starts from its parent's
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                flags = pool.submit(generated, flags[0], work / "log").result()
        command_line(flags, work)
        chromium = browser.launch(playwright)
        fresh = {"ROADVGGT_CACHE": str(work / "empty"), "NUMBA_CACHE_DIR": str(work / "kernels")}
        viewer(chromium, "first start, kernels not yet compiled", flags, fresh)
        viewer(chromium, "second start", flags, {})
        viewer(chromium, "saved map", ["--map", work / "map"], {})
        python(work / "map")


if __name__ == "__main__":
    main()
