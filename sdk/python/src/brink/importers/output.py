"""Writes imported segments to a file or a model: all of them, or none if the input is at fault."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from brink import batch
from brink.batch import Segment
from brink.client import Model
from brink.importers import sending
from brink.npz import NpzWriter, check_path
from brink.outlet import Destination
from brink.spool import creation_settings


@dataclass
class Imported:
    """What an importer wrote. `path` is None for a model."""

    transitions: int = 0
    episodes: int = 0
    fatal_episodes: int = 0
    path: Path | None = None


def write(
    segments: Iterable[Segment],
    to: Destination,
    features: Sequence[str],
    settings: Mapping[str, Any] | None,
    *,
    replace: bool = False,
    as_new: bool = False,
) -> Imported:
    if replace and as_new:
        raise ValueError("pass replace= or as_new=, not both")
    imported, columns = Imported(), set[str]()
    checked = _checked(segments, features, imported, columns)
    if isinstance(to, Model):
        ordered = sending.feature_order(to, features)
        with sending.stage(_reordered(checked, features, ordered)) as staged:
            staged.send(to, creation_settings(ordered, sorted(columns), settings), replace, as_new)
        return imported
    if settings or replace or as_new:
        raise ValueError("settings, replace= and as_new= are for a server: a file keeps no settings, and is always new")
    writer = NpzWriter(check_path(to), features)
    try:
        for group in batch.grouped(checked):
            writer.write(group)
    except BaseException:
        writer.discard()
        raise
    writer.close()
    imported.path = writer.path
    return imported


def _reordered(segments: Iterable[Segment], features: Sequence[str], ordered: Sequence[str]) -> Iterator[Segment]:
    order = [features.index(name) for name in ordered]
    for segment in segments:
        if order != sorted(order):
            segment.states = segment.states[:, order]
        yield segment


def _checked(
    segments: Iterable[Segment], features: Sequence[str], imported: Imported, columns: set[str]
) -> Iterator[Segment]:
    for segment in segments:
        place = f"episode {segment.episode}"
        if segment.states.shape[1] != len(features):
            raise ValueError(f"{place} has {segment.states.shape[1]} values in a state, not {len(features)}")
        arrays = {"actions": segment.actions, "probabilities": segment.probabilities, "rewards": segment.rewards}
        for name, rows in ({"observations": segment.states} | arrays | segment.columns).items():
            if rows is not None and rows is not segment.states and len(rows) != segment.steps:
                raise ValueError(
                    f"{place} has {len(rows)} {name}, but its {len(segment.states)} observations make "
                    f"{segment.steps} steps: include the observation after the last step"
                )
            if rows is not None and len(faults := np.argwhere(~np.isfinite(rows))):
                feature = f" (feature {features[faults[0][1]]!r})" if rows is segment.states else ""
                step = segment.first_step + faults[0][0]
                raise ValueError(f"{place}, step {step}: {name}{feature} holds NaN or infinity. Mend or remove it")
        imported.transitions += segment.steps
        imported.episodes += segment.first_step == 0
        imported.fatal_episodes += segment.end == "fatal"
        columns.update(segment.columns)
        yield segment
    if not imported.transitions:
        raise ValueError("there are no steps to import")
