"""Reports of trouble that must not stop training."""

import logging
import time
from collections import Counter

# With no logging configured, Python prints warnings to standard error. Unlike `warnings.warn`, this never raises.
log = logging.getLogger("brink")

_REPEAT_SECONDS = 30


class Problems:
    """Counts each kind of problem, and logs it at once and then at intervals for as long as it recurs."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._quiet_until: dict[str, float] = {}

    def report(self, kind: str, message: str, *, trace: bool = False) -> None:
        self.counts[kind] += 1
        if (now := time.monotonic()) >= self._quiet_until.get(kind, now):
            self._quiet_until[kind] = now + _REPEAT_SECONDS
            times = f" ({self.counts[kind]} times so far)" if self.counts[kind] > 1 else ""
            log.error("brink: %s%s", printable(message), times, exc_info=trace)


def printable(text: str) -> str:
    """Escape the characters that a terminal would act on."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
