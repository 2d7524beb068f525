"""What every recorder shares: lanes of episodes that end up in a file or on a server."""

import dataclasses
import math
import os
import struct
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from numpy import ndarray

from brink import batch, spaces
from brink.batch import Floats, Mode
from brink.client import Model
from brink.judge import TRUNCATED, Ending, Fatal, Judge, Safe
from brink.names import Names, numbers
from brink.npz import NpzWriter, check_path
from brink.problems import Problems, log
from brink.sender import Sender
from brink.session import Session, Sink
from brink.spool import SPOOL_BYTES, Spool, Target, creation_settings
from brink.step import Step
from brink.track import Closing, Layout, Source, Track

Destination = Model | str | os.PathLike[str]

# Seconds between batches. Each costs a request, so they are frequent only where an alert may wait for one.
_LEARNING_INTERVAL, _MONITORING_INTERVAL = 1.0, 0.25

_FLOAT32 = np.dtype(np.float32)
_pack_float = struct.Struct("f").pack


class Options(TypedDict, total=False):
    """The options that all recorders take. docs/python.md describes them."""

    safe: Safe | None
    features: Sequence[str] | None
    state: Callable[[Any], Any] | None
    columns: Sequence[str] | Mapping[str, float]
    agent: str | None
    mode: Mode
    settings: Mapping[str, Any] | None
    flush_interval: float | None
    close_timeout: float
    spool: str | os.PathLike[str] | None
    spool_bytes: int


