"""Segments of episodes, and the binary batch that carries them (see pkg/episode/README.md)."""

import itertools
import struct
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

CONTENT_TYPE = "application/vnd.brink.batch"
MAX_WIDTH = 4096  # of a state, an action or a row of probabilities
MAX_COLUMNS = 128
PROPOSED = "proposed_action_"  # with a number, names a column of the action that the policy proposed
MAX_CAUSES = 16
MAX_NAME_BYTES = 256
MAX_SEGMENTS = 65_536  # of a batch
BATCH_BYTES = 512 << 10  # what a batch is filled to: far below the server's limit, and quick to send again
BULK_BYTES = 8 << 20  # the same for many environments together, whose worker would spend its time on requests

Floats = NDArray[np.float32]
Parts = list[bytes | memoryview]  # to be joined
End = Literal["truncated", "fatal", "safe"]
Mode = Literal["learn", "monitor", "both"]

_RESERVED = frozenset({"reward", "risk", "graded_risk"})
# Version 2 adds causes. A batch without one is written as version 1, which every server reads.
_MAGIC, _MAGIC_WITH_CAUSES = b"BRNK\x01", b"BRNK\x02"
_BOOKMARK_BIT = 0x80  # of the mode
_BOOKMARK_BYTES = 33
_PRODUCER_AT = 16
_COUNT, _START = struct.Struct("<I"), struct.Struct("<QB")  # the latter holds a segment's first step and end
_CUT_BIT, _CAUSE_BIT = 0x80, 0x40  # of an end
_ENDS: tuple[End | None, ...] = (None, *get_args(End))
_MODES: tuple[Mode, ...] = get_args(Mode)


@dataclass
class Segment:
    """n consecutive steps of one episode, and so n + 1 states. `end` is None while the episode goes on."""

    episode: str
    first_step: int
    states: Floats  # (n + 1, features)
    actions: Floats | None = None  # (n, width)
    probabilities: Floats | None = None  # (n, discrete actions)
    rewards: Floats | None = None  # (n,)
    columns: dict[str, Floats] = field(default_factory=dict)  # each (n,)
    end: End | None = None
    cause: str = ""  # of a fatal end
    cut: bool = False  # whether the data stops inside the episode, which may go on when the data has grown
    agent: str = ""  # for a recorder's own use: a batch names one agent for all its segments
    # These two are for an importer's own use, and are not encoded.
    lane: int = 0  # the number of the environment
    headless: bool = False  # whether what came before this in its lane has been overwritten

    count = 1  # as Segments has one

    @property
    def steps(self) -> int:
        return len(self.states) - 1

    @property
    def ends(self) -> Mapping[tuple[End, str], int]:
        return {(self.end, self.cause): 1} if self.end else {}

    @property
    def size(self) -> int:
        """About the length of the encoding, in bytes."""
        arrays = (self.states, self.actions, self.probabilities, self.rewards, *self.columns.values())
        names = len(self.episode) + len(self.cause) + sum(map(len, self.columns))
        return 32 + names + sum(4 * array.size for array in arrays if array is not None)

    def part(self, start: int, stop: int) -> "Segment":
        """Return the steps from start up to stop, which end the episode only if they are the last."""
        actions, probabilities, rewards = (
            None if rows is None else rows[start:stop] for rows in (self.actions, self.probabilities, self.rewards)
        )
        columns = {name: values[start:stop] for name, values in self.columns.items()}
        states = self.states[start : stop + 1]
        part = Segment(self.episode, self.first_step + start, states, actions, probabilities, rewards, columns)
        part.agent, part.lane, part.headless = self.agent, self.lane, self.headless and start == 0
        if stop == self.steps:
            part.end, part.cause, part.cut = self.end, self.cause, self.cut
        return part


class Segments(NamedTuple):
    """Segments of one agent, encoded."""

    data: memoryview
    count: int  # type: ignore[assignment]
    steps: int  # of all of them
    agent: str
    ends: Mapping[tuple[End, str], int]  # how many have each end and cause

    @property
    def size(self) -> int:
        return len(self.data)


Piece = Segment | Segments


