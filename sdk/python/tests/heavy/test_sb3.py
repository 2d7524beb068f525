import math
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from brink_episodes import (
    FATAL,
    LIMITS,
    TRUNCATED,
    Witness,
    assert_both_ends,
    assert_same,
    crashed,
    read,
    witnessed,
)
from stable_baselines3 import A2C, DQN, PPO, TD3
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack, VecNormalize

import brink
from brink.importers import from_replay_buffer


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.npz"


def seen_by(envs):
    return [episode for episodes in envs.get_attr("episodes") for episode in episodes]


def agent(algorithm, envs, policy="MlpPolicy", **options):
    small = {PPO: {"n_steps": 64, "n_epochs": 1}, A2C: {}}.get(algorithm, {"train_freq": 50, "gradient_steps": 1})
    return algorithm(policy, envs, seed=0, policy_kwargs={"net_arch": [8]}, device="cpu", **small | options)


WRAPPERS = {
    "plain": lambda envs: envs,
    "normalised and clipped": lambda envs: VecFrameStack(VecNormalize(envs, clip_obs=1, clip_reward=0.5), 2),
}


@pytest.mark.parametrize("wrap", WRAPPERS)
@pytest.mark.parametrize(
    ("algorithm", "name"),
    [
        (PPO, "CartPole-v1"),
        (PPO, "LunarLanderContinuous-v3"),
        (DQN, "LunarLander-v3"),
        (TD3, "LunarLanderContinuous-v3"),
    ],
)
def test_logs_the_raw_episodes_of_each_environment(algorithm, name, wrap, path):
    envs = DummyVecEnv([partial(witnessed, name)] * 3)
    wrapped = WRAPPERS[wrap](envs)
    wrapped = getattr(wrapped, "venv", wrapped) if algorithm is not PPO else wrapped  # these cannot stack over it
    agent(algorithm, wrapped).learn(1500, callback=brink.sb3.RecorderCallback(to=path, fatal=crashed))
    assert_both_ends(seen_by(envs))
    assert_same(read(path), seen_by(envs))
    assert "step_wait" not in vars(envs)


def test_subprocesses_and_probabilities(path):
    envs = SubprocVecEnv([witnessed] * 2, start_method="fork")
    model = agent(PPO, envs, learning_rate=0)
    model.learn(256, callback=brink.sb3.RecorderCallback(path, crashed, probabilities=True))
    expected = seen_by(envs)
    envs.close()
    assert_same(read(path), expected)
    for episode in read(path):
        chances = model.policy.get_distribution(model.policy.obs_to_tensor(episode["states"][:-1])[0]).distribution
        np.testing.assert_allclose(episode["action_probabilities"], chances.probs.detach(), atol=1e-6)


def test_the_probabilities_of_dqn_are_those_that_it_acts_by(path):
    exploration = {"exploration_initial_eps": 0.4, "exploration_final_eps": 0.4, "learning_starts": 10}
    model = agent(DQN, DummyVecEnv([witnessed]), **exploration)
    model.learn(1500, callback=brink.sb3.RecorderCallback(path, crashed, probabilities=True))
    log = np.load(path)
    taken = np.take_along_axis(log["action_probabilities"], log["actions"].astype(int), axis=1)[:, 0]
    assert taken[:10].tolist() == [0.5] * 10 and set(taken[10:]) == set(np.float32([0.2, 0.8]))
    assert (taken[10:] > 0.5).mean() == pytest.approx(0.8, abs=0.04)


def test_each_checkpoint_is_an_agent(server, model_name):
    model = brink.Client(server.url).model(model_name)
    callback = brink.sb3.RecorderCallback(model, crashed, agent="run", checkpoint_every=200)
    agent(A2C, DummyVecEnv([witnessed] * 2)).learn(590, callback=callback)
    model.wait()
    steps = {name: sum(e["steps"] for e in model.episodes(100, agent=f"run-{name}")) for name in (0, 200, 400)}
    assert sum(steps.values()) == model.status().transitions and all(150 < own < 250 for own in steps.values())


def test_probabilities_may_be_a_tensor_with_a_gradient(path):
    with brink.gym.Recorder(witnessed(), path, crashed) as env:
        env.reset()
        env.set_probabilities(torch.zeros(2, requires_grad=True).softmax(0))
        env.step(0)
    assert np.load(path)["action_probabilities"].tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize("vectorise", [DummyVecEnv, partial(SubprocVecEnv, start_method="fork")])
def test_a_running_normaliser_inside_the_environments_is_refused(vectorise, path):
    envs = VecNormalize(vectorise([lambda: gymnasium.wrappers.NormalizeObservation(witnessed())]))
    with pytest.raises(ValueError, match="would drift"):
        agent(A2C, envs).learn(5, callback=brink.sb3.RecorderCallback(path, crashed))
    envs.close()


def transitions(episodes):
    return {np.float32(e["states"][i : i + 2]).tobytes() for e in episodes for i in range(len(e["rewards"]))}


