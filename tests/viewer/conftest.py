from contextlib import ExitStack, closing

import pytest
from browser import Page, launch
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
def visit(start, chromium):
    def visit(**options):
        app = start(**options)
        return app, Page(chromium, app.url)

    yield visit
    for context in chromium.contexts:
        context.close()
