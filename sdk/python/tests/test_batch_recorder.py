import itertools

import brink_batches as batches
import numpy as np
import pytest
from brink_batches import Simulator
from brink_episodes import FATAL, SAFE, TRUNCATED, assert_both_ends, assert_same, read

import brink


@pytest.mark.parametrize("finals", [True, False])
@pytest.mark.parametrize("name", ["CartPole-v1", "LunarLanderContinuous-v3"])
@pytest.mark.parametrize("interval", [0.003, 60])
def test_logs_the_episodes_of_plain_environments(name, finals, interval, tmp_path):
    simulator = Simulator(5, name)
    with brink.BatchRecorder(tmp_path / "run.npz", flush_interval=interval) as recorder:
        batches.record(simulator, recorder, 330, finals)
    assert_both_ends(simulator.episodes())
    assert_same(read(recorder.path), simulator.episodes(finals))


def test_a_sample_is_a_fixed_share_of_the_environments(tmp_path):
    simulator = Simulator(8)
    with brink.BatchRecorder(tmp_path / "run.npz", sample=0.25) as recorder:
        batches.record(simulator, recorder, 100, True)
    assert_same(read(recorder.path), simulator.episodes(only=[2, 6]))


@pytest.mark.parametrize("seed", range(20))
def test_any_endings_restarts_and_cuts_equal_a_loop_over_the_environments(seed, tmp_path):
    random, count = np.random.default_rng(seed), 6
    draw, marks = lambda: random.normal(size=(count, 2)), lambda share: random.random(count) < share
    states, done = draw(), []
    running = [{"states": [state], "actions": [], "rewards": [], "end": TRUNCATED} for state in states]

    def restart(i, end, state):
        done.append(running[i] | {"end": end})
        running[i] = {"states": [state], "actions": [], "rewards": [], "end": TRUNCATED}

    with brink.BatchRecorder(tmp_path / "run.npz") as recorder:
        recorder.start(states)
        for _ in range(80):
            actions, states, finals, rewards = draw(), draw(), draw(), draw()[:, 0]
            fatal, safe, truncated = (marks(0.05 * (1 + seed % 4)) for _ in range(3))
            recorder.step(
                actions, states, rewards, fatal=fatal, safe=safe, truncated=truncated, final_observations=finals
            )
            for i, episode in enumerate(running):
                end = FATAL if fatal[i] else SAFE if safe[i] else TRUNCATED if truncated[i] else None
                episode["states"].append(states[i] if end is None else finals[i])
                episode["actions"].append(actions[i]), episode["rewards"].append(rewards[i])
                if end is not None:
                    restart(i, end, states[i])
            if random.random() < 0.1:
                recorder.start(states := draw(), only=(chosen := marks(0.5)))
                for i in np.flatnonzero(chosen):
                    restart(i, TRUNCATED, states[i])
            if random.random() < 0.1:
                recorder.flush()
    assert_same(read(recorder.path), [episode for episode in done + running if episode["rewards"]])


@pytest.mark.parametrize("is_away", [False, True])
def test_a_burst_of_thousands_of_environments_arrives_whole(is_away, new_server, tmp_path):
    """Blocks follow each other while earlier ones wait to be sent, so memory that is reused too soon would show."""
    random, count, server = np.random.default_rng(0), 5000, new_server(start=not is_away)
    model = brink.Client(server.url).model("robots")
    states, actions = random.random((13, count, 16), np.float32), random.random((12, count, 2), np.float32)
    fatal = random.random((12, count)) < 0.02
    with brink.BatchRecorder(model, close_timeout=120) as recorder:
        recorder.start(states[0])
        for t in range(12):
            recorder.step(actions[t], states[t + 1], actions[t, :, 0], fatal=fatal[t])
            if t % 4 == 3:
                recorder.flush(timeout=0)
        if is_away:
            server.start()
    logged = {episode["states"][0].tobytes(): episode for episode in read(model.export(tmp_path / "run.npz"))}
    for i in range(count):
        for first, last in itertools.pairwise(sorted({0, *np.flatnonzero(fatal[:, i]) + 1, 12})):
            episode, fell = logged.pop(states[first, i].tobytes()), int(fatal[last - 1, i])
            assert np.array_equal(episode["states"], states[[*range(first, last), last - fell], i])
            assert np.array_equal(episode["actions"], actions[first:last, i]) and (episode["end"] == FATAL) == fell
    assert not logged


def test_more_short_episodes_than_one_batch_may_hold_all_arrive(server, model_name):
    model, zeros = brink.Client(server.url).model(model_name), np.zeros(70_000)
    with brink.BatchRecorder(model, close_timeout=120) as recorder:
        recorder.start(zeros)
        recorder.step(zeros, zeros + 1, zeros, fatal=zeros)
    assert recorder.lost_steps == 0 and model.wait().transitions == len(zeros)


