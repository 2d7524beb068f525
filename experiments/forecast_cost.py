"""What a forecast's file costs in Python, beside LightGBM with 200 trees, in CPU time on one thread.

The contestants take short turns, so that all meet the same load on the machine, and each figure is the median turn.
A Monitor's cost is what it adds to a step of the real simulator, which leaves the processor's caches colder than a
loop of predictions does.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import lightgbm
import numpy as np
from logs import FATAL, Log, data_sets

import brink

TURN, BATCH, HORIZON = 200, 4096, 20
TASKS = {
    "lander": ("lunar_train.npz", "LunarLander-v3", []),
    "lander, history 8": ("lunar_train.npz", "LunarLander-v3", ["--history", "8"]),
    "walker": ("bipedal_train.npz", "BipedalWalker-v3", []),
}


def boost(path: Path) -> tuple[lightgbm.Booster, Any]:
    """Return trees that tell whether a failure comes within the horizon, and a sample of the log's states."""
    log = Log.read(path)
    ends = zip(log.episode_lengths, log.episode_ends == FATAL, strict=True)
    labels = np.concatenate([(np.arange(steps, -1, -1) <= HORIZON) & fatal for steps, fatal in ends])
    states = log.observations.astype(np.float32)
    sample = np.random.default_rng(0).permutation(len(states))[:100_000]
    options = {"objective": "binary", "learning_rate": 0.05, "min_sum_hessian_in_leaf": 0, "verbose": -1}
    trees = lightgbm.train(options | {"num_threads": 1}, lightgbm.Dataset(states[sample], labels[sample]), 200)
    assert trees.num_trees() == 200
    return trees, states[sample[:BATCH]]


def stepper(env: gymnasium.Env[Any, Any]) -> Callable[[], None]:
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(TURN)]

    def turn() -> None:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return turn


def race(contestants: Mapping[str, Callable[[], object]], turns: int) -> dict[str, list[float]]:
    """Return the CPU microseconds of each contestant's turns."""
    spent: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(turns):
        for name, turn in contestants.items():
            before = time.process_time()
            turn()
            spent[name].append(1e6 * (time.process_time() - before))
    return spent


def measure(forecast: brink.Forecast, log: Path, simulator: str, turns: int) -> list[float]:
    trees, states = boost(log)
    singles, rows = list(states[:TURN]), list(states[:TURN, None])
    contestants = {
        "risk": lambda: [forecast.risk(state) for state in singles],
        "trees": lambda: [trees.predict(row, num_threads=1) for row in rows],
        "risks": lambda: forecast.risk(states),
        "trees in a batch": lambda: trees.predict(states, num_threads=1),
        "explain": lambda: [forecast.explain(state) for state in singles[: TURN // 10]],
        "plain": stepper(gymnasium.make(simulator)),
        "monitored": stepper(brink.gym.Monitor(gymnasium.make(simulator), forecast)),
    }
    spent = race(contestants, turns)
    median = {name: statistics.median(values) for name, values in spent.items()}
    added = statistics.median(
        with_it - plain for with_it, plain in zip(spent["monitored"], spent["plain"], strict=True)
    )
    one = [median["risk"] / TURN, median["trees"] / TURN, median["trees"] / median["risk"]]
    batch = [median["risks"] / BATCH, median["trees in a batch"] / BATCH]
    return [*one, *batch, median["explain"] / (TURN // 10), added / TURN]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=30, help=f"of {TURN} calls")
    arguments = parser.parse_args()
    heads = ["one risk", "LightGBM", "ratio", "in a batch", "LightGBM", "explain", "Monitor"]
    print(f"{'us a state':18}", *(f"{head:>10}" for head in heads))
    for task, (name, simulator, flags) in TASKS.items():
        log = data_sets() / name
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "forecast.onnx")
            subprocess.run(["brink", "fit", log, *flags, "--out", file], check=True, stdout=subprocess.DEVNULL)
            forecast = brink.Forecast.load(file)
        print(f"{task:18}", *(f"{value:10.1f}" for value in measure(forecast, log, simulator, arguments.turns)))
    print("Targets: a ratio of at least 1, aiming at 2; a Monitor under 100 us, aiming at 50.")


if __name__ == "__main__":
    main()
