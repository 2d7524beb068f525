"""The background half of a recording, in one process: it cuts the tracks at intervals and feeds a sink."""

import threading
import weakref
from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from brink import batch, exits
from brink.batch import Piece
from brink.judge import TRUNCATED, Ending
from brink.problems import Problems, log


class Closing(NamedTuple):
    """How an episode ended, and the row of the step that ended it, if the environment did."""

    ending: Ending
    row: bytes | None = None


class Cuttable(Protocol):
    """The steps of an episode, or of many environments, that wait to be sent."""

    @property
    def closing(self) -> Closing | None:
        """It is set once no more steps will come."""

    def cut(self, closing: Closing | None) -> Iterable[Piece]: ...


class Sink(Protocol):
    def write(self, segments: Sequence[Piece]) -> None:
        """Take a batch, or raise OSError and take none of it."""

    def flush(self, timeout: float) -> bool: ...

    def close(self) -> None: ...


class Session:
    def __init__(self, owner: object, sink: Sink, problems: Problems, interval: float) -> None:
        self.sink = sink
        self.live = True  # False once closed, and in a forked child
        self._owner = weakref.ref(owner)
        self._interval, self._problems = interval, problems
        self._started: deque[Cuttable] = deque()
        self._tracks: list[Cuttable] = []
        self._lock = threading.Lock()  # guards _tracks and the sink
        self._due = threading.Event()
        exits.watch(self)
        exits.start_thread("brink-recorder", self._run)

    def add(self, track: Cuttable) -> None:
        self._started.append(track)

    def hurry(self, wait: bool) -> None:
        """Cut before the interval is over: in the background or, where that has fallen behind, at once."""
        if not wait:
            self._due.set()
            return
        with exits.uninterrupted(), self._lock:
            if self.live:
                self._cut()

    def flush(self, timeout: float) -> bool:
        self.hurry(wait=True)
        return self.sink.flush(timeout)

    def close(self) -> None:
        with exits.uninterrupted(), self._lock:
            if not self.live:
                return
            self.live = False
            self._due.set()
            try:
                self._cut(closing=True)
                self.sink.close()
            except Exception as error:
                self._problems.report("close", f"the recording could not be finished: {error}", trace=True)
            exits.forget(self)
            if lost := self._problems.counts["lost steps"]:
                log.error("brink: this recording lost %d steps; the messages above say why", lost)

    def disown(self) -> None:
        self.live = False

    def _run(self) -> None:
        while self.live:
            self._due.wait(self._interval)
            self._due.clear()
            if self._owner() is None:
                self.close()
            with self._lock:
                if self.live:
                    self._cut()

    def _cut(self, closing: bool = False) -> None:
        tracks = self._tracks + [self._started.popleft() for _ in range(len(self._started))]
        ends = [track.closing or (Closing(TRUNCATED) if closing else None) for track in tracks]
        self._tracks = [track for track, end in zip(tracks, ends, strict=True) if end is None]
        segments = (segment for track, end in zip(tracks, ends, strict=True) for segment in self._cut_one(track, end))
        for group in batch.grouped(segments):
            try:
                self.sink.write(group)
            except OSError as error:
                self._problems.counts["lost steps"] += sum(segment.steps for segment in group)
                self._problems.report("write", f"STEPS ARE BEING LOST: {error}")

    def _cut_one(self, track: Cuttable, closing: Closing | None) -> Iterable[Piece]:
        try:
            yield from track.cut(closing)
        except Exception as error:  # such as a device's, which must not end this thread
            self._problems.report("cut", f"STEPS ARE BEING LOST: {error!r}", trace=True)
