"""Sends one producer's batches in order from a thread of its own, and spools them while the server is away."""

import contextlib
import os
import random
import secrets
import socket
import threading
import time
from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from brink import batch, exits
from brink.batch import Mode, Parts, Piece
from brink.client import Model
from brink.delivery import Delivery, Rejected
from brink.errors import BrinkError, Unavailable
from brink.findings import Findings
from brink.problems import Problems, log
from brink.spool import Folder, Spool, Target

MEMORY_BYTES = 32 << 20  # of batches that wait in memory because the spool is full or cannot be written
_FIRST_DELAY, _LONGEST_DELAY = 0.1, 5.0  # seconds between attempts
_BURST_SECONDS, _BURST_BYTES = 1.0, 96 << 20  # how much of a burst stays in memory
_RECHECK = 0.1  # seconds after which a closing sender looks whether its process has been told to end

# When each ingest address stopped taking batches. Senders share it, so that a process waits for an absent server
# once, and not once for each of its recorders.
_away_since: dict[str, float] = {}


def new_producer() -> str:
    """Return an id that no other process or run has. It uses no generator that a user seeds."""
    host = "".join(filter(str.isalnum, socket.gethostname()))[:32]
    return f"py-{host}-{os.getpid()}-{secrets.token_hex(6)}"


@dataclass(slots=True)
class _Waiting:
    sequence: int
    steps: int
    size: int
    data: Parts | Path
    in_burst: bool
    since: float = field(default_factory=time.monotonic)


