"""The last step of an episode."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


class UnknownLength(LookupError):
    """A rule asked for the length of an episode whose start was not seen."""


@dataclass(frozen=True)
class Step:
    """An episode's last step, as `fatal` and `safe` see it. `observation` is the one that the step led to."""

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
