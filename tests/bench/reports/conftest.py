import shutil
from pathlib import Path

import pytest


@pytest.fixture
def open_page(monkeypatch):
    """Open a file in headless Chromium, offline. Any console message, error, dialog or request fails."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    monkeypatch.delenv("TMPDIR")  # pytest's TMPDIR makes Chromium's socket path too long
    unexpected_events = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_context(offline=True).new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda payload: unexpected_events.append(payload))
        page.on(
            "request",
            lambda request: request.is_navigation_request() or unexpected_events.append(request.url),
        )

        def open_page(path):
            page.goto(Path(path).as_uri())
            return page

        yield open_page
    assert not unexpected_events
