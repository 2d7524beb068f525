"""Imports an HDF5 file in D4RL's layout."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from brink import batch, spaces
from brink.importers.output import Imported, write
from brink.importers.rows import Block, Cutter, check_limit
from brink.recording import Destination
from brink.step import Fatal, check_fatal

_REQUIRED = ("observations", "actions", "rewards", "terminals")


def from_d4rl(
    path: str | os.PathLike[str],
    to: Destination,
    fatal: Fatal | None = None,
    *,
    features: Sequence[str] | None = None,
    columns: Sequence[str] = (),
    max_episode_steps: float | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Imported:
    """Import a D4RL file. `columns` names further datasets, at its top or under `infos`.

    A file without `timeouts` needs `max_episode_steps`. One without `next_observations` lacks each episode's final
    state, so the episode ends at the last state that the file does hold.
    """
    import h5py

    rule = check_fatal(fatal)
    try:
        file = h5py.File(os.path.expanduser(path), "r")
    except OSError as error:
        raise OSError(f"{path} cannot be read as HDF5: {error}") from error
    with file:
        tables = {
            name: table
            for group in (file.get("infos", {}), file)
            for name, table in group.items()
            if isinstance(table, h5py.Dataset) and table.ndim
        }
        if missing := [name for name in (*_REQUIRED, *batch.check_columns(columns)) if name not in tables]:
            raise ValueError(f"{path} has no dataset {missing[0]!r}; it has {sorted(tables)}")
        rows = len(tables["observations"])
        for name in tables.keys() & {*_REQUIRED, *columns, "next_observations", "timeouts"}:
            if len(tables[name]) != rows or tables[name].dtype.kind not in "biuf":
                raise ValueError(f"{path}: {name} must hold numbers, a row for each of the {rows} observations")
        tables = {name: table for name, table in tables.items() if len(table) == rows}
        width = int(np.prod(tables["observations"].shape[1:]))
        if width > batch.MAX_WIDTH:
            raise ValueError(f"{path}: observations has {width} values in a row, like an image: derive fewer features")
        names = spaces.check_features(spaces.numbered(width) if features is None else features, width)
        limit = None if "timeouts" in tables else check_limit(max_episode_steps, f"{path} has no timeouts")
        cutter = Cutter(rule, limit, tuple(columns))
        imported = write(cutter.cut(lambda start, stop: _block(tables, start, stop), rows), to, names, settings)
    cutter.report()
    return imported


def _block(tables: Mapping[str, Any], start: int, stop: int) -> Block:
    rows = {name: table[start:stop] for name, table in tables.items()}
    return Block(
        observations=rows.pop("observations"),
        next_observations=rows.pop("next_observations", None),
        actions=rows.pop("actions"),
        rewards=rows.pop("rewards").astype(np.float32).ravel(),
        terminated=rows.pop("terminals").astype(bool).ravel(),
        truncated=rows.pop("timeouts", np.zeros(stop - start)).astype(bool).ravel(),
        infos=rows,
    )
