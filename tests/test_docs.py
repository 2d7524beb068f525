"""The manual: its examples run, and its links lead somewhere.

A block marked `sh` or `python` runs as written, with a fresh server and the demo's two logs at hand.
Mark a fragment `py`, and a command that cannot run here `console`.
"""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import brink_pages
import pytest
from brink_fixtures import BINARY, ROOT, Server, environment
from brink_pages import FENCE, blocks
from brink_walks import AGENT, LANDER

README = ROOT / "README.md"
DOCS = sorted((ROOT / "docs").glob("*.md"))
BESIDE_CODE = [
    page for top in ("pkg", "internal", "services", "experiments") for page in (ROOT / top).rglob("README.md")
]
PAGES = [README, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *DOCS, *sorted(BESIDE_CODE)]

GO_PROGRAM = """package main

import (
	"context"
	"fmt"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/model"
)

func main() {
	ctx := context.Background()
%s
	fmt.Print(len(answer.Explanations), err)
}
"""


def for_each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return FENCE.sub("", page.read_text())


def links(page):
    """Return the file and the anchor of each link within the repository."""
    targets = (target.partition("#") for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)))
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in targets]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run_examples(page, folder):
    """Return the finished process that ran the page's examples."""
    work, programs = folder / "work", folder / "bin"
    work.mkdir()
    programs.mkdir()
    (programs / "brink").symlink_to(BINARY)
    shutil.copy(LANDER, work)
    shutil.copy(AGENT, work)
    server = Server(folder)
    path = os.pathsep.join([str(programs), str(Path(sys.executable).parent), environment()["PATH"]])
    env = environment({"BRINK_URL": server.url, "BRINK_SPOOL": folder / "spool", "PATH": path, "no_proxy": "127.0.0.1"})
    command = [sys.executable, "-u", brink_pages.__file__, page]
    try:
        server.start()
        return subprocess.run(command, cwd=work, env=env, input="", capture_output=True, text=True, timeout=600)
    finally:
        server.kill()


@pytest.fixture(scope="module")
def runs(request, tmp_path_factory):
    """The run of each selected page. Two go at once, since most examples keep one core busy."""
    pages = [test.callspec.params["page"] for test in request.session.items if test.function is test_the_examples_run]
    pool = ThreadPoolExecutor(2)
    yield {page: pool.submit(run_examples, page, tmp_path_factory.mktemp(page.stem)) for page in pages}
    pool.shutdown(cancel_futures=True)


@for_each([page for page in PAGES if blocks(page, "python", "sh")])
def test_the_examples_run(page, runs):
    done = runs[page].result()
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_go_client_example_runs(new_server, tmp_path):
    [(_, _, code)] = blocks(ROOT / "docs" / "api.md", "go")
    program = tmp_path / "main.go"
    program.write_text(GO_PROGRAM % code)
    env = environment({"BRINK_URL": new_server().url})
    assert subprocess.check_output(["go", "run", program], cwd=ROOT, env=env, text=True, timeout=600) == "1 <nil>"


@for_each(PAGES)
def test_the_links_resolve(page):
    for path, anchor in links(page):
        assert path.exists(), f"there is no {path}"
        assert not anchor or anchor in anchors(path), f"{path.name} has no heading #{anchor}"


@for_each(PAGES)
def test_the_make_targets_exist(page):
    makefiles = "".join(path.read_text() + "\n" for path in [ROOT / "Makefile", *(ROOT / "mk").glob("*.mk")])
    named = re.findall(r"(?:`|^|^\$ )make ([a-z][a-z0-9-]*)", page.read_text(), re.MULTILINE)
    assert set(named) <= set(re.findall(r"^([a-z0-9-]+):", makefiles, re.MULTILINE))


def test_the_readme_lists_every_page():
    assert set(DOCS) <= {path for path, _ in links(README)}


def test_the_page_of_limits_leads_to_all_the_others():
    assert {(page, "limits") for page in DOCS if "\n## Limits\n" in prose(page)} <= set(links(ROOT / "docs/limits.md"))
