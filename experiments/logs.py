"""Logs in Brink's own .npz layout, as the experiments read and write them."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

TRUNCATED, FATAL, SAFE = 0, 1, 2
# Recording a robot takes a minute or two, so its logs are kept.
RECORDED = Path(__file__).parents[1] / "bin" / "recorded"


def data_sets() -> Path:
    """The folder of the full-size logs. make sets it from DATA."""
    return Path(os.environ["BRINK_DATA_SETS"])


@dataclass
class Log:
    observations: Array  # each episode's states, its final one included
    episode_lengths: Array  # in steps
    episode_ends: Array
    optional: dict[str, Array] = field(default_factory=dict)  # feature_names, and arrays with a row for each step

    @classmethod
    def read(cls, path: str | Path) -> "Log":
        with np.load(path) as file:
            arrays = dict(file)
        lengths = arrays.pop("episode_lengths").astype(np.int64)
        return cls(arrays.pop("observations"), lengths, arrays.pop("episode_ends"), arrays)

    def write(self, path: Path) -> Path:
        arrays: dict[str, Any] = vars(self) | self.optional
        del arrays["optional"]
        np.savez(path, **arrays)
        return path

    @property
    def final_rows(self) -> Array:
        rows: Array = np.cumsum(self.episode_lengths + 1) - 1
        return rows

    def select(self, kept: Array) -> "Log":
        """The episodes for which kept is true."""
        steps = np.repeat(kept, self.episode_lengths)
        optional = {name: v if name == "feature_names" else v[steps] for name, v in self.optional.items()}
        return Log(
            self.observations[self.per_state(kept)], self.episode_lengths[kept], self.episode_ends[kept], optional
        )

    def states_only(self) -> "Log":
        """Without actions and rewards, which spares `brink analyze --out` the search for repairs and rules."""
        return replace(self, optional={name: v for name, v in self.optional.items() if name == "feature_names"})

    def per_state(self, values: Array) -> Array:
        """Repeat each episode's value for all its states."""
        return np.repeat(values, self.episode_lengths + 1)

    @property
    def steps_left(self) -> Array:
        left: Array = self.per_state(self.final_rows) - np.arange(len(self.observations))
        return left

    def fails_within(self, horizon: int) -> Array:
        doomed: Array = self.per_state(self.episode_ends == FATAL) & (self.steps_left <= horizon)
        return doomed

    def scored(self, horizon: int) -> Array:
        """Whether it is known if a failure followed each state within the horizon, and not too late to warn."""
        left = self.steps_left
        known: Array = (left > 0) & (self.per_state(self.episode_ends != TRUNCATED) | (left >= horizon))
        return known

    def episodes(self) -> list[Array]:
        """Each episode's states."""
        return np.split(self.observations, self.final_rows[:-1] + 1)
