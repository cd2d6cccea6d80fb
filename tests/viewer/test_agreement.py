"""What the page says of how far a map can be trusted."""

import json
import re

from browser import until
from clicking import annotating

from roadvggt_view.drawing import VERDICT_COLORS


def test_the_page_shows_each_stretch_and_marks_numbers_on_assumed_heights(visit, own_map, short_street):
    manifest = json.loads((own_map / "manifest.json").read_text())
    manifest["agreement"]["stretches"] = [
        {"first_frame": 0, "last_frame": 0, "verdict": "passed", "views_cm": 4.2, "heights_assumed": True},
        {"first_frame": 1, "last_frame": 3, "verdict": "wrong"},
    ]
    (own_map / "manifest.json").write_text(json.dumps(manifest))
    pictures = [row for row in json.loads((own_map / "poses.json").read_text()) if "camera" in row]
    (own_map / "poses.json").write_text(json.dumps(pictures))

    _, page = visit(map=own_map)
    page.wait_for_map(0.05)
    page.text("Frames 0 to 0: 4.2 cm on assumed heights").wait_for()
    page.text("Frames 1 to 3: wrong but kept").wait_for()
    until(lambda: page.share_of(VERDICT_COLORS["wrong"]) > 0)

    click = annotating(page, short_street, "Measure")
    click(8, -5)
    click(8, -2)
    page.text("100% of this lies on assumed heights").wait_for()
    page.text(re.compile(r"^[23]\.\d+ \(assumed\)$")).first.wait_for()
    page.choose("Click to", "Inspect")
    click(8, -3.52)
    page.text(re.compile(r"m \(assumed\)$")).wait_for()
