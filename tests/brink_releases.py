"""What the fixtures of a release hold, for the script that writes them and the tests that open them."""

import subprocess
from contextlib import ExitStack, contextmanager

import numpy as np
from brink_fixtures import ROOT, Server, free_port

FIXTURES = ROOT / "tests" / "upgrade"
MODELS = ("live", "grid", "trimmed")
POLE = [[0, 0.1, angle, -0.2] for angle in (-0.1, -0.02, 0.02, 0.1)]
PROBES = [[0.9, 0], [0.5, 0.25], [0, 0], [-0.75, -0.5]]

TRAIN = ["train", "--steps", 200, "--hidden", 8, "--max-steps", 20]
ENVIRONMENT = ["--", "python", "-m", "brink.env", "CartPole-v1"]
TUNE = ["tune", "--dimensions", 2, "--checkpoint", "tune.json"]
BOWL = ["--", "python", "-uc", "import sys\nfor line in sys.stdin: print(-sum((v - 1) ** 2 for v in eval(line)))"]


def flight(first, last):
    """A segment of a monitored episode that is at the fatal edge from step 30 to 39, and again from step 70."""
    xs = np.tile(np.repeat([-0.9, 1.05], [30, 10]), 2)[first : last + 1]
    return {"episode": "flight", "first_step": first, "states": [[x, 0] for x in xs]}


@contextmanager
def running(folder, fleet):
    """Run Brink on a folder: its data folder, or with fleet the stores of a NATS and a Redis server."""
    with ExitStack() as stack:
        server = Server(folder)
        if fleet:
            nats, redis = free_port(), free_port()
            (folder / "redis").mkdir(exist_ok=True)
            plain = ["--appendonly", "yes", "--aof-use-rdb-preamble", "no", "--save", ""]  # which any Redis 7 reads
            for command in (
                ["nats-server", "--jetstream", "--addr", "127.0.0.1", "--port", nats, "--store_dir", folder / "nats"],
                ["redis-server", "--bind", "127.0.0.1", "--port", redis, "--dir", folder / "redis", *plain],
            ):
                store = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
                stack.enter_context(store)
                stack.callback(store.terminate)
            server.env = {"BRINK_NATS_URL": f"nats://127.0.0.1:{nats}", "BRINK_REDIS_URL": f"redis://127.0.0.1:{redis}"}
        stack.callback(server.kill)
        yield server.start()


def stored(server, model):
    """What a server knows of a model's log."""

    def get(path):
        code, answer = server.request("GET", f"/v1/models/{model}{path}")
        assert code == 200, answer
        return answer

    answers = server.request("POST", f"/v1/models/{model}/explain", {"states": PROBES})[1]["explanations"]
    return {
        "status": get(""),
        "alerts": get("/alerts?limit=1000")["alerts"],
        "episodes": get("/views/episodes?limit=1000")["episodes"],
        "explanations": answers,
    }
