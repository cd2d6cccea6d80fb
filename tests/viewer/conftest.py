from contextlib import ExitStack, closing

import pytest
from browser import Page, launch, until
from playwright.sync_api import Error, sync_playwright
from support import unavailable

from roadvggt_view.app import App
from roadvggt_view.launch import Launch
from roadvggt_view.options import Options


@pytest.fixture
def start():
    with ExitStack() as stack:

        def start(**options):
            launch = stack.enter_context(closing(Launch(Options(port=0, **options))))
            return stack.enter_context(closing(App(launch)))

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

    def join(app):
        others = set(app.server.get_clients())
        page = Page(chromium, app.url)
        page.app = app
        (page.client,) = until(lambda: [client for i, client in app.server.get_clients().items() if i not in others])
        return page

    yield join
    for context in chromium.contexts:
        context.close()


@pytest.fixture
def visit(start, join):
    def visit(**options):
        app = start(**options)
        return app, join(app)

    return visit
