"""report.html for the full-size logs."""

import os
from pathlib import Path

from brink_browser import documents, misgrouped
from brink_fixtures import run

DATA = Path(os.environ["BRINK_DATA_SETS"])


def test_the_walker_and_its_three_agents_fit_in_15_mb(tmp_path):
    agents = [flag for name in ("bad", "better", "good") for flag in ("--episodes", DATA / f"bipedal_{name}.npz")]
    run("analyze", DATA / "bipedal_train.npz", *agents, "--out", tmp_path)
    assert (tmp_path / "report.html").stat().st_size < 15_000_000
    held = documents(tmp_path / "report.html")
    explained = [e["ordinal"] for e in held["views/episodes"]["episodes"] if e["mode"] == "monitor"]
    assert len(explained) == 120
    assert all(f"views/episodes/{ordinal}" in held for ordinal in explained)


def test_the_landers_crashes_and_sideways_exits_are_different_groups(tmp_path):
    run("analyze", DATA / "lunar_train.npz", "--out", tmp_path)
    answer = documents(tmp_path / "report.html")["views/modes"]["answer"]
    wrong, majorities = misgrouped(answer["modes"], DATA / "lunar_train.npz")
    assert majorities == {"left", "right", "crash"}
    assert wrong <= 0.2 * answer["fatal_episodes"]
