"""Alerts, and following a stream of them."""

import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal

import numpy as np

from brink.batch import Floats
from brink.errors import Unavailable
from brink.explanation import Explanation
from brink.problems import Problems
from brink.transport import Transport

Kind = Literal["risk", "drift", "all"]

_SILENCE = 60  # seconds without even a heartbeat, after which a stream is taken for dead
_PAUSE = 0.5  # seconds before connecting again


@dataclass(frozen=True, eq=False)
class Alert:
    """A monitored episode's risk has passed its threshold or, if `kind` is "drift", something has changed."""

    id: int  # rises with each alert of a model
    model: str = field(repr=False)
    time: str  # in RFC 3339
    kind: str
    drift: Mapping[str, Any] | None  # its `kind`, `features` and `message`
    agent: str
    producer: str
    episode: str
    ordinal: int = field(repr=False)  # the episode's place among the model's
    position: int = field(repr=False)  # of the batch that raised it
    step: int
    risk: float
    threshold: float
    cause: str | None  # the kind of failure that is most likely
    calibrated_on: str = field(repr=False)  # whose episodes set the threshold
    calibration_episodes: int = field(repr=False)
    features: list[str] = field(repr=False)
    state: Floats = field(repr=False)
    explanation: Explanation = field(repr=False)
    raw: Mapping[str, Any] = field(repr=False)

    @classmethod
    def parse(cls, raw: Mapping[str, Any]) -> "Alert":
        values: dict[str, Any] = {entry.name: raw.get(entry.name) for entry in fields(cls)}
        explanation = Explanation.parse(raw["explanation"], raw["features"])
        values.update(state=np.array(raw["state"], np.float32), explanation=explanation, raw=raw)
        return cls(**values)


def follow(transport: Transport, url: str, after: int, deadline: float) -> Iterator[Alert]:
    """Yield the alerts after an id, until a time on the monotonic clock."""
    problems = Problems()
    while (patience := min(deadline - time.monotonic(), _SILENCE)) > 0:
        try:
            with transport.stream(url, {"Last-Event-ID": str(after)}, patience) as lines:
                for kind, data in _events(lines):
                    if data and kind in (b"alert", b"message"):
                        alert = Alert.parse(json.loads(data))
                        after = alert.id
                        yield alert
                    if deadline - time.monotonic() < patience - 1:
                        break  # the next read could outlast the deadline, so connect again with less patience
                else:
                    time.sleep(_PAUSE)
        except Unavailable as error:
            if (left := deadline - time.monotonic()) > 0:
                problems.report("watch", f"alerts are interrupted, and will resume: {error}")
                time.sleep(min(_PAUSE, left))


def _events(lines: Iterator[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Yield the type and the data of each server-sent event. A heartbeat has no data."""
    kind, data = b"message", b""
    for line in lines:
        name, _, value = line.rstrip(b"\r").partition(b":")
        if name == b"event":
            kind = value.strip()
        elif name == b"data":
            data += value
        elif not line.strip():
            yield kind, data
            kind, data = b"message", b""
