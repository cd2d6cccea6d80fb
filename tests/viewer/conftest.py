from contextlib import ExitStack, closing

import pytest
from browser import Page, launch, until
from playwright.sync_api import Error, sync_playwright
from support import unavailable

from roadvggt_view.app import App
from roadvggt_view.launch import Launch
from roadvggt_view.options import Options


class AppPage(Page):
    """A page of a viewer that runs in this process, with the server's side of its connection."""

    def __init__(self, chromium, app):
        earlier_ids = set(app.server.get_clients())
        super().__init__(chromium, app.url)
        self.app = app
        (client_id,) = until(lambda: set(app.server.get_clients()) - earlier_ids)
        self.client = app.server.get_clients()[client_id]


@pytest.fixture
def start():
    """Start a viewer with these options, on a free port."""
    with ExitStack() as stack:

        def start(**options):
            launched = stack.enter_context(closing(Launch(Options(port=0, **options))))
            return stack.enter_context(closing(App(launched)))

        yield start


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        try:
            browser = launch(playwright)
        except Error as error:
            unavailable(f"Chromium does not start: {error}")
        yield browser
        browser.close()


@pytest.fixture
def join(chromium):
    """Open a viewer in a browser of its own."""
    yield lambda app: AppPage(chromium, app)
    for context in chromium.contexts:
        context.close()


@pytest.fixture
def visit(start, join):
    """Start a viewer, and give it with its first page."""

    def visit(**options):
        app = start(**options)
        return app, join(app)

    return visit