def test_an_evaluation_on_the_training_environments_makes_no_false_step(path):
    envs = DummyVecEnv([lambda: Monitor(witnessed())] * 2)
    normalised = VecNormalize(envs)
    callbacks = [EvalCallback(normalised, eval_freq=25, n_eval_episodes=2), brink.sb3.RecorderCallback(path, crashed)]
    agent(A2C, normalised).learn(300, callback=callbacks)
    assert transitions(read(path)) < transitions(seen_by(envs))
    assert len(transitions(read(path))) > 280


def test_learning_in_stages_keeps_every_step_and_the_length_of_episodes(tmp_path):
    envs, lengths = DummyVecEnv([lambda: Monitor(witnessed())]), []
    callback = brink.sb3.RecorderCallback(tmp_path / "run.npz", lambda step: lengths.append(step.length))
    model = agent(A2C, envs)
    for _ in range(3):
        model.learn(50, callback=callback, reset_num_timesteps=False)
    assert transitions([e for path in tmp_path.glob("*.npz") for e in read(path)]) == transitions(seen_by(envs))
    assert lengths == envs.envs[0].get_episode_lengths()


def held_by(buffer, envs):
    """The newest steps of each environment, as many as the ring has room for."""
    kept = []
    for episodes in envs.get_attr("episodes"):
        room = buffer.buffer_size - buffer.optimize_memory_usage
        for episode in reversed(episodes):
            if room > 0:
                start = max(0, len(episode["rewards"]) - room)
                kept.append(episode | {name: episode[name][start:] for name in ("states", "actions", "rewards")})
                kept[-1]["whole"] = len(episode["rewards"]) < room or not buffer.full
            room -= len(episode["rewards"])
    return kept


@pytest.mark.parametrize("size", [10_000, 600, 333])
@pytest.mark.parametrize("count", [1, 3])
def test_replay_buffer(count, size, path):
    envs = DummyVecEnv([witnessed] * count)
    buffer = agent(DQN, envs, learning_starts=600, buffer_size=size).learn(600).replay_buffer
    from_replay_buffer(buffer, path, crashed)
    assert_both_ends(held_by(buffer, envs))
    assert_same(read(path), held_by(buffer, envs))


@pytest.mark.parametrize("size", [10_000, 600, 333])
def test_replay_buffer_that_saves_memory(size, path):
    envs = DummyVecEnv([witnessed] * 3)
    options = {"optimize_memory_usage": True, "replay_buffer_kwargs": {"handle_timeout_termination": False}}
    buffer = agent(DQN, envs, learning_starts=600, buffer_size=size, **options).learn(600).replay_buffer
    with pytest.raises(ValueError, match="max_episode_steps"):
        from_replay_buffer(buffer, path, crashed)
    from_replay_buffer(buffer, path, crashed, max_episode_steps=LIMITS["CartPole-v1"])
    running = {episodes[-1]["states"][-1].tobytes() for episodes in envs.get_attr("seen")}
    expected = []
    for episode in held_by(buffer, envs):
        if not episode["whole"] or len(episode["rewards"]) == LIMITS["CartPole-v1"]:
            episode["end"] = TRUNCATED  # the buffer cannot tell these from a time limit
        if episode["states"][-1].tobytes() not in running:
            episode["states"] = [*episode["states"][:-1], episode["states"][-2]]
        expected += [episode] * bool(episode["rewards"])
    assert any(episode["end"] == FATAL for episode in expected)
    assert_same(read(path), expected)


def test_a_rule_on_length_does_not_judge_the_episode_at_the_seam(path, caplog):
    envs = DummyVecEnv([lambda: gymnasium.make("Pendulum-v1", max_episode_steps=30)])
    buffer = agent(TD3, envs, buffer_size=75).learn(100).replay_buffer
    assert from_replay_buffer(buffer, path, lambda step: step.length < 30).fatal_episodes == 0
    assert "overwritten" in caplog.text


def test_replay_buffer_with_dictionaries_and_scaled_actions(path):
    def keyed():
        env = Witness(gymnasium.make("Pendulum-v1", max_episode_steps=30))
        box = partial(gymnasium.spaces.Box, -math.inf, math.inf)
        space = gymnasium.spaces.Dict([("speed", box((1,))), ("angle", box((2,)))])
        return gymnasium.wrappers.TransformObservation(env, lambda o: {"speed": o[2:], "angle": o[:2]}, space)

    envs = DummyVecEnv([keyed] * 2)
    callback = brink.sb3.RecorderCallback(path.with_stem("live"), crashed)
    buffer = agent(TD3, envs, "MultiInputPolicy", buffer_size=500).learn(200, callback=callback).replay_buffer
    from_replay_buffer(buffer, path, crashed)
    assert np.load(path)["feature_names"].tolist() == ["angle_0", "angle_1", "speed_0"]
    assert_same(read(path), seen_by(envs), action_tolerance=1e-6)
    assert_same(read(callback.path), seen_by(envs))
