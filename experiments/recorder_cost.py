"""What recording adds to a BipedalWalker step, in CPU time of the whole process: background threads included.

A plain and a recorded walker take the same steps in short turns, so both meet the same load on the machine. The
cost is all of the process's CPU time beyond twice the plain walker's own, which counts the background work that
falls into the plain walker's turns, and the work of close().

Batches leave at intervals of the clock, so a machine that is ten times oversubscribed sends ten times as many for
each step. There, raise --flush-interval by as much.
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from bench.processes import single

import brink

TURN = 200  # steps
TARGET = 0.05


def walk(env: gymnasium.Env[Any, Any], actions: Any) -> None:
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()


def measure(to: brink.Model | Path | None, steps: int, interval: float | None) -> tuple[float, float]:
    """Return the CPU seconds of a plain step, and those that recording adds. With no destination, that is noise."""
    plain, recorded = gymnasium.make("BipedalWalker-v3"), gymnasium.make("BipedalWalker-v3")
    if to is not None:
        recorded = brink.gym.Recorder(recorded, to=to, fatal=lambda step: step.reward <= -100, flush_interval=interval)
    turns = np.random.default_rng(0).uniform(-1, 1, (steps // TURN, TURN, 4)).astype(np.float32)
    plain.reset(seed=0)
    recorded.reset(seed=0)
    own, started = 0.0, time.process_time()
    for actions in turns:
        before = time.thread_time()
        walk(plain, actions)
        own += time.thread_time() - before
        walk(recorded, actions)
    recorded.close()
    total = time.process_time() - started
    if isinstance(to, brink.Model):
        assert to.wait().transitions == steps
        to.delete()
    elif to is not None:
        assert np.load(to)["episode_lengths"].sum() == steps
        to.unlink()
    return own / steps, (total - 2 * own) / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=100, help=f"of {TURN} steps, in each run")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--flush-interval", type=float, metavar="SECONDS", help="default: the recorder's own")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, single() as server:
        os.environ["BRINK_SPOOL"] = str(Path(name, "spool"))
        destinations: dict[str, brink.Model | Path | None] = {
            "nothing (noise)": None,
            "a file": Path(name, "run.npz"),
            "a server": brink.Client(server["BRINK_URL"]).model("walker"),
        }
        print(f"{'recording to':16} {'step, us':>9} {'added, us':>10} {'median':>7}  runs (target: under {TARGET:.0%})")
        for label, to in destinations.items():
            runs = [measure(to, arguments.turns * TURN, arguments.flush_interval) for _ in range(arguments.runs)]
            step, added = (statistics.median(values) for values in zip(*runs, strict=True))
            shares = [cost / plain for plain, cost in runs]
            listed = " ".join(f"{share:.1%}" for share in shares)
            print(f"{label:16} {step * 1e6:9.1f} {added * 1e6:10.1f} {statistics.median(shares):7.1%}  {listed}")


if __name__ == "__main__":
    main()
