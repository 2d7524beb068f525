"""One set of episodes, as the tables and arrays that people's own tools make of them."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd

LIMIT = 30
FEATURES = ["x", "v", "tilt"]
ENDS = ["truncated", "fatal", "safe"]


@dataclass
class Episode:
    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    end: str


def walk(random):
    """A cart that crashes on the left and parks on the right. Its values are exact in a float16."""
    states, actions, end = [np.array([*random.uniform(-0.3, 0.3, 2), random.uniform(0.5, 1)])], [], "truncated"
    while len(actions) < LIMIT and end == "truncated":
        actions.append(random.integers(3))
        x, v, tilt = states[-1]
        v = 0.8 * v + 0.2 * (actions[-1] - 1) + random.normal(0, 0.02)
        states.append(np.array([x + 0.3 * v, v, tilt + random.normal(0, 0.05)]))
        end = "fatal" if states[-1][0] < -0.8 else "safe" if states[-1][0] > 0.8 else end
    rewards = np.full(len(actions), 0.5, np.float32)
    rewards[-1] = {"fatal": -100, "safe": 100, "truncated": 0.5}[end]
    return Episode(np.float16(states).astype(np.float32), np.array(actions), rewards, end)


_random = np.random.default_rng(5)
EPISODES = [walk(_random) for _ in range(40)]
FATAL = ("--fatal", "reward <= -100")


def arrays(episodes=EPISODES):
    """Brink's own layout."""
    return {
        "observations": np.concatenate([e.states for e in episodes]),
        "actions": np.concatenate([e.actions for e in episodes]),
        "rewards": np.concatenate([e.rewards for e in episodes]),
        "episode_lengths": np.array([len(e.actions) for e in episodes]),
        "episode_ends": np.array([ENDS.index(e.end) for e in episodes]),
    }


def states(episodes=EPISODES):
    """A row for each state: episode,step,x,v,tilt,action,reward,end."""
    return pd.concat(
        [
            pd.DataFrame({"episode": number, "step": range(len(e.states))})
            .assign(**dict(zip(FEATURES, np.float64(e.states.T), strict=True)))
            .assign(action=[*e.actions, None], reward=[*e.rewards, None], end=[None] * len(e.actions) + [e.end])
            .astype({"action": float, "reward": float})
            for number, e in enumerate(episodes)
        ],
        ignore_index=True,
    )


def transitions(episodes=EPISODES):
    """A row for each step, with the states as arrays."""
    return pd.DataFrame(
        {
            "episode": number,
            "step": step,
            "obs": e.states[step],
            "next_obs": e.states[step + 1],
            "action": e.actions[step],
            "reward": e.rewards[step],
            "terminated": step == len(e.actions) - 1 and e.end != "truncated",
            "truncated": step == len(e.actions) - 1 and e.end == "truncated",
        }
        for number, e in enumerate(episodes)
        for step in range(len(e.actions))
    )


def spread(table, **names):
    """Replace columns of arrays by numbered columns, whose names are given as obs="obs_{}"."""
    for column, name in names.items():
        values = np.float64(np.stack(table[column]))
        table = table.drop(columns=column).assign(**{name.format(i): v for i, v in enumerate(values.T)})
    return table


def listed(table):
    """Replace arrays by Python's lists."""
    return table.map(lambda cell: cell.tolist() if isinstance(cell, np.ndarray) else cell)


def interleave(table, environments=4):
    """Order the rows as a vector environment makes them. An idle environment takes the next episode."""
    free, starts, lanes = np.zeros(environments, int), {}, {}
    for episode, rows in table.groupby("episode").size().items():
        lanes[episode] = lane = free.argmin()
        starts[episode] = free[lane]
        free[lane] += rows
    table = table.assign(env=table.episode.map(lanes), tick=table.episode.map(starts) + table.step)
    return table.sort_values(["tick", "env"]).drop(columns="tick")


def save(table, path):
    """Write a table in the format of the path's extension, as pandas or NumPy does."""
    path.parent.mkdir(parents=True, exist_ok=True)
    match path.name.removesuffix(".gz").rpartition(".")[2]:
        case "csv":
            listed(table).to_csv(path, index=False)
        case "tsv":
            listed(table).to_csv(path, index=False, sep="\t")
        case "jsonl":
            table.to_json(path, orient="records", lines=True, double_precision=15)
        case "parquet":
            table.to_parquet(path)
        case "npz":
            texts = table.select_dtypes("str")
            table = table.assign(**texts.fillna(""))
            np.savez(path, **{name: np.array(column.tolist()) for name, column in table.items()})
    return path


def save_records(records, path):
    path.write_text("".join(json.dumps(record, default=lambda array: array.tolist()) + "\n" for record in records))
    return path
