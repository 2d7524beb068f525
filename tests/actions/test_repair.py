"""`brink repair` in the real simulator, and its overlay from Python and from Go."""

import json
import subprocess

import cartpole
import numpy as np
import pytest
from brink_fixtures import ROOT, run, run_json
from brink_walks import AGENT

import brink


@pytest.mark.parametrize(("name", "probabilities"), [("centring", True), ("drifting", False)])
def test_cartpole_fails_far_less_within_the_budget(tmp_path, name, probabilities):
    agent, out = cartpole.AGENTS[name], tmp_path / "overlay.json"
    log = cartpole.record(agent, 100_000, seed=11, probabilities=probabilities).write(tmp_path / "log.npz")
    report = run_json("repair", log, "--kl", 0.02, "--out", out)
    before, after = cartpole.run(agent, 300, 12), cartpole.run(agent, 300, 13, brink.Overlay.load(out))
    assert before.failed.mean() > 0.5
    assert after.failed.mean() <= 0.6 * before.failed.mean()
    assert after.kl <= 0.02
    assert abs(report["failure_rate"]["after"]["value"] - after.failed.mean()) < 0.15


def test_a_log_of_several_agents_predicts_no_gain_without_their_probabilities(tmp_path):
    logs = [
        cartpole.record(cartpole.logistic(0, 0, 12, gain), 30_000, seed=3, probabilities=False) for gain in (0.5, 4)
    ]
    done = run("repair", *(log.write(tmp_path / f"{i}.npz") for i, log in enumerate(logs)), "--json", check=False)
    report = json.loads(done.stdout)
    assert done.returncode == 1 and report["refusal"] == "mixed_policies" and report["failure_rate"]["after"] is None


def test_a_deterministic_agent_is_refused_and_the_old_overlay_kept(tmp_path):
    def greedy(observations):
        return cartpole.logistic(0, 0, 1, 0)(observations).round()

    log, out = cartpole.record(greedy, 20_000, seed=1, probabilities=False), tmp_path / "overlay.json"
    out.write_text("the old one")
    done = run("repair", log.write(tmp_path / "log.npz"), "--out", out, "--force", "--json", check=False)
    assert done.returncode == 1 and "deterministic" in done.stderr
    assert json.loads(done.stdout)["refusal"] == "deterministic"
    assert out.read_text() == "the old one" and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("discrete", [True, False])
def test_go_and_python_act_the_same(pole, pucks, tmp_path, discrete):
    log, out, rng = cartpole.Log.read(pole if discrete else pucks), tmp_path / "overlay.json", np.random.default_rng(0)
    run("repair", log.write(tmp_path / "log.npz"), "--out", out, "--force", "--kl", 0.3, "--entropy", 0.95)
    states = log.observations[::60] * rng.choice([1, 1, 2], (len(log.observations[::60]), 1)).astype(np.float32)
    own, std = rng.dirichlet([1, 1], len(states)), None if discrete else [0.1, 0.2]
    rows = zip(states.tolist(), own.tolist(), strict=True)
    lines = "\n".join(json.dumps({"observation": state, "own": row, "std": std}) for state, row in rows)
    command = ["go", "run", "./tests/actions/apply", out]
    go = subprocess.run(command, cwd=ROOT, input=lines, text=True, stdout=subprocess.PIPE, check=True)

    overlay = brink.Overlay.load(out)
    python, tolerance = overlay.apply(states, own, std), 1e-14 if discrete else 1e-3  # a guard computes in float32
    np.testing.assert_allclose([json.loads(line) for line in go.stdout.splitlines()], python, rtol=0, atol=tolerance)
    np.testing.assert_allclose(overlay.apply(states[0], own[0], std), python[0], rtol=0, atol=tolerance)
    assert 0.5 < (python != own).any(axis=1).mean() < 0.99


def test_an_overlay_names_what_is_wrong(tmp_path):
    stored = ROOT / "pkg" / "overlay" / "testdata" / "version1.json"
    overlay = brink.Overlay.load(stored)
    np.testing.assert_allclose(overlay.apply([10], [0.5, 0.5, 0]), np.array([1, np.e, 0]) / (1 + np.e))
    for observation, own, cause in [
        ([10], [2, -1, 0], "logits"),
        ([1, 2], [1, 0, 0], "features"),
        ([np.nan], [1], "NaN"),
    ]:
        with pytest.raises(ValueError, match=cause):
            overlay.apply(observation, own)
    for old, new, cause in [('"version": 1', '"version": 3', "version 3"), ("[0, 1, 5]", "[0]", "damaged")]:
        (tmp_path / "changed.json").write_text(stored.read_text().replace(old, new))
        with pytest.raises(ValueError, match=cause):
            brink.Overlay.load(tmp_path / "changed.json")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["repair"], "name either logs"),
        (["repair", AGENT, "--kl", 0], "--kl must be above 0"),
        (["repair", AGENT, "--out", AGENT], "is one of the logs"),
        (["repair", AGENT, "--mean", "nothing"], "nothing"),
        (["repair", "--model", "m", "--fatal", "terminated"], "--fatal is for log files"),
        (["rules", AGENT, "--count", 101], "between 1 and 100"),
        (["actions", AGENT, "--agent", "nobody"], "the log's agents"),
    ],
)
def test_bad_requests_name_their_cause(arguments, cause):
    done = run(*arguments, check=False)
    assert done.returncode == 1 and cause in done.stderr
