import math

import h5py
import minari
import numpy as np
import pytest
from brink_episodes import FATAL, TRUNCATED, assert_both_ends, assert_same, crashed, play, read, witnessed
from gymnasium import spaces

import brink
from brink.importers import Episode, from_d4rl, from_episodes, from_minari


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out" / "log.npz"


@pytest.fixture(scope="module")
def episodes():
    env = witnessed()
    play(env, 400)
    assert_both_ends(env.episodes)
    return env.episodes


@pytest.fixture(params=[1, 7, 1 << 15])
def block_rows(request, monkeypatch):
    monkeypatch.setattr(brink.importers.rows, "BLOCK_ROWS", request.param)


def write_d4rl(path, episodes, without=()):
    def flags(end):
        return [[False] * (len(e["rewards"]) - 1) + [e["end"] == end] for e in episodes]

    tables = {
        "observations": [e["states"][:-1] for e in episodes],
        "next_observations": [e["states"][1:] for e in episodes],
        "actions": [e["actions"] for e in episodes],
        "rewards": [e["rewards"] for e in episodes],
        "terminals": flags(FATAL),
        "timeouts": flags(TRUNCATED),
        "infos/cost": [range(len(e["rewards"])) for e in episodes],
    }
    with h5py.File(path, "w") as file:
        file["metadata/algorithm"] = "random"
        for name in tables.keys() - set(without):
            file.create_dataset(name, data=np.concatenate(tables[name]), compression="gzip")
    return path


def without_final_states(episodes):
    """The last state that was logged stands for the final one, and the step to it is kept."""
    return [e | {"states": [*e["states"][:-1], e["states"][-2]]} for e in episodes]


def test_d4rl(episodes, block_rows, tmp_path, out):
    imported = from_d4rl(write_d4rl(tmp_path / "d.hdf5", episodes), out, crashed, columns=["cost"])
    assert_same(read(out), episodes)
    assert all(e["column_cost"].tolist() == list(range(len(e["rewards"]))) for e in read(out))
    failures = sum(episode["end"] == FATAL for episode in episodes)
    assert imported == brink.importers.Imported(400, len(episodes), failures, out)


def test_d4rl_without_next_observations_keeps_each_last_step(episodes, block_rows, tmp_path, out, caplog):
    path = write_d4rl(tmp_path / "d.hdf5", episodes, ["next_observations"])
    assert from_d4rl(path, out, crashed).transitions == 400
    assert_same(read(out), without_final_states(episodes))
    assert not caplog.text
    from_d4rl(path, out, lambda step: abs(step.observation[2]) > 0.2)
    assert "a state early" in caplog.text


@pytest.mark.parametrize("has_next", [True, False])
def test_d4rl_without_timeouts_needs_the_time_limit(has_next, episodes, block_rows, tmp_path, out):
    path = write_d4rl(tmp_path / "d.hdf5", episodes, ["timeouts"] + ["next_observations"] * (not has_next))
    with pytest.raises(ValueError, match="max_episode_steps"):
        from_d4rl(path, out, crashed)
    from_d4rl(path, out, crashed, max_episode_steps=20)
    expected = [e | {"end": TRUNCATED} if len(e["rewards"]) == 20 else e for e in episodes]
    assert_same(read(out), expected if has_next else without_final_states(expected))


def test_d4rl_is_cut_where_a_row_does_not_lead_to_the_next(episodes, block_rows, tmp_path, out, caplog):
    from_d4rl(write_d4rl(tmp_path / "d.hdf5", episodes, ["timeouts"]), out, crashed, max_episode_steps=math.inf)
    assert_same(read(out), episodes)
    assert "unflagged rows" in caplog.text


