"""Whatever carries names is matched by name, in every call."""

import collections
import dataclasses
import itertools
import uuid

import gymnasium
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from brink_episodes import crashed, make, play, read
from brink_fixtures import DEADLINE
from gymnasium import spaces
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

import brink
from brink.env import _Copies
from brink.importers import Episode, from_episodes
from brink.names import Names

FEATURES = ["x", "v"]  # not in sorted order
NEAR_THE_EDGE = [0.93, -0.3]


def one_of_each(values):
    """Return one observation in each form that carries names."""
    table = pd.DataFrame([values])
    return [
        values,
        {name: np.array([value]) for name, value in values.items()},
        pd.Series(values),
        collections.namedtuple("State", values)(**values),
        dataclasses.make_dataclass("State", values)(**values),
        table.to_records(index=False)[0],
    ]


def batch_of_each(values):
    table = pd.DataFrame([values] * 3, index=list("abc"))
    return [
        table,
        table.to_records(index=False),
        pa.Table.from_pandas(table, preserve_index=False),
        {name: table[name] for name in table},
        collections.namedtuple("State", values)(*table.to_numpy().T),
        pd.Series([values] * 3),
        *([one] * 3 for one in one_of_each(values)),
    ]


class Cart(gymnasium.Env):
    """Moves right, and falls at the fifth step."""

    observation_space = spaces.Dict(x=spaces.Box(-9, 9, ()), v=spaces.Box(-9, 9, (1,)))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.x = -0.07
        return self.step(0)[0], {}

    def step(self, action):
        self.x += 1
        return {"v": np.float32([-0.3]), "x": np.float32(self.x)}, 1.0, self.x > 5, False, {}


@pytest.fixture(scope="module")
def table(server):
    """A model in which carts fall where x reaches 1, whatever v is."""
    random = np.random.default_rng(0)
    walks = [np.column_stack([np.linspace(0, side, 21), random.uniform(-1, 1, 21)]) for side in [1, -1] * 30]
    episodes = [Episode(w, "fatal" if w[-1, 0] > 0 else "safe", actions=(w[1:, 1] > 0) * 1) for w in walks]
    model = brink.Client(server.url).model(f"table-{uuid.uuid4().hex}")
    from_episodes(episodes, model, features=FEATURES, settings={"horizon": 5})
    model.wait()
    return model


@pytest.fixture
def model(server, model_name):
    return brink.Client(server.url).model(model_name)


@pytest.mark.parametrize("order", list(itertools.permutations("cab")))
def test_every_form_in_every_order_gives_the_same_rows(order):
    names, values = Names(["c", "a", "b"]), {name: ord(name) - 96.0 for name in order}
    for one in one_of_each(values):
        assert names.row(one).tolist() == names.one_or_many(one).tolist() == [3, 1, 2], one
    for many in batch_of_each(values):
        assert names.rows(many).tolist() == names.one_or_many(many).tolist() == [[3, 1, 2]] * 3, many


@pytest.mark.parametrize("values", [{"x": 1, "w": 2}, {"x": 1}, {"x": 1, "v": 2, "w": 3}, {"X": 1, "V": 2}])
def test_other_names_raise(values):
    for wanted in FEATURES, ["obs_0", "obs_1"]:
        for value in one_of_each(values) + batch_of_each(values):
            with pytest.raises(brink.OtherNames, match="Missing|Unknown"):
                Names(wanted).one_or_many(value)


def test_nested_names_are_those_of_a_space_or_of_a_log():
    nested = {"pose": [1, 2], "arm": {"grip": 3, "joints": (4, [5])}}
    for wanted in (
        ["pose_1", "arm_grip", "pose_0", "arm_joints_1_0", "arm_joints_0"],
        ["pose[1]", "arm.grip", "pose[0]", "arm/joints_1_0", "arm.joints.0"],
    ):
        assert Names(wanted).row(nested).tolist() == [2, 3, 1, 5, 4]
    cells = pd.DataFrame({"pose": [[1, 2]] * 2, "arm": [{"grip": 3}] * 2})
    assert Names(["arm_grip", "pose_1", "pose_0"]).rows(cells).tolist() == [[3, 2, 1]] * 2
    with pytest.raises(brink.OtherNames, match="Repeated"):
        Names(FEATURES).rows(pd.DataFrame([[1, 2]], columns=["x", "x"]))


