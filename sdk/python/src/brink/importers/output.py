"""Writes imported segments to a file or a model: all of them, or none if the input is at fault."""

import hashlib
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from brink import batch
from brink.batch import Segment
from brink.client import Model
from brink.delivery import Delivery
from brink.errors import Unavailable
from brink.npz import NpzWriter, check_path
from brink.recording import Destination
from brink.spool import creation_settings

_ATTEMPTS = 8


@dataclass
class Imported:
    """What an importer wrote. `path` is None for a model."""

    transitions: int = 0
    episodes: int = 0
    fatal_episodes: int = 0
    path: Path | None = None


def write(
    segments: Iterable[Segment], to: Destination, features: Sequence[str], settings: Mapping[str, Any] | None
) -> Imported:
    imported, columns = Imported(), set[str]()
    groups = batch.grouped(_checked(segments, features, imported, columns))
    if isinstance(to, Model):
        _send(groups, to, features, columns, settings)
        return imported
    if settings:
        raise ValueError("settings are for a server: a file does not keep them")
    writer = NpzWriter(check_path(to), features)
    try:
        for group in groups:
            writer.write(group)
    except BaseException:
        writer.discard()
        raise
    writer.close()
    imported.path = writer.path
    return imported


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


def _send(
    groups: Iterable[list[Segment]],
    model: Model,
    features: Sequence[str],
    columns: set[str],
    settings: Mapping[str, Any] | None,
) -> None:
    """The producer is named after the content, so importing the same data again, or after a failure, adds it once."""
    with tempfile.TemporaryFile() as scratch:
        digest, sizes = hashlib.sha256(), []
        for group in groups:
            data = batch.encode(group, "import", 0)
            digest.update(data)
            sizes.append(scratch.write(data))
        delivery = Delivery(model, creation_settings(features, sorted(columns), settings))
        scratch.seek(0)
        for sequence, size in enumerate(sizes, 1):
            data = batch.encode(batch.decode(scratch.read(size)), f"load-{digest.hexdigest()[:32]}", sequence)
            _send_patiently(delivery, data)


def _send_patiently(delivery: Delivery, data: bytes) -> None:
    for attempt in range(_ATTEMPTS - 1):
        try:
            return delivery.send(data)
        except Unavailable as error:
            time.sleep(min(error.retry_after or 0.05 * 2**attempt, 10))
    delivery.send(data)
