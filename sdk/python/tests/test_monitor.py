import math
import socket

import gymnasium
import numpy as np
from brink_episodes import crashed, make, play
from brink_fixtures import wait_until

import brink


def test_risk_rises_towards_a_fall_and_an_absent_server_is_not_safe(new_server):
    server = new_server()
    model = brink.Client(server.url).model("pole")
    with brink.gym.Recorder(make(), to=model, fatal=crashed, settings={"horizon": 3}) as env:
        play(env, 6000)
    model.wait()
    env = brink.gym.Monitor(make(), model, timeout=60)
    observation, first = env.reset(seed=0)
    assert first["risk"] == model.explain(observation).risk < 0.1
    while not (result := env.step(1))[2]:
        last = result[4]
    assert last["risk"] > 0.5

    envs = brink.gym.VectorMonitor(gymnasium.make_vec("CartPole-v1", 3, "sync"), model, timeout=60)
    observations, infos = envs.reset(seed=0)
    np.testing.assert_array_equal(infos["risk"], model.explain(observations).cautious_risk)
    listed = brink.gym.VectorMonitor(gymnasium.wrappers.vector.DictInfoToList(envs.env), model, timeout=60)
    assert [info["risk"] for info in listed.reset(seed=0)[1]] == infos["risk"].tolist()

    server.kill()
    assert env.reset(seed=0)[1] == {"risk": math.inf, "risk_verdict": "unavailable", "risk_explanation": None}
    server.start()
    wait_until(lambda: env.reset(seed=0)[1]["risk"] == first["risk"], "the risk to come back")


def test_a_silent_server_is_waited_for_once_and_not_at_each_step(caplog):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        model = brink.Client(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=600).model("pole")
        env = brink.gym.Monitor(make(), model, timeout=0.1)
        assert all(env.reset()[1]["risk"] == math.inf for _ in range(100))
        with silent.accept()[0]:
            silent.setblocking(False)
            with np.testing.assert_raises(BlockingIOError):  # there was no second query to wait for
                silent.accept()
    assert "did not answer" in caplog.text
