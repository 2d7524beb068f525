"""How episodes are judged, and final states that a reset has replaced."""

import gymnasium
import h5py
import numpy as np
import pytest
from brink_episodes import FATAL, SAFE, TRUNCATED, Counter, assert_same, crashed, make, play, read, witnessed
from brink_fixtures import DEADLINE, run_json

import brink
from brink import batch
from brink.importers import Episode, from_d4rl, from_episodes


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.npz"


def ends(path):
    return np.load(path)["episode_ends"].tolist()


def write_table(path, **tables):
    with h5py.File(path.with_suffix(".hdf5"), "w") as file:
        file.update(tables)
    return path.with_suffix(".hdf5")


@pytest.mark.parametrize("answer", ["ok", "", b"ok", np.str_("ok"), ["ok"], {"crashed": False}, np.nan, crashed])
def test_an_answer_that_is_no_truth_value_is_never_a_failure(answer, path, caplog):
    with brink.gym.Recorder(Counter(), path, lambda step: answer) as env:
        play(env, 6)
    assert ends(path) == [TRUNCATED] and "must return True or False" in caplog.text
    table = write_table(path, observations=[[0.0]], actions=[0], rewards=[0], terminals=[1], timeouts=[0])
    with pytest.raises(TypeError, match="must return True or False"):
        from_d4rl(table, path, lambda step: answer)


@pytest.mark.parametrize(("safe", "other"), [(True, SAFE), (False, TRUNCATED), (lambda step: step.length == 20, SAFE)])
def test_safe_says_which_other_episodes_survived(safe, other, path):
    plain = witnessed()
    with brink.gym.Recorder(plain, path, crashed, safe=safe) as env:
        play(env, 300)
    assert ends(path) == [FATAL if e["end"] == FATAL else other for e in plain.episodes[:-1]] + [TRUNCATED]


