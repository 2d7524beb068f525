"""Judges the batched steps of a vector environment, for Gymnasium and Stable-Baselines3 alike, and records them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from brink import resets, spaces
from brink.batch import Floats, Segment
from brink.batchrecorder import Batches
from brink.judge import Ending
from brink.names import numbers
from brink.recording import Recording, unpack
from brink.step import Step


@dataclass
class Results:
    """What a vector environment's step returned."""

    observations: Any
    rewards: Any
    terminated: Any
    truncated: Any
    info: Callable[[int], Mapping[str, Any]]  # of the step that an environment took, not of a reset after it
    # Where an environment is reset within the step that ends its episode, this gives the observation before the reset.
    final: Callable[[int], Any] | None = None
    costs: Any = None  # which Safety-Gymnasium returns beside the rewards


class Lanes:
    """Its arrays have an entry for each environment. It loops only over endings, and over `info` for columns."""

    def __init__(self, recording: Recording, count: int) -> None:
        self.recording, self._count = recording, count
        self._batches = Batches(recording.outlet, recording.features, count)
        width = len(recording.layout.features)
        self.states, self._first_states = np.full((2, count, width), np.nan, np.float32)
        self.running = np.zeros(count, bool)  # whether an episode is open
        self.guarded = np.zeros(count, bool)  # whether a guard acts in it
        self._whole = np.zeros(count, bool)  # whether its length counts from its true start
        self._ended = np.zeros(count, bool)  # whether the environment has ended it, so that a reset comes next
        self._lengths, self._agents = np.zeros((2, count), np.int64)
        self._resets = resets.Resets(width)

    def start(self, observations: Any, mask: Any = None, whole: bool = True) -> None:
        states, chosen = (
            self._states(observations),
            np.ones(self._count, bool) if mask is None else np.array(mask, bool),
        )
        self.states = np.where(chosen[:, None], states, self.states)
        self._begin(chosen, whole)
        self._batches.add({"states": self.states}, self._agents, only=chosen)

    def stop(self, chosen: Any = slice(None), ended: bool = False) -> None:
        """Take it that the next step of some environments continues no episode. `ended` says that it is their reset."""
        self.running[chosen], self._ended[chosen] = False, ended

    def _begin(self, chosen: Any, whole: Any) -> None:
        self.running[chosen], self._lengths[chosen], self._first_states[chosen] = True, 0, self.states[chosen]
        self._whole, self._agents = np.where(chosen, whole, self._whole), self._agents.copy()  # rows keep the old ones
        for i in np.flatnonzero(chosen).tolist():
            self.guarded[i] = self.recording.draw_guarded()
            self._agents[i] = self._batches.number_of(self.recording.outlet.agent_of(self.guarded[i]))

    def read_actions(self, actions: Any) -> Floats | None:
        """Return a copy of a batch of actions as they are logged, since an environment may clip them in place."""
        recording, layout = self.recording, self.recording.layout
        if not layout.action_width:
            return None
        return self._read(actions, layout.action_width, recording.actions.rows, recording.pack_action) - np.float32(
            layout.first_choice
        )

    def read_probabilities(self, probabilities: Any) -> Floats | None:
        rows = self._read(probabilities, self.recording.layout.choices, numbers, self.recording.pack_probabilities)
        return rows if rows.size else None

    def step(self, actions: Any, logged: Mapping[str, Floats | None], results: Results) -> None:
        """`logged` holds the actions as they were read, and perhaps probabilities and proposed actions."""
        try:
            self._step(actions, dict(logged), results)
        except Exception as error:
            self.stop()
            self.recording.problems.counts["lost steps"] += self._count
            self.recording.problems.report("step", f"a step could not be recorded: {error!r}", trace=True)

    def _step(self, actions: Any, parts: dict[str, Any], results: Results) -> None:
        before, states = self.states, self._states(results.observations)
        done, idle = np.logical_or(results.terminated, results.truncated), ~self.running
        going = self.running & ~done
        self._resets.watch_steps(before[going], states[going])
        self._lengths += 1
        finals, skips = states.copy(), np.zeros(self._count, bool)
        marks = {ending: np.zeros(self._count, bool) for ending in self.recording.judge.endings}
        for i in np.flatnonzero(self.running & done).tolist():
            ending, final = self._end(i, actions, results)
            # Whole numbers, as on a grid, can equal the next start by chance.
            is_start = results.final and not np.array_equal(before[i], final) and np.array_equal(final, states[i])
            if is_start and (ending.end == "fatal" or (final != np.round(final)).any()):
                self.recording.problems.counts["lost steps"] += 1
                self.recording.problems.report("overwritten", _OVERWRITTEN)
                skips[i] = True
            elif np.isfinite(last := np.stack([before[i], final])).all():
                segment = Segment("", 0, last, end=ending.end, cause=ending.cause)
                self._resets.mend_recorded(
                    segment, self._first_states[i], self.recording.judge, self.recording.problems
                )
                ending, final = Ending(segment.end or ending.end, segment.cause), segment.states[-1]
            marks[ending][i], finals[i] = True, final

        parts = {"states": states, "finals": finals, "rewards": np.asarray(results.rewards)} | parts
        parts["columns"] = self._columns(results)
        parts["fatal"] = {ending.cause: mark for ending, mark in marks.items() if ending.end == "fatal"}
        parts |= {ending.end: mark for ending, mark in marks.items() if ending.end != "fatal"}
        self.states = states
        starting = (idle & ~done) | (done if results.final else False)
        if starting.any():
            self._begin(starting, self._ended | done)
        self.running, self._ended = going | starting, done
        self._batches.add(parts | {"starts": idle, "skips": skips}, self._agents)

    def _end(self, i: int, actions: Any, results: Results) -> tuple[Ending, Floats]:
        observation = results.final(i) if results.final else spaces.member(results.observations, i)
        info, flags = self._info(i, results), (bool(results.terminated[i]), bool(results.truncated[i]))
        length = int(self._lengths[i]) if self._whole[i] else _reported_length(info)
        step = Step(observation, _member(actions, i), float(results.rewards[i]), *flags, info, length)
        return self.recording.decide(step), unpack(self.recording.pack_state(observation))

    def _info(self, i: int, results: Results) -> Mapping[str, Any]:
        return results.info(i) if results.costs is None else {**results.info(i), "cost": results.costs[i]}

    def _columns(self, results: Results) -> dict[str, Floats]:
        if not (names := self.recording.layout.columns):
            return {}
        rows = (
            self.recording.pack_results(0, self._info(i, results) if on else {}) for i, on in enumerate(self.running)
        )
        return dict(zip(names, unpack(b"".join(rows)).reshape(self._count, -1).T[1:], strict=True))

    def _states(self, observations: Any) -> Floats:
        width = 0 if self.recording.derive else len(self.recording.layout.features)
        return self._read(observations, width, self.recording.features.rows, self.recording.pack_state)

    def _read(self, values: Any, width: int, read: Callable[[Any], Any], pack_one: Callable[[Any], bytes]) -> Floats:
        """Copy a batch at once where it is a matrix of the given width, and otherwise member by member."""
        try:
            if width:
                return np.array(read(values), np.float32).reshape(self._count, width)
        except Exception:  # the members' own errors say more
            pass
        return unpack(b"".join(pack_one(_member(values, i)) for i in range(self._count))).reshape(self._count, -1)


def _member(values: Any, index: int) -> Any:
    """Return a member of a batch that the user made, or None if the batch has no such member."""
    try:
        return spaces.member(values, index)
    except (LookupError, TypeError):
        return None


def _reported_length(info: Mapping[str, Any]) -> int | None:
    """Return an episode's length as a wrapper that keeps statistics reports it."""
    statistics = info.get("episode")
    return statistics.get("l") if isinstance(statistics, Mapping) else None


_OVERWRITTEN = (
    "an episode's final observation equals the first of the next, so the reset has overwritten it. The episode ends "
    "a step early instead. Have the environment return a copy of its buffer, or put a Recorder around each environment"
)
