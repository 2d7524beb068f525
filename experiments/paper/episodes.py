"""The picture of each bad agent's first fatal episode, with the paper's direction, and how local that direction is."""

import json
from collections import Counter

import numpy as np
from logs import FATAL, Log

from .study import LANDER, REACHABLE, WALKER, Study, Task, print_table, steps


def first_failure(log: Log) -> Log:
    at = int(np.argmax(log.episode_ends == FATAL))
    states = log.observations[log.per_state(np.arange(len(log.episode_ends))) == at]
    return Log(
        states, log.episode_lengths[[at]], log.episode_ends[[at]], {"feature_names": log.optional["feature_names"]}
    )


def picture(study: Study, task: Task) -> list[str]:
    episode = first_failure(Log.read(task.log("bad"))).write(study.out / task.log("bad").name)
    log = study.states_only(task.log("train"))
    folder = study.analyze(f"{task.stem}-episode", log, [episode], *task.settings, *REACHABLE)
    study.keep(task.name.lower(), folder / f"episode-{episode.stem}-0.png")

    explained, nodes = list(steps(folder)), json.loads((folder / "summary.json").read_text())["nodes"]
    tops = Counter(step["top_features"][0]["name"] for step in explained if step["direction"])
    top, times = tops.most_common(1)[0]
    reachable = np.median([step["reachable"] for step in explained]) / nodes
    return [task.name, str(len(explained)), str(tops.total()), f"`{top}`, in {times}", f"{reachable:.0%}"]


def run(study: Study) -> None:
    header = ["Episode", "States", "With a direction", "Commonest top feature", "Median share of the graph in reach"]
    print_table("Episode pictures", header, [picture(study, task) for task in (WALKER, LANDER)])