class Reach(gymnasium.Env):
    """Moves towards a goal for 50 steps, and gets there if it is fast enough for the distance."""

    observation_space = gymnasium.spaces.Box(-9, 9, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.distance = 0, self.np_random.uniform(0.5, 1)
        self.speed = 0.002 if self.np_random.random() < 0.3 else self.np_random.uniform(0.021, 0.04)
        return np.float32([self.distance, self.speed]), {}

    def step(self, action):
        self.steps, self.distance = self.steps + 1, max(self.distance - self.speed, 0)
        arrived = self.distance < 0.05
        return np.float32([self.distance, self.speed]), arrived - 1.0, False, self.steps == 50, {"is_success": arrived}


def test_a_goal_task_needs_only_the_obvious_rule(path, caplog):
    with brink.gym.Recorder(Reach(), path, fatal=lambda s: not s.info["is_success"]) as env:
        play(env, 150 * 50)
    assert ends(path) == [SAFE if e["rewards"][-1] == 0 else FATAL for e in read(path)] and not caplog.text
    assert run_json("evaluate", path, "--horizon", 50)["average_precision"] >= 0.99


def test_a_goal_task_shows_itself_by_its_first_failure(path, caplog):
    with brink.gym.Recorder(Reach(), path, fatal=lambda step: step.reward < 0) as env:
        play(env, 20 * 50, seed=1)
    first = ends(path).index(FATAL)
    assert first > 0 and set(ends(path)[first:]) == {FATAL, SAFE} and f"{first} earlier ones" in caplog.text

    rows = {"observations": np.arange(8.0), "actions": np.zeros(8), "terminals": np.zeros(8), "timeouts": [0, 1] * 4}
    table = write_table(path, rewards=[0, 0, 0, 0, 0, -1, 0, 0], **rows)
    assert ends(from_d4rl(table, path, lambda step: step.reward < 0).path) == [SAFE, SAFE, FATAL, SAFE]
    assert ends(from_d4rl(table, path, crashed).path) == [TRUNCATED] * 4
    assert ends(from_d4rl(table, path, crashed, safe=True).path) == [SAFE] * 4


def test_a_success_that_the_rule_ignores_makes_no_goal_task(path):
    with brink.gym.Recorder(Reach(), path, crashed) as env:
        play(env, 5 * 50)
    assert ends(path) == [TRUNCATED] * 5


def test_causes_reach_a_file_and_a_server(path, server, model_name, spool):
    causes = {"première": lambda step: step.observation[1] < 1, "second": lambda step: step.observation[1] < 2}
    model = brink.Client(server.url).model(model_name)
    for to in path, model:
        with brink.gym.Recorder(Counter(), to, causes, close_timeout=DEADLINE) as env:
            play(env, 20)
    assert ends(path) == [FATAL, FATAL, SAFE, TRUNCATED]
    assert np.load(path)["episode_causes"].tolist() == ["première", "second", "", ""]
    assert model.wait().fatal_episodes == run_json("analyze", path)["fatal_episodes"] == 2
    imported = from_episodes([Episode([0, 1], "safe"), Episode([0, 2], "fatal", cause="exit")], path)
    assert np.load(imported.path)["episode_causes"].tolist() == ["", "exit"]


def test_only_a_batch_with_a_cause_has_version_2():
    header = b"\0\0\0" + b"\1\0\0\0\0\0\0\0" + b"\1\0p" + b"\0\0" + b"\1\0\0\0" + b"\1\0e" + bytes(8)
    rest = bytes(4) + b"\1\0" + bytes(4) + bytes(8)
    for data, cause in (b"BRNK\1" + header + b"\2" + rest, ""), (b"BRNK\2" + header + b"\x42\1\0c" + rest, "c"):
        [segment] = batch.decode(data)
        assert (segment.end, segment.cause) == ("fatal", cause) and batch.encode([segment], "p", 1) == data


class ResetsItself(gymnasium.Wrapper):
    def step(self, action):
        observation, *rest = self.env.step(action)
        return self.env.reset()[0] if rest[1] else observation, *rest


def test_an_environment_that_resets_itself_puts_no_failure_on_a_start(server, model_name, caplog):
    model, env = brink.Client(server.url).model(model_name), ResetsItself(gymnasium.make("CartPole-v1"))
    with brink.gym.Recorder(env, model, crashed, settings={"horizon": 5}, close_timeout=DEADLINE) as env:
        play(env, 2000)
    assert model.wait().transitions == 2000 and "end in a reset observation" in caplog.text
    finals = [model.episode(record["ordinal"]).states[-1] for record in model.episodes(end="fatal")]
    assert len(finals) > 50 and min(abs(final[2]) for final in finals) > 0.1
    assert model.explain([0, 0, 0, 0]).risk < 0.02


def test_a_rule_cannot_judge_a_reset_observation(path, caplog):
    with brink.gym.Recorder(ResetsItself(make()), path, lambda step: abs(step.observation[2]) > 0.2) as env:
        play(env, 1000)
    assert ends(path).count(SAFE) < 4 and "NO FAILURE IS RECORDED" in caplog.text


def test_a_table_whose_final_states_are_resets(path, caplog):
    env = witnessed()
    play(env, 400)
    episodes = env.episodes[:-1]
    states = np.concatenate([e["states"][:-1] for e in episodes])
    last = np.concatenate([[None] * (len(e["rewards"]) - 1) + [e["end"]] for e in episodes])
    steps = {name: np.concatenate([e[name] for e in episodes]) for name in ("actions", "rewards")}
    flags = {"terminals": last == FATAL, "timeouts": last == TRUNCATED}
    table = write_table(path, observations=states, next_observations=np.roll(states, -1, 0), **steps, **flags)
    with pytest.raises(ValueError, match="reset observation.*final_obs"):
        from_d4rl(table, path, lambda step: abs(step.observation[2]) > 0.2)
    assert not path.exists()
    from_d4rl(table, path, crashed)
    mended = [e | {"states": [*e["states"][:-1], e["states"][-2]]} for e in episodes if e["end"] == FATAL]
    assert_same([e for e in read(path) if e["end"] == FATAL], mended)
    assert "end in a reset observation" in caplog.text


def test_a_task_that_goes_on_past_its_flags_keeps_its_final_states(path, caplog):
    states = np.random.default_rng(0).normal(size=(401, 2)).cumsum(axis=0)
    from_episodes([Episode(states[at : at + 21], "safe") for at in range(0, 400, 20)], path)
    np.testing.assert_array_equal([e["states"][-1] for e in read(path)], np.float32(states[20::20]))
    assert not caplog.text


class WithCost:
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward, 2 * reward, *rest


def test_a_cost_among_six_values_is_recorded(path):
    env = type("One", (WithCost, gymnasium.Wrapper), {})(Counter())
    with brink.gym.Recorder(env, path, lambda step: step.info["cost"] == 2) as env:
        env.reset()
        assert [len(env.step(0)) for _ in range(6)] == [6] * 6
    assert ends(path) == [FATAL] and np.load(path)["column_cost"].tolist() == [2] * 6

    envs = type("Many", (WithCost, gymnasium.vector.VectorWrapper), {})(gymnasium.vector.SyncVectorEnv([Counter] * 2))
    envs = brink.gym.VectorRecorder(envs, path, crashed)
    envs.reset(), envs.step([0, 0]), envs.close()
    assert np.load(envs.path)["column_cost"].tolist() == [2] * 2
