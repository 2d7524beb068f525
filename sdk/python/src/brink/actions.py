"""What a server works out from a model's logged actions."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from brink.errors import BrinkError
from brink.overlay import Overlay


class Refused(BrinkError):
    """A repair did not hold up on held-out episodes. `code` names the cause."""


class Repair:
    """A repair's `report`, as `brink repair --json` prints it, and its overlay."""

    def __init__(self, raw: Mapping[str, Any]) -> None:
        self.report = {key: value for key, value in raw.items() if key != "overlay"}
        self.refusal: str | None = raw.get("refusal")
        self.reason: str | None = raw.get("reason")
        self._overlay = Overlay(raw["overlay"]) if "overlay" in raw else None

    @property
    def overlay(self) -> Overlay:
        """Raises Refused if the repair was refused, and not forced."""
        if self._overlay is None:
            raise Refused(f"the repair is refused: {self.reason}", self.refusal or "")
        return self._overlay

    def __repr__(self) -> str:
        if self.refusal:
            return f"Repair(refused: {self.reason})"
        rate = self.report["failure_rate"]
        return f"Repair(failure rate {rate['before']:.1%}, predicted {rate['after']['value']:.1%})"


def studied(ask: Callable[[], Any], timeout: float) -> dict[str, Any]:
    """Ask until the answer is ready. The server holds each request for a while, so there is no need to pause."""
    deadline = time.monotonic() + timeout
    while (answer := ask()).get("pending"):
        if time.monotonic() > deadline:
            raise TimeoutError(f"after {timeout} s the server is still reading the model's log: ask again")
    return dict(answer)
