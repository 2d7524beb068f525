"""The last step of an episode, and the user's verdict on it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from brink.batch import End


class UnknownLength(LookupError):
    """A rule asked for the length of an episode whose start was not seen."""


@dataclass(frozen=True)
class Step:
    """An episode's last step, as `fatal` sees it. `observation` is the one that the step led to."""

    observation: Any
    action: Any
    reward: float
    terminated: bool
    truncated: bool
    info: Mapping[str, Any] = field(default_factory=dict)
    known_length: int | None = None

    @property
    def length(self) -> int:
        """The number of steps in the episode."""
        if self.known_length is None:
            raise UnknownLength("the start of this episode was not seen, so its length is unknown")
        return self.known_length


Fatal = Callable[[Step], Any]


def check_fatal(fatal: Fatal | None) -> Fatal:
    if not callable(fatal):
        raise TypeError(
            "Brink never guesses which episodes were failures. Pass a function of an episode's last step, "
            "such as fatal=lambda step: step.terminated and step.reward <= -100"
        )
    return fatal


def verdict(fatal: Fatal, step: Step) -> End:
    if fatal(step):
        return "fatal"
    return "safe" if step.terminated else "truncated"
