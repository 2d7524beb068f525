"""Real logs, read as they are."""

import os
from pathlib import Path

import pytest
from brink_fixtures import run, run_json

DATA = Path(os.environ["BRINK_DATA_SETS"])
CARTPOLE = DATA / "public" / "imitation" / "cartpole_final.npz"
RULE = "terminated && length < 500"


def test_imitations_cartpole():
    summary = run_json("analyze", CARTPOLE, "--fatal", RULE)
    assert (summary["episodes"], summary["fatal_episodes"]) == (57, 42)
    assert run("analyze", CARTPOLE, check=False).stderr.endswith(f"--fatal '{RULE}'\n")
    assert "A time limit was probably taken for a failure" in run("inspect", CARTPOLE, "--fatal", "terminated").stdout


@pytest.mark.parametrize("task", ["bipedal", "lunar", "lava"])
def test_sound_logs_show_no_sign_of_damage(task):
    assert run_json("inspect", *DATA.glob(f"{task}_*.npz"))["warnings"] == []
