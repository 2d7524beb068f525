"""`brink compare` as a gate, and the same figures from every interface."""

import re

import numpy as np
import pandas as pd
import pytest
from brink_browser import documents
from brink_fixtures import Server, run, run_json
from brink_walks import create, printed, random_walk, save, send

import brink

CAUSES = ("--fatal", "up=x >= 1 && y > 0", "--fatal", "down=x >= 1")


def walks(seed, count, pull):
    random = np.random.default_rng(seed)
    return [random_walk(random, 0.15, pull).astype(np.float32) for _ in range(count)]


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    sizes = {"train": (200, 0), "old": (80, -0.01), "new": (80, 0.015)}
    made = {name: walks(seed, *size) for seed, (name, size) in enumerate(sizes.items())}
    return {
        name: save(folder / f"{name}.npz", own, rewards=np.concatenate([walk[1:, 1] for walk in own]))
        for name, own in made.items()
    }


@pytest.fixture(scope="module")
def live(tmp_path_factory, logs):
    server = Server(tmp_path_factory.mktemp("server"))
    try:
        server.start().run("load", "walk", logs["train"], "--wait", *CAUSES)
        for name in ("old", "new"):
            server.run("load", "walk", logs[name], "--mode", "monitor", *CAUSES)
        yield server
    finally:
        server.kill()


@pytest.fixture(scope="module")
def report(tmp_path_factory, logs):
    out = tmp_path_factory.mktemp("report")
    run("analyze", logs["train"], "--episodes", logs["old"], "--episodes", logs["new"], "--out", out, *CAUSES)
    return documents(out / "report.html")


def figures(answer):
    """Leave out where an answer came from, and digits that depend on the order of a sum."""
    if isinstance(answer, dict):
        origins = ("producer", "ordinal", "version", "outdated")
        return {key: figures(value) for key, value in answer.items() if key not in origins}
    if isinstance(answer, list):
        return [figures(value) for value in answer]
    return round(answer, 9) if isinstance(answer, float) else answer


def test_every_interface_gives_one_comparison(logs, live, report):
    command = run_json("compare", logs["old"], logs["new"], *CAUSES)
    assert command["verdict"] == "worse" and len(command["candidate"]["causes"]) == 2
    others = [
        printed(live, "compare", "--model", "walk", "old", "new"),
        live.request("GET", "/v1/models/walk/compare?baseline=old&candidate=new")[1],
        brink.Client(live.url).model("walk").compare("old", "new"),
        brink.compare(logs["old"], logs["new"], fatal={"up": "x >= 1 && y > 0", "down": "x >= 1"}),
        next(p for p in report["views/pairs"] if (p["baseline"]["agent"], p["candidate"]["agent"]) == ("old", "new")),
    ]
    for other in others:
        assert figures(dict(other)) == figures(command)


def test_every_interface_gives_one_evaluation_and_one_account_of_an_agent(logs, live, report):
    command = run_json("evaluate", logs["train"], "--episodes", logs["old"], "--episodes", logs["new"], *CAUSES)
    model = brink.Client(live.url).model("walk")
    fitted = brink.fit(logs["train"], fatal={"up": "x >= 1 && y > 0", "down": "x >= 1"})
    others = [
        printed(live, "evaluate", "--model", "walk"),
        model.evaluation()["report"],
        dict(fitted.evaluate([logs["old"], logs["new"]])),
        report["views/trust"]["answer"]["report"],
    ]
    assert command["held_out"]["episodes"] == 160
    for other in others:
        assert figures(other) == figures(command)

    compared = model.compare("old", "new")["candidate"]
    for view in (model.compare_agents(), report["views/agents"]["answer"]):
        shown, scored = view["agents"][0], command["agents"][0]
        assert shown["agent"] == scored["agent"] == "new"
        for key in ("mean_risk", "mean_risk_interval"):
            assert figures(shown[key]) == figures(scored[key])
        for key in ("failure_rate", "failures_per_1000_steps", "causes", "return", "survival"):
            assert figures(shown[key]) == figures(scored["standing"][key]) == figures(compared[key])


def test_a_lead_is_chosen_alike_for_files_and_for_a_model(logs, live):
    flags = (logs["train"], "--episodes", logs["old"], "--episodes", logs["new"], *CAUSES)
    short, long = (run_json("evaluate", *flags, "--lead", steps)["lead"] for steps in (1, 1000))
    assert short["met"] and short["warned_in_time"]["rate"] >= 0.9 and not long["met"]
    assert figures(printed(live, "evaluate", "--model", "walk", "--lead", 1)["lead"]) == figures(short)
    assert f"--horizon {short['horizon']} --false-alarm-rate" in run("evaluate", *flags, "--lead", 1).stdout


@pytest.mark.parametrize(
    ("pair", "gate", "status"),
    [
        ("old new", "worse", 3),
        ("new old", "worse", 0),
        ("new old", "not-safer", 0),
        ("old old", "worse", 0),
        ("old old", "not-safer", 3),
        ("old new", "never", 1),
    ],
)
def test_a_gate_exits_with_3(logs, pair, gate, status):
    done = run("compare", *map(logs.get, pair.split()), "--fail-if", gate, check=False)
    assert done.returncode == status
    assert ("more episodes of each would decide it" in done.stdout) == (pair == "old old")


def test_names_stay_text_in_markdown(tmp_path):
    name = "`a|b` @team <img src=x> [x](y)"
    paths = [save(tmp_path / f"{stem}.npz", walks(1, 30, pull)) for stem, pull in (("old", -0.1), (name, 0.1))]
    comment = run("compare", *paths, "--format", "markdown").stdout
    assert comment.startswith(f"### `` {name} `` is worse than `old`")
    rows = [line for line in comment.splitlines() if line.startswith("|")]
    assert {len(re.findall(r"(?<!\\)\|", row)) for row in rows} == {5}


def test_frames_with_their_columns_in_another_order_compare_alike():
    def frame(own):
        rows = [(e, t, x, y) for e, walk in enumerate(own) for t, (x, y) in enumerate(walk)]
        return pd.DataFrame(rows, columns=["episode", "step", "x", "y"])

    old, new = frame(walks(1, 60, -0.03)), frame(walks(2, 60, 0.03))
    compared = brink.compare(old, new, fatal="x >= 1", safe="true")
    assert compared.verdict == "worse" and "candidate against baseline: worse" in compared._repr_html_()
    assert brink.compare(old, new[["y", "x", "step", "episode"]], fatal="x >= 1", safe="true") == compared


def test_a_live_comparison_counts_running_episodes_and_names_a_missing_agent(server, model_name):
    create(server, model_name)
    fell = [{"episode": f"e{i}", "states": [[0, 0], [1, 0]], "end": "fatal"} for i in range(12)]
    going = [{"episode": f"r{i}", "states": [[0, 0]] * 4} for i in range(12)]
    send(server, model_name, 1, fell)
    missing = server.run("compare", "--model", model_name, "(unnamed)", "next", check=False)
    assert missing.returncode == 1 and 'no episode of the agent "next"' in missing.stderr
    send(server, model_name, 2, going, agent="next", mode="monitor")
    compared = printed(server, "compare", "--model", model_name, "(unnamed)", "next")
    assert (compared["verdict"], compared["candidate"]["censored"]) == ("safer", 12)