class Bookmark(NamedTuple):
    """How much of a log has been sent. The server ignores a batch unless the last one's `after` is its `before`."""

    before: int  # a digest of all that was sent earlier
    after: int
    whole: bool
    start: int = 0
    episodes: int = 0


def check_name(what: str, name: str) -> str:
    if not isinstance(name, str) or not 0 < len(name.encode()) <= MAX_NAME_BYTES:
        raise ValueError(f"{what} must be a text of 1 to {MAX_NAME_BYTES} bytes, not {name!r:.60}")
    return name


def check_columns(columns: Collection[str]) -> list[str]:
    if isinstance(columns, str) or len(columns) > MAX_COLUMNS or _RESERVED.intersection(columns):
        raise ValueError(f"columns must be a list of at most {MAX_COLUMNS} names, none of them in {sorted(_RESERVED)}")
    return [check_name("a column's name", name) for name in columns]


def are_probabilities(rows: Floats) -> NDArray[np.bool_]:
    """Tell for each row whether the server would take it as probabilities."""
    rows = np.where(np.isfinite(rows), rows, -1)
    proper: NDArray[np.bool_] = (rows >= 0).all(axis=1) & (abs(rows.sum(axis=1, dtype=float) - 1) <= 0.04)
    return proper


def check_mode(mode: Mode) -> Mode:
    if mode not in _MODES:
        raise ValueError(f"mode must be one of {_MODES}, not {mode!r}")
    return mode


_Piece = TypeVar("_Piece", Segment, Piece)


