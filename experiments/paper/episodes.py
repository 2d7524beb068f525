"""The picture of each bad agent's first fatal episode, with the paper's direction, and how local that direction is."""

import json
from collections import Counter

import numpy as np
from binary import steps
from logs import FATAL, Log

from .study import LANDER, REACHABLE, WALKER, Study, Task, print_table


def first_failure(log: Log) -> Log:
    fatal = log.episode_ends == FATAL
    return log.select(fatal & (fatal.cumsum() == 1))


def picture(study: Study, task: Task) -> list[str]:
    episode = first_failure(Log.read(task.log("bad"))).states_only().write(study.out / task.log("bad").name)
    folder = study.analyze("episode", task, [episode], *REACHABLE)
    study.keep(task.name.lower(), folder / f"episode-{episode.stem}-0.png")

    explained, nodes = list(steps(folder)), json.loads((folder / "summary.json").read_text())["nodes"]
    tops = Counter(step["top_features"][0]["name"] for step in explained if step["direction"])
    top, times = tops.most_common(1)[0]
    reachable = np.median([step["reachable"] for step in explained]) / nodes
    return [task.name, str(len(explained)), str(tops.total()), f"`{top}`, in {times}", f"{reachable:.0%}"]


def run(study: Study) -> None:
    header = ["Episode", "States", "With a direction", "Commonest top feature", "Median share of the graph in reach"]
    print_table("Episode pictures", header, [picture(study, task) for task in (WALKER, LANDER)])
