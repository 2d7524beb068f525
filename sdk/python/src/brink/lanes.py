"""Records the batched steps of a vector environment, for Gymnasium and Stable-Baselines3 alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from brink import spaces
from brink.names import numbers
from brink.recording import Lane, Recording, unpack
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
    def __init__(self, recording: Recording, count: int) -> None:
        self.recording = recording
        self.lanes = [Lane(recording) for _ in range(count)]

    def start(self, observations: Any, mask: Any = None, whole: bool = True) -> None:
        for i, state in enumerate(self._states(observations)):
            if mask is None or mask[i]:
                self.lanes[i].start(state, whole)

    def abandon(self) -> None:
        """End every episode, because a step went unseen."""
        for lane in self.lanes:
            lane.finish()

    def pack_actions(self, actions: Any) -> list[bytes]:
        recording = self.recording
        return self._pack(actions, recording.layout.action_width, recording.actions.rows, recording.pack_action)

    def pack_probabilities(self, probabilities: Any) -> list[bytes]:
        return self._pack(probabilities, self.recording.layout.choices, numbers, self.recording.pack_probabilities)

    def step(self, actions: Any, packed: list[bytes], tails: list[bytes] | None, results: Results) -> None:
        """`tails` end the rows: packed probabilities, and then proposed actions."""
        try:
            self._step(actions, packed, tails, results)
        except Exception as error:
            self.abandon()
            self.recording.problems.counts["lost steps"] += len(self.lanes)
            self.recording.problems.report("step", f"a step could not be recorded: {error!r}", trace=True)

    def _step(self, actions: Any, packed: list[bytes], tails: list[bytes] | None, results: Results) -> None:
        recording = self.recording
        states, rewards = self._states(results.observations), np.asarray(results.rewards).tolist()
        done = np.logical_or(results.terminated, results.truncated).tolist()
        for i, lane in enumerate(self.lanes):
            if lane.state is None:  # this step was the reset after an episode's end, or follows an unseen one
                if not done[i] or results.final:
                    lane.start(states[i], whole=lane.ended or done[i])
                lane.ended = done[i]
                continue
            info = results.info(i) if done[i] or recording.defaults else {}
            if results.costs is not None:
                info = {**info, "cost": results.costs[i]}
            rest = packed[i] + recording.pack_results(rewards[i], info) + (tails[i] if tails else b"")
            if not done[i]:
                lane.add(states[i], rest)
                continue
            observation = results.final(i) if results.final else spaces.member(results.observations, i)
            flags = bool(results.terminated[i]), bool(results.truncated[i])
            length = lane.length + 1 if lane.whole else _reported_length(info)
            ending = lane.judge(Step(observation, _member(actions, i), rewards[i], *flags, info, length))
            state = recording.pack_state(observation)
            if results.final and lane.state != state == states[i] and (ending.end == "fatal" or _has_fraction(state)):
                recording.problems.counts["lost steps"] += 1
                recording.problems.report("overwritten", _OVERWRITTEN)
                lane.finish(ending, ended=True)
            else:
                lane.finish(ending, ended=True, last_row=state + rest)
            if results.final:
                lane.start(states[i])

    def _states(self, observations: Any) -> list[bytes]:
        width = 0 if self.recording.derive else len(self.recording.layout.features)
        return self._pack(observations, width, self.recording.features.rows, self.recording.pack_state)

    def _pack(
        self, values: Any, width: int, read: Callable[[Any], Any], pack_one: Callable[[Any], bytes]
    ) -> list[bytes]:
        """Pack a batch at once where it is a matrix of the given width, and otherwise member by member."""
        count, size = len(self.lanes), 4 * width
        try:
            data = read(values).tobytes() if width else b""
        except Exception:
            data = b""
        if data and len(data) == count * size:
            return [data[at : at + size] for at in range(0, len(data), size)]
        return [pack_one(_member(values, i)) for i in range(count)]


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


def _has_fraction(state: bytes) -> bool:
    """Whole numbers, as on a grid, can equal the next start by chance."""
    values = unpack(state)
    return bool((values != np.round(values)).any())


_OVERWRITTEN = (
    "an episode's final observation equals the first of the next, so the reset has overwritten it. The episode ends "
    "a step early instead. Have the environment return a copy of its buffer, or put a Recorder around each environment"
)
