"""Seeded logs for the tests of a server, and ways to send them and to wait for them."""

import json
import urllib.request

import numpy as np
from brink_fixtures import DEADLINE, ROOT, wait_until

LANDER, AGENT = (ROOT / "internal" / "demo" / name for name in ("lander.npz", "agent.npz"))
GRAPH = (
    *("features", "epsilon", "transitions", "episodes", "fatal_episodes"),
    *("nodes", "edges", "fatal_nodes", "risky_nodes"),
)


def random_walk(random, stride, pull=0.0, longest=3000):
    """Return a walk in the plane, pulled along x. It fails on reaching x = 1, and is safe at x = -1."""
    path = np.cumsum(random.normal((pull, 0), stride, (longest, 2)), axis=0)
    return path[: np.argmax(abs(path[:, 0]) >= 1) + 1]


def walks(seed, steps):
    """Return random walks of at least so many steps in all."""
    random, episodes = np.random.default_rng(seed), []
    while steps > 0:
        episodes.append(random_walk(random, 0.1).astype(np.float32))
        steps -= len(episodes[-1]) - 1
    return episodes


def save(path, episodes, names=("x", "y"), **more):
    np.savez(
        path,
        observations=np.vstack(episodes),
        episode_lengths=[len(walk) - 1 for walk in episodes],
        episode_ends=[1 if walk[-1, 0] >= 1 else 2 for walk in episodes],
        feature_names=names,
        **more,
    )
    return path


def segments(episodes, steps):
    """Yield the episodes as JSON segments of at most so many steps."""
    for name, walk in enumerate(episodes):
        for first in range(0, len(walk) - 1, steps):
            end = {"end": "fatal" if walk[-1, 0] >= 1 else "safe"} if first + steps >= len(walk) - 1 else {}
            yield {"episode": str(name), "first_step": first, "states": walk[first : first + steps + 1].tolist()} | end


def graph(summary):
    return {name: summary[name] for name in GRAPH}


def status(server, model):
    code, answer = server.request("GET", f"/v1/models/{model}")
    assert code == 200, answer
    return answer


def settled(server, model):
    """Return the status once all that was acknowledged is queryable."""

    def caught_up():
        now = status(server, model)
        return now if now["queryable"] == now["position"] and now["generation"] and not now["rebuilding"] else None

    return wait_until(caught_up, f"{model} to catch up")


def merged(server, model):
    """Return the status once the graph has all that was acknowledged. It waits for no forecast."""

    def caught_up():
        now = status(server, model)
        return now if now["visible"] == now["position"] and now["generation"] and not now["rebuilding"] else None

    return wait_until(caught_up, f"the graph of {model} to catch up")


def create(server, model, **settings):
    code, answer = server.request("PUT", f"/v1/models/{model}", {"features": ["x", "y"]} | settings)
    assert code == 201, answer


def send(server, model, sequence, parts, **fields):
    batch = {"producer": "worker", "sequence": sequence, "segments": parts} | fields
    code, answer = server.request("POST", f"/v1/ingest/{model}", batch)
    assert code == 200, answer


def explain(server, model, states, **query):
    code, answer = server.request("POST", f"/v1/models/{model}/explain", {"states": states} | query)
    assert code == 200, answer
    return answer["explanations"]


def open_url(url, data=None, headers=None):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return opener.open(urllib.request.Request(url, data, headers or {}), timeout=DEADLINE)


def printed(server, *arguments):
    """Run a command against the server, and return its JSON."""
    return json.loads(server.run(*arguments, "--json").stdout)
