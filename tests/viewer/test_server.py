"""Who can reach the viewer, and its background fusion without a browser."""

from contextlib import closing
from http.client import HTTPConnection
from threading import Event

import numpy as np
import pytest
import viser
from browser import Page, until
from viser import _messages

from roadvggt import RoadError, open_map
from roadvggt.core.settings import FusionSettings
from roadvggt.pipeline import preview
from roadvggt.pipeline.reconstruction import Reconstruction
from roadvggt_view import server

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
    "Sec-WebSocket-Protocol": f"viser-v{viser.__version__}",
}


def status(app, path="/", **headers):
    with closing(HTTPConnection("127.0.0.1", app.server.get_port(), timeout=10)) as connection:
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status


def test_only_the_viewers_own_page_may_connect(start, short_map):
    app = start(map=short_map)
    port = app.server.get_port()
    assert app.url == f"http://127.0.0.1:{port}/"
    assert app.server.get_host() == "127.0.0.1"
    assert status(app, Origin=app.url[:-1], **UPGRADE) == 101
    for origin in ("https://other.example", f"http://127.0.0.1:{port + 1}", "null"):
        assert status(app, Origin=origin, **UPGRADE) == 403
    assert status(app, Host=f"other.example:{port}", Origin=f"http://other.example:{port}", **UPGRADE) == 403


def test_a_request_to_share_has_no_handler(start, short_map):
    assert not start(map=short_map).server._websock_server._incoming_handlers.get(_messages.ShareUrlRequest)


def test_beyond_loopback_nothing_is_served_without_the_token(start, short_map, chromium, monkeypatch):
    monkeypatch.setattr(server, "_LOOPBACK", ())  # so that the test itself listens on loopback only
    app = start(map=short_map)
    assert status(app) == status(app, "/?token=wrong") == status(app, **UPGRADE) == 403
    page = Page(chromium, app.url)
    assert page.wait_for_map(0.05) == open_map(short_map).surface.size > 10_000
    page.page.close()


def test_the_newest_setting_wins_and_the_old_road_stays_until_then(start, short_map, own_log):
    app = start(map=short_map, log=own_log)
    seen = []
    app.state.watch(("shown",), lambda now: seen.append(now.shown))
    for centimetres in range(3, 41):
        app.state.set(wanted=FusionSettings(resolution=centimetres / 100))
    until(lambda: app.state.now.shown.road.surface.resolution == 0.4)
    assert len(seen) < 5
    assert all(shown is not None and shown.is_final for shown in seen)


def test_another_drives_log_is_refused_for_a_map(start, short_map, own_log):
    for path in own_log.glob("cameras/*/*.jpg"):
        path.rename(path.with_stem(f"{float(path.stem) + 0.1:.3f}"))
    with pytest.raises(RoadError, match="not the log that this map was made from"):
        start(map=short_map, log=own_log)


def test_a_new_setting_shows_first_in_view_and_stops_the_fusion_under_way(start, short_log, monkeypatch):
    monkeypatch.setattr(preview, "_FIRST_CIRCLE_GAUSSIANS", 400_000)
    app = start(log=short_log)
    until(lambda: app.state.now.is_final and not app.state.now.is_fusing)
    app.state.focus = np.array([8.0, 1, 0])
    seen = []

    def record(now):
        seen.append((now.shown.road.surface.resolution, "preview" if now.preview else "whole"))

    app.state.watch(("shown", "preview"), record)
    is_fusing_whole = Event()
    fuse = Reconstruction.fuse
    total = app.state.now.shown.road.dense_count

    def endless_at_20_cm(dense, settings, tick, *rest):
        while settings.resolution == 0.2 and len(dense.prediction.dense) == total:
            is_fusing_whole.set()
            tick()
        return fuse(dense, settings, tick, *rest)

    monkeypatch.setattr(Reconstruction, "fuse", endless_at_20_cm)
    app.state.set(wanted=FusionSettings(resolution=0.2))
    assert is_fusing_whole.wait(60)
    app.state.set(wanted=FusionSettings(resolution=0.1))
    until(lambda: seen[-1] == (0.1, "whole"))
    assert seen == [(0.05, "whole"), (0.05, "preview"), (0.05, "preview"), (0.1, "whole")]