def grouped(segments: Iterable[_Piece]) -> Iterator[list[_Piece]]:
    """Group segments into batches of one agent and about BATCH_BYTES, cutting those that are larger."""
    group: list[_Piece] = []
    size = count = 0
    for segment in segments:
        parts: list[_Piece] = [segment]
        if isinstance(segment, Segment) and segment.size > BATCH_BYTES:
            stride = max(1, segment.steps * BATCH_BYTES // segment.size)
            parts = [segment.part(at, min(at + stride, segment.steps)) for at in range(0, segment.steps, stride)]
        for part in parts:
            most = BATCH_BYTES if isinstance(part, Segment) else BULK_BYTES
            is_full = size + part.size > most or count + part.count > MAX_SEGMENTS
            if group and (is_full or part.agent != group[0].agent):
                yield group
                group, size, count = [], 0, 0
            group.append(part)
            size, count = size + part.size, count + part.count
    if group:
        yield group


def encode(
    segments: Sequence[Piece],
    producer: str,
    sequence: int,
    agent: str | None = None,
    mode: Mode = "learn",
    bookmark: Bookmark | None = None,
) -> bytes:
    return b"".join(encode_parts(segments, producer, sequence, agent, mode, bookmark))


def encode_parts(
    segments: Sequence[Piece],
    producer: str,
    sequence: int,
    agent: str | None = None,
    mode: Mode = "learn",
    bookmark: Bookmark | None = None,
) -> Parts:
    """Return a batch without copying what is encoded already."""
    code = _MODES.index(mode) | (_BOOKMARK_BIT if bookmark else 0)
    magic = _MAGIC_WITH_CAUSES if any(cause for segment in segments for _, cause in segment.ends) else _MAGIC
    out: Parts = [magic, struct.pack("<BxxQ", code, sequence), encode_text(producer), encode_text(agent or "")]
    if bookmark:
        before, after, whole, start, episodes = bookmark
        out.append(struct.pack("<QQQQ?", start, before, after, episodes, whole))
    out.append(struct.pack("<I", sum(segment.count for segment in segments)))
    for segment in segments:
        if isinstance(segment, Segments):
            out.append(segment.data)
            continue
        out += encode_text(segment.episode), struct.pack("<Q", segment.first_step)
        out += encode_ending(segment.end, segment.cause, segment.cut), struct.pack("<I", segment.steps)
        for rows in (segment.states, segment.actions, segment.probabilities, segment.rewards):
            if rows is None or not rows.size:
                out.append(b"\0\0")
            else:
                out += struct.pack("<H", rows.size // len(rows)), _floats(rows)
        out.append(struct.pack("<H", len(segment.columns)))
        for name, values in segment.columns.items():
            out += encode_text(name), _floats(values)
    parts: Parts = []
    for is_small, group in itertools.groupby(out, lambda part: isinstance(part, bytes)):
        alike = list(group)
        parts += [b"".join(alike)] if is_small else alike
    return parts


def encode_ending(end: End | None, cause: str, cut: bool) -> bytes:
    code = bytes([_ENDS.index(end) | (_CAUSE_BIT if cause else 0) | (_CUT_BIT if cut else 0)])
    return code + encode_text(cause) if cause else code


def encode_text(text: str) -> bytes:
    data = text.encode()
    return struct.pack("<H", len(data)) + data


def _floats(values: Floats) -> bytes:
    return values.astype("<f4", copy=False).tobytes()


def reorder(data: bytes | Parts, order: Sequence[int]) -> bytes:
    """Return a batch in which value i of each state is the one that was at order[i]."""
    copy = bytearray(data) if isinstance(data, bytes) else bytearray().join(data)
    for segment in decode(copy):
        segment.states[:] = segment.states[:, order]
    return bytes(copy)


class Place(NamedTuple):
    """An encoded segment, whose values are left where they are."""

    episode: str
    first_step: int
    end: End | None
    cause: str
    cut: bool
    steps: int
    matrices: list[tuple[int, int]]  # the offset and the width of the states, actions, probabilities and rewards
    columns: dict[str, int]  # the offset of each


def locate(data: bytes | bytearray) -> list[Place]:
    """Find the segments of a batch that `encode` made. Damage raises ValueError."""
    if not data.startswith((_MAGIC, _MAGIC_WITH_CAUSES)):
        raise ValueError("not a batch of format version 1 or 2")

    def text(at: int) -> tuple[str, int]:
        end = at + 2 + data[at] + 256 * data[at + 1]
        return data[at + 2 : end].decode(), end

    at, places = _PRODUCER_AT, []
    try:
        at = text(text(at)[1])[1] + (_BOOKMARK_BYTES if data[len(_MAGIC)] & _BOOKMARK_BIT else 0)
        (count,), at = _COUNT.unpack_from(data, at), at + _COUNT.size
        for _ in range(count):
            episode, at = text(at)
            (first_step, code), at = _START.unpack_from(data, at), at + _START.size
            cause, at = text(at) if code & _CAUSE_BIT else ("", at)
            (steps,), at = _COUNT.unpack_from(data, at), at + _COUNT.size
            matrices, columns = [], {}
            for rows in steps + 1, steps, steps, steps:
                width = data[at] + 256 * data[at + 1]
                matrices.append((at + 2, width if rows else 0))
                at += 2 + 4 * width * rows
            names, at = data[at] + 256 * data[at + 1], at + 2
            for _ in range(names):
                name, at = text(at)
                columns[name], at = at, at + 4 * steps
            end = _ENDS[code & ~(_CAUSE_BIT | _CUT_BIT)]
            places.append(Place(episode, first_step, end, cause, code >= _CUT_BIT, steps, matrices, columns))
    except (struct.error, IndexError) as error:
        raise ValueError(f"the batch is damaged at byte {at}") from error
    if at > len(data):
        raise ValueError(f"the batch is cut short at byte {len(data)}")
    return places


def decode(data: bytes | bytearray) -> list[Segment]:
    """Return the segments of a batch, whose arrays are views of it. Damage raises ValueError."""

    def floats(at: int, width: int, rows: int) -> Floats:
        return np.ndarray((rows, width), "<f4", data, at)

    segments = []
    for episode, first_step, end, cause, cut, steps, matrices, offsets in locate(data):
        states = floats(*matrices[0], steps + 1)
        actions, probabilities, rewards = (floats(at, width, steps) if width else None for at, width in matrices[1:])
        rewards = None if rewards is None else rewards[:, 0]
        columns = {name: floats(at, 1, steps)[:, 0] for name, at in offsets.items()}
        segments.append(Segment(episode, first_step, states, actions, probabilities, rewards, columns, end, cause, cut))
    return segments
