"""The paper's method on the full-size logs, against the answers of an independent NumPy implementation."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from brink_fixtures import run, run_json

DATA = Path(os.environ["BRINK_DATA_SETS"])
PAPER = ("--scale", "minmax", "--direction", "reachable")
COUNTS = ("transitions", "episodes", "nodes", "edges", "fatal_nodes", "risky_nodes")


def save_first_episode(log, path):
    with np.load(log) as arrays:
        length = arrays["episode_lengths"][0]
        states, ends = arrays["observations"][: length + 1], arrays["episode_ends"][:1]
    np.savez(path, observations=states, episode_lengths=[length], episode_ends=ends)
    return path


def read_steps(folder):
    return [json.loads(line) for line in (folder / "steps.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    ("task", "explained", "epsilon", "depth"),
    [("bipedal", "bipedal_bad", 0.2, 6), ("lunar", "lunar_bad", 0.1, 10), ("lava", "lava_train", 0.01, 10)],
)
def test_graph_labels_and_directions_equal_the_key(tmp_path, task, explained, epsilon, depth):
    key = json.loads((DATA.parent / "reference" / "expected" / f"{task}.json").read_text())
    episode = save_first_episode(DATA / f"{explained}.npz", tmp_path / "episode.npz")
    flags = (*PAPER, "--epsilon", epsilon, "--depth", depth, "--episodes", episode, "--out", tmp_path)
    summary = run_json("analyze", DATA / f"{task}_train.npz", *flags)

    assert {name: summary[name] for name in COUNTS} == {name: key[name] for name in COUNTS}
    for got, want in zip(read_steps(tmp_path), key["steps"], strict=True):
        for exact in ("node", "hops_to_risk", "reachable"):
            assert got[exact] == want[exact]
        assert got["distance"] == pytest.approx(want["distance"], abs=1e-6)
        assert got["graded_risk"] == pytest.approx(want["graded_risk"], abs=1e-6)
        assert got["direction"] == (want["direction"] and pytest.approx(want["direction"], abs=1e-3))


def test_the_lava_start_has_no_direction_at_any_depth_up_to_ten(server, model_name):
    server.run("load", model_name, DATA / "lava_train.npz", *PAPER, "--epsilon", 0.01, "--wait")
    for depth in range(1, 12):
        _, answer = server.request("POST", f"/v1/models/{model_name}/explain", {"states": [[0, 0]], "depth": depth})
        assert (answer["explanations"][0]["direction"] is None) == (depth <= 10)


@pytest.mark.parametrize("flags", [(), (*PAPER, "--epsilon", 0.2)], ids=["defaults", "paper"])
def test_the_walker_is_the_same_served_and_on_any_cpu(server, model_name, flags):
    log = DATA / "bipedal_train.npz"
    server.run("load", model_name, log, *flags, "--wait")
    summaries = [
        json.loads(server.run("status", model_name, "--json").stdout),
        run_json("analyze", log, *flags),
        json.loads(run("analyze", log, *flags, "--json", env={"GOMAXPROCS": 1, "GODEBUG": "cpu.avx2=off"}).stdout),
    ]
    served, analysed, portable = ({name: summary[name] for name in (*COUNTS, "epsilon")} for summary in summaries)
    assert served == analysed == portable