class Recording:
    """Records the episodes of any number of environments, each in a lane. Only the constructor raises.

    Nothing is opened before the first episode starts. A copy made by fork or pickle opens its own file or producer.
    """

    def __init__(
        self,
        observation_space: Any,
        action_space: Any,
        *,
        to: Destination,
        fatal: Fatal | None,
        safe: Safe | None = None,
        features: Sequence[str] | None = None,
        state: Callable[[Any], Any] | None = None,
        columns: Sequence[str] | Mapping[str, float] = (),
        agent: str | None = None,
        mode: Mode = "learn",
        settings: Mapping[str, Any] | None = None,
        flush_interval: float | None = None,
        close_timeout: float = 10,
        spool: str | os.PathLike[str] | None = None,
        spool_bytes: int = SPOOL_BYTES,
    ) -> None:
        self.judge, self.derive = Judge(fatal, safe), state
        own = [] if state else spaces.feature_names(observation_space)
        names = spaces.derived_features(features) if state else spaces.choose_features(own, features)
        self._keyed = spaces.are_keys(own)
        # The space says what a tuple's members are called, whatever fields its class has.
        self.features = Names(names, plain_tuples=not state and features is None and not self._keyed)
        self.actions = Names(spaces.action_names(action_space), plain_tuples=True)
        self.defaults = _column_defaults(columns)
        self.layout = _layout(names, action_space, len(self.actions.names), list(self.defaults))
        self._plain_state_width = None if state else len(names)
        self.problems = Problems()
        if flush_interval is None:
            flush_interval = _LEARNING_INTERVAL if mode == "learn" else _MONITORING_INTERVAL
        if not 0 < flush_interval < math.inf:
            raise ValueError(f"flush_interval must be a positive number of seconds, not {flush_interval!r}")
        self._interval, self._close_timeout = flush_interval, close_timeout
        self._agent, self._mode = agent and batch.check_name("agent", agent), batch.check_mode(mode)
        if not isinstance(to, Model) and (agent or settings or mode != "learn"):
            raise ValueError("agent, mode and settings are for a server: a file does not keep them")
        self._to = to if isinstance(to, Model) else check_path(to)
        self._chosen_settings = settings
        self._settings = creation_settings(names, self.layout.columns, settings)
        self._spool = Spool(spool, spool_bytes)
        self._sessions: dict[bool, Session] = {}  # by whether their episodes are guarded
        self.draw_guarded: Callable[[], bool] = bool  # whether an episode that starts is guarded
        self._guarded_apart = False

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_sessions": {}, "problems": Problems()}

    def guard_episodes(self, draw: Callable[[], bool], apart: bool) -> None:
        """Give guarded episodes an agent of their own, and with `apart` a file of their own."""
        self.draw_guarded, self._guarded_apart = draw, apart
        batch.check_name("the guarded agent", self._agent_of(guarded=True) or "")

    def _agent_of(self, guarded: bool) -> str | None:
        return (f"{self._agent}+guard" if self._agent else "guard") if guarded else self._agent

    @property
    def path(self) -> Path | None:
        """The file that this process writes, once it has recorded something."""
        session = self._sessions.get(False) if self._guarded_apart else next(iter(self._sessions.values()), None)
        return session.sink.path if session and isinstance(session.sink, NpzWriter) else None

    def flush(self, timeout: float = 60) -> bool:
        """Hand over every step so far, and return whether the server or the disk has them all."""
        deadline = time.monotonic() + timeout
        return all([s.flush(max(deadline - time.monotonic(), 0)) for s in list(self._sessions.values()) if s.live])

    def close(self) -> None:
        """End the open episodes as truncated, and finish the file or the sending."""
        for session in list(self._sessions.values()):
            if session.live:
                session.close()

    def expect_cost(self) -> None:
        """Log the column `cost`, which an environment's first step has shown that it returns."""
        if "cost" in self.defaults or self._sessions or len(self.defaults) == batch.MAX_COLUMNS:
            return
        self.defaults["cost"] = math.nan
        self.layout = dataclasses.replace(self.layout, columns=list(self.defaults))
        self._settings = creation_settings(self.layout.features, self.layout.columns, self._chosen_settings)

    def session(self, guarded: bool) -> Session:
        if not all(session.live for session in self._sessions.values()):  # it was closed, or this is a forked child
            self.close()
            self._sessions, self.problems = {}, Problems()
        if guarded not in self._sessions:
            source = Source(self.layout, self.judge, self.problems)
            self._sessions[guarded] = Session(self, self._sink(guarded), source, self._interval)
        return self._sessions[guarded]

    def _sink(self, guarded: bool) -> Sink:
        if isinstance(self._to, Model):
            options = self._agent_of(guarded), self._mode, self._close_timeout
            target = Target(self._to.client.ingest_url, self._to.name, self._settings, self._keyed)
            return Sender(self._to, target, self._spool, self.problems, *options)
        path = self._to.with_stem(f"{self._to.stem}-guarded") if guarded and self._guarded_apart else self._to
        return NpzWriter(path, self.layout.features)

    # The methods below run at every step, between calls that empty the processor's caches. Each call and lookup
    # shows in `make bench-recorder`, so the usual case comes first and calls nothing.

    def pack_state(self, value: Any) -> bytes:
        if type(value) is ndarray and value.dtype is _FLOAT32 and value.size == self._plain_state_width:
            return value.tobytes()
        return self._pack("an observation", value, len(self.layout.features), self._state_row)

    def pack_action(self, value: Any) -> bytes:
        width = self.layout.action_width
        if type(value) is ndarray and value.dtype is _FLOAT32 and value.size == width:
            return value.tobytes()
        return self._pack("an action", value, width, self.actions.row) if width else b""

    def pack_probabilities(self, probabilities: Any) -> bytes:
        if self.layout.choices:
            return self._pack("a row of action probabilities", probabilities, self.layout.choices, numbers)
        self.problems.report("probabilities", "probabilities are left out: they need a Discrete action space")
        return b""

    def pack_proposed(self, action: bytes) -> bytes:
        """Take a packed action that the policy proposed, and return what ends a row."""
        if self.layout.action_width + len(self.defaults) <= batch.MAX_COLUMNS and self.layout.choices != 1:
            return action
        self.problems.report("proposed", f"proposed actions are left out: a step holds {batch.MAX_COLUMNS} columns")
        return b""

    def pack_results(self, reward: Any, info: Mapping[str, Any]) -> bytes:
        if not self.defaults:
            return _pack_number(reward)
        values = [reward, *(info.get(name, default) for name, default in self.defaults.items())]
        return b"".join(map(_pack_number, values))

    def _state_row(self, observation: Any) -> Floats:
        return self.features.row(self.derive(observation) if self.derive else observation)

    def _pack(self, what: str, value: Any, width: int, read: Callable[[Any], Floats]) -> bytes:
        """Copy a value, since environments reuse their buffers. One that is unreadable becomes NaN."""
        try:
            row = read(value)
            if row.size != width:
                raise ValueError(f"it has {row.size} values, not {width}")
            return row.tobytes()
        except Exception as error:
            self.problems.report(what, f"{what} cannot be recorded: {error}", trace=self.derive is not None)
            return _pack_float(math.nan) * width


