"""Past 64 features, the graph is built on principal components."""

import numpy as np
from brink_fixtures import run_json
from brink_walks import explain, graph, merged, walks

WIDTH = 100


def save_wide(path):
    """Save walks in the plane, turned into many dimensions, with a little noise in each."""
    random, episodes = np.random.default_rng(0), walks(1, 2000)
    plane = np.vstack(episodes)
    states = plane @ random.normal(size=(2, WIDTH)) + random.normal(0, 0.01, (len(plane), WIDTH))
    states[:, 0] = plane[:, 0]
    ends = [1 if walk[-1, 0] >= 1 else 2 for walk in episodes]
    np.savez(path, observations=states, episode_lengths=[len(walk) - 1 for walk in episodes], episode_ends=ends)
    return states


def test_a_wide_graph_is_the_same_on_any_cpu_and_answers_in_features(new_server, tmp_path):
    states, server = save_wide(tmp_path / "wide.npz"), new_server(env={"GODEBUG": "cpu.avx2=off"})
    server.run("load", "m", tmp_path / "wide.npz")
    assert graph(merged(server, "m")) == graph(run_json("analyze", tmp_path / "wide.npz"))

    server.stop()
    near_failure = states[np.argmin(abs(states[:, 0] - 0.9))]
    merged(server.start(), "m")
    (answer,) = explain(server, "m", [near_failure.tolist()], direction="reachable")
    assert len(answer["direction"]) == WIDTH and answer["direction"][0] > 0.5
    end = answer["path_to_risk"]["end_state"]
    assert len(end) == WIDTH and np.abs(states - end).max(axis=1).min() < 0.05
