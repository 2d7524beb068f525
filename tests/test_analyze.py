"""`brink analyze` as a user runs it."""

import json

import numpy as np
import pytest
from brink_fixtures import run, run_json


def save_drift(path, seed, episodes, names=("x", "y")):
    """Save random walks that fail on reaching x = 1 and succeed on reaching x = -1."""
    random, walks = np.random.default_rng(seed), []
    for _ in range(episodes):
        walk = np.cumsum(random.normal(0, 0.1, (5000, 2)), axis=0)
        walks.append(walk[: np.argmax(abs(walk[:, 0]) >= 1) + 1])
    states = np.vstack(walks)
    rewards = np.concatenate([walk[:-1, 1] for walk in walks])
    np.savez(
        path,
        observations=states,
        rewards=rewards,
        episode_lengths=[len(walk) - 1 for walk in walks],
        episode_ends=[1 if walk[-1, 0] > 0 else 2 for walk in walks],
        feature_names=names,
    )
    return walks


@pytest.fixture
def train(tmp_path):
    save_drift(tmp_path / "train.npz", 1, 150)
    return tmp_path / "train.npz"


def explain_steps(train, folder, *flags):
    walks = save_drift(folder / "held.npz", 2, 10)
    summary = run_json("analyze", train, "--episodes", folder / "held.npz", "--out", folder / "out", *flags)
    steps = [json.loads(line) for line in (folder / "out" / "steps.jsonl").read_text().splitlines()]
    return summary, walks, steps


def test_out_holds_the_summary_and_a_line_for_every_state(train, tmp_path):
    summary, walks, steps = explain_steps(train, tmp_path)
    assert json.loads((tmp_path / "out" / "summary.json").read_text()) == summary
    assert (summary["features"], summary["episodes"]) == (["x", "y"], 150)
    assert [(s["episode"], s["step"]) for s in steps] == [
        (str(e), t) for e, walk in enumerate(walks) for t in range(len(walk))
    ]
    risk, x = np.array([s["risk"] for s in steps]), np.vstack(walks)[:, 0]
    assert risk[x > 0.8].mean() > 0.5 > 0.1 > risk[x < -0.5].mean()


def test_an_objective_and_a_derived_feature(train, tmp_path):
    flags = ("--objective", "reward", "--derive", "size=abs(x)", "--actionable", "size")
    summary, _, steps = explain_steps(train, tmp_path, *flags)
    assert summary["features"] == ["x", "y", "size"]
    assert np.mean([s["direction"][1] == 1 for s in steps]) > 0.95
    assert {s["top_features"][0]["name"] for s in steps} == {"size"}


def test_a_name_cannot_drive_the_terminal(tmp_path):
    save_drift(tmp_path / "log.npz", 1, 20, names=("\x1b[2Jx", "y"))
    done = run("analyze", tmp_path / "log.npz", "--episodes", tmp_path / "log.npz")
    assert "\\x1b[2Jx" in done.stdout
    assert "\x1b" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--horizon", 0), "--horizon must be above 0"),
        (("--epsilon", "nan"), "epsilon must be finite"),
        (("--actionable", "speed"), 'actionable names "speed"'),
        (("--risky", "speed > 1"), 'nothing is called "speed"'),
        (("--derive", "root=sqrt(x)"), '(feature "root") is NaN'),
        (("--objective", "cost"), 'no objective "cost"'),
    ],
)
def test_a_bad_flag_names_its_cause_and_writes_nothing(train, tmp_path, flags, cause):
    done = run("analyze", train, "--out", tmp_path / "out", *flags, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr
    assert not list(tmp_path.glob("out/*"))
