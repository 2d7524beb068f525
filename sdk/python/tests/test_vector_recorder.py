from functools import partial

import gymnasium
import numpy as np
import pytest
from brink_episodes import (
    FATAL,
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
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

import brink

KINDS = {
    "sync": SyncVectorEnv,
    "sync, no copy": partial(SyncVectorEnv, copy=False),
    "async": AsyncVectorEnv,
    "async, unshared": partial(AsyncVectorEnv, shared_memory=False),
}


def run(envs, mode, steps, interrupt=False):
    random = np.random.default_rng(0)
    envs.action_space.seed(0)
    envs.reset(seed=0)
    for _ in range(steps):
        _, _, terminated, truncated, _ = envs.step(envs.action_space.sample())
        done = terminated | truncated
        mask = done if mode is AutoresetMode.DISABLED else np.zeros_like(done)
        if interrupt:  # in the middle of episodes, and just after their end
            mask = mask | (random.random(len(done)) < np.where(done, 0.5, 0.003))
        if mask.any():
            envs.reset(options={"reset_mask": mask})


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["CartPole-v1", "LunarLander-v3"])
def test_logs_what_each_environment_did_through_partial_resets(name, kind, mode, tmp_path):
    inner = KINDS[kind]([partial(witnessed, name)] * 3, autoreset_mode=mode)
    envs = brink.gym.VectorRecorder(inner, to=tmp_path / "run.npz", fatal=crashed, flush_interval=0.01)
    run(envs, mode, 450, interrupt=True)
    expected = [episode for episodes in inner.get_attr("episodes") for episode in episodes]
    envs.close()
    assert_both_ends(expected)
    assert_same(read(envs.path), expected)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_equals_plain_environments_with_the_same_seeds(mode, tmp_path):
    inner = SyncVectorEnv([make] * 2, autoreset_mode=mode)
    SyncVectorEnv([make], autoreset_mode=list(AutoresetMode)[list(AutoresetMode).index(mode) - 1])  # shares metadata
    envs = brink.gym.VectorRecorder(inner, to=tmp_path / "run.npz", fatal=lambda step: step.terminated and step.length)
    run(envs, mode, 200)
    envs.close()
    logged = {episode["states"][0].tobytes(): episode for episode in read(envs.path)}
    for seed in range(2):
        plain = witnessed()
        start, _ = plain.reset(seed=seed)
        while episode := logged.pop(start.tobytes(), None):
            for action in episode["actions"]:
                plain.step(int(action[0]))
            assert_same([episode], plain.episodes[-1:])
            start, _ = plain.reset()
    assert not logged


@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_columns_and_the_rule_see_the_info_of_the_last_step(mode, as_list, tmp_path):
    def copying():
        return gymnasium.wrappers.TransformObservation(Counter(), np.copy, None)

    inner = SyncVectorEnv([copying] * 2, autoreset_mode=mode)
    inner = gymnasium.wrappers.vector.DictInfoToList(inner) if as_list else inner
    envs = brink.gym.VectorRecorder(inner, tmp_path / "run.npz", lambda s: s.info["cost"] == 6, columns={"cost": -1})
    envs.reset()
    for _ in range(6):
        envs.set_probabilities([[1, 0], [0, 1]])
        envs.step([0, 1])
    envs.close()
    for action, episode in enumerate(read(envs.path)):
        assert episode["end"] == FATAL
        assert episode["column_cost"].tolist() == [1, -1, 3, 4, 5, 6]
        assert episode["action_probabilities"].tolist() == [[1 - action, action]] * 6


def test_a_final_observation_that_the_reset_overwrote_is_not_the_crash(tmp_path, caplog):
    inner = SyncVectorEnv([Counter], autoreset_mode=AutoresetMode.SAME_STEP)
    envs = brink.gym.VectorRecorder(inner, tmp_path / "run.npz", crashed)
    run(envs, AutoresetMode.SAME_STEP, 12)
    envs.close()
    assert [(e["states"][:, 0].tolist(), e["end"]) for e in read(envs.path)] == [([0, 1, 2, 3, 4, 5], FATAL)] * 2
    assert "overwritten" in caplog.text


def test_tuple_observations_match_the_single_recorder(tmp_path):
    def lost(step):
        return step.reward < 0

    with brink.gym.Recorder(gymnasium.make("Blackjack-v1"), tmp_path / "one.npz", lost) as env:
        play(env, 50)
    envs = brink.gym.VectorRecorder(gymnasium.make_vec("Blackjack-v1", 1), tmp_path / "many.npz", lost)
    envs.reset(seed=0)
    for episode in read(env.path):
        for action in episode["actions"]:
            envs.step(action.astype(int))
        if episode["end"] != TRUNCATED:
            envs.step(np.array([0]))  # the reset
    envs.close()
    assert_same(read(envs.path), read(env.path))


def test_a_natively_vectorised_environment(tmp_path):
    envs = brink.gym.VectorRecorder(gymnasium.make_vec("CartPole-v1", 8), tmp_path / "run.npz", crashed)
    run(envs, AutoresetMode.NEXT_STEP, 100)
    envs.close()
    fatal = [episode["states"] for episode in read(envs.path) if episode["end"] == FATAL]
    assert len(fatal) > 8
    for states in fatal:
        assert abs(states[0]).max() <= 0.05 and abs(states[:-1, 2]).max() < 0.2095 < abs(states[-1, 2]) + 1e-4
