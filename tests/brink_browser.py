"""Fixtures that drive the dashboard and report.html in real headless Chromium.

new_tab(**options)  a Tab of its own; the test fails if it logs an error or asks for anything outside
"""

import base64
import gzip
import json
import re
import shutil
from collections import Counter

import numpy as np
import pytest
from brink_fixtures import DEADLINE
from logs import Log
from playwright.sync_api import expect, sync_playwright

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

REFUSAL = "Failed to load resource"
# A chart is first drawn at a default width, and fits itself to its place a frame or two later.
FITTED = """() => [...document.querySelectorAll(".chart")].every(
    (chart) => !chart.checkVisibility()
        || Math.abs(chart.querySelector("canvas").clientWidth - chart.clientWidth) <= 1)"""

expect.set_options(timeout=DEADLINE * 1000)


class Tab:
    """A page, with all that it has logged, thrown, asked for and popped up."""

    def __init__(self, browser, **options):
        self.context = browser.new_context(**{"viewport": {"width": 1400, "height": 900}} | options)
        self.context.set_default_timeout(DEADLINE * 1000)
        self.page = self.context.new_page()
        self.home = None
        self.problems = []
        self.requests = []
        # Parts of the errors that a test means to cause from now on. The browser may log one late.
        self.expected = []
        self.page.on("console", self._logged)
        self.page.on("pageerror", lambda error: self.problems.append(f"uncaught: {error.stack}"))
        self.page.on("dialog", lambda dialog: (self.problems.append("a script ran"), dialog.dismiss()))
        self.page.on("request", lambda request: self.requests.append(request.url))

    def _logged(self, message):
        if message.type in ("error", "warning") and not any(part in message.text for part in self.expected):
            self.problems.append(f"{message.text} at {message.location['url'][:100]}")

    def open(self, home, address=""):
        """Show #/ADDRESS of a server's URL or a report's path, and return the page once nothing is loading."""
        self.home = home.as_uri() if hasattr(home, "as_uri") else f"{home}/"
        self.page.evaluate("document.querySelector('main')?.setAttribute('aria-busy', true)")
        if self.page.url == f"{self.home}#/{address}":
            self.page.reload()
        else:
            self.page.goto(f"{self.home}#/{address}")
        return self.settle()

    def settle(self):
        self.page.locator("main[aria-busy=false]:not(:has(.loading))").wait_for()
        self.page.wait_for_function(FITTED)
        return self.page

    def check(self):
        assert self.problems == [], self.problems
        assert [url for url in self.requests if not url.startswith((self.home, "data:"))] == []


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH; `make tools` installs it"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def new_tab(browser):
    tabs = []

    def make(**options):
        tabs.append(Tab(browser, **options))
        return tabs[-1]

    yield make
    for tab in tabs:
        tab.context.close()
    for tab in tabs:
        tab.check()


def documents(report):
    """Return the answers that a report holds, by path."""
    packed = re.findall(r'<template data-path="([^"]*)">([^<]*)<', report.read_text())
    return {path: json.loads(gzip.decompress(base64.b64decode(text))) for path, text in packed}


def misgrouped(modes, *logs):
    """Return how many of the lander's episodes ended otherwise than most of their group, and how the most did."""
    x = np.concatenate([log.observations[log.final_rows, 0] for log in map(Log.read, logs)])
    ends = np.select([x <= -1, x >= 1], ["left", "right"], "crash")
    groups = [Counter(ends[mode["ordinals"]]).most_common() for mode in modes]
    return sum(n for group in groups for _, n in group[1:]), {group[0][0] for group in groups}