class Sender:
    """A batch gets its sequence only once it is kept, and keeps it through every retry."""

    def __init__(
        self,
        model: Model,
        target: Target,
        spool: Spool,
        problems: Problems,
        mode: Mode,
        close_timeout: float,
    ) -> None:
        self.producer = new_producer()
        self._model, self._spool, self._problems = model, spool, problems
        self._mode, self._close_timeout = mode, close_timeout
        self._target = target
        self._delivery = Delivery(model, target.settings, target.keyed)
        self._findings = Findings(model, self.producer)
        self._random = random.Random()  # not the module's, whose stream the training may have seeded

        self._changed = threading.Condition()  # guards all below
        self._folder: Folder | None = None
        self._queue: deque[_Waiting] = deque()  # the first is in flight
        self._in_memory: deque[_Waiting] = deque()  # the end of the queue that is not on disk
        self._sequence = 0
        self._failures = 0
        self._failing = False
        self._hopeless = False  # the last failure will not pass by itself, or has lasted for close_timeout
        self._adopting = True  # until the batches that earlier runs left are sent
        self._waiters = 0  # calls of flush and close, which cut the pauses short
        self._closed = False
        exits.start_thread("brink-sender", self._run)

    def write(self, segments: Sequence[Piece]) -> None:
        with self._changed:
            data = batch.encode_parts(segments, self.producer, self._sequence + 1, segments[0].agent, self._mode)
            size = sum(map(len, data))
            in_burst = size > 2 * batch.BATCH_BYTES or bool(self._queue and self._queue[-1].in_burst)
            waiting = _Waiting(self._sequence + 1, sum(segment.steps for segment in segments), size, data, in_burst)
            self._in_memory.append(waiting)
            if self._is_behind(waiting) and (error := self._spill()):
                if sum(w.size for w in self._in_memory) > MEMORY_BYTES:
                    self._in_memory.pop()
                    raise error
                self._problems.report("spool", f"steps are waiting in memory and WILL BE LOST if this lasts: {error}")
            self._queue.append(waiting)
            self._sequence += 1
            self._changed.notify_all()

    def _is_behind(self, newest: _Waiting) -> bool:
        """A fast producer hands over many large batches at once, which a healthy server takes within moments."""
        if not self._queue:
            return False
        is_burst = newest.in_burst and not self._failing
        if not is_burst or newest.since - self._queue[0].since > _BURST_SECONDS:
            return True
        return sum(waiting.size for waiting in self._queue) > _BURST_BYTES

    def flush(self, timeout: float) -> bool:
        with self._changed:
            last = self._sequence
            self._waiters += 1
            self._changed.notify_all()
            try:
                return self._changed.wait_for(lambda: not self._queue or self._queue[0].sequence > last, timeout)
            finally:
                self._waiters -= 1

    def close(self) -> None:
        """Give the server close_timeout seconds to take the batches, and leave the rest in the spool."""
        deadline = time.monotonic() + self._close_timeout
        with self._changed:
            if self._queue and self._queue[-1].in_burst and not exits.is_terminated():
                patience = min(self._queue[0].since + _BURST_SECONDS, deadline) - time.monotonic()
                self._changed.wait_for(lambda: not self._in_memory, patience)
            error = self._spill()  # before the long wait, in case a kill cuts it short
            failures = self._failures
            self._waiters += 1
            self._changed.notify_all()

            def settled() -> bool:
                """A restart is worth waiting for, since the spool may end with this process's container."""
                given_up = self._hopeless and self._failures > failures + 1 and not error
                return given_up or not (self._queue or self._adopting)

            try:
                while not settled() and (left := exits.time_left(deadline)) > 0:
                    self._changed.wait(min(left, _RECHECK))
            finally:
                self._closed = True
                self._changed.notify_all()
                self._leave()
        if not self._queue:
            self._findings.close(deadline)

    def _leave(self) -> None:
        if error := self._spill():
            self._problems.counts["lost steps"] += sum(waiting.steps for waiting in self._in_memory)
            log.error("brink: STEPS ARE LOST, since neither the server nor the spool took them: %s", error)
        if self._folder:
            self._folder.release()
        if spooled := sum(waiting.steps for waiting in self._queue if isinstance(waiting.data, Path)):
            log.warning(
                "brink: %d steps wait in %s. The next recorder for this model sends them, or: python -m brink send",
                spooled,
                self._spool.root,
            )

    def _spill(self) -> OSError | None:
        """Move what is in memory to the spool, in order, and return what stopped that."""
        try:
            while self._in_memory:
                waiting = self._in_memory[0]
                assert isinstance(waiting.data, list)
                self._spool.reserve(waiting.size)
                self._folder = self._folder or self._spool.create(self.producer, self._target)
                waiting.data = self._folder.put(waiting.sequence, waiting.data)
                self._in_memory.popleft()
        except OSError as error:
            return error
        return None

    def _run(self) -> None:
        delay = _FIRST_DELAY
        with contextlib.closing(self._adopt()) as orphans:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._queue or self._adopting or self._closed)
                    if self._closed:
                        return
                    first = self._queue[0] if self._queue else None
                try:
                    if first:
                        self._send(first)
                    elif failure := next(orphans, None):
                        raise failure
                    delay = _FIRST_DELAY
                except Exception as error:
                    self._pause(error, delay)
                    delay = min(2 * delay, _LONGEST_DELAY)

    def _send(self, waiting: _Waiting) -> None:
        refusal = None
        try:
            data = waiting.data
            position = self._delivery.send_file(data) if isinstance(data, Path) else self._delivery.send(data)
            self._findings.sent(position)
        except Rejected as error:
            refusal = error
        with self._changed:
            if self._closed:
                return
            if refusal:
                self._spill()
                self._problems.counts["lost steps"] += waiting.steps
                self._problems.report(
                    "refused", f"THE SERVER REFUSED STEPS, set aside in {self._spool.root}: {refusal}"
                )
            elif self._failing:
                log.warning("brink: the server takes steps again")
            if isinstance(waiting.data, list):
                self._in_memory.popleft()
                waiting.data = []  # its feed may fill that memory again
            elif refusal and waiting.data.exists():
                waiting.data.replace(waiting.data.with_suffix(".refused"))
            else:
                waiting.data.unlink(missing_ok=True)  # it may have been spooled while in flight
            self._queue.popleft()
            self._failing = self._hopeless = False
            _away_since.pop(self._target.url, None)
            self._changed.notify_all()

    def _pause(self, error: Exception, delay: float) -> None:
        with self._changed:
            if self._closed:
                return
            self._failures += 1
            self._failing = self._hopeless = True
            if isinstance(error, Unavailable):
                now = time.monotonic()
                self._hopeless = now - _away_since.setdefault(self._target.url, now) > self._close_timeout
            self._spill()
            if self._queue:
                kind = f"send {getattr(error, 'code', '')}"
                self._problems.report(kind, f"steps wait in {self._spool.root} until they can be sent: {error}")
            self._changed.notify_all()
            asked = min(getattr(error, "retry_after", None) or 0, 60)
            self._changed.wait_for(lambda: self._closed, max(asked, _FIRST_DELAY))
            self._changed.wait_for(lambda: self._waiters or self._closed, delay * self._random.random())

    def _adopt(self) -> Generator[BrinkError | None, None, None]:
        """Send what ended runs left for this model, yielding the outcome of each attempt."""
        try:
            for folder in self._spool.folders():
                same = (folder.target.url, folder.target.model) == (self._target.url, self._target.model)
                if same and folder.path.name != self.producer and folder.acquire():
                    try:
                        yield from self._drain(folder)
                    finally:
                        folder.release()
        finally:
            with self._changed:
                self._adopting = False
                self._changed.notify_all()

    def _drain(self, folder: Folder) -> Generator[BrinkError | None, None, None]:
        delivery = Delivery(self._model, folder.target.settings, folder.target.keyed)
        paths = deque(folder.batches())
        while paths:
            try:
                delivery.send_file(paths[0])
                paths.popleft()
                yield None
            except Unavailable as error:
                yield error
            except BrinkError as error:
                self._problems.report("adopt", f"steps that an earlier run left in {folder.path} stay there: {error}")
                return
