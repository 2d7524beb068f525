import contextlib
import copy
import random

import gymnasium
import numpy as np
import pytest
from brink_episodes import (
    FATAL,
    SAFE,
    TRUNCATED,
    Counter,
    assert_both_ends,
    assert_same,
    crashed,
    make,
    play,
    read,
    witnessed,
)
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

import brink


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.npz"


def steps_and_ends(path):
    return [(episode["states"][:, 0].tolist(), episode["end"]) for episode in read(path)]


@pytest.mark.parametrize("name", ["CartPole-v1", "LunarLander-v3", "LunarLanderContinuous-v3"])
def test_logs_what_a_plain_environment_does(name, path):
    plain = witnessed(name)
    play(plain, 1500)
    with brink.gym.Recorder(make(name), to=path, fatal=crashed, flush_interval=0.001) as env:
        play(env, 1500)
    assert_both_ends(plain.episodes)
    assert_same(read(path), plain.episodes)


def test_sees_through_an_automatic_reset(path):
    plain = witnessed()
    with brink.gym.Recorder(
        gymnasium.wrappers.Autoreset(plain), to=path, fatal=lambda s: s.terminated and s.length
    ) as env:
        env.reset(seed=0)
        for i in range(200):
            env.step(i % 3 % 2)
    assert_same(read(path), plain.episodes)


def test_a_termination_that_is_not_fatal_is_safe_and_a_reset_truncates(path):
    with brink.gym.Recorder(
        Counter(), to=path, fatal=lambda step: step.observation[1] == 1.5 and step.length == 6
    ) as env:
        play(env, 14)
        play(env, 1)
    assert [(len(e["rewards"]), e["end"]) for e in read(path)] == [
        (6, SAFE),
        (6, FATAL),
        (2, TRUNCATED),
        (1, TRUNCATED),
    ]


@pytest.mark.parametrize("flush_every_step", [False, True])
@pytest.mark.parametrize(
    ("spoiled", "expected"),
    [
        ([], [([0, 1, 2, 3, 4, 5, 6], FATAL)]),
        ([3], [([0, 1, 2], TRUNCATED), ([4, 5, 6], FATAL)]),
        ([0], [([1, 2, 3, 4, 5, 6], FATAL)]),
        ([5, 6], [([0, 1, 2, 3, 4], FATAL)]),
        ([1, 3, 5], [([6], FATAL)]),
    ],
)
def test_no_step_crosses_a_nan_and_the_failure_is_kept(spoiled, expected, flush_every_step, path, caplog):
    with brink.gym.Recorder(Counter(spoiled), to=path, fatal=crashed) as env:
        env.reset()
        for _ in range(6):
            env.step(0)
            assert not flush_every_step or env.flush()
    assert steps_and_ends(path) == expected
    assert env.lost_steps == 6 - sum(len(states) - 1 for states, _ in expected)
    assert ("feature 'obs_0' is NaN" in caplog.text or spoiled == [0]) == bool(spoiled)


def test_a_raising_rule_is_reported_and_never_makes_an_episode_safe(path, caplog):
    with brink.gym.Recorder(Counter(), to=path, fatal=lambda step: step.info["crashed"]) as env:
        play(env, 12)
    assert [episode["end"] for episode in read(path)] == [TRUNCATED] * 2
    assert caplog.text.count("fatal= raised KeyError('crashed')") == 1


def test_no_step_crosses_one_that_raised(path):
    class Flaky(Counter):
        def step(self, action):
            result = super().step(action)
            if self.steps == 3:
                raise ConnectionError
            return result

    with brink.gym.Recorder(Flaky(), to=path, fatal=crashed) as env:
        env.reset()
        for _ in range(6):
            with pytest.raises(ConnectionError) if env.unwrapped.steps == 2 else contextlib.nullcontext():
                env.step(0)
    assert steps_and_ends(path) == [([0, 1, 2], TRUNCATED), ([4, 5, 6], FATAL)]


@pytest.mark.parametrize(("columns", "missing"), [(["cost"], np.nan), ({"cost": 0}, 0)])
def test_columns_and_probabilities(columns, missing, path, caplog):
    with brink.gym.Recorder(Counter(), to=path, fatal=crashed, columns=columns) as env:
        env.reset()
        for probabilities in [None, [0.25, 0.75], [0.5, 0.5], [3, -1], [1], [1, 0]]:
            if probabilities:
                env.set_probabilities(probabilities)
            env.step(0)
    [episode] = read(path)
    np.testing.assert_array_equal(episode["column_cost"], [1, missing, 3, 4, 5, 6])
    np.testing.assert_array_equal(episode["action_probabilities"][:, 0], [np.nan, 0.25, 0.5, np.nan, np.nan, 1])
    assert "no logits" in caplog.text
    assert ("the column 'cost' is missing" in caplog.text) == (missing != 0)


