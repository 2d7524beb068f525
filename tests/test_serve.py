"""`brink serve`: what it refuses, what it counts, and how it stops."""

import http.client
import json
import socket
import urllib.error

import numpy as np
import pytest
from brink_fixtures import DEADLINE, free_port, run, wait_until
from brink_walks import create, explain, open_url, printed, save, send, settled, status, walks


def batch(segment):
    good = '{"episode": "good", "states": [[0, 0], [1, 1]]}'
    return f'{{"producer": "p", "sequence": 1, "segments": [{good}, {{"episode": "bad", {segment}}}]}}'.encode()


def refusal(url, body, content_type="application/json"):
    with pytest.raises(urllib.error.HTTPError) as raised:
        open_url(url, body, {"Content-Type": content_type})
    with raised.value as answer:
        return answer.status, json.load(answer)


BAD_BATCHES = {
    "NaN": (batch('"states": [[0, 0], [NaN, 1]]'), ["NaN", "segments[1]"]),
    "infinity": (batch('"states": [[0, 0], [1, -Infinity]]'), ["infinite", "segments[1]"]),
    "beyond float32": (batch('"states": [[0, 0], [1, 1e39]]'), ["segments[1]", "states[1]"]),
    "null": (batch('"states": [[0, 0], [1, null]]'), ["segments[1]", "states[1]"]),
    "wrong width": (batch('"states": [[0, 0, 0], [1, 1, 1]]'), ["segments[1]", "3 values", "2 features"]),
    "ragged": (batch('"states": [[0, 0], [1]]'), ["segments[1]", "states[1]"]),
    "rewards": (batch('"states": [[0, 0], [1, 1]], "rewards": [1, 2]'), ["segments[1]", "rewards has 2"]),
    "actions": (batch('"states": [[0, 0], [1, 1]], "actions": [[1], [2]]'), ["segments[1]", "actions has 2"]),
    "unknown end": (batch('"states": [[0, 0], [1, 1]], "end": "crash"'), ["segments[1]", "crash"]),
    "misspelt field": (batch('"states": [[0, 0], [1, 1]], "reward": [1]'), ["segments[1]", "reward"]),
    "cut off": (batch('"states": [[0, 0], [1, 1]]')[:-9], ["segments[1]"]),
}


@pytest.fixture(scope="module")
def untouched(server):
    create(server, "untouched")
    return "untouched"


@pytest.mark.parametrize(("body", "named"), BAD_BATCHES.values(), ids=BAD_BATCHES)
def test_a_bad_batch_is_refused_whole_with_its_place(server, untouched, body, named):
    code, error = refusal(f"{server.url}/v1/ingest/{untouched}", body)
    assert (code, error["code"]) == (400, "invalid_batch")
    assert all(part in error["message"] for part in named), error
    assert status(server, untouched)["position"] == 0


def test_a_body_over_the_limit_or_for_no_model_is_refused(server, untouched):
    good = batch('"states": [[0, 0], [1, 1]]')
    code, error = refusal(f"{server.url}/v1/ingest/{untouched}", good + b" " * 2**24)
    assert (code, error["code"]) == (413, "too_large") and "16 MiB" in error["message"]
    code, error = refusal(f"{server.url}/v1/ingest/absent", good)
    assert (code, error["code"]) == (404, "unknown_model") and '"absent"' in error["message"]
    assert status(server, untouched)["position"] == 0
    assert server.request("GET", "/v1/models/absent")[0] == 404


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ('{"states": []}', "empty"),
        ('{"states": [[0, 0], [0, NaN]]}', "states[1]"),
        ('{"states": [[0, 0, 0]]}', "2 features"),
        ('{"states": [[0, 0]], "objective": "fuel"}', "fuel"),
        ('{"states": [[0, 0]], "depth": -1}', "depth"),
    ],
)
def test_a_bad_query_is_refused_with_its_cause(server, untouched, query, named):
    code, error = refusal(f"{server.url}/v1/models/{untouched}/explain", query.encode())
    assert (code, error["code"]) == (400, "invalid_query") and named in error["message"]


@pytest.mark.parametrize(("first_step", "start", "fragments"), [(1, 1, 0), (5, 2, 1), (1, 2, 1)])
def test_only_a_segment_that_continues_its_episode_is_joined_to_it(server, model_name, first_step, start, fragments):
    create(server, model_name, epsilon=0.01)
    send(server, model_name, 1, [{"episode": "e", "states": [[0, 0], [1, 0]]}])
    later = {"episode": "e", "first_step": first_step, "states": [[start, 0], [3, 0]], "end": "fatal"}
    send(server, model_name, 3, [later])
    counts = settled(server, model_name)
    assert (counts["edges"], counts["fragments"], counts["gaps"]) == (2, fragments, 1)
    assert (explain(server, model_name, [[0, 0]])[0]["hops_to_risk"] is None) == bool(fragments)
    assert ("Fragments" in server.run("status", model_name).stdout) == bool(fragments)


@pytest.mark.parametrize("flags", [(), ("--scale", "minmax", "--epsilon", 0.03, "--direction", "reachable")])
def test_a_constant_feature_has_no_weight(server, model_name, tmp_path, flags):
    episodes = [np.column_stack([walk, np.full(len(walk), 7)]) for walk in walks(1, 4000)]
    server.run("load", model_name, save(tmp_path / "log.npz", episodes, ("x", "y", "gravity")), *flags, "--wait")
    for gravity in (7, 9):
        direction = printed(server, "explain", model_name, "--state", f"0.7,0,{gravity}")["direction"]
        assert direction[0] > 0 and direction[2] == 0


def test_a_second_serve_is_refused_the_folder_and_the_port(server, tmp_path):
    second = run("serve", "--data", server.data, "--listen", f"127.0.0.1:{free_port()}", check=False)
    assert second.returncode == 1 and f"{server.data} is in use" in second.stderr
    second = run("serve", "--data", tmp_path, "--listen", server.address, check=False)
    assert second.returncode == 1 and "--listen" in second.stderr
    assert server.request("GET", "/readyz")[0] == 200


@pytest.mark.parametrize(("service", "cause"), [("graph", "BRINK_NATS_URL"), ("grpah", "ingest, graph, risk, explain")])
def test_one_service_needs_its_name_and_shared_stores(tmp_path, service, cause):
    refused = run("serve", service, "--listen", f"127.0.0.1:{free_port()}", check=False, cwd=tmp_path)
    assert refused.returncode == 1 and cause in refused.stderr


def test_a_stop_finishes_the_requests_under_way_and_ends_the_streams(new_server):
    server, body = new_server(), batch('"states": [[0, 0], [1, 1]]')
    create(server, "m")
    host, port = server.address.split(":")

    def refuses_connections():
        with socket.socket() as probe:
            return probe.connect_ex((host, int(port))) != 0

    with open_url(f"{server.url}/v1/models/m/alerts/stream") as alerts:
        slow = http.client.HTTPConnection(server.address, timeout=DEADLINE)
        slow.request("POST", "/v1/ingest/m", headers={"Content-Length": len(body), "Expect": "100-continue"})
        assert b"100 Continue" in slow.sock.recv(1024)  # the handler has begun
        server.process.terminate()
        wait_until(refuses_connections, "the listener to close")
        slow.send(body)
        assert slow.getresponse().status == 200
        slow.close()
        alerts.read()
    assert server.process.wait(DEADLINE) == 0
    assert "cutting off" not in server.log.read_text()
    assert settled(server.start(), "m")["transitions"] == 2
