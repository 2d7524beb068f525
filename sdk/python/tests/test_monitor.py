import copy
import math
import pickle
import socket

import gymnasium
import numpy as np
import pytest
from brink_episodes import crashed, make, play
from brink_fixtures import wait_until
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import brink


def teach(model, steps, **settings):
    with brink.gym.Recorder(make(), to=model, fatal=crashed, settings={"horizon": 3} | settings) as env:
        play(env, steps)
    model.wait()


@pytest.fixture(scope="module")
def with_history(server):
    model = brink.Client(server.url).model("pole-with-history")
    teach(model, 3000, history=5)
    return model.forecast()


def test_a_model_is_followed_and_an_outage_changes_nothing(new_server, caplog):
    server = new_server()
    model = brink.Client(server.url).model("pole")
    early = brink.gym.Monitor(make(), model, timeout=60)
    assert early.reset(seed=0)[1] == {"risk": math.inf, "risk_verdict": "unknown", "risk_explanation": None}
    teach(model, 6000)

    env = brink.gym.Monitor(make(), model, timeout=60)
    observation, first = env.reset(seed=0)
    answer = model.explain(observation)
    assert first["risk"] == pytest.approx(answer.risk, abs=1e-5) and first["risk"] < 0.1
    assert (first["risk_explanation"].node, first["risk_explanation"].forecast) == (answer.node, answer.forecast)
    while not (result := env.step(1))[2]:
        last = result[4]
    assert last["risk"] > 0.5
    wait_until(lambda: early.reset(seed=0)[1]["risk"] == first["risk"], "the first forecast")

    envs = brink.gym.VectorMonitor(gymnasium.make_vec("CartPole-v1", 3, "sync"), model, timeout=60)
    observations, infos = envs.reset(seed=0)
    np.testing.assert_allclose(infos["risk"], model.explain(observations).cautious_risk, atol=1e-5)
    listed = brink.gym.VectorMonitor(gymnasium.wrappers.vector.DictInfoToList(envs.env), model, timeout=60)
    assert [info["risk"] for info in listed.reset(seed=0)[1]] == infos["risk"].tolist()

    server.kill()
    wait_until(lambda: env.reset(seed=0) and "cannot be refreshed" in caplog.text, "a refresh to fail")
    during = env.reset(seed=0)[1]
    assert during["risk"] == first["risk"] and during["risk_explanation"].node is None
    server.start()
    teach(model, 2000)
    latest = model.forecast().id
    assert latest != answer.forecast
    wait_until(lambda: env.reset(seed=0)[1]["risk_explanation"].forecast == latest, "the next forecast")
    model.delete()
    wait_until(lambda: env.reset(seed=0)[1]["risk_verdict"] == "unknown", "the forecast to be dropped")


def test_a_silent_server_is_waited_for_once_and_not_at_each_step(caplog):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        model = brink.Client(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=600).model("pole")
        env = brink.gym.Monitor(make(), model, timeout=0.1)
        assert all(env.reset()[1]["risk"] == math.inf for _ in range(100))
        with silent.accept()[0]:
            silent.setblocking(False)
            with np.testing.assert_raises(BlockingIOError):  # there was no second request to wait for
                silent.accept()
    assert "did not answer" in caplog.text


def assert_scored_with_its_past(forecast, episode):
    states, explanations = np.array([state for state, _ in episode]), [explanation for _, explanation in episode]
    want = forecast.explain(states, consecutive=True)
    np.testing.assert_allclose([explanation.risk for explanation in explanations], want.risk, atol=1e-5)
    np.testing.assert_allclose([explanation.direction for explanation in explanations], want.direction, atol=1e-3)


def test_a_monitor_keeps_the_history_of_each_episode(with_history):
    env = brink.gym.Monitor(gymnasium.wrappers.Autoreset(make()), with_history)
    observation, info = env.reset(seed=0)
    episode = [(observation, info["risk_explanation"])]
    for step in range(100):
        observation, _, terminated, _, info = env.step(int(step % 3 > 0))
        episode.append((observation, info["risk_explanation"]))
        if terminated:
            assert_scored_with_its_past(with_history, episode)
            episode = []
    assert len(episode) < 50


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_monitor_keeps_a_history_for_each_environment(with_history, mode):
    envs = brink.gym.VectorMonitor(SyncVectorEnv([make] * 3, autoreset_mode=mode), with_history)
    episodes = [[[]] for _ in range(3)]

    def take(observations, infos, starts):
        for lane, own in enumerate(episodes):
            own += [[]] * bool(starts[lane])
            own[-1].append((observations[lane].copy(), infos["risk_explanation"][lane]))

    ended = np.zeros(3, bool)
    take(*envs.reset(seed=0), ended)
    for step in range(60):
        observations, _, terminated, _, infos = envs.step(np.array([1, 0, int(step % 3 > 0)]))
        take(observations, infos, terminated if mode == AutoresetMode.SAME_STEP else ended)
        ended = terminated.copy() if mode == AutoresetMode.NEXT_STEP else ended
        if mode == AutoresetMode.DISABLED and terminated.any():
            for lane in np.flatnonzero(~terminated):
                episodes[lane][-1].pop()  # the reset returns these states again
            take(*envs.reset(options={"reset_mask": terminated}), terminated)
    assert all(len(own) > 1 for own in episodes)
    for episode in (episode for own in episodes for episode in own):
        assert_scored_with_its_past(with_history, episode)


def test_an_unusable_observation_is_not_safe_and_is_soon_forgotten(with_history, caplog):
    states = iter([[0, 0, 0, 0], [0, math.nan, 0, 0], [0, 0, 0.01, 0], [0], [0, 0, 0.02, 0], [1, 0, 0, 40]])
    env = brink.gym.Monitor(make(), with_history, state=lambda _: next(states))
    infos = [env.reset(seed=0)[1], *(env.step(step % 2)[4] for step in range(5))]
    assert [info["risk_verdict"] for info in infos[:5]] == ["low", "unavailable", "low", "unavailable", "low"]
    assert infos[1]["risk"] == infos[3]["risk"] == math.inf and infos[5]["risk"] >= 0.5
    assert "not finite" in caplog.text and "1 values, but the forecast has 4" in caplog.text


def test_an_info_and_a_monitor_can_be_copied_and_pickled(with_history):
    env = brink.gym.Monitor(make(), with_history)
    env.reset(seed=0)
    info = env.step(1)[4]
    data = pickle.dumps(copy.deepcopy(info))
    explanation = pickle.loads(data)["risk_explanation"]
    assert len(data) < 10_000 and type(explanation) is brink.Explanation
    assert (explanation.risk, explanation.top_features) == (info["risk"], info["risk_explanation"].top_features)
    assert pickle.loads(pickle.dumps(env)).step(1)[4]["risk"] == env.step(1)[4]["risk"]
