"""The system's Chromium, driven by Playwright. Import the fixtures `browser` and `new_page` where needed."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.waiting import PATIENCE_S

_PROGRAMS = (
    "chromium-headless-shell",  # Draws no browser around each page, and so needs a quarter of the CPU.
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)


# Playwright holds the thread's event loop while it runs, so it must end before another module's async tests.
@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program = next(filter(None, map(shutil.which, _PROGRAMS)), None)
    if not program:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("Chromium is not installed, so no page was tested.")
    expect.set_options(timeout=PATIENCE_S * 1000)
    env = {"HOME": str(tmp_path_factory.mktemp("chromium")), "PATH": os.defpath, "LANG": "C.UTF-8"}
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, env=env) as one:
        yield one


@pytest.fixture
def new_page(browser):
    """Opens an address in a profile of its own, with Playwright's context options.

    No page may have thrown an error or broken its content security policy by the end of the test.
    """
    contexts, faults = [], []

    def note(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    def open_page(url=None, **options):
        contexts.append(browser.new_context(**{"viewport": {"width": 1360, "height": 860}, **options}))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_S * 1000)
        page.on("pageerror", lambda error: faults.append(error.stack or error.message))
        page.on("console", note)
        if url:
            page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults, "\n".join(faults)
