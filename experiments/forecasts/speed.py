"""The CPU time of a fit, a risk and an explanation, beside gradient boosting's. The peers run on one thread."""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from binary import BRINK
from threadpoolctl import threadpool_limits

from forecasts import tasks
from forecasts.methods import boosting, light_boosting

TIMING = Path(BRINK).with_name("timing")
LEAST = {"fit": 1.5, "risk": 3, "explanation": 50}  # times as fast as the peer


def cpu_seconds(do: Callable[[], object]) -> float:
    before = time.process_time()
    do()
    return time.process_time() - before


def compare(name: str, task: tasks.Task, horizon: int) -> bool:
    train, fresh = task
    with tempfile.TemporaryDirectory() as folder:
        paths = [log.write(Path(folder) / f"{i}.npz") for i, log in enumerate(task)]
        ours = json.loads(subprocess.check_output([TIMING, *paths, str(horizon)]))
    with threadpool_limits(1):
        trees, states = light_boosting(train, horizon), fresh.observations
        few = states[:: len(states) // 1000]
        theirs = {
            "fit": cpu_seconds(partial(boosting, train, horizon)),
            "risk": cpu_seconds(partial(trees.predict, states, num_threads=1)) / len(states),
            "explanation": cpu_seconds(partial(trees.predict, few, pred_contrib=True, num_threads=1)) / len(few),
        }
    for what, unit, factor in (("fit", "s", 1), ("risk", "µs", 1e6), ("explanation", "µs", 1e6)):
        times = f"{ours[what] * factor:9.1f}{theirs[what] * factor:9.1f} {unit:3}"
        print(f"{name:10}{what:12}{times}{theirs[what] / ours[what]:7.1f} times, at least {LEAST[what]}", flush=True)
    return all(theirs[what] >= least * ours[what] for what, least in LEAST.items())


def speed() -> bool:
    print(f"{'':22}{'forecast':>9}{'boosting':>9}")
    walker = compare("Walker", tasks.box2d("bipedal"), 20)
    return compare("Humanoid", tasks.checkpoints("humanoid", 100_000), 40) and walker