class Sampler(gymnasium.Env):
    def __init__(self, space):
        self.observation_space, self.action_space = space, spaces.Discrete(3, start=-1)

    def reset(self, **_):
        return self.observation_space.sample(), {}

    def step(self, action):
        self.last = self.observation_space.sample()
        return self.last, 0, True, False, {}


def test_nested_spaces_have_names_that_do_not_depend_on_their_order(path):
    parts = [
        ("pose", spaces.Box(0, 1, (2, 2), np.float64)),
        ("gear", spaces.Discrete(5, start=1)),
        ("arm", spaces.Tuple([spaces.MultiBinary(2), spaces.Dict(grip=spaces.Box(0, 1, ()))])),
    ]
    with brink.gym.Recorder(Sampler(spaces.Dict(parts)), to=path, fatal=crashed) as env:
        env.reset()
        last, *_ = env.step(1)
    log = np.load(path)
    names = ["arm_0_0", "arm_0_1", "arm_1_grip", "gear", "pose_0_0", "pose_0_1", "pose_1_0", "pose_1_1"]
    assert log["feature_names"].tolist() == names == brink.spaces.feature_names(spaces.Dict(parts[::-1]))
    values = [*last["arm"][0], last["arm"][1]["grip"], last["gear"], *last["pose"].ravel()]
    np.testing.assert_array_equal(log["observations"][1], np.float32(values))
    assert log["actions"].tolist() == [[2]]


def test_an_image_needs_a_state_function(path):
    camera = Sampler(spaces.Box(0, 255, (84, 84, 3), np.uint8))
    with pytest.raises(ValueError, match="like an image.*state="):
        brink.gym.Recorder(camera, to=path, fatal=crashed)
    with brink.gym.Recorder(camera, path, crashed, state=lambda image: image[0, 0], features=list("rgb")) as env:
        play(env, 1)
    np.testing.assert_array_equal(read(path)[0]["states"][1], camera.last[0, 0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fatal": None}, "never guesses"),
        ({"to": "lander"}, "ends in .npz"),
        ({"features": ["x"]}, "1 names, but an observation has 4"),
        ({"features": list("aabc")}, "two features are named 'a'"),
        ({"columns": "cost"}, "must be a list"),
        ({"mode": "watch"}, "mode must be"),
        ({"agent": "v2"}, "for a server"),
    ],
)
def test_mistakes_raise_before_training_starts(options, message, path):
    with pytest.raises((TypeError, ValueError), match=message):
        brink.gym.Recorder(make(), **{"to": path, "fatal": crashed} | options)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_is_a_lawful_wrapper_that_can_be_copied_and_leaves_chance_alone(path):
    before = random.getstate()
    with brink.gym.Recorder(make(), to=path, fatal=crashed) as env:
        play(env, 3)
        with copy.deepcopy(env) as twin:
            twin.step(0)
        check_env(env, skip_render_check=True)
    assert twin.path != env.path
    assert len(read(twin.path)[0]["rewards"]) == 1
    assert random.getstate() == before


def test_a_running_normaliser_must_not_lie_beneath(path, caplog):
    normalised = gymnasium.wrappers.NormalizeObservation(make())
    with pytest.raises(ValueError, match="would drift"):
        brink.gym.Recorder(gymnasium.wrappers.ClipReward(normalised, -1, 1), path, crashed)
    for envs in (
        gymnasium.vector.SyncVectorEnv([lambda: normalised]),
        gymnasium.wrappers.vector.NormalizeObservation(gymnasium.make_vec("CartPole-v1", 2)),
    ):
        with pytest.raises(ValueError, match="would drift"):
            brink.gym.VectorRecorder(envs, path, crashed)
    normalised.update_running_mean = False
    brink.gym.Recorder(normalised, path, crashed)
    assert not caplog.text
    brink.gym.Recorder(gymnasium.wrappers.NormalizeReward(make()), path, crashed)
    assert "scaled rewards" in caplog.text
