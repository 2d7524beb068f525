"""Imports a Minari dataset."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from brink import spaces
from brink.importers.episodes import Episode, from_episodes
from brink.importers.output import Imported
from brink.recording import Destination
from brink.step import Fatal, Step, check_fatal, verdict


def from_minari(
    dataset: Any,
    to: Destination,
    fatal: Fatal | None = None,
    *,
    features: Sequence[str] | None = None,
    columns: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
) -> Imported:
    """Import a MinariDataset, or the local one with the given id. `columns` names entries of its infos."""
    rule = check_fatal(fatal)
    if isinstance(dataset, str):
        import minari

        dataset = minari.load_dataset(dataset)
    names = spaces.name_features(dataset.observation_space, features)
    return from_episodes(_episodes(dataset, rule, columns), to, features=names, settings=settings)


def _episodes(dataset: Any, fatal: Fatal, columns: Sequence[str]) -> Iterator[Episode]:
    for episode in dataset.iterate_episodes():
        if not (length := len(episode.rewards)):
            continue
        infos = episode.infos or {}
        if missing := [name for name in columns if name not in infos]:
            raise ValueError(f"episode {episode.id} has no {missing[0]!r} in its infos, only {sorted(infos)}")
        last = Step(
            observation=spaces.member(episode.observations, -1),
            action=spaces.member(episode.actions, -1),
            reward=float(episode.rewards[-1]),
            terminated=bool(episode.terminations[-1]),
            truncated=bool(episode.truncations[-1]),
            info=spaces.member(infos, -1),
            known_length=length,
        )
        # Infos may begin with that of the reset.
        logged = {name: np.asarray(infos[name])[-length:] for name in columns}
        yield Episode(episode.observations, verdict(fatal, last), episode.actions, episode.rewards, columns=logged)
