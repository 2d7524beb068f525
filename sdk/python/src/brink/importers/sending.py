"""Sends imported data so that it counts once, however often it is imported and whatever has been appended to it."""

import contextlib
import functools
import hashlib
import math
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import IO, Any, TypeVar

from brink import batch
from brink.batch import Bookmark, Segment
from brink.client import Model
from brink.delivery import Delivery, is_for_ingest_alone
from brink.errors import BrinkError, NotFound, Unavailable

_ATTEMPTS = 8
T = TypeVar("T")


@contextlib.contextmanager
def stage(groups: Iterable[list[Segment]]) -> Iterator["Staged"]:
    """Read all the groups into a temporary file, so that a fault in any stops the import before it sends."""
    with tempfile.TemporaryFile() as scratch:
        yield Staged(groups, scratch)


class Staged:
    def __init__(self, groups: Iterable[list[Segment]], scratch: IO[bytes]) -> None:
        self._scratch, self._sizes = scratch, list[int]()
        self._digests = [0]  # of the first n segments
        running = hashlib.blake2b(digest_size=8)
        for group in groups:
            self._sizes.append(scratch.write(batch.encode(group, "import", 0)))
            for segment in group:
                running.update(batch.encode([segment], "import", 0))
                self._digests.append(int.from_bytes(running.digest(), "little"))

    def send(self, model: Model, settings: Mapping[str, Any]) -> None:
        """Go on from the longest held log that the data begins with, until the model is seen to hold it all."""
        delivery, whole, tried = Delivery(model, settings), self._digests[-1], None
        counts = {digest: count for count, digest in enumerate(self._digests)}
        while True:
            held = _held(model)
            logs = {log["producer"]: log for log in held or ()}
            if any(whole in log["versions"] for log in logs.values()):
                return
            producer = f"load-{whole:016x}"
            while producer in logs:  # other data has gone on from an import of this that was interrupted
                producer += "+"
            fresh = {"producer": producer, "sequence": 0, "digest": 0}
            base = max([fresh, *logs.values()], key=lambda log: counts.get(log["digest"], -1))
            if base == tried:
                raise BrinkError(f"the model {model.name!r} did not take what was sent: see its status")
            for sequence, (group, bookmark) in enumerate(self._after(counts[base["digest"]]), base["sequence"] + 1):
                data = batch.encode(group, base["producer"], sequence, bookmark=bookmark)
                _patiently(functools.partial(delivery.send, data))
            if held is None:
                return
            tried = base  # another import may have gone on from it first, and the model then ignored this one

    def _after(self, held: int) -> Iterator[tuple[list[Segment], Bookmark]]:
        """Yield the groups without their first `held` segments."""
        self._scratch.seek(0)
        stop = 0
        for size in self._sizes:
            group = batch.decode(self._scratch.read(size))
            start, stop = max(stop, held), stop + len(group)
            if start < stop:
                whole = stop == len(self._digests) - 1
                yield group[start - stop :], Bookmark(self._digests[start], self._digests[stop], whole)


def _held(model: Model) -> list[dict[str, Any]] | None:
    """Return the logs that a model holds, or None to a client that has a token or a route for ingest alone."""
    try:
        if not _patiently(model.status).position:
            return []
        model.wait(timeout=math.inf)
        return list(_patiently(lambda: model.get("/logs"))["logs"])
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
