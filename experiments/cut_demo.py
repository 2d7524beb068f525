"""Cut the logs that `brink demo` ships from the full lander logs. Episodes stay whole, and no value changes.

python experiments/cut_demo.py FOLDER_OF_FULL_LOGS internal/demo
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from logs import FATAL, SAFE, Array, Log

MOST_BYTES = 3_000_000


def spread(episodes: Array, count: int) -> Array:
    """Return so many of the episodes, evenly spaced."""
    chosen: Array = episodes[np.linspace(0, len(episodes) - 1, count).round().astype(int)]
    return chosen


def training_episodes(log: Log) -> Array:
    """The run's early failures, some of its later ones, and landings and time limits from all along it."""
    fatal, safe = (np.flatnonzero(log.episode_ends == end) for end in (FATAL, SAFE))
    timed_out = np.flatnonzero(~np.isin(log.episode_ends, (FATAL, SAFE)))
    return np.concatenate([fatal[:100], spread(fatal[100:], 36), spread(safe, 96), spread(timed_out, 3)])


def agent_episodes(log: Log) -> Array:
    """The agent's exits by the side, with some of its crashes and landings."""
    fatal = log.episode_ends == FATAL
    left = np.abs(log.observations[log.final_rows, 0]) >= 1
    crashes, landings = np.flatnonzero(fatal & ~left), np.flatnonzero(log.episode_ends == SAFE)
    return np.concatenate([np.flatnonzero(fatal & left), spread(crashes, 19), spread(landings, 20)])


def write(log: Log, episodes: Array, path: Path) -> int:
    cut = log.select(np.isin(np.arange(len(log.episode_lengths)), episodes))
    arrays: dict[str, Any] = {name: cut.optional[name] for name in ("actions", "rewards", "feature_names")}
    lengths, ends = cut.episode_lengths.astype(np.int32), cut.episode_ends
    np.savez_compressed(path, observations=cut.observations, episode_lengths=lengths, episode_ends=ends, **arrays)
    print(f"{path}: {lengths.sum()} steps, {len(ends)} episodes, {np.sum(ends == FATAL)} fatal")
    return path.stat().st_size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path, help="the folder of lunar_train.npz and lunar_bad.npz")
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    training, agent = (Log.read(arguments.logs / f"lunar_{name}.npz") for name in ("train", "bad"))
    size = write(training, training_episodes(training), arguments.out / "lander.npz")
    size += write(agent, agent_episodes(agent), arguments.out / "agent.npz")
    if size >= MOST_BYTES:
        raise SystemExit(f"the files hold {size} bytes; the limit is {MOST_BYTES}")


if __name__ == "__main__":
    main()