def test_numbers_for_names_are_positions():
    names = Names(FEATURES)
    for value in pd.Series([1, 2]), pd.Series({1: 2, 0: 1}), {"obs_1": 2, "obs_0": 1}, {"observation": [1, 2]}, (1, 2):
        assert names.one_or_many(value).tolist() == [1, 2]
    assert names.one_or_many(pd.DataFrame([[1, 2]])).tolist() == [[1, 2]]


def test_queries(table):
    right, swapped = table.explain(NEAR_THE_EDGE), table.explain(NEAR_THE_EDGE[::-1])
    assert right.risk > 0.7 and swapped.risk < 0.1
    values = {"v": -0.3, "x": 0.93}
    assert {table.explain(one).risk for one in one_of_each(values)} == {right.risk}
    for many in batch_of_each(values):
        np.testing.assert_allclose(table.explain(many).risk, [right.risk] * 3, atol=1e-6)
    assert table.action_risks(values) == table.action_risks(NEAR_THE_EDGE) != table.action_risks(NEAR_THE_EDGE[::-1])
    for ask in table.explain, table.action_risks:
        with pytest.raises(brink.OtherNames, match=r"Missing: \['v'\]. Unknown: \['speed'\]"):
            ask({"x": 0.93, "speed": -0.3})


def test_monitors(table):
    risk = table.explain(NEAR_THE_EDGE).cautious_risk
    assert brink.gym.Monitor(Cart(), table, timeout=DEADLINE).reset()[1]["risk"] == pytest.approx(risk, abs=1e-5)
    envs = brink.gym.VectorMonitor(gymnasium.vector.SyncVectorEnv([Cart] * 2), table, timeout=DEADLINE)
    np.testing.assert_allclose(envs.reset()[1]["risk"], [risk] * 2, atol=1e-5)
    with pytest.raises(brink.OtherNames):
        brink.gym.Monitor(Cart(), table, timeout=DEADLINE, state=lambda o: {"x": o["x"], "w": o["v"]}).reset()


def test_features_order_the_keys_of_a_space_and_cannot_rename_them(tmp_path):
    with brink.gym.Recorder(Cart(), tmp_path / "one.npz", crashed, features=FEATURES) as env:
        play(env, 5)
    envs = gymnasium.vector.SyncVectorEnv([Cart] * 2)
    envs = brink.gym.VectorRecorder(envs, tmp_path / "many.npz", crashed, features=FEATURES)
    envs.reset(), envs.step([0, 0]), envs.close()
    for path in env.path, envs.path:
        np.testing.assert_allclose(read(path)[0]["states"][:2], [NEAR_THE_EDGE, [1.93, -0.3]])
    with pytest.raises(brink.OtherNames, match="state="):
        brink.gym.Recorder(Cart(), tmp_path / "one.npz", crashed, features=["position", "speed"])


def test_what_is_written_to_a_model_takes_its_order(model):
    model.create(FEATURES)
    with brink.gym.Recorder(Cart(), model, crashed, close_timeout=DEADLINE) as env:
        play(env, 5)
    frames = [pd.DataFrame({"v": [-0.3, 0], "x": [0.93, 1]}), pd.DataFrame({"x": [0.93, 2], "v": [-0.3, 0]})]
    from_episodes([Episode(frame, "fatal") for frame in frames], model)
    from_episodes([Episode([[-0.3, 0.93], [0, 3]], "fatal")], model, features=["v", "x"])
    assert model.wait().episodes == 4
    np.testing.assert_allclose([model.episode(i).states[0] for i in range(4)], [NEAR_THE_EDGE] * 4)
    with pytest.raises(brink.Conflict, match="same names"):
        from_episodes([Episode(frames[0].rename(columns={"v": "w"}), "fatal")], model)
    with pytest.raises(brink.OtherNames, match="episode 1"):
        from_episodes([Episode(frames[0], "safe"), Episode(frames[0].rename(columns={"v": "w"}), "safe")], model)


