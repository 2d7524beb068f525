"""Time each view of the dashboard in headless Chromium, on a model of 200,000 nodes and 10,000 episodes."""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from bench.processes import BRINK, run, single
from playwright.sync_api import Page, sync_playwright

EPISODES, STEPS, FEATURES = 10_000, 20, 8
VIEWS = ["", "episodes", "episodes/9999", "map?episode=9999", "what-if", "modes", "agents", "trust"]


def save_walks(path: Path) -> None:
    """Save random walks, of which those that end far along the first feature are fatal."""
    random = np.random.default_rng(0)
    walks = np.cumsum(random.normal(size=(EPISODES, STEPS + 1, FEATURES)), axis=1)
    np.savez(
        path,
        observations=walks.reshape(-1, FEATURES).astype(np.float32),
        episode_lengths=np.full(EPISODES, STEPS),
        episode_ends=np.where(abs(walks[:, -1, 0]) > 6, 1, 2),
    )


def visit(page: Page, address: str) -> float:
    """Return the seconds from opening an address in an empty tab until its view is drawn."""
    page.goto("about:blank")
    started = time.perf_counter()
    page.goto(address)
    page.wait_for_function(
        "() => document.querySelector('main[aria-busy=false]:not(:has(.loading))')", polling=20, timeout=0
    )
    page.evaluate("new Promise(drawn => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
    seconds = time.perf_counter() - started
    if page.locator(".state").count():
        sys.exit(f"{address} shows: {page.locator('.state').inner_text()}")
    return seconds


def measure(server: dict[str, str], log: Path) -> None:
    load = [BRINK, "load", "big", log, "--epsilon", "0.05", "--horizon", "5", "--wait", "--json"]
    status, url = run(*load, env=server).printed, server["BRINK_URL"]
    print(f"{status['nodes']:,} nodes, {status['episodes']:,} episodes\n")
    print("| View | First visit | Later visit |\n| --- | --- | --- |")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for view in VIEWS:
            first, later = (visit(page, f"{url}/#/{view and 'big/'}{view}") for _ in range(2))
            print(f"| {view or 'overview'} | {first:.2f} s | {later:.2f} s |", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, single() as server:
        log = Path(folder, "walks.npz")
        save_walks(log)
        measure(server, log)


if __name__ == "__main__":
    main()
