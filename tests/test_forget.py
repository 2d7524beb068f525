"""`brink forget` takes episodes out of a model, and `brink export` writes the rest as a log."""

import csv

import numpy as np
import pytest
from brink_fixtures import run_json, wait_until
from brink_walks import create, graph, merged, printed, save, segments, send, status, walks

import brink

WILD = {"episode": "bad", "states": [[0.1 * step, 9999] for step in range(16)], "end": "truncated"}


@pytest.mark.parametrize("first", [False, True], ids=["last", "first"])
@pytest.mark.parametrize("flags", [("--producer", "broken"), ("--agent", "v2")], ids=["producer", "agent"])
def test_a_bad_worker_is_named_changes_little_and_can_be_forgotten(server, model_name, tmp_path, flags, first):
    episodes = walks(1, 4000)
    create(server, model_name)
    for bad in (first, not first):
        fields = {"producer": "broken", "agent": "v2"} if bad else {}
        send(server, model_name, 1, [WILD] if bad else list(segments(episodes, 10_000)), **fields)
    spoiled, clean = merged(server, model_name), run_json("analyze", save(tmp_path / "clean.npz", episodes))
    assert spoiled["epsilon"] == clean["epsilon"] and spoiled["nodes"] <= clean["nodes"] + len(WILD["states"])
    assert [(sign["producer"], sign["kind"]) for sign in spoiled["damage"]] == [("broken", "wild")]
    assert any("broken" in warning and "9999" in warning for warning in spoiled["warnings"])

    forgotten = printed(server, "forget", model_name, *flags)
    assert graph(forgotten) == graph(clean) and not forgotten["damage"]
    assert graph(printed(server, "rebuild", model_name, "--wait")) == graph(clean)
    again = server.run("forget", model_name, *flags, check=False)
    assert again.returncode == 1 and flags[1] in again.stderr


def test_a_log_is_forgotten_by_its_content_or_its_name_and_can_be_loaded_again(server, model_name, tmp_path):
    kept, dropped = save(tmp_path / "kept.npz", walks(1, 1000)), save(tmp_path / "dropped.npz", walks(2, 1000))
    alone, both = graph(run_json("analyze", kept)), graph(run_json("analyze", kept, dropped))
    server.run("load", model_name, kept)
    assert "holds no steps" in server.run("forget", model_name, "--log", dropped, check=False).stderr
    model = brink.Client(server.url).model(model_name)
    for forget in (
        lambda: printed(server, "forget", model_name, "--log", save(tmp_path / "copy.npz", walks(2, 1000))),
        lambda: printed(server, "forget", model_name, "--log", dropped, "--fatal", "x < 0"),
        lambda: printed(server, "forget", model_name, "--log", tmp_path / "gone" / "dropped.npz"),
        lambda: model.forget(log=dropped),
    ):
        assert graph(printed(server, "load", model_name, dropped, "--wait")) == both
        assert graph(forget()) == alone
    with pytest.raises(brink.NotFound, match="nobody"):
        model.forget(producer="nobody")


def test_one_agent_of_a_log_is_forgotten_alone(server, model_name, tmp_path):
    def write(name, agents):
        rows = [
            f"{number},{'abc'[number % 3]},{x},{y},{'' if step < len(walk) - 1 else 'fatal' if x >= 1 else 'safe'}\n"
            for number, walk in enumerate(walks(1, 1500))
            for step, (x, y) in enumerate(walk)
            if "abc"[number % 3] in agents
        ]
        (tmp_path / name).write_text("".join(["episode,agent,x,y,end\n", *rows]))
        return tmp_path / name

    server.run("load", model_name, write("all.csv", "abc"))
    left = printed(server, "forget", model_name, "--agent", "b")
    assert graph(left) == graph(run_json("analyze", write("two.csv", "ac"))) and not left["gaps"]


