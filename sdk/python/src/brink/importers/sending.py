"""Sends imported data so that each step counts once, by the rule of `brink load`.

Data that a model holds is not sent again, and data that has grown at its end goes on. The server finds any other
overlap, which is refused or replaced.
"""

import contextlib
import dataclasses
import functools
import hashlib
import itertools
import math
import random
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any, TypeVar

import numpy as np

from brink import batch
from brink.batch import Bookmark, Segment
from brink.client import Model
from brink.delivery import Delivery, is_for_ingest_alone
from brink.errors import BrinkError, Conflict, NotFound, Unavailable
from brink.importers.outline import Outline

_ATTEMPTS = 8
_REQUESTED = "it was asked for"  # the reason for a rebuild that may change which logs a model holds
T = TypeVar("T")
Log = dict[str, Any]  # an entry of a model's /logs


class _Lane:
    """One environment's segments in a temporary file. To the model it is one log."""

    def __init__(self, segments: Iterable[Segment], scratch: IO[bytes]) -> None:
        self._scratch, self._extents, self.headless = scratch, list[tuple[int, int]](), False
        for group in batch.grouped(segments):
            self.headless = self.headless or group[0].headless
            self._extents.append((scratch.tell(), scratch.write(batch.encode(group, "import", 0))))

    def groups(self) -> Iterator[list[Segment]]:
        for offset, size in self._extents:
            self._scratch.seek(offset)
            yield batch.decode(self._scratch.read(size))

    def segments(self) -> Iterator[Segment]:
        return itertools.chain.from_iterable(self.groups())

    @functools.cached_property
    def outline(self) -> Outline:
        return Outline(self.segments())


def _events(segment: Segment) -> int:
    return segment.steps + (segment.end is not None and not segment.cut)


@dataclass
class _Plan:
    """A lane goes on from a log that holds its first events. `slid` says that it has lost that log's beginning."""

    lane: _Lane
    log: Log
    held: int = 0
    slid: bool = False

    @property
    def is_new(self) -> bool:
        return not self.log["sequence"]

    @property
    def is_done(self) -> bool:
        return self.held == len(self.lane.outline)

    def outline(self) -> dict[str, Any]:
        follows = {"producer": self.log["producer"], "from": 1, "to": self.lane.outline.episodes_within(self.held)}
        return self.lane.outline.to_json() | ({"follows": follows} if self.slid else {})

    def batches(self) -> Iterator[bytes]:
        outline, digest, sequence, seen = self.lane.outline, self.log["digest"], self.log["sequence"], 0
        unfinished, places = list(self.log["unfinished"]), dict[str, tuple[str, int]]()
        for group in self.lane.groups():
            lacked = []
            for segment in group:
                skipped, seen = self.held - seen, seen + _events(segment)
                if seen <= self.held:
                    continue
                rest = segment.part(max(skipped, 0), segment.steps)
                if unfinished:  # the episode goes on under the name and the step number that the model has for it
                    last = unfinished.pop()
                    places[rest.episode], unfinished = (last["episode"], last["step"] - rest.first_step), []
                own_name = f"{self.log['sequence']}.{rest.episode}" if self.slid else rest.episode
                name, shift = places.get(rest.episode, (own_name, 0))
                lacked.append(dataclasses.replace(rest, episode=name, first_step=rest.first_step + shift))
            if lacked:
                mark = Bookmark(digest, int(outline.digests[seen]), seen == len(outline), int(outline.tails[seen]))
                digest, sequence = mark.after, sequence + 1
                yield batch.encode(lacked, self.log["producer"], sequence, bookmark=mark)


@contextlib.contextmanager
def stage(segments: Iterable[Segment]) -> Iterator["Staged"]:
    """Read all the segments into a temporary file, so that a fault in any stops the import before it sends."""
    with tempfile.TemporaryFile() as scratch:
        yield Staged([_Lane(lane, scratch) for _, lane in itertools.groupby(segments, lambda segment: segment.lane)])


