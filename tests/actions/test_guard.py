"""A guard's file from Python, from a bare runtime and from Go."""

import json
import pickle
import subprocess

import brink_pucks
import numpy as np
import onnx
import pandas as pd
import pytest
from brink_fixtures import ROOT, run, run_json
from logs import Log

import brink
from brink import modelfile

LIMITS = {
    "anchor": [0.1, -0.2],
    "linear": [{"weights": [1, 0.5], "at_most": 0.6}],
    "balls": [{"center": [0, 0], "radius": 2}],
}


def sample(pucks, count=300):
    """Logged states, of which every tenth is moved far away, and actions of which some are out of bounds."""
    random, log = np.random.default_rng(0), Log.read(pucks)
    states = random.permutation(log.observations)[:count] * np.float32([9] + [1] * 9)[np.arange(count) % 10, None]
    return states, (random.normal(0, 0.6, (count, 2)) * [1, 3]).astype(np.float32)


def in_go(guard, folder, states, actions, limits=None):
    guard.save(folder / "guard.onnx")
    rows = zip(states.tolist(), actions.tolist(), strict=True)
    lines = "\n".join(json.dumps({"observation": state, "action": action, "limits": limits}) for state, action in rows)
    command = ["go", "run", "./tests/actions/apply", folder / "guard.onnx"]
    done = subprocess.run(command, cwd=ROOT, input=lines, text=True, stdout=subprocess.PIPE, check=True)
    return pd.DataFrame(map(json.loads, done.stdout.splitlines()))


def assert_same(go, changes):
    python = pd.DataFrame(map(vars, changes))
    np.testing.assert_allclose(np.stack(go.action), np.stack(python.action), atol=2e-3)
    for figure in ("risk_before", "risk_after", "danger_before", "danger_after"):
        np.testing.assert_allclose(go[figure].astype(float), python[figure].astype(float), atol=1e-3)
    assert list(go.familiar) == list(python.familiar) and (go.words == python.words).mean() > 0.98
    assert 0.2 < np.mean([change.change.any() for change in changes]) < 0.98


@pytest.mark.parametrize(("setting", "limited"), [((0.3, "short", "risk"), False), ((0.1, "long", "slope"), True)])
def test_go_and_python_act_the_same_within_all_limits(untried, pucks, tmp_path, setting, limited):
    (tmp_path / "limits.json").write_text(json.dumps(LIMITS))
    limits = brink.Filter.load(tmp_path / "limits.json") if limited else None
    guard, (states, actions) = brink.Guard(bytes(untried), limits).with_setting(*setting), sample(pucks)
    actions[::2] /= 4
    changes = guard.explain(states, actions)
    assert_same(in_go(guard, tmp_path, states, actions, LIMITS if limited else None), changes)

    guarded, feasible = guard.apply(states, actions), actions.clip(guard.low, guard.high)
    np.testing.assert_array_equal(guarded, [change.action for change in changes])
    np.testing.assert_allclose(guarded, list(map(guard.apply, states, actions)), atol=2e-3)
    if limits:
        feasible = np.array(list(map(limits.apply, feasible)))
        np.testing.assert_array_equal(guarded, list(map(limits.apply, guarded)))
    assert (abs(guarded) <= [1, 3]).all()
    assert np.sqrt(np.mean(np.square((guarded - feasible) / [1, 3]), axis=1)).max() <= setting[0] + 1e-6
    unfamiliar = [not answer.familiar for answer in guard.forecast.explain(states)]
    assert sum(unfamiliar) > 10 and (guarded[unfamiliar] == feasible[unfamiliar]).all()


@pytest.mark.parametrize("gate", ["risk", "slope"])
def test_go_and_python_switch_the_same(pole_guard, pole, tmp_path, gate):
    states, guard = Log.read(pole).observations[::50], pole_guard.with_setting(0.6, gate=gate)
    left, right = (guard.apply(states, np.full(len(states), action)) for action in (0, 1))
    states = np.vstack([states[left == right], states[left != right][:200]])  # where it has a choice, and where none
    actions = (np.arange(len(states)) % 2)[:, None]
    assert_same(in_go(guard, tmp_path, states, actions), guard.explain(states, actions))
    switched = guard.apply(states, actions[:, 0])
    assert switched.dtype == actions.dtype and switched.shape == (len(states),)
    assert [guard.apply(state, i % 2) for i, state in enumerate(states)] == switched.tolist()
    assert type(guard.apply(states[0], 1)) is int


def test_an_untried_guard_acts_only_with_a_setting(untried, pucks, tmp_path):
    states, actions = sample(pucks)
    assert not untried.tried and untried.setting is None
    for call in (untried.apply, untried.explain):
        with pytest.raises(brink.Untried, match="trial"):
            call(states[1], actions[1])
    wanted = untried.with_setting(0.2, "long").apply(states, actions)
    np.testing.assert_array_equal(untried.apply(states, actions, shift=0.2, danger="long"), wanted)

    printed = run_json("guard", pucks, "--shift", 0.2, "--danger", "long", "--out", tmp_path / "set.onnx")
    given = pickle.loads(pickle.dumps(brink.Guard.load(tmp_path / "set.onnx")))
    assert not printed["tried"] and not given.tried and given.id == untried.id
    np.testing.assert_array_equal(given.apply(states, actions), wanted)
    for setting in ({"shift": 0}, {"shift": 2}, {"shift": 0.1, "gate": "open"}):
        with pytest.raises(ValueError, match="must be"):
            untried.apply(states, actions, **setting)


