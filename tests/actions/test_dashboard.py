"""The views of actions, rules and repairs in real Chromium, served and in a report."""

import json

import numpy as np
import pytest
from brink_browser import browser, new_tab  # noqa: F401
from brink_fixtures import run
from playwright.sync_api import expect

import brink


@pytest.mark.parametrize("served", [True, False])
def test_the_dashboard_shows_them(server, live, pole, new_tab, tmp_path, served):  # noqa: F811
    if not served:
        run("analyze", pole, "--out", tmp_path)
    tab, (home, name) = new_tab(), (server.url, live) if served else (tmp_path / "report.html", "pole")
    page = tab.open(home, f"{name}/rules")
    expect(page.locator(".rule")).to_have_count(10)

    page = tab.open(home, f"{name}/actions")
    row = page.get_by_role("region", name="Where episodes were lost").locator("tbody tr:has(a)").first
    step = row.locator("td").nth(1).inner_text()
    row.get_by_role("link").click()
    expect(page.get_by_role("button", name=f"Lost at step {step}")).to_be_visible()

    page = tab.open(home, f"{name}/repair")
    expect(page.get_by_role("region", name="Where the gain comes from")).to_be_visible()
    if served:
        with page.expect_download() as download:
            page.get_by_role("button", name="Save overlay.json").click()
        overlay = brink.Overlay(json.loads(download.value.path().read_text()))
        np.testing.assert_allclose(overlay.apply([1, 1, 0, 0], [0.5, 0.5]).sum(), 1)
        tab.requests = [url for url in tab.requests if not url.startswith("blob:")]