class Staged:
    def __init__(self, lanes: list[_Lane]) -> None:
        self._lanes = lanes
        # The digests of the segments' encodings name the producers. Version 1 of the bookmarks held them too.
        self._encoded, running, events = dict[int, int](), hashlib.blake2b(digest_size=8), 0
        for segment in itertools.chain.from_iterable(lane.segments() for lane in lanes):
            running.update(batch.encode([dataclasses.replace(segment, cut=False)], "import", 0))
            self._id, events = int.from_bytes(running.digest(), "little"), events + _events(segment)
            self._encoded[self._id] = events

    def send(self, model: Model, settings: Mapping[str, Any], replace: bool, as_new: bool) -> None:
        """Send what the model lacks. Another import may be running, so what was checked before is checked after."""
        delivery = Delivery(model, settings)
        for _ in range(_ATTEMPTS):
            logs = _held(model)
            if any(self._id in log["versions"] for log in logs or ()):
                return
            plans = self._plans(logs or [], replace)
            checks = logs is not None and not as_new
            if checks and logs and (overlaps := _overlaps(model, plans, replace)):
                if not replace:
                    raise _refusal(model, overlaps)
                model.forget(producer=list(overlaps), timeout=math.inf)
                continue
            lacking = [plan for plan in plans if not plan.is_done]
            for data in itertools.chain.from_iterable(plan.batches() for plan in lacking):
                _patiently(functools.partial(delivery.send, data))
            begun = [plan.log["producer"] for plan in lacking if plan.is_new]
            if checks and begun and _overlaps(model, [dataclasses.replace(plan, slid=False) for plan in plans], False):
                model.forget(producer=begun, timeout=math.inf)
                time.sleep(random.SystemRandom().random())  # the other may have withdrawn too
            elif len(begun) == len(lacking):  # otherwise another import may have gone on from a log first
                return
        raise BrinkError(f"the model {model.name!r} did not take what was sent: see its status")

    def _plans(self, logs: list[Log], replace: bool) -> list[_Plan]:
        """Give each lane the log that holds most of it, and no log to two lanes."""
        plans, free, taken = [], list(logs), {log["producer"] for log in logs}
        for number, lane in enumerate(self._lanes):
            producer = f"load-{self._id:016x}" + (f"-{number}" if number else "")
            while producer in taken:
                producer += "+"
            fresh = _Plan(lane, {"producer": producer, "sequence": 0, "digest": 0, "unfinished": []})
            best = max([fresh, *self._continuations(lane, free, replace)], key=lambda plan: plan.held)
            plans.append(best)
            free = [log for log in free if log is not best.log]
        return plans

    def _continuations(self, lane: _Lane, logs: list[Log], replace: bool) -> Iterator[_Plan]:
        outline = lane.outline
        wanted = np.array([log["digest"] for log in logs], np.uint64)
        prefixes = {int(outline.digests[at]): int(at) for at in np.flatnonzero(np.isin(outline.digests, wanted))}
        for log in logs:
            if int(outline.digests[-1]) in log["versions"] and not replace:
                yield _Plan(lane, log, len(outline))
            elif log["digest"] in prefixes:
                yield _Plan(lane, log, prefixes[log["digest"]])
            elif log["digest"] in self._encoded and len(self._lanes) == 1:
                yield _Plan(lane, log, self._encoded[log["digest"]])
            elif lane.headless and log["start"]:
                yield _Plan(lane, log, outline.find_tail(log["start"]), slid=True)


def _overlaps(model: Model, plans: list[_Plan], whole: bool) -> dict[str, int]:
    """Return the transitions of the logs that lanes overlap, by producer. `whole` asks about held lanes too."""
    asked = [plan.outline() for plan in plans if whole or plan.slid or not plan.is_done]
    body = {"logs": asked, "except": [plan.log["producer"] for plan in plans]}
    answer = _patiently(lambda: model.request("POST", "/overlaps", body))
    return {overlap["producer"]: overlap["transitions"] for overlap in answer["overlaps"]}


def _refusal(model: Model, overlaps: Mapping[str, int]) -> Conflict:
    return Conflict(
        f"these steps overlap {sum(overlaps.values()):,} that the model {model.name!r} holds, and do not just add to "
        "their end, so nothing was imported. Pass replace=True to take this version in place of that one, or "
        "as_new=True if it is another run that happens to repeat it",
        "overlap",
    )


def feature_order(model: Model, features: Sequence[str]) -> list[str]:
    """Return the features in the model's order if it has the same ones, since that is how it knows their steps."""
    with contextlib.suppress(BrinkError):  # sending reports it
        theirs = list(model.status().settings["features"])
        if sorted(theirs) == sorted(features):
            return theirs
    return list(features)


def _held(model: Model) -> list[Log] | None:
    """Return the logs that a model has learned, or None to a client that has a token or a route for ingest alone."""
    try:
        status: Mapping[str, Any] = _patiently(model.status)
        if not (position := status["position"]):
            return []
        while status["visible"] < position or (status["rebuilding"] and status.get("rebuild_reason") == _REQUESTED):
            if status.get("rebuild_error") and not status["rebuilding"] and not any(status["lag"].values()):
                raise BrinkError(f"the model cannot take in its log: {status['rebuild_error']}", "rebuild_failed")
            time.sleep(0.05)
            status = _patiently(lambda: model.get("", wait_for_visible=position))
        logs = _patiently(lambda: model.get("/logs"))["logs"]
        return [log for log in logs if not log["producer"].endswith("-monitor")]
    except NotFound:
        return []
    except BrinkError as error:
        if is_for_ingest_alone(model, error):
            return None
        raise


def _patiently(request: Callable[[], T]) -> T:
    for attempt in range(_ATTEMPTS - 1):
        try:
            return request()
        except Unavailable as error:
            time.sleep(min(error.retry_after or 0.05 * 2**attempt, 10))
    return request()