def test_a_trimmed_model_forgets_only_from_its_remainder(server, model_name, tmp_path):
    create(server, model_name, keep_bytes=1 << 20, epsilon=0.5)
    padded = np.zeros((100, 1000)).tolist()
    for sequence in range(1, 9):
        walk = np.linspace((0, 0), (1, sequence), 101).tolist()
        send(server, model_name, sequence, [{"episode": "e", "states": walk, "actions": padded, "end": "fatal"}])
    wait_until(lambda: status(server, model_name)["trimmed"], "the stream to be trimmed")
    refused = server.run("forget", model_name, "--producer", "worker", check=False)
    assert refused.returncode == 1 and "--from-remainder" in refused.stderr
    assert merged(server, model_name)["episodes"] == 8
    assert printed(server, "forget", model_name, "--producer", "worker", "--from-remainder")["episodes"] == 0


@pytest.fixture
def live(server, model_name):
    """A model with two producers that use the same names, a repeated batch, an open episode and a monitored one."""
    create(server, model_name, columns=["cost"])
    for producer, seed in (("a", 1), ("b", 2)):
        parts = list(segments(walks(seed, 1500), 40))
        for sequence, part in enumerate(parts[:-1], 1):
            steps = len(part["states"]) - 1
            part |= {"actions": [[sequence % 2]] * steps, "rewards": [0.25] * steps, "columns": {"cost": [2] * steps}}
            part |= {"cause": "east"} if part.get("end") == "fatal" else {}
            for _ in range(1 + (sequence == 2)):
                send(server, model_name, sequence, [part], producer=producer, agent=f"={producer}")
    send(server, model_name, 1, list(segments(walks(3, 100), 1000)), producer="c", mode="monitor")
    return merged(server, model_name)


@pytest.mark.parametrize("name", ["log.npz", "log.csv"])
def test_export_and_then_analyze_gives_the_servers_graph(server, model_name, live, tmp_path, name):
    server.run("export", model_name, "--out", tmp_path / name)
    from_python = brink.Client(server.url).model(model_name).export(tmp_path / "python" / name)
    for log in (tmp_path / name, from_python):
        assert graph(run_json("analyze", log, "--columns", "cost")) == graph(live)
    assert sorted(path.name for path in tmp_path.rglob("*") if path.is_file()) == [name, name]


def test_an_export_keeps_names_causes_actions_and_rewards(server, model_name, live, tmp_path):
    server.run("export", model_name, "--out", tmp_path / "log.npz")
    log = np.load(tmp_path / "log.npz")
    assert len(set(log["episode_names"])) == live["episodes"] and {"0", "0~2"} < set(log["episode_names"])
    assert set(log["episode_agents"]) == {"=a", "=b"}
    assert ((log["episode_causes"] == "east") == (log["episode_ends"] == 1)).all()
    assert set(log["actions"].ravel()) == {0, 1} and log["rewards"].sum() == live["transitions"] / 4

    rows = list(csv.DictReader(server.run("export", model_name, "--out", "-").stdout.splitlines()))
    assert {row["agent"] for row in rows} == {"'=a", "'=b"}
    assert sum(row["cause"] == "east" for row in rows) == live["fatal_episodes"]


def test_interleaved_episodes_are_exported_whole(server, model_name, tmp_path):
    episodes = walks(1, 1500)
    create(server, model_name)
    send(server, model_name, 1, sorted(segments(episodes, 10), key=lambda part: part["first_step"]))
    expected = graph(run_json("analyze", save(tmp_path / "whole.npz", episodes)))
    for name in ("log.npz", "log.csv"):
        server.run("export", model_name, "--out", tmp_path / name)
        assert graph(run_json("analyze", tmp_path / name)) == expected


def test_an_empty_model_exports_no_file(server, model_name, tmp_path):
    create(server, model_name)
    refused = server.run("export", model_name, "--out", tmp_path / "log.npz", check=False)
    assert refused.returncode == 1 and "no learned episodes" in refused.stderr and not list(tmp_path.iterdir())
