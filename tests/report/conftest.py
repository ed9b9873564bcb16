import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    with sync_playwright() as playwright:
        path = os.environ.get("UNMASK_BROWSER") or next(found, playwright.chromium.executable_path)
        if not (shutil.which(path) or Path(path).is_file()):
            pytest.fail(
                f"These tests need Chromium, and there is none at {path}. Run "
                "`.venv/bin/playwright install --with-deps chromium`, or install it with your package "
                "manager (`apt-get install chromium`), or set UNMASK_BROWSER to its path.",
                pytrace=False,
            )
        chromium = playwright.chromium.launch(executable_path=shutil.which(path) or path)
        yield chromium
        chromium.close()


@pytest.fixture
def tab(browser):
    """An offline page that fails its test on any request, dialog or console message."""
    page, faults = browser.new_page(offline=True), []
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    yield page
    page.close()
    assert faults == []
