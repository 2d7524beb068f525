"""Brings the damage that the server has found in a producer's steps to that producer's own log."""

import contextlib
import threading
import time

from brink import exits
from brink.client import Model
from brink.errors import BrinkError
from brink.problems import log, printable

FIRST_SECONDS, INTERVAL_SECONDS = 5.0, 30.0
LAST_SECONDS = 3.0  # that closing waits for the server to look at the last steps


class Findings:
    """Asks in the background, so that a slow answer holds up no batch. A token for ingest alone is told nothing."""

    def __init__(self, model: Model, producer: str) -> None:
        self._model, self._producer = model, producer
        self._position = 0
        self._due = time.monotonic() + FIRST_SECONDS
        self._asking: threading.Thread | None = None

    def sent(self, position: int) -> None:
        """Note that the server has taken a batch, and now and then ask what it has found."""
        self._position = max(self._position, position)
        if time.monotonic() >= self._due and not (self._asking and self._asking.is_alive()):
            self._due = time.monotonic() + INTERVAL_SECONDS
            self._asking = exits.start_thread("brink-findings", self._ask)

    def close(self, deadline: float) -> None:
        patience = min(exits.time_left(deadline), LAST_SECONDS)
        if self._position and patience > 0 and not exits.is_terminated():
            with contextlib.suppress(RuntimeError):  # from Python 3.12 on, no thread starts while the interpreter exits
                exits.start_thread("brink-findings", self._ask).join(patience)

    def _ask(self) -> None:
        with contextlib.suppress(BrinkError):
            for finding in self._model.get("", wait_for_visible=self._position).get("damage") or ():
                if finding["producer"] == self._producer:
                    log.error("brink: the server finds damage in this recording: %s", printable(finding["message"]))