def test_a_faulty_d4rl_file_is_named_and_leaves_nothing(episodes, tmp_path, out):
    path = write_d4rl(tmp_path / "d.hdf5", episodes)
    with h5py.File(path, "a") as file:
        file["next_observations"][len(episodes[0]["rewards"]) + 2, 1] = np.nan
    with pytest.raises(ValueError, match=r"episode 1, step 3: observations \(feature 'obs_1'\)"):
        from_d4rl(path, out, crashed)
    with pytest.raises(ValueError, match="no dataset 'terminals'"):
        from_d4rl(write_d4rl(path, episodes, ["terminals"]), out, crashed)
    with pytest.raises(TypeError, match="never guesses"):
        from_d4rl(path, out)
    assert not list(out.parent.iterdir())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_minari(data_format, episodes, tmp_path, out, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    buffers = []
    for episode in episodes:
        last = np.arange(len(episode["rewards"]), 0, -1) == 1
        buffers.append(
            minari.data_collector.EpisodeBuffer(
                observations=np.array(episode["states"]),
                actions=np.concatenate(episode["actions"]),
                rewards=episode["rewards"],
                terminations=last & (episode["end"] == FATAL),
                truncations=last & (episode["end"] == TRUNCATED),
                infos={"cost": np.arange(len(last) + 1.0)[:, None]},
            )
        )
    minari.create_dataset_from_buffers("pole/random-v0", buffers, env="CartPole-v1", data_format=data_format)
    from_minari("pole/random-v0", out, lambda step: step.terminated and step.info["cost"], columns=["cost"])
    assert_same(read(out), episodes)
    assert all(e["column_cost"].tolist() == list(range(1, len(e["states"]))) for e in read(out))


def test_d4rl_whose_infos_is_a_dataset(episodes, tmp_path, out):
    path = write_d4rl(tmp_path / "d.hdf5", episodes, ["infos/cost"])
    with h5py.File(path, "a") as file:
        file["infos"] = np.ones((400, 2))
    from_d4rl(path, out, lambda step: step.terminated and step.info["infos"][1])
    assert_same(read(out), episodes)
    with h5py.File(path, "a") as file:
        del file["infos"]
        file["infos"] = np.array([(i,) for i in range(400)], [("cost", float)])
    imported = from_d4rl(path, out, crashed, columns=["cost"])
    assert np.load(imported.path)["column_cost"].tolist() == list(range(400))


@pytest.mark.parametrize("final_states", ["next_obs", "last row", None])
def test_a_group_for_each_episode(final_states, episodes, tmp_path, out, caplog):
    with h5py.File(tmp_path / "demos.hdf5", "w") as file:
        file["mask/train"] = [b"demo_0"]
        for i, episode in enumerate(episodes):
            states, steps = np.array(episode["states"]), len(episode["rewards"])
            group = file.create_group(f"data/demo_{i}")
            group.update({"actions": episode["actions"], "rewards": episode["rewards"]})
            group["dones"] = [0] * (steps - 1) + [int(episode["end"] == FATAL)]
            tables = {"obs": states if final_states == "last row" else states[:-1]}
            for name, rows in (tables | ({"next_obs": states[1:]} if final_states == "next_obs" else {})).items():
                camera = np.zeros((len(rows), 8, 8, 3), np.uint8)
                group.create_group(name).update({"pole": rows[:, 2:], "cart": rows[:, :2], "camera": camera})
    from_d4rl(tmp_path / "demos.hdf5", out, crashed)
    assert_same(read(out), episodes if final_states else without_final_states(episodes))
    log = np.load(out)
    assert log["episode_lengths"].tolist() == [len(episode["rewards"]) for episode in episodes]
    assert log["feature_names"].tolist() == ["cart_0", "cart_1", "pole_0", "pole_1"]
    assert caplog.text.count("images ['camera'] are left out") == 1


def test_demonstrations_need_no_rewards(tmp_path, out):
    with h5py.File(tmp_path / "demos.hdf5", "w") as file:
        for i in range(2):
            file.create_group(f"data/demo_{i}").update(
                {"obs/pose": np.eye(3), "actions": np.eye(3), "dones": [0, 0, 1]}
            )
    assert from_d4rl(tmp_path / "demos.hdf5", out, lambda step: True) == brink.importers.Imported(6, 2, 2, out)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_minari_counts_actions_from_zero_and_derives_a_state(tmp_path, out, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    buffer = minari.data_collector.EpisodeBuffer(
        observations={"mission": ["go", "go on", "stop"], "x": np.float32([[1], [2], [3]])},
        actions=np.array([1, 3]),
        rewards=[0.0, -1.0],
        terminations=[False, True],
        truncations=[False, False],
    )
    seen = spaces.Dict(mission=spaces.Text(9, charset="gonstp "), x=spaces.Box(0, 9, (1,)))
    dataset = minari.create_dataset_from_buffers(
        "words/short-v0", [buffer], observation_space=seen, action_space=spaces.Discrete(3, start=1)
    )
    with pytest.raises(ValueError, match="Text space.*state="):
        from_minari(dataset, out, crashed)
    from_minari(dataset, out, crashed, state=lambda o: {"x": o["x"], "n": len(o["mission"])}, features=["x", "n"])
    [episode] = read(out)
    assert episode["states"].tolist() == [[1, 2], [2, 5], [3, 4]] and episode["actions"].tolist() == [[0], [2]]


def test_episodes_need_their_final_observation(out):
    with pytest.raises(ValueError, match="episode 0 has 3 rewards.*after the last step"):
        from_episodes([Episode([0, 1, 2], "fatal", rewards=[0, 0, -1])], out)
    from_episodes([Episode([0, 1, 2], "fatal")], out, features=["x"])
    assert read(out)[0]["states"].tolist() == [[0], [1], [2]]


def test_data_that_has_grown_adds_only_its_new_episodes(server, model_name):
    model = brink.Client(server.url).model(model_name)
    # The long one is cut into several batches.
    walks = [Episode(np.full((steps + 1, 64), steps), "fatal") for steps in (5, 7, 5000, 9, 11)]
    for chosen, steps in ([0, 1], 12), ([0, 1, 2, 3], 5021), ([0, 1], 5021), ([0, 4], 5021 + 16):
        from_episodes([walks[i] for i in chosen], to=model)
        status = model.wait()
        assert (status.transitions, status["fragments"], status["gaps"]) == (steps, 0, 0)
    assert status.episodes == status.fatal_episodes == 6
