"""`brink train` against real Gymnasium environments, and its policies in Python."""

import csv
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from brink_fixtures import BINARY, DEADLINE, ROOT, environment, run, wait_until

import brink

HERE = Path(__file__).parent
PATHS = {"PYTHONPATH": os.pathsep.join([str(HERE), *sys.path])}
SLIDER = "train_envs:Slider-v0"
SMALL = {
    "experts": ["--steps", 400, "--hidden", 16, "--experts", 6],
    "papi": ["--steps", 400, "--hidden", 16],
    "moto": ["--episodes", 60],
}


def command(out, method, iterations, *flags, env_id=SLIDER):
    options = ["--method", method, "--iterations", iterations, "--out", out, *SMALL[method], *flags]
    return ["train", *map(str, options), "--", sys.executable, "-m", "brink.env", env_id]


def train(*arguments, env_id=SLIDER, check=True, env=None):
    return run(*command(*arguments, env_id=env_id), check=check, env=PATHS | (env or {}))


def curve(out):
    with out.with_suffix(".curve.csv").open() as file:
        return [{name: float(value) for name, value in row.items()} for row in csv.DictReader(file)]


def files(out):
    return [out.with_suffix(suffix).read_bytes() for suffix in (".json", ".curve.csv", ".checkpoint.json")]


@pytest.fixture(scope="module", params=[(m, e) for m in SMALL for e in (SLIDER, "CartPole-v1")], ids="-".join)
def finished(request, tmp_path_factory):
    method, env_id = request.param
    out = tmp_path_factory.mktemp("train") / "policy.json"
    flags = ["--json", "--kl", 0.1, "--max-steps", 60]
    return out, method, env_id, json.loads(train(out, method, 16, *flags, env_id=env_id).stdout)


def test_learns_within_the_limits(finished):
    out, _, env_id, result = finished
    rows = curve(out)
    assert [row["iteration"] for row in rows] == list(range(1, 17))
    for row in rows:
        assert 0 <= row["kl"] <= row["kl_limit"] + 1e-9 and row["kl_limit"] == 0.1
        assert row["entropy"] >= row["entropy_floor"] - 1e-9
    assert rows[0]["kl"] > 0  # A later one is zero if every episode scored alike.
    assert (result["steps"], result["training_return"]) == (rows[-1]["steps"], rows[-1]["return"])
    assert result["return"] > (rows[0]["return"] / 3 if env_id == SLIDER else 1.5 * rows[0]["return"])


def test_pooling_learns_from_too_few_episodes_for_one_step(tmp_path):
    out, flags = tmp_path / "policy.json", ["--episodes", 10, "--json"]
    assert "MOTO needs at least 22" in train(out, "moto", 16, *flags, check=False).stderr
    result = json.loads(train(out, "moto", 16, *flags, "--pool").stdout)
    assert result["return"] > curve(out)[0]["return"] / 3
    assert all(row["kl"] <= row["kl_limit"] + 1e-9 for row in curve(out))


@pytest.fixture(scope="module")
def act_in_go(tmp_path_factory):
    program = tmp_path_factory.mktemp("act") / "act"
    subprocess.run(["go", "build", "-o", program, "./tests/train/act"], cwd=ROOT, check=True)
    return lambda out, states: json.loads(subprocess.check_output([program, out], input=json.dumps(states), text=True))


def test_python_acts_as_go_does(finished, act_in_go):
    out, method, env_id, _ = finished
    policy = brink.Policy.load(out)
    states = np.random.default_rng(0).normal(size=(200, policy.observation_size)) * np.logspace(-2, 1, 200)[:, None]
    go = act_in_go(out, states.tolist())
    actions = np.array([policy.act(state, step) for step, state in enumerate(states)])
    assert actions.shape[1:] == ((2, 1) if env_id == SLIDER else ()) and len(np.unique(actions)) > 1
    np.testing.assert_allclose(actions.reshape(200, -1), go["Actions"], rtol=0, atol=1e-9)
    if (method, env_id) == ("papi", "CartPole-v1"):
        np.testing.assert_allclose([policy.probabilities(state) for state in states], go["Probabilities"], atol=1e-12)


def test_actions_belong_to_the_action_space(finished, monkeypatch):
    out, _, env_id, _ = finished
    monkeypatch.syspath_prepend(HERE)
    policy, env, rng = brink.Policy.load(out), gymnasium.make(env_id), np.random.default_rng(0)
    for step, state in enumerate(10 * rng.normal(size=(50, policy.observation_size))):
        assert policy.act(state, step, rng) in env.action_space


