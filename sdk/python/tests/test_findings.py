"""A recorder's log shows the damage that the server finds in its steps."""

import gymnasium
import pytest
from brink_episodes import crashed, make, play
from brink_fixtures import DEADLINE, wait_until

import brink
from brink import findings

FOUND = "the server finds damage in this recording: the state jumps"


class HidesItsResets(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, terminated, _, info = self.env.step(action)
        return self.env.reset()[0] if terminated else observation, reward, False, False, info


@pytest.fixture
def model(server, model_name, monkeypatch):
    monkeypatch.setattr(findings, "LAST_SECONDS", DEADLINE)
    return brink.Client(server.url).model(model_name)


def damaged(model):
    env = gymnasium.wrappers.TimeLimit(HidesItsResets(gymnasium.make("CartPole-v1")), 200)
    return brink.gym.Recorder(env, model, crashed, close_timeout=DEADLINE)


def test_closing_tells_each_recorder_of_its_own_damage_alone(model, caplog):
    with damaged(model) as env:
        play(env, 4000)
    assert FOUND in caplog.text
    caplog.clear()
    with brink.gym.Recorder(make(), model, crashed, close_timeout=DEADLINE) as env:
        play(env, 500)
    assert not caplog.text and model.status()["damage"]


def test_damage_is_logged_while_the_recorder_runs(model, caplog, monkeypatch):
    monkeypatch.setattr(findings, "FIRST_SECONDS", 0)
    monkeypatch.setattr(findings, "INTERVAL_SECONDS", 0)
    with damaged(model) as env:
        play(env, 4000)
        wait_until(lambda: env.step(0) and env.flush() and FOUND in caplog.text, "the finding")
