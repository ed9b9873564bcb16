import pytest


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