def test_the_reported_kl_is_that_between_two_policy_files(tmp_path):
    """Stay has one state, so the average over states is the KL in that state."""
    out, chances = tmp_path / "policy.json", []
    for iterations in (1, 2):
        train(out, "papi", iterations, env_id="train_envs:Stay-v0")
        chances.append(brink.Policy.load(out).probabilities([1, 0]))
    (q, p), row = chances, curve(out)[-1]
    assert (row["kl"], row["entropy"]) == pytest.approx((p @ np.log(p / q), -p @ np.log(p)), abs=1e-12)


def test_time_limits_bootstrap_and_terminations_do_not(tmp_path):
    out = tmp_path / "policy.json"
    train(out, "papi", 20, "--kl", 0.05, env_id="train_envs:Stay-v0")
    assert brink.Policy.load(out).act([1, 0]) == -1


def test_a_policy_plays_gymnasium_as_it_was_scored(tmp_path):
    out = tmp_path / "policy.json"
    result = json.loads(train(out, "papi", 25, "--json", "--max-steps", 100, env_id="CartPole-v1").stdout)
    policy, env = brink.Policy.load(out), gymnasium.make("CartPole-v1", max_episode_steps=100)
    observation, _ = env.reset(seed=0)
    for _ in range(100):
        observation, _, terminated, _, _ = env.step(policy.act(observation))
        assert not terminated
    assert result["return"] > 95


@pytest.mark.parametrize("flags", [["--distance", "temporal"], ["--distance", "raw", "--prune"]], ids="".join)
def test_experts_print_as_rules(tmp_path, flags):
    out = tmp_path / "policy.json"
    text = run(*command(out, "experts", 4, *flags), "--features", "left,up", env=PATHS).stdout
    mixture = json.loads(out.read_text())["experts"]
    left, up = mixture["prototypes"][np.argmax(mixture["weights"])]
    assert f"IF the state is like (left={left:.4g}, up={up:.4g}) DO " in text
    assert "OTHERWISE DO -10, 10\n" in text
    assert (mixture["metric"] == [1, 1]) == ("raw" in flags)


@pytest.mark.parametrize("method", SMALL)
def test_a_resumed_run_is_the_uninterrupted_one(tmp_path, method):
    whole, parts, other = (tmp_path / name for name in ("whole.json", "parts.json", "other.json"))
    train(whole, method, 5)
    train(parts, method, 2)
    assert "Resuming" in train(parts, method, 5).stderr
    assert files(parts) == files(whole)
    train(other, method, 1, "--seed", 1)
    assert curve(other)[0] != curve(whole)[0]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    out = tmp_path_factory.mktemp("undisturbed") / "policy.json"
    train(out, "papi", 4)
    return files(out)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("die", "ended before it answered (exit status 3)"),
        ("raise", 'the environment failed at "step": ZeroDivisionError'),
        ("nan", "a reward that is NaN or infinite"),
    ],
)
def test_a_failing_environment_keeps_the_checkpoint(tmp_path, undisturbed, fault, message):
    out = tmp_path / "policy.json"
    done = train(out, "papi", 4, check=False, env={"MISBEHAVE": f"{fault} 1000"})
    assert done.returncode == 1 and not done.stdout
    assert message in done.stderr and "iteration 3: " in done.stderr and "holds 2 iterations" in done.stderr
    train(out, "papi", 4)
    assert files(out) == undisturbed


def test_a_hanging_environment_keeps_the_checkpoint(tmp_path, undisturbed):
    """On a busy machine the start itself may take too long, which must end the same way."""
    out = tmp_path / "policy.json"
    train(out, "papi", 2)
    done = train(out, "papi", 4, "--timeout", "2s", check=False, env={"MISBEHAVE": "hang 100"})
    assert done.returncode == 1 and not done.stdout and "gave no answer within 2s" in done.stderr
    assert "after iteration 2" in train(out, "papi", 4).stderr
    assert files(out) == undisturbed


def test_an_environment_may_print(tmp_path, undisturbed):
    out = tmp_path / "policy.json"
    done = train(out, "papi", 4, env={"MISBEHAVE": "chatter 1000"})
    for text in ("a banner", "from Python", "from a C library", "from a child ''"):
        assert text in done.stderr and text not in done.stdout
    assert files(out) == undisturbed