class Lane:
    """The episodes of one environment, one after another."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.state: bytes | None = None  # packed; None between episodes
        self.length = 0
        self.guarded = False  # whether a guard acts in this episode
        self.whole = True  # whether `length` counts from the episode's true start
        self.ended = False  # whether the environment has ended its episode, so that a reset comes next
        self._session: Session | None = None
        self._track: Track | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_session": None, "_track": None}

    def start(self, state: bytes, whole: bool = True) -> None:
        """Start an episode. One that is still open was cut short, and so is truncated."""
        self.finish()
        self.state, self.length, self.whole, self.guarded = state, 0, whole, self.recording.draw_guarded()

    def add(self, state: bytes, rest: bytes) -> None:
        """Add a step to the open episode: the state that it led to, and the rest of its row."""
        track, session = self._track, self._session
        (track if track and session and session.live else self._live_track()).rows.append(state + rest)
        self.state = state
        self.length += 1

    def judge(self, step: Step) -> Ending:
        judge, problems = self.recording.judge, self.recording.problems
        try:
            ending = judge.decide(step)
        except Exception as error:
            message = (
                f"safe= or fatal= raised {error!r}, so the episode is logged as truncated and NO FAILURE IS RECORDED"
            )
            problems.report("fatal", message, trace=True)
            return TRUNCATED
        if judge.is_goal_task and judge.unseen:
            log.warning(
                "brink: fatal= judges episodes at their time limit, so from now on those that pass are safe. "
                "%d earlier ones are logged as truncated: pass safe=True to count them from the start",
                judge.unseen,
            )
            judge.unseen = 0
        return ending

    def finish(self, ending: Ending = TRUNCATED, ended: bool = False, last_row: bytes | None = None) -> None:
        """Close the open episode, if there is one. `ended` says that the environment itself ended it."""
        if last_row or ending.end == "fatal":
            self._live_track()  # a failure counts even if no step led to it
        if self._track is not None:
            self._track.closing = Closing(ending, last_row)
        self.state, self._track, self.ended = None, None, ended

    def _live_track(self) -> Track:
        if self._track is None or self._session is None or not self._session.live:
            assert self.state is not None
            self._session = self.recording.session(self.guarded)
            self._track = self._session.start(unpack(self.state))
        return self._track


def unpack(row: bytes) -> Floats:
    return np.frombuffer(row, np.float32)


def _pack_number(value: Any) -> bytes:
    try:
        return _pack_float(value.item() if type(value) is ndarray else value)
    except (struct.error, OverflowError, TypeError, ValueError):
        return _pack_float(math.nan)


def _column_defaults(columns: Sequence[str] | Mapping[str, float]) -> dict[str, float]:
    names = batch.check_columns(columns)
    return {name: float(columns[name]) if isinstance(columns, Mapping) else math.nan for name in names}


def _layout(features: list[str], action_space: Any, action_width: int, columns: list[str]) -> Layout:
    from gymnasium.spaces import Discrete

    choices = int(action_space.n) if isinstance(action_space, Discrete) else 0
    logged_choices = choices if choices <= batch.MAX_WIDTH else 0
    return Layout(features, action_width, columns, logged_choices, spaces.first_action(action_space))
