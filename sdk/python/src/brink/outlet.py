"""Where a recorder's episodes go: a file or a model on a server, under an agent's name."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from brink import batch
from brink.batch import Mode, Piece
from brink.client import Model
from brink.npz import NpzWriter, check_path
from brink.problems import Problems
from brink.sender import Sender
from brink.session import Session, Sink
from brink.spool import SPOOL_BYTES, Spool, Target, creation_settings
from brink.trackers import Tracked, Tracker, tracker_of

Destination = Model | str | os.PathLike[str]

# Seconds between batches. Each costs a request, so they are frequent only where an alert may wait for one.
_LEARNING_INTERVAL, _MONITORING_INTERVAL = 1.0, 0.25
_GUARDED = "guard"


class Options(TypedDict, total=False):
    """The options that all recorders take. docs/python.md describes them."""

    agent: str | None
    mode: Mode
    settings: Mapping[str, Any] | None
    track: Any
    track_interval: float
    flush_interval: float | None
    close_timeout: float
    spool: str | os.PathLike[str] | None
    spool_bytes: int


class Outlet:
    """Nothing is opened before the first step. A copy made by fork or pickle opens its own file or producer."""

    def __init__(
        self,
        to: Destination,
        *,
        agent: str | None = None,
        mode: Mode = "learn",
        settings: Mapping[str, Any] | None = None,
        track: Any = None,
        track_interval: float = 30,
        flush_interval: float | None = None,
        close_timeout: float = 10,
        spool: str | os.PathLike[str] | None = None,
        spool_bytes: int = SPOOL_BYTES,
    ) -> None:
        if flush_interval is None:
            flush_interval = _LEARNING_INTERVAL if mode == "learn" else _MONITORING_INTERVAL
        for name, seconds in (("flush_interval", flush_interval), ("track_interval", track_interval)):
            if not 0 < seconds < math.inf:
                raise ValueError(f"{name} must be a positive number of seconds, not {seconds!r}")
        batch.check_mode(mode)
        if not isinstance(to, Model) and (agent or (settings and track is None) or mode != "learn"):
            raise ValueError("agent, mode and settings are for a server: a file does not keep them")
        self._to = to if isinstance(to, Model) else check_path(to)
        self.problems = Problems()
        self.guarded_apart = False  # whether guarded episodes get a file of their own
        self.training_step: int | None = None  # that a tracker plots against, in place of the count of recorded steps
        self._mode, self._chosen_settings = mode, settings
        self._interval, self._close_timeout, self._track_interval = flush_interval, close_timeout, track_interval
        self._tracker: Tracker | None = None if track is None else tracker_of(track)
        self._spool = Spool(spool, spool_bytes)
        self._session: Session | None = None
        self._files: _Files | None = None
        self.agent = ""
        if agent:
            self.set_agent(agent)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_session": None, "_files": None, "_tracker": None, "problems": Problems()}

    def describe(self, features: list[str], columns: list[str], keyed: bool) -> None:
        """Say what a state holds, before the first episode. `keyed` features are named by keys, in any order."""
        self._features, self._keyed = features, keyed
        self._settings = creation_settings(features, columns, self._chosen_settings)

    def set_agent(self, name: str) -> None:
        if not isinstance(self._to, Model):
            raise ValueError("agent is for a server: a file does not keep it")
        batch.check_name("the agent with its guard", f"{batch.check_name('agent', name)}+{_GUARDED}")
        self.agent = name

    def agent_of(self, guarded: bool) -> str:
        """Return the agent of an episode that starts now."""
        return (f"{self.agent}+{_GUARDED}" if self.agent else _GUARDED) if guarded else self.agent

    @property
    def started(self) -> bool:
        return self._session is not None

    @property
    def path(self) -> Path | None:
        """The file that this process writes, once it has recorded something."""
        return self._files.plain.path if self._files else None

    def flush(self, timeout: float = 60) -> bool:
        """Hand over every step so far, and return whether the server or the disk has them all."""
        return self._session.flush(timeout) if self._session and self._session.live else True

    def close(self) -> None:
        """End the open episodes as truncated, and finish the file or the sending."""
        if self._session and self._session.live:
            self._session.close()

    def session(self) -> Session:
        if self._session is None or not self._session.live:
            if self._session is not None:
                self.problems = Problems()
            self._session = Session(self, self._sink(), self.problems, self._interval)
        return self._session

    def _sink(self) -> Sink:
        if isinstance(self._to, Model):
            sink: Sink = self._sender(self._to, self._spool)
        else:
            sink = self._files = _Files(self._to, self._features, self.guarded_apart)
        if self._tracker is None:
            return sink
        model = self._to if isinstance(self._to, Model) else None
        return Tracked(sink, model, self._sender, self._tracker, self._track_interval, self.problems, self)

    def _sender(self, model: Model, spool: Spool) -> Sender:
        target = Target(model.client.ingest_url, model.name, self._settings, self._keyed)
        return Sender(model, target, spool, self.problems, self._mode, self._close_timeout)


class Records:
    """The methods that all recorders have."""

    outlet: Outlet

    @property
    def path(self) -> Path | None:
        """The file that this process writes. It differs from `to` where that name was taken."""
        return self.outlet.path

    @property
    def lost_steps(self) -> int:
        return self.outlet.problems.counts["lost steps"]

    def flush(self, timeout: float = 60) -> bool:
        """Wait for the steps so far to reach the server, and return whether none still waits. See also `lost_steps`."""
        return self.outlet.flush(timeout)

    def set_agent(self, name: str) -> None:
        """Name the agent of the episodes that start from now on, such as after a checkpoint."""
        self.outlet.set_agent(name)

    def set_training_step(self, step: int) -> None:
        """Set the step that a tracker's next figures are plotted against. By default it counts the recorded steps."""
        self.outlet.training_step = step


class _Files:
    """A file keeps no agents, so guarded episodes may get a file of their own."""

    def __init__(self, path: Path, features: Sequence[str], guarded_apart: bool) -> None:
        self.plain = NpzWriter(path, features)
        self._guarded = NpzWriter(path.with_stem(f"{path.stem}-guarded"), features) if guarded_apart else self.plain

    def write(self, segments: Sequence[Piece]) -> None:
        (self._guarded if segments[0].agent else self.plain).write(segments)

    def flush(self, timeout: float) -> bool:
        return True

    def close(self) -> None:
        try:
            self.plain.close()
        finally:
            if self._guarded is not self.plain:
                self._guarded.close()
