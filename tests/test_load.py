"""`brink load` gives the model that `brink analyze` does, however the log arrives and whatever cuts it short."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import pairwise, zip_longest
from urllib.error import HTTPError

import numpy as np
import pytest
from brink_fixtures import BINARY, DEADLINE, environment, run_json
from brink_walks import (
    AGENT,
    LANDER,
    create,
    explain,
    graph,
    merged,
    open_url,
    printed,
    save,
    segments,
    send,
    status,
    walks,
)

PAPER = ("--scale", "minmax", "--epsilon", 0.1, "--direction", "reachable")
PORTABLE = {"GOMAXPROCS": 1, "GODEBUG": "cpu.avx2=off"}


@pytest.mark.parametrize("flags", [(), PAPER], ids=["defaults", "paper"])
def test_load_equals_analyze_on_any_cpu(server, new_server, model_name, tmp_path, flags):
    states = np.load(AGENT)["observations"][::400]
    probe = save(tmp_path / "probe.npz", [states], names=np.load(AGENT)["feature_names"])
    analysed = run_json("analyze", LANDER, *flags, "--episodes", probe, "--out", tmp_path)
    steps = [json.loads(line) for line in (tmp_path / "steps.jsonl").read_text().splitlines()]
    assert any(step["direction"] for step in steps)

    # Training amplifies rounding, so only the graph, and what comes from it, is the same on another kind of CPU.
    of_graph = ["distance", "graded_risk", *(["direction"] if flags else [])]
    portable = new_server(env=PORTABLE)
    server.run("load", model_name, LANDER, *flags, "--wait")
    portable.run("load", model_name, LANDER, *flags)
    for served, fields in ((portable, of_graph), (server, [*of_graph, "risk", "direction"])):
        assert graph(merged(served, model_name)) == graph(analysed)
        for ours, theirs in zip(explain(served, model_name, states.tolist()), steps, strict=True):
            for exact in ("node", "risky", "hops_to_risk"):
                assert ours[exact] == theirs[exact]
            for close in fields:
                assert ours[close] == pytest.approx(theirs[close], abs=1e-3)


@pytest.mark.parametrize(("steps", "count"), [(7, 40), (100, 3), (3000, 1000)])
def test_the_size_of_batches_changes_nothing(server, model_name, tmp_path, steps, count):
    episodes = walks(1, 24_000)
    parts = list(segments(episodes, steps))
    create(server, model_name)
    for sequence, first in enumerate(range(0, len(parts), count), 1):
        send(server, model_name, sequence, parts[first : first + count])
    assert graph(merged(server, model_name)) == graph(run_json("analyze", save(tmp_path / "log.npz", episodes)))


def test_a_load_that_is_killed_with_its_server_is_finished_by_running_it_again(new_server):
    server, passed = new_server(), 6

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            with open_url(server.url + self.path, body, {"Content-Type": self.headers["Content-Type"]}) as answer:
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + answer.read())

    # The relay passes only the first batches on, so the load cannot finish ahead of the kill.
    with HTTPServer(("127.0.0.1", 0), Relay) as relay:
        relay.timeout = DEADLINE
        env = environment({"BRINK_URL": server.url, "BRINK_INGEST_URL": f"http://127.0.0.1:{relay.server_port}"})
        with subprocess.Popen([BINARY, "load", "m", LANDER], env=env) as load:
            for _ in range(passed):
                relay.handle_request()
            server.kill()
            load.kill()

    kept, analysed = merged(server.start(), "m"), run_json("analyze", LANDER)
    assert kept["position"] == passed
    assert 0 < kept["transitions"] < analysed["transitions"]
    finished = printed(server, "load", "m", LANDER, "--wait")
    assert graph(finished) == graph(analysed)
    assert finished["load"]["held_transitions"] == kept["transitions"]


def test_a_load_into_a_model_that_is_deleted_meanwhile_says_so(server, model_name):
    class Relay(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            try:
                answer = open_url(server.url + self.path, body, {"Content-Type": self.headers["Content-Type"]})
            except HTTPError as refusal:
                answer = refusal
            with answer:
                server.request("DELETE", f"/v1/models/{model_name}")
                self.wfile.write(f"HTTP/1.0 {answer.status} -\r\n\r\n".encode() + answer.read())

    with HTTPServer(("127.0.0.1", 0), Relay) as relay, ThreadPoolExecutor() as pool:
        relay.timeout = DEADLINE
        env = {"BRINK_INGEST_URL": f"http://127.0.0.1:{relay.server_port}"}
        load = pool.submit(server.run, "load", model_name, LANDER, env=env, check=False)
        for _ in range(2):
            relay.handle_request()
        assert "was deleted during the load" in load.result().stderr and "keeps" not in load.result().stderr


def test_kill_9_keeps_every_acknowledged_batch(new_server, tmp_path):
    server, episodes = new_server(), walks(2, 3000)
    create(server, "m")
    for sequence, part in enumerate(segments(episodes, 60), 1):
        send(server, "m", sequence, [part])
        if sequence % 20 == 0:
            server.kill()
            server.start()
    assert graph(merged(server, "m")) == graph(run_json("analyze", save(tmp_path / "log.npz", episodes)))


def test_a_log_is_known_by_its_content(server, model_name, tmp_path):
    episodes = walks(1, 2000)
    first = printed(server, "load", model_name, save(tmp_path / "a.npz", episodes), "--wait")
    renamed = server.run("load", model_name, save(tmp_path / "b.npz", episodes)).stdout
    assert "Sent nothing" in renamed
    assert status(server, model_name)["position"] == first["position"]


def interleaved_rows(episodes, environments):
    """Return the lines of a CSV file that several environments write to in turn."""
    lanes = [[] for _ in range(environments)]
    for name, walk in enumerate(episodes):
        ends = [""] * (len(walk) - 1) + ["fatal" if walk[-1, 0] >= 1 else "safe"]
        rows = enumerate(zip(walk, ends, strict=True))
        min(lanes, key=len).extend(f"{name},{step},{x},{y},{end}\n" for step, ((x, y), end) in rows)
    return ["episode,step,x,y,end\n", *(row for rows in zip_longest(*lanes) for row in rows if row)]


@pytest.mark.parametrize("environments", [1, 5])
@pytest.mark.parametrize("in_parts", [False, True], ids=["file", "folder"])
def test_a_log_that_grows_counts_once(server, model_name, tmp_path, environments, in_parts):
    header, *rows = interleaved_rows(walks(3, 12_000), environments)
    logs, loaded = tmp_path / "logs", {"transitions": 0}
    logs.mkdir()
    # Each state is a node, so the order in which they come changes nothing.
    flags = ("--epsilon", 0)
    for first, last in pairwise([0, 3000, 3040, 9000, len(rows)]):
        name, lines = (f"part-{first}.csv", rows[first:last]) if in_parts else ("run.csv", rows[:last])
        (logs / name).write_text("".join([header, *lines]))
        before, loaded = loaded, printed(server, "load", model_name, logs, *flags, "--wait")
        assert loaded["load"]["held_transitions"] == before["transitions"]
    assert graph(loaded) == graph(run_json("analyze", logs, *flags))
    assert (loaded["fragments"], loaded["gaps"], loaded["duplicates"]) == (0, 0, 0)

    (tmp_path / "older.csv").write_text("".join([header, *rows[:3040]]))
    assert "Sent nothing" in server.run("load", model_name, tmp_path / "older.csv").stdout


def test_loads_of_a_growing_log_may_overlap(server, model_name, tmp_path):
    lines = interleaved_rows(walks(4, 30_000), 3)
    for name, rows in {"a": 2000, "b": len(lines), "c": len(lines)}.items():
        (tmp_path / f"{name}.csv").write_text("".join(lines[:rows]))
    server.run("load", model_name, tmp_path / "a.csv")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: server.run("load", model_name, tmp_path / name), ["b.csv", "c.csv"]))
    whole = run_json("analyze", tmp_path / "c.csv")
    for count in ("transitions", "episodes", "fatal_episodes"):
        assert merged(server, model_name)[count] == whole[count]


def test_an_npz_that_grows_equals_the_last_one_alone(server, model_name, tmp_path):
    episodes = walks(5, 9000)
    cut = dict(np.load(save(tmp_path / "log.npz", [*episodes[:20], episodes[20][:-5]])))
    cut["episode_ends"][-1] = 0
    np.savez(tmp_path / "log.npz", **cut)
    server.run("load", model_name, tmp_path / "log.npz")
    loaded = printed(server, "load", model_name, save(tmp_path / "log.npz", episodes), "--wait")
    assert graph(loaded) == graph(run_json("analyze", tmp_path / "log.npz"))


def test_features_are_matched_by_name(server, model_name, tmp_path):
    episodes = walks(1, 2000)
    server.run("load", model_name, save(tmp_path / "a.npz", episodes), "--wait")
    swapped = dict(np.load(tmp_path / "a.npz")) | {"feature_names": ["y", "x"]}
    np.savez(tmp_path / "b.npz", **swapped | {"observations": swapped["observations"][:, ::-1]})
    assert "Sent nothing" in server.run("load", model_name, tmp_path / "b.npz").stdout


def spoil(episodes, value):
    episodes[-1][3, 1] = value
    return episodes


def cut_off(path):
    path.write_bytes(save(path, walks(2, 500)).read_bytes()[:-300])


BAD_LOGS = {
    "NaN": (lambda path: save(path, spoil(walks(2, 9000), np.nan)), "NaN"),
    "infinity": (lambda path: save(path, spoil(walks(2, 9000), np.inf)), "infinite"),
    "mismatched lengths": (lambda path: save(path, walks(2, 500), rewards=np.zeros(3)), "rewards"),
    "cut off": (cut_off, "cut"),
    "other features": (lambda path: save(path, walks(2, 500), names=("x", "z")), '"y"'),
}


@pytest.mark.parametrize(("write", "cause"), BAD_LOGS.values(), ids=BAD_LOGS)
def test_a_bad_log_is_named_and_none_of_the_load_is_sent(server, model_name, tmp_path, write, cause):
    write(tmp_path / "bad.npz")
    logs = (save(tmp_path / "good.npz", walks(1, 500)), tmp_path / "bad.npz")
    assert server.run("load", model_name, *logs, check=False).returncode == 1
    assert server.request("GET", f"/v1/models/{model_name}")[0] == 404

    create(server, model_name)
    refused = server.run("load", model_name, *logs, check=False)
    assert refused.returncode == 1
    assert "bad.npz" in refused.stderr and cause in refused.stderr
    assert status(server, model_name)["position"] == 0


def test_a_derived_feature_that_fails_late_in_a_log_sends_nothing(server, model_name, tmp_path):
    create(server, model_name, derived=[{"name": "ratio", "expression": "x / y"}])
    refused = server.run("load", model_name, save(tmp_path / "log.npz", spoil(walks(2, 9000), 0)), check=False)
    assert refused.returncode == 1 and "ratio" in refused.stderr
    assert status(server, model_name)["position"] == 0


def test_a_log_that_lacks_a_column_of_the_risky_rule_sends_nothing(server, model_name, tmp_path):
    create(server, model_name, columns=["cost"], risky="cost > 0")
    episodes = walks(1, 500)
    whole = save(tmp_path / "a.npz", episodes, column_cost=np.zeros(sum(len(walk) - 1 for walk in episodes)))
    refused = server.run("load", model_name, whole, save(tmp_path / "b.npz", walks(2, 500)), check=False)
    assert refused.returncode == 1 and '"cost"' in refused.stderr
    assert status(server, model_name)["position"] == 0
    assert printed(server, "load", model_name, whole, "--wait")["episodes"] == len(episodes)


def test_load_does_not_change_the_settings_of_a_model(server, model_name, tmp_path):
    log = save(tmp_path / "log.npz", walks(1, 500))
    server.run("load", model_name, log, "--horizon", 7)
    refused = server.run("load", model_name, log, "--horizon", 8, check=False)
    assert refused.returncode == 1 and "horizon" in refused.stderr and "brink rebuild" in refused.stderr
    server.run("load", model_name, log)
    assert status(server, model_name)["settings"]["horizon"] == 7
