"""Judges the endings of many environments at once, for the adapters of libraries that step in tensors."""

from collections.abc import Callable, Mapping
from typing import Any

from brink.step import Step

# It takes a Step whose fields have a row for each environment, and returns a mark for each, or such marks by cause.
Marks = Callable[[Step], Any]


class BatchJudge:
    """A termination that is no failure is safe. A truncation is safe only if `safe` says so."""

    def __init__(self, fatal: Marks, safe: Marks | bool | None) -> None:
        if not callable(fatal):
            raise TypeError(
                "Brink never guesses which episodes were failures: pass fatal=, such as lambda step: step.terminated"
            )
        self._fatal, self._safe = fatal, safe

    def endings(self, step: Step) -> dict[str, Any]:
        """Return the marks that `BatchRecorder.step` takes. Only those of episodes that have ended count."""
        terminated: Any = step.terminated
        done = terminated | step.truncated

        def ended(marks: Any) -> Any:
            return done & (marks if isinstance(marks, bool) else marks.reshape(done.shape) != 0)

        found = self._fatal(step)
        fatal = {cause: ended(marks) for cause, marks in found.items()} if isinstance(found, Mapping) else ended(found)
        safe = self._safe(step) if callable(self._safe) else bool(self._safe)
        return {"fatal": fatal, "safe": terminated | ended(safe), "truncated": done}