def test_a_run_owns_its_files_until_it_is_interrupted(tmp_path):
    out = tmp_path / "policy.json"
    arguments = [BINARY, *command(out, "papi", 1_000_000)]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, env=environment(PATHS)) as process:
        try:
            wait_until(out.exists, "the first iteration")
            assert "another brink train is writing" in train(out, "papi", 1, check=False).stderr
            process.send_signal(signal.SIGINT)
            stderr = process.communicate(timeout=DEADLINE)[1]
        finally:
            process.kill()
    assert "interrupted" in stderr and f"holds {len(curve(out))} iterations" in stderr and "Traceback" not in stderr


def test_another_run_does_not_replace_a_checkpoint(tmp_path):
    out = tmp_path / "policy.json"
    train(out, "papi", 1)
    before = files(out)
    assert "was trained with --seed=0 --kl=0.015" in train(out, "papi", 2, "--seed", 7, "--kl", 1, check=False).stderr
    assert f"was trained on {SLIDER}" in train(out, "papi", 2, env_id="Pendulum-v1", check=False).stderr
    assert files(out) == before

    notes = tmp_path / "notes.json"
    notes.write_text('{"mine": true}')
    assert "will not replace" in train(notes, "papi", 1, check=False).stderr
    assert notes.read_text() == '{"mine": true}'

    os.mkfifo(pipe := tmp_path / "pipe")
    assert "not a plain file" in train(pipe, "papi", 1, check=False).stderr
    assert pipe.is_fifo()


@pytest.mark.parametrize(
    ("method", "flags", "env_id", "message"),
    [
        ("papi", [], "Pendulm-v1", "Did you mean: `Pendulum`"),
        ("papi", [], "train_envs:Keyboard-v0", "its actions are MultiBinary(3)"),
        ("papi", ["--max-steps", 10**8], "CliffWalking-v1", "Lower --max-steps"),
        ("papi", ["--kl", "NaN"], SLIDER, "--kl is NaN"),
        ("papi", ["--kl", 0], SLIDER, "--kl is 0"),
        ("papi", ["--prune"], SLIDER, "has no use for --prune"),
        ("papi", ["--record", "slider"], SLIDER, "--record needs --fatal"),
        ("papi", ["--method", "ppo"], SLIDER, "must be moto, papi or experts"),
        ("experts", ["--experts", 2], SLIDER, "must be from 3"),
        ("moto", [], "Taxi-v3", "MOTO takes at most 64"),
        ("moto", ["--episodes", 2], SLIDER, "MOTO needs at least"),
    ],
)
def test_refusals(tmp_path, method, flags, env_id, message):
    done = train(tmp_path / "policy.json", method, 1, *flags, env_id=env_id, check=False)
    assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())


def record(server, out, model, fatal, *features, check=True):
    arguments = command(out, "papi", 2, "--record", model, "--fatal", fatal, env_id="CartPole-v1")
    return server.run(*arguments, *features, env=PATHS, check=check)


def test_recorded_episodes_count_once(tmp_path, server, model_name):
    def status():
        return server.request("GET", f"/v1/models/{model_name}")[1]

    first, again, names = tmp_path / "first.json", tmp_path / "again.json", ["--features", "x,speed,angle,spin"]
    record(server, first, model_name, "terminated && angle > 0", *names)
    record(server, again, model_name, "terminated && angle > 0")  # the same episodes, as after a crash
    rows = curve(first)
    wait_until(lambda: status()["duplicates"] == 2, "the model to meet both repeated batches")
    summary = status()
    assert summary["features"] == ["x", "speed", "angle", "spin"]
    assert (summary["transitions"], summary["episodes"]) == (rows[-1]["steps"], sum(row["episodes"] for row in rows))
    assert 0 < summary["fatal_episodes"] < summary["episodes"]

    other = record(server, tmp_path / "other.json", model_name, "terminated", "--features", "a,b,c,d", check=False)
    assert other.returncode == 1 and "the model's features are" in other.stderr


def test_recording_without_a_server_trains_nothing(tmp_path, new_server):
    done = record(new_server(start=False), tmp_path / "policy.json", "absent", "terminated", check=False)
    assert done.returncode == 1 and "cannot record" in done.stderr and "brink serve" in done.stderr
    assert not (tmp_path / "policy.json").exists()


def test_a_bad_fatal_rule_creates_no_model(tmp_path, server, model_name):
    done = record(server, tmp_path / "policy.json", model_name, "height < 0", check=False)
    assert done.returncode == 1 and "--fatal" in done.stderr and "height" in done.stderr
    assert server.request("GET", f"/v1/models/{model_name}")[0] == 404
