"""Write the fixtures of a release, with that release's binary and Python package.

BRINK_BIN=ITS_BINARY PYTHONPATH=ITS_PACKAGE:tests python tests/upgrade/write_fixtures.py VERSION
"""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np
from brink_fixtures import free_port, run, wait_until
from brink_releases import BOWL, ENVIRONMENT, FIXTURES, MODELS, POLE, TRAIN, TUNE, flight, running, stored
from brink_walks import create, save, segments, send, settled, status, walks

import brink

# Records 300 steps for a server that is away, and into a file that is never closed.
RECORD = """
import os, sys, brink, gymnasium
model = brink.Client(sys.argv[1]).model("spooled")
env = gymnasium.make("CartPole-v1")
for to in model, "run.npz":
    env = brink.gym.Recorder(env, to=to, fatal=lambda step: step.terminated, close_timeout=0.1)
env.reset(seed=0)
env.action_space.seed(0)
for _ in range(300):
    if env.step(env.action_space.sample())[2]:
        env.reset()
env.flush()
env.env.close()
os._exit(0)
"""


def fill(server, folder):
    server.run("load", "live", save(folder / "walks.npz", walks(1, 3000)), "--false-alarm-rate", 0.4, "--wait")
    send(server, "live", 1, list(segments(walks(2, 1500), 1000)), mode="monitor", agent="v1", producer="deployed")
    send(server, "live", 1, [flight(0, 33)], mode="monitor", agent="v2", producer="pilot")
    send(server, "live", 1, [{"episode": "unfinished", "states": [[0, 0], [0.25, 0]]}])

    create(server, "grid")
    send(server, "grid", 1, list(segments([np.trunc(4 * walk) / 4 for walk in walks(3, 3000)], 1000)))

    # Wide actions fill the stream, until all the failures have been trimmed away.
    create(server, "trimmed", keep_bytes=1 << 20, epsilon=0.05, scale="minmax", range={"min": [-1, -1], "max": [1, 1]})
    send(server, "trimmed", 1, list(segments(walks(4, 4000), 1000)))
    for sequence in range(2, 10):
        calm = {"episode": f"calm{sequence}", "states": [[-0.5, 0]] * 51, "actions": [[0] * 1000] * 50, "end": "safe"}
        send(server, "trimmed", sequence, [calm])
    wait_until(lambda: status(server, "trimmed")["trimmed"], "the trim")


def write_server(folder, fleet):
    folder.mkdir()
    with running(folder, fleet) as server:
        fill(server, folder)
        for model in MODELS:
            wait_until(lambda model=model: not settled(server, model)["calibrating"], "the thresholds")
        time.sleep(2)  # for the last trim
        (folder / "expected.json").write_text(json.dumps({model: stored(server, model) for model in MODELS}))
        server.stop()
    (folder / "serve.log").unlink()


def write_files(folder):
    folder.mkdir()
    expected = {"url": f"http://127.0.0.1:{free_port()}"}
    spooling = os.environ | {"BRINK_SPOOL": "spool"}
    subprocess.run([sys.executable, "-c", RECORD, expected["url"]], cwd=folder, env=spooling, check=True)
    for method in ("papi", "experts"):
        run(*TRAIN, "--method", method, "--iterations", 2, "--out", f"{method}.json", *ENVIRONMENT, cwd=folder)
        policy, random = brink.Policy.load(folder / f"{method}.json"), np.random.default_rng(0)
        expected[method] = [int(policy.act(state, rng=random)) for state in POLE * 10]
    expected["tune"] = json.loads(run(*TUNE, "--evaluations", 40, "--json", *BOWL, cwd=folder).stdout)

    episodes = [np.trunc(4 * walk) / 4 for walk in walks(5, 6000)]
    actions = np.concatenate([np.diff(walk[:, 0]) > 0 for walk in episodes]).astype(np.float32)[:, None]
    log = save(folder / "steps.npz", episodes, actions=actions)
    run("repair", log, "--force", "--kl", 0.1, "--out", folder / "overlay.json")
    log.unlink()
    expected["overlay"] = brink.Overlay.load(folder / "overlay.json").apply([0.75, 0], [0.5, 0.5]).tolist()
    (folder / "expected.json").write_text(json.dumps(expected))


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(FIXTURES / f"{sys.argv[1]}.tar.xz", "w:xz") as archive:
        write_server(Path(scratch, "embedded"), fleet=False)
        write_server(Path(scratch, "fleet"), fleet=True)
        write_files(Path(scratch, "files"))
        archive.add(scratch, ".", filter=anonymous)
