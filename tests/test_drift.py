"""Drift alerts, and the webhook that carries alerts to people."""

import base64
import http.server
import json
import secrets
import threading

import numpy as np
import pytest
import standardwebhooks
from brink_fixtures import run, wait_until
from brink_walks import create, open_url, random_walk, segments, send, settled, status

import brink

SECRET = base64.b64encode(secrets.token_bytes(32)).decode()


def walks(seed, count):
    random = np.random.default_rng(seed)
    return [random_walk(random, 0.2) for _ in range(count)]


def watch(server, model, episodes, agent="pilot", producer=None):
    parts = list(segments(episodes, 10_000))
    send(server, model, 1, parts, producer=producer or secrets.token_hex(4), agent=agent, mode="monitor")
    settled(server, model)


def taught(server, model):
    create(server, model, horizon=5)
    send(server, model, 1, list(segments(walks(1, 300), 10_000)))
    settled(server, model)
    return brink.Client(server.url).model(model)


def test_a_wrong_unit_raises_one_alert_that_only_those_who_ask_get(new_server):
    server = new_server()
    model = taught(server, "walk")
    watch(server, "walk", walks(2, 40))
    wrong = [walk * [1, 1000] for walk in walks(3, 6)]
    watch(server, "walk", wrong[:2])
    assert model.alerts(kind="drift") == []
    server.kill()  # the evidence so far is kept
    server.start()
    watch(server, "walk", wrong[2:])

    (alert,) = model.alerts(kind="drift")
    assert (alert.kind, alert.agent, alert.episode) == ("drift", "pilot", "0")
    assert (alert.drift["kind"], alert.drift["features"]) == ("unfamiliar", ["y"])
    risks = model.alerts(1000)
    assert {a.kind for a in risks} == {"risk"} and len(model.alerts(1000, kind="all")) == len(risks) + 1
    assert [a.id for a in model.watch(0, timeout=1)] == [a.id for a in risks]
    assert next(model.watch(0, kind="drift")).id == alert.id
    assert [a.id for a in model.alerts(1, after=alert.id - 1)] == [a.id for a in risks if a.id > alert.id][:1]
    assert "drift: in 3 of the last 3" in server.run("watch", "walk", "--after", alert.id - 1, "--count", 1).stdout
    with open_url(f"{server.url}/metrics") as metrics:
        lines = metrics.read().decode().splitlines()
    assert [line[-1] for line in lines if line.startswith("brink_drift_alerts_total") and "unfamiliar" in line] == ["1"]


def test_states_that_move_raise_an_alert_even_before_anything_is_learned(server, model_name):
    create(server, model_name)
    watch(server, model_name, walks(4, 100), "steady")
    watch(server, model_name, walks(5, 60) + [walk + [0, 2] for walk in walks(6, 20)], "biased")
    (alert,) = brink.Client(server.url).model(model_name).alerts(kind="drift")
    assert alert.agent == "biased" and alert.drift["message"].endswith("y is higher")


def test_failures_that_the_states_do_not_show_raise_an_alert(server, model_name):
    model = taught(server, model_name)
    sudden = [
        {"episode": str(i), "states": (walk[:3] * 0.1 - [0.85, 0]).tolist(), "end": "fatal"}
        for i, walk in enumerate(walks(7, 15))
    ]
    send(server, model_name, 1, sudden, producer="p", mode="monitor")
    settled(server, model_name)
    assert [alert.drift["kind"] for alert in model.alerts(kind="drift")] == ["failures"]


class Receiver(http.server.ThreadingHTTPServer):
    """Checks each signature with the specification's own library, and answers with `status`."""

    def __init__(self):
        self.status, self.taken, self.refused = 200, [], []
        receiver = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                standardwebhooks.Webhook(SECRET).verify(body, dict(self.headers))
                answer = receiver.status
                (receiver.taken if answer == 200 else receiver.refused).append(
                    (self.headers["webhook-id"], json.loads(body), self.path)
                )
                self.send_response(answer)
                self.send_header("Location", "/elsewhere")
                self.end_headers()

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.env = {
            "BRINK_WEBHOOK_URL": f"http://127.0.0.1:{self.server_port}/hidden-path",
            "BRINK_WEBHOOK_SECRET": SECRET,
        }


@pytest.fixture
def receiver():
    with Receiver() as listening:
        threading.Thread(target=listening.serve_forever, daemon=True).start()
        yield listening
        listening.shutdown()


def test_the_webhook_delivers_every_alert_in_order_through_an_outage_and_a_restart(new_server, receiver):
    server = new_server(env=receiver.env)
    model = taught(server, "walk")
    watch(server, "walk", walks(2, 10), "<!channel> @all")
    wait_until(lambda: len(receiver.taken) == len(model.alerts()) > 0, "the first alerts")
    assert "<" not in receiver.taken[0][1]["text"] and "@all" not in receiver.taken[0][1]["text"]

    receiver.status = 307
    watch(server, "walk", [walk * [1, 1000] for walk in walks(3, 5)])
    (stall,) = wait_until(lambda: len(receiver.refused) > 1 and status(server, "walk").get("stalled"), "a stall")
    assert (stall["work"], stall["reason"]) == ("webhook", "its address answers with the status 307")
    server.stop()
    receiver.status = 200
    server.start()
    alerts = model.alerts(1000, kind="all")
    wait_until(lambda: len(receiver.taken) >= len(alerts), "the rest")

    assert [body["data"] for _, body, _ in receiver.taken] == [alert.raw for alert in alerts]
    assert {body["type"] for _, body, _ in receiver.taken} == {"alert.risk", "alert.drift"}
    assert {name for name, _, _ in receiver.refused} < {name for name, _, _ in receiver.taken}
    assert {path for _, _, path in receiver.refused} == {"/hidden-path"}
    assert "hidden-path" not in server.log.read_text() and SECRET not in server.log.read_text()


def test_an_alert_that_is_refused_for_good_holds_up_no_other(new_server, receiver):
    server, receiver.status = new_server(env=receiver.env | {"BRINK_WEBHOOK_KIND": "risk"}), 400
    model = taught(server, "walk")
    watch(server, "walk", [walk * [1, 1000] for walk in walks(3, 5)] + walks(2, 10))
    wait_until(lambda: len(receiver.refused) == len(model.alerts()) > 1, "each alert to be tried once")
    assert model.alerts(kind="drift") and {body["type"] for _, body, _ in receiver.refused} == {"alert.risk"}


def test_a_webhook_needs_a_secret(tmp_path, receiver):
    done = run("serve", "--data", tmp_path, env=receiver.env | {"BRINK_WEBHOOK_SECRET": "short"}, check=False)
    assert done.returncode == 1 and "openssl rand -base64 32" in done.stderr
