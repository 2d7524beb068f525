"""Alerts reach `brink watch`, server-sent events and metrics, once each."""

import json
import re
import signal
import subprocess

import numpy as np
import pytest
from brink_fixtures import BINARY, DEADLINE, environment, wait_until
from brink_walks import open_url, printed, save, send, walks

# A long calm, then ten steps at the edge.
EXCURSION = [[-0.9, 0]] * 30 + [[1.05, 0]] * 10


@pytest.fixture
def train(tmp_path):
    log = save(tmp_path / "log.npz", walks(1, 8000))
    return lambda server, model: printed(server, "load", model, log, "--false-alarm-rate", 0.4, "--wait")


def fly(server, model, sequence, agent="pilot"):
    send(server, model, sequence, [{"episode": f"e{sequence}", "states": EXCURSION}], mode="monitor", agent=agent)


def next_alert(events):
    return next(json.loads(line.removeprefix(b"data:")) for line in events if line.startswith(b"data:"))


def test_an_alert_reaches_every_outlet_with_its_explanation(server, model_name, train):
    train(server, model_name)
    stream = f"{server.url}/v1/models/{model_name}/alerts/stream"
    with open_url(stream) as events:
        assert events.headers["Content-Type"] == "text/event-stream"
        fly(server, model_name, 1)
        first = next_alert(events)
    assert (first["agent"], first["episode"], first["step"]) == ("pilot", "e1", 30)
    assert first["risk"] > first["threshold"] and first["explanation"]["similar_failures"]

    fly(server, model_name, 2, agent="\x1b[2Jother")
    with open_url(stream, headers={"Last-Event-ID": str(first["id"])}) as events:
        second = next_alert(events)
    assert server.request("GET", f"/v1/models/{model_name}/alerts")[1]["alerts"] == [first, second]

    assert printed(server, "watch", model_name, "--last", 1, "--count", 1) == second
    assert printed(server, "watch", model_name, "--agent", second["agent"], "--count", 1) == second
    lines = server.run("watch", model_name, "--after", 0, "--count", 2).stdout
    assert "pilot  episode e1, step 30" in lines and "\x1b" not in lines

    def counted():
        with open_url(f"{server.url}/metrics") as metrics:
            return re.search(rf'^brink_alerts_total{{.*"{model_name}".*}} 2$', metrics.read().decode(), re.MULTILINE)

    wait_until(counted, "both alerts in the metrics")


def test_watch_neither_misses_nor_repeats_an_alert_through_kill_9(new_server, train):
    server = new_server()
    train(server, "m")
    command, env = [BINARY, "watch", "m", "--json"], environment({"BRINK_URL": server.url})
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as watch:
        try:
            fly(server, "m", 1)
            seen = [json.loads(watch.stdout.readline())["episode"]]
            fly(server, "m", 2)
            server.kill()
            server.start()
            fly(server, "m", 2)
            fly(server, "m", 3)
            seen += [json.loads(watch.stdout.readline())["episode"] for _ in range(2)]
            assert seen == ["e1", "e2", "e3"]
            watch.send_signal(signal.SIGINT)
            assert watch.wait(DEADLINE) == 0
        finally:
            watch.kill()


def test_a_log_can_be_monitored_and_learned_afterwards(server, model_name, train, tmp_path):
    flight = save(tmp_path / "flight.npz", [np.float32(EXCURSION)])
    refused = server.run("load", model_name, flight, "--mode", "monitor", check=False)
    assert refused.returncode == 1 and "no model" in refused.stderr

    trained = train(server, model_name)
    for _ in range(2):
        watched = printed(server, "load", model_name, flight, "--mode", "monitor", "--agent", "v2", "--wait")
        assert (watched["transitions"], watched["monitored_transitions"]) == (trained["transitions"], 39)
    assert [(agent["agent"], agent["warned"]) for agent in watched["agents"]] == [("v2", 1)]
    assert printed(server, "load", model_name, flight, "--wait")["transitions"] == trained["transitions"] + 39