def test_a_bare_runtime_takes_the_setting_as_inputs(untried, pole_guard, pucks):
    states, actions = sample(pucks)
    actions = actions.clip(untried.low, untried.high)
    for guard in (untried, pole_guard, untried.with_setting(0.2)):
        onnx.checker.check_model(bytes(guard), full_check=True)
    session = modelfile.open_session(bytes(untried), "guard")

    def guarded(**setting):
        return session.run(["guarded_action"], {"state": states, "action": actions} | setting)[0]

    np.testing.assert_array_equal(guarded(), actions)
    setting = {"shift": np.array(0.2, np.float32), "danger": np.array(0), "gate": np.array(1)}
    np.testing.assert_allclose(
        guarded(**setting), untried.with_setting(0.2, "short", "slope").apply(states, actions), atol=1e-5
    )
    states[::2, 0], states[1::2, 1] = np.nan, np.inf
    np.testing.assert_array_equal(guarded(**setting), actions)


def test_it_takes_what_a_policy_gives_and_says_what_it_did(untried):
    guard, state = untried.with_setting(0.2), np.float32([0.8, 0, 0.02, 0])
    action = guard.apply(state, np.zeros(2))
    assert action.dtype == np.float64 and action[0] < -0.2
    np.testing.assert_allclose(guard.apply({"vy": 0, "x": 0.8, "y": 0, "vx": 0.02}, [0, 0]), action)
    assert guard.apply(state, {"force along y": 0, "force along x": 0})["force along x"] == action[0]
    assert guard.apply(9 * state, np.array([0.1, 0.2])).tolist() == [0.1, 0.2]

    change = guard.explain(state, [0, 0])
    assert change.words == "less force along x" and str(change).startswith("less force along x (risk ")
    assert change.risk_after < change.risk_before and change.danger_after < change.danger_before
    for bad, cause in [
        (({"x": 0, "y": 0, "vx": 0, "speed": 0}, [0, 0]), "matched by name"),
        ((state[:3], [0, 0]), "4 features"),
        ((state, [0, 0, 0]), "an action of 2"),
        ((np.stack([state] * 3), np.zeros((2, 3))), "an action of 2"),
        ((state * np.nan, np.zeros(2)), "state 0 is NaN"),
        ((state, np.array([0, np.inf])), "value 1 of action 0"),
    ]:
        with pytest.raises(ValueError, match=cause):
            guard.apply(*bad)


def test_a_state_and_an_action_have_one_risk_everywhere(untried, pucks, server, model_name):
    server.run("load", model_name, pucks, "--wait")
    model, state = brink.Client(server.url).model(model_name), [0.7, 0.1, 0.02, 0]
    answer = model.action_risks(state)
    assert answer["risk"] == model.explain(state).risk > 0.05
    assert answer["actions"] == run_json("actions", pucks, "--state", ",".join(map(str, state)))["actions"]
    assert [action["risk"] for action in answer["actions"] if action.get("role") == "usual"] == [answer["risk"]]
    for action in answer["actions"]:
        assert untried.explain(state, action["action"], shift=0.1).risk_before == pytest.approx(
            action["risk"], abs=1e-4
        )
    assert model.guard().id == untried.id
    assert run_json("guard", "--model", model_name, env={"BRINK_URL": server.url})["id"] == untried.id


class Unheeding(brink_pucks.Puck):
    def step(self, action):
        return super().step(brink_pucks.policy(self.state))


@pytest.mark.parametrize(
    ("options", "cause"), [({"noise": 0}, "no exploration"), ({"env": Unheeding}, "does not help to predict")]
)
def test_a_log_that_cannot_teach_is_refused(tmp_path, options, cause):
    log, out = brink_pucks.record(tmp_path / "log.npz", 200, **options), tmp_path / "guard.onnx"
    out.write_text("the old one")
    for command in ("guard", "repair"):
        done = run(command, log, "--out", out, check=False)
        assert done.returncode == 1 and cause in done.stderr and out.read_text() == "the old one"


def test_a_bad_file_names_its_fault(untried, tmp_path):
    data = bytes(untried)
    for bad, cause in [
        (data[:-99], "cut short"),
        (bytes(untried.forecast), "holds a 'forecast'"),
        (b"{}", "not a guard"),
    ]:
        (tmp_path / "bad.onnx").write_bytes(bad)
        with pytest.raises(ValueError, match=f"bad.onnx: .*{cause}"):
            brink.Guard.load(tmp_path / "bad.onnx")
