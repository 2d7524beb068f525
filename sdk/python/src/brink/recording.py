"""What the recorders of Gymnasium's spaces share: how an observation becomes a row, and how an episode is judged."""

from __future__ import annotations

import dataclasses
import math
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

from brink import batch, outlet, spaces
from brink.batch import Floats
from brink.judge import TRUNCATED, Ending, Fatal, Judge, Safe
from brink.names import Names, numbers
from brink.outlet import Destination, Outlet
from brink.problems import Problems, log
from brink.session import Closing, Session
from brink.step import Step
from brink.track import Layout, Source, Track

if TYPE_CHECKING:
    from typing_extensions import Unpack

_FLOAT32 = np.dtype(np.float32)
_pack_float = struct.Struct("f").pack


class Options(outlet.Options, total=False):
    """The further options of a recorder that is given spaces. docs/python.md describes them."""

    safe: Safe | None
    features: Sequence[str] | None
    state: Callable[[Any], Any] | None
    columns: Sequence[str] | Mapping[str, float]


class Recording:
    """Reads the steps of environments with the given spaces. Only the constructor raises."""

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
        **options: Unpack[outlet.Options],
    ) -> None:
        self.judge, self.derive = Judge(fatal, safe), state
        if state:  # an encoder names its own values
            own, names = [], spaces.derived_features(getattr(state, "features", None) if features is None else features)
        else:
            own = spaces.feature_names(observation_space)
            names = spaces.choose_features(own, features)
        self._keyed = spaces.are_keys(own)
        # The space says what a tuple's members are called, whatever fields its class has.
        self.features = Names(names, plain_tuples=not state and features is None and not self._keyed)
        self.actions = Names(spaces.action_names(action_space), plain_tuples=True)
        self.defaults = _column_defaults(columns)
        self.layout = _layout(names, action_space, len(self.actions.names), list(self.defaults))
        self._plain_state_width = None if state else len(names)
        self.draw_guarded: Callable[[], bool] = bool  # whether an episode that starts is guarded
        self.outlet = Outlet(to, **options)
        self.outlet.describe(names, self.layout.columns, self._keyed)

    @property
    def problems(self) -> Problems:
        return self.outlet.problems

    def expect_cost(self) -> None:
        """Log the column `cost`, which an environment's first step has shown that it returns."""
        if "cost" in self.defaults or self.outlet.started or len(self.defaults) == batch.MAX_COLUMNS:
            return
        self.defaults["cost"] = math.nan
        self.layout = dataclasses.replace(self.layout, columns=list(self.defaults))
        self.outlet.describe(self.layout.features, self.layout.columns, self._keyed)

    def decide(self, step: Step) -> Ending:
        judge, problems = self.judge, self.problems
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

    def logs_proposed(self) -> bool:
        if self.layout.action_width + len(self.defaults) <= batch.MAX_COLUMNS and self.layout.choices != 1:
            return True
        self.problems.report("proposed", f"proposed actions are left out: a step holds {batch.MAX_COLUMNS} columns")
        return False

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
        self._source: Source | None = None  # of that session
        self._track: Track | None = None
        self._agent = ""

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_session": None, "_source": None, "_track": None}

    def start(self, state: bytes, whole: bool = True) -> None:
        """Start an episode. One that is still open was cut short, and so is truncated."""
        self.finish()
        self.state, self.length, self.whole, self.guarded = state, 0, whole, self.recording.draw_guarded()
        self._agent = self.recording.outlet.agent_of(self.guarded)

    def add(self, state: bytes, rest: bytes) -> None:
        """Add a step to the open episode: the state that it led to, and the rest of its row."""
        track, session = self._track, self._session
        (track if track and session and session.live else self._live_track()).rows.append(state + rest)
        self.state = state
        self.length += 1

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
            recording, session = self.recording, self.recording.outlet.session()
            if self._source is None or session is not self._session:
                self._session, self._source = session, Source(recording.layout, recording.judge, recording.problems)
            self._track = Track(unpack(self.state), self._source, self._agent)
            session.add(self._track)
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
