from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect, sync_playwright

from support.lab import Lab, Window, launch_chromium

expect.set_options(timeout=60_000)


@pytest.fixture
def open_lab(service):
    """Starts JupyterLab with the environment as it then is."""
    with (
        sync_playwright() as playwright,
        closing(launch_chromium(playwright)) as browser,
        ExitStack() as stack,
    ):

        def open_window(*flags, **options):
            window = Window(browser, stack.enter_context(closing(Lab(*flags))), **options)
            # The page goes first: Jupyter Server can hang if it is stopped during a request for a file.
            stack.callback(window.page.close)
            return window

        yield open_window
