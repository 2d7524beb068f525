"""The background half of a recording, in one process: it cuts the tracks at intervals and feeds a sink."""

import threading
import weakref
from collections import deque
from collections.abc import Sequence
from typing import Protocol

from brink import batch, exits
from brink.batch import Floats, Segment
from brink.judge import TRUNCATED
from brink.problems import log
from brink.track import Closing, Source, Track


class Sink(Protocol):
    def write(self, segments: Sequence[Segment]) -> None:
        """Take a batch, or raise OSError and take none of it."""

    def flush(self, timeout: float) -> bool: ...

    def close(self) -> None: ...


class Session:
    def __init__(self, owner: object, sink: Sink, source: Source, interval: float) -> None:
        self.sink = sink
        self.live = True  # False once closed, and in a forked child
        self._owner = weakref.ref(owner)
        self._source, self._interval, self._problems = source, interval, source.problems
        self._started: deque[Track] = deque()
        self._tracks: list[Track] = []
        self._lock = threading.Lock()  # guards _tracks and the sink
        self._closed = threading.Event()
        exits.watch(self)
        exits.start_thread("brink-recorder", self._run)

    def start(self, state: Floats) -> Track:
        track = Track(state, self._source)
        self._started.append(track)
        return track

    def flush(self, timeout: float) -> bool:
        with exits.uninterrupted(), self._lock:
            if self.live:
                self._cut()
        return self.sink.flush(timeout)

    def close(self) -> None:
        with exits.uninterrupted(), self._lock:
            if not self.live:
                return
            self.live = False
            self._closed.set()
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
        while not self._closed.wait(self._interval):
            if self._owner() is None:
                self.close()
            with self._lock:
                if self.live:
                    self._cut()

    def _cut(self, closing: bool = False) -> None:
        tracks = self._tracks + [self._started.popleft() for _ in range(len(self._started))]
        ends = [track.closing or (Closing(TRUNCATED) if closing else None) for track in tracks]
        self._tracks = [track for track, end in zip(tracks, ends, strict=True) if end is None]
        segments = (segment for track, end in zip(tracks, ends, strict=True) for segment in track.cut(end))
        for group in batch.grouped(segments):
            try:
                self.sink.write(group)
            except OSError as error:
                self._problems.counts["lost steps"] += sum(segment.steps for segment in group)
                self._problems.report("write", f"STEPS ARE BEING LOST: {error}")