def test_a_recording_that_follows_a_close_starts_from_the_last_states(tmp_path):
    recorder = brink.BatchRecorder(tmp_path / "run.npz")
    recorder.start(np.zeros((1, 1)))
    for step in 1, 2:
        recorder.step(np.zeros(1), np.full((1, 1), step), np.ones(1), fatal=[False])
        recorder.close()
        assert read(recorder.path)[0]["states"].ravel().tolist() == [step - 1, step]


def test_optional_parts_are_logged_for_the_steps_that_have_them(tmp_path):
    random, count = np.random.default_rng(0), 20
    costs = np.where(random.random((30, count)) < 0.2, np.nan, random.random((30, count))).astype(np.float32)
    chances = np.where(random.random((30, count, 1)) < 0.2, np.nan, [0.25, 0.75])
    with brink.BatchRecorder(tmp_path / "run.npz") as recorder:
        recorder.start(states := np.arange(count)[:, None])
        for t in range(30):
            more = {"probabilities": chances[t], "columns": {"cost": costs[t]}}
            recorder.step(np.zeros(count), states, np.ones(count), fatal=np.zeros(count), **more)
    with np.load(recorder.path) as log:
        assert log["episode_lengths"].tolist() == [30] * count
        np.testing.assert_array_equal(log["column_cost"], costs.T.ravel())
        np.testing.assert_array_equal(log["action_probabilities"], chances.swapaxes(0, 1).reshape(-1, 2))


def test_named_terms_become_causes_features_and_groups(server, model_name):
    model, simulator = brink.Client(server.url).model(model_name), Simulator(16)

    def terms(states):
        return {"pole": states[:, 2:], "cart": states[:, :2]}

    with brink.BatchRecorder(model, settings={"horizon": 5}, agent="early") as recorder:
        recorder.start(terms(simulator.states))
        for step in range(300):
            if step == 150:
                recorder.set_agent("late")
            actions, rewards, fell, timed_out = simulator.step()
            fatal = {"left": fell & (simulator.finals[:, 2] < 0), "right": fell}
            finals = terms(simulator.finals)
            recorder.step(
                actions, terms(simulator.states), rewards, fatal=fatal, truncated=timed_out, final_observations=finals
            )
    assert model.wait().transitions == 16 * 300
    assert model.status().features == ["cart_0", "cart_1", "pole_0", "pole_1"]
    for asked in model, model.forecast():
        answer = asked.explain({"cart": [0, 0.6], "pole": [-0.14, -1.2]})
        assert answer.risk_by_cause["left"] > 0.8 and answer.risk_by_cause["right"] < 0.05
        assert [group["name"] for group in answer.groups] == ["pole", "cart"]
    early, late = (model.episodes(1000, agent=name) for name in ("early", "late"))
    assert len(early) + len(late) == len(simulator.episodes()) and 0.8 < len(early) / len(late) < 1.3


def test_a_value_that_is_not_finite_costs_only_its_own_steps(tmp_path, caplog):
    with brink.BatchRecorder(tmp_path / "run.npz") as recorder:
        recorder.start(np.zeros((2, 1)))
        for step in range(1, 7):
            recorder.step(
                np.zeros(2), np.array([[step], [np.nan if step == 3 else step]]), np.ones(2), fatal=[step == 6] * 2
            )
    logged = sorted((episode["states"].ravel().tolist(), episode["end"]) for episode in read(recorder.path))
    assert logged == [([0, 1, 2], TRUNCATED), ([0, 1, 2, 3, 4, 5, 5], FATAL), ([4, 5, 5], FATAL)]
    assert recorder.lost_steps == 2 and "obs_0" in caplog.text


def test_mistakes_name_their_cause(tmp_path):
    with brink.BatchRecorder(tmp_path / "run.npz") as recorder:
        states, none = {"x": np.zeros(3), "v": np.zeros(3)}, np.zeros(3, bool)
        with pytest.raises(RuntimeError, match="call start"):
            recorder.step(none, states, none, fatal=none)
        recorder.start(states)
        with pytest.raises(ValueError, match=r"fatal\['fell'\] needs one value for each of the 3"):
            recorder.step(none, states, none, fatal={"fell": none[:2]})
        with pytest.raises(brink.OtherNames, match="speed"):
            recorder.step(none, {"x": none, "speed": none}, none, fatal=none)
        recorder.step(none, states, none, fatal=none)
        with pytest.raises(ValueError, match="actions have 2 values each, but earlier ones had 1"):
            recorder.step(np.zeros((3, 2)), states, none, fatal=none)
        with pytest.raises(TypeError, match="never guesses"):
            recorder.step(none, states, none, fatal=None)