def test_keys_are_not_written_to_a_model_without_names(model, caplog):
    model.create(["obs_0", "obs_1"])
    with brink.gym.Recorder(Cart(), model, crashed, close_timeout=DEADLINE) as env:
        play(env, 5)
    with pytest.raises(brink.Conflict):
        from_episodes([Episode({"x": [0, 1], "v": [2, 3]}, "fatal")], model)
    assert "same names" in caplog.text and model.wait().transitions == 0


def test_an_overlay():
    nodes = [{"center": [1, 0], "squared_reach": 0.1, "tilt": [2, 0]}]
    overlay = brink.Overlay(
        {"format": "brink-overlay", "version": 1, "kind": "discrete", "features": FEATURES, "actions": 2}
        | {"exponent": 1, "nodes": nodes, "scale": {"offset": [0, 0], "span": [1, 1]}}
        | {"range": {"min": [-1, -1], "max": [1, 1]}}
    )
    assert all(overlay.apply(one, [0.5, 0.5])[0] > 0.8 for one in one_of_each({"v": 0, "x": 1}))
    assert all(overlay.apply(many, [[0.5, 0.5]] * 3)[2, 0] > 0.8 for many in batch_of_each({"v": 0, "x": 1}))
    with pytest.raises(brink.OtherNames):
        overlay.apply({"a": 1, "b": 0}, [0.5, 0.5])


def test_a_policy_and_its_training():
    request = {"op": "open", "protocol": "brink-env", "version": 1, "envs": 1}
    observation = _Copies(Cart, None, FEATURES).answer(request)["observation"]
    assert observation["names"] == [key for key in Cart.observation_space]
    with pytest.raises(Exception, match="not those of the observation space"):
        _Copies(Cart, None, ["a", "b"]).answer(request)

    environment = {"observation": observation, "action": {"type": "box", "low": [None], "high": [None]}}
    steps = [{"gain": [[1, 10]], "offset": [0], "cholesky": [[1]]}]
    policy = brink.Policy({"format": "brink-policy", "version": 1, "environment": environment, "steps": steps})
    expected = policy.act(spaces.flatten(Cart.observation_space, {"x": 1, "v": [2]}))
    assert all(policy.act(one) == expected for one in one_of_each({"x": 1, "v": 2}) + one_of_each({"v": 2, "x": 1}))
    with pytest.raises(brink.OtherNames):
        policy.act({"a": 1, "b": 2})


def test_a_filter():
    limits = brink.Filter(pd.Series({"steer": 0, "gas": 0.5}), low=-1, high={"gas": 1, "steer": 4})
    for action in one_of_each({"gas": 0.5, "steer": 3}):
        assert limits.apply(action) == {"gas": 0.5, "steer": 3}
    assert limits.apply({"gas": 3, "steer": 0}) == pytest.approx({"gas": 1, "steer": 0})
    with pytest.raises(brink.OtherNames):
        brink.Filter([0, 0], high=1).apply(pd.Series({"gas": 0, "steer": 0}))


def frozen():
    env = NormalizeObservation(make())
    env.update_running_mean = False
    return env


@pytest.mark.parametrize(
    ("makers", "refused"),
    [
        ([make] * 2, False),
        ([frozen] * 2, False),
        ([lambda: NormalizeReward(make())] * 2, False),
        ([frozen, lambda: NormalizeObservation(make())], True),
        ([lambda: NormalizeReward(NormalizeObservation(make()))] * 2, True),
    ],
)
@pytest.mark.parametrize("vectorise", [gymnasium.vector.SyncVectorEnv, gymnasium.vector.AsyncVectorEnv])
def test_a_running_normaliser_is_refused_in_any_worker(vectorise, makers, refused, tmp_path):
    envs, model = vectorise(makers), brink.Client().model("never-asked")
    if refused:
        with pytest.raises(ValueError, match="would drift"):
            brink.gym.VectorRecorder(envs, tmp_path / "run.npz", crashed)
        with pytest.raises(ValueError, match="would drift"):
            brink.gym.VectorMonitor(vectorise(makers), model)
    else:
        envs = brink.gym.VectorRecorder(envs, tmp_path / "run.npz", crashed)
        assert len(envs.reset()[0]) == 2  # asking has harmed no worker
    envs.close()


def test_a_monitor_refuses_a_running_normaliser():
    with pytest.raises(ValueError, match="beneath the monitor"):
        brink.gym.Monitor(NormalizeObservation(make()), brink.Client().model("never-asked"))
