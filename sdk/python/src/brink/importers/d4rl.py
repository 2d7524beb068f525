"""Imports an HDF5 file: in D4RL's layout, or with a group for each episode."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from brink import batch, names, spaces
from brink.importers import demos, hdf5
from brink.importers.loading import Derive, Options, States, load
from brink.importers.output import Imported
from brink.importers.rows import Block, Cutter, check_limit, report_early_judgement
from brink.judge import Fatal, Judge, Safe
from brink.outlet import Destination

if TYPE_CHECKING:
    from typing_extensions import Unpack

_REQUIRED = ("observations", "actions", "rewards", "terminals")
_OBSERVATIONS = ("observations", "next_observations")


def from_d4rl(
    path: str | os.PathLike[str],
    to: Destination,
    fatal: Fatal | None = None,
    *,
    safe: Safe | None = None,
    features: Sequence[str] | None = None,
    state: Derive | None = None,
    columns: Sequence[str] = (),
    max_episode_steps: float | None = None,
    **options: Unpack[Options],
) -> Imported:
    """Import a D4RL or robomimic file. `columns` names further datasets, beside the actions or under `infos`.

    A D4RL file without `timeouts` needs `max_episode_steps`. Where an episode's final state is not in the file, the
    last one that is stands for it.
    """
    judge, columns = Judge(fatal, safe), batch.check_columns(columns)
    with hdf5.open_file(path) as file:
        if "observations" not in file and (groups := demos.find(file)):
            source = demos.Demos(groups, judge, columns, whole=state is not None)
            states = States(source.feature_names, features, state, to)
            imported = load(lambda: source.segments(states), to, states, judge, options)
            if source.lack_final_states:
                report_early_judgement(judge)
            return imported

        tables = _tables(path, file, columns)
        if state is None:
            tables |= {n: hdf5.without_images(tables[n], n == "observations") for n in _OBSERVATIONS if n in tables}
        observations = tables["observations"]
        states = States(lambda: names.names_in(spaces.member(observations, slice(1))), features, state, to)
        limit = None if "timeouts" in tables else check_limit(max_episode_steps, f"{path} has no timeouts")
        cutter = Cutter(judge, states, limit, tuple(columns))
        table = functools.partial(_block, tables), spaces.count(observations)
        return load(lambda: cutter.cut([table]), to, states, judge, options)


def _tables(path: str | os.PathLike[str], file: Any, columns: Sequence[str]) -> dict[str, Any]:
    """Return the datasets, and groups of them, that have a row for each transition."""
    tables = hdf5.tables(file)
    if missing := [name for name in (*_REQUIRED, *columns) if name not in tables]:
        raise ValueError(f"{path} has no dataset {missing[0]!r}; it has {sorted(tables)}")
    rows = spaces.count(tables["observations"])
    for name in tables.keys() & {*_REQUIRED, *columns, "next_observations", "timeouts"}:
        if not (hdf5.has_rows(tables[name], rows) and hdf5.holds_numbers(tables[name])):
            raise ValueError(f"{path}: {name} must hold numbers, a row for each of the {rows} observations")
    if isinstance(tables.get("infos"), Mapping):
        del tables["infos"]  # its datasets are here under their own names
    return {name: table for name, table in tables.items() if hdf5.has_rows(table, rows)}


def _block(tables: Mapping[str, Any], start: int, stop: int) -> Block:
    rows = spaces.member(tables, slice(start, stop))
    return Block(
        observations=rows.pop("observations"),
        next_observations=rows.pop("next_observations", None),
        actions=rows.pop("actions"),
        rewards=rows.pop("rewards").astype(np.float32).ravel(),
        terminated=rows.pop("terminals").astype(bool).ravel(),
        truncated=rows.pop("timeouts", np.zeros(stop - start)).astype(bool).ravel(),
        infos=rows,
    )
