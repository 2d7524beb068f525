"""Reads an HDF5 file with a group for each episode, as robomimic and ManiSkill write it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from brink import names, spaces
from brink.batch import Segment
from brink.importers import hdf5
from brink.importers.episodes import Episode, segments
from brink.importers.loading import States
from brink.judge import Judge
from brink.step import Step

_EPISODE = re.compile(r"\D+(\d+)")
_OBSERVATIONS = "obs", "observations", "states"
_NEXT_OBSERVATIONS = "next_obs", "next_observations"
_TERMINATED = "terminated", "terminations", "terminals"
_TRUNCATED = "truncated", "truncations", "timeouts"


def find(file: Any) -> list[Any]:
    """Return the groups that are episodes, such as data/demo_0, in the order of their numbers."""
    parent = file["data"] if isinstance(file.get("data"), Mapping) else file
    numbers = {name: int(found[1]) for name in parent if (found := _EPISODE.fullmatch(name))}
    groups = (parent[name] for name in sorted(numbers, key=numbers.__getitem__))
    return [group for group in groups if isinstance(group, Mapping)]


class Demos:
    """`whole` keeps the images among the observations, for a function that derives a state from them."""

    def __init__(self, groups: Sequence[Any], judge: Judge, columns: Sequence[str], whole: bool) -> None:
        self._groups, self._judge, self._columns, self._whole = groups, judge, columns, whole
        self.lack_final_states = False

    def feature_names(self) -> list[str]:
        observations = _observations(self._groups[0], hdf5.tables(self._groups[0]))
        return names.names_in(spaces.member(hdf5.without_images(observations, note=True), slice(1)))

    def segments(self, states: States) -> Iterator[Segment]:
        return segments((episode for group in self._groups for episode in self._read(group)), states)

    def _read(self, group: Any) -> Iterator[Episode]:
        tables = hdf5.tables(group)
        observations = _observations(group, tables)
        counted = tables.get("actions", tables.get("rewards", observations))
        if not (steps := spaces.count(counted)):
            return
        if not (hdf5.has_rows(observations, steps, steps + 1) and hdf5.holds_numbers(observations)):
            raise ValueError(f"{_place(group)}: the observations must hold numbers, a row for each of {steps} steps")
        per_step = {name: table for name, table in tables.items() if hdf5.has_rows(table, steps, steps + 1)}
        if missing := [name for name in self._columns if name not in per_step]:
            raise ValueError(f"{_place(group)} has no dataset {missing[0]!r}; it has {sorted(per_step)}")

        path = self._load(observations, slice(None))
        if spaces.count(path) == steps:
            following = _first(per_step, _NEXT_OBSERVATIONS)
            self.lack_final_states |= following is None
            path = _joined(path, self._load(observations if following is None else following, slice(-1, None)))
        actions, rewards = (
            spaces.member(tables[n], slice(None)) if n in tables else None for n in ("actions", "rewards")
        )
        ends = {
            name: spaces.member(t, -1) for name, t in per_step.items() if name not in _OBSERVATIONS + _NEXT_OBSERVATIONS
        }
        truncated = bool(_first(ends, _TRUNCATED))
        terminated = bool(_first(ends, _TERMINATED)) or (bool(ends.get("dones")) and not truncated)
        last = Step(
            observation=spaces.member(path, -1),
            action=ends.get("actions"),
            reward=float(np.sum(ends.get("rewards", np.nan))),
            terminated=terminated,
            truncated=truncated or not terminated,
            info=ends,
            known_length=steps,
        )
        end, cause = self._judge.decide(last)
        logged = {name: per_step[name][-steps:] for name in self._columns}
        yield Episode(path, end, actions, rewards, columns=logged, cause=cause)

    def _load(self, observations: Any, rows: slice) -> Any:
        return spaces.member(observations if self._whole else hdf5.without_images(observations), rows)


def _observations(group: Any, tables: Mapping[str, Any]) -> Any:
    if (observations := _first(tables, _OBSERVATIONS)) is None:
        raise ValueError(f"{_place(group)} has no observations, under any of {_OBSERVATIONS}; it has {sorted(tables)}")
    return observations


def _first(tables: Mapping[str, Any], spellings: Sequence[str]) -> Any:
    return next((tables[name] for name in spellings if name in tables), None)


def _joined(first: Any, second: Any) -> Any:
    if isinstance(first, Mapping):
        return {key: _joined(part, second[key]) for key, part in first.items()}
    return np.concatenate([first, second])


def _place(group: Any) -> str:
    return f"{group.file.filename}: {group.name}"
