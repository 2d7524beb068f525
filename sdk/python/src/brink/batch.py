"""Segments of episodes, and the binary batch that carries them (see pkg/episode/README.md)."""

import struct
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

CONTENT_TYPE = "application/vnd.brink.batch"
MAX_WIDTH = 4096  # of a state, an action or a row of probabilities
MAX_COLUMNS = 128
PROPOSED = "proposed_action_"  # with a number, names a column of the action that the policy proposed
MAX_CAUSES = 16
MAX_NAME_BYTES = 256
BATCH_BYTES = 512 << 10  # what a batch is filled to: far below the server's limit, and quick to send again

Floats = NDArray[np.float32]
End = Literal["truncated", "fatal", "safe"]
Mode = Literal["learn", "monitor", "both"]

_RESERVED = frozenset({"reward", "risk", "graded_risk"})
# Version 2 adds causes. A batch without one is written as version 1, which every server reads.
_MAGIC, _MAGIC_WITH_CAUSES = b"BRNK\x01", b"BRNK\x02"
_BOOKMARK_BIT = 0x80  # of the mode
_BOOKMARK_BYTES = 33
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
    """Segments of one agent that end alike, encoded."""

    data: memoryview
    count: int  # type: ignore[assignment]
    steps: int  # of all of them
    agent: str
    end: End | None
    cause: str

    @property
    def size(self) -> int:
        return len(self.data)

    @classmethod
    def of(
        cls,
        episodes: NDArray[np.int64],
        first_steps: NDArray[np.int64],
        agent: str,
        matrices: Sequence[Floats | None],
        columns: Mapping[str, Floats],
        end: End | None,
        cause: str,
    ) -> "Segments":
        """Encode segments of one length together, as `encode` would each. Their episodes' numbers have as many digits.

        The matrices are the states, actions, probabilities and rewards, each of the shape (segments, rows, width).
        """
        assert matrices[0] is not None
        digits, steps = len(str(episodes[0])), matrices[0].shape[1] - 1
        names = (episodes[:, None] // 10 ** np.arange(digits)[::-1] % 10 + ord("0")).astype(np.uint8)
        fields: list[bytes | NDArray[Any]] = [struct.pack("<H", digits), names, first_steps.astype("<u8")]
        fields.append(_ending(end, cause, cut=False) + struct.pack("<I", steps))
        for rows in matrices:
            fields += [b"\0\0"] if rows is None else [struct.pack("<H", rows.shape[2]), rows]
        fields.append(struct.pack("<H", len(columns)))
        for name, values in columns.items():
            fields += _text(name), values
        parts = [np.frombuffer(part, np.uint8)[None] if isinstance(part, bytes) else part for part in fields]
        record = np.dtype([(str(k), part.dtype.newbyteorder("<"), part.shape[1:]) for k, part in enumerate(parts)])
        records = np.empty(len(episodes), record)
        for k, part in enumerate(parts):
            records[str(k)] = part
        return cls(records.view(np.uint8).data, len(episodes), steps * len(episodes), agent, end, cause)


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
    size = 0
    for segment in segments:
        parts: list[_Piece] = [segment]
        if isinstance(segment, Segment) and segment.size > BATCH_BYTES:
            stride = max(1, segment.steps * BATCH_BYTES // segment.size)
            parts = [segment.part(at, min(at + stride, segment.steps)) for at in range(0, segment.steps, stride)]
        for part in parts:
            most = BATCH_BYTES if isinstance(part, Segment) else 3 * BATCH_BYTES  # fast producers need fewer requests
            if group and (size + part.size > most or part.agent != group[0].agent):
                yield group
                group, size = [], 0
            group.append(part)
            size += part.size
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
    code = _MODES.index(mode) | (_BOOKMARK_BIT if bookmark else 0)
    magic = _MAGIC_WITH_CAUSES if any(segment.cause for segment in segments) else _MAGIC
    out: list[bytes | memoryview] = [magic, struct.pack("<BxxQ", code, sequence), _text(producer), _text(agent or "")]
    if bookmark:
        before, after, whole, start, episodes = bookmark
        out.append(struct.pack("<QQQQ?", start, before, after, episodes, whole))
    out.append(struct.pack("<I", sum(segment.count for segment in segments)))
    for segment in segments:
        if isinstance(segment, Segments):
            out.append(segment.data)
            continue
        out += _text(segment.episode), struct.pack("<Q", segment.first_step)
        out += _ending(segment.end, segment.cause, segment.cut), struct.pack("<I", segment.steps)
        for rows in (segment.states, segment.actions, segment.probabilities, segment.rewards):
            if rows is None or not rows.size:
                out.append(b"\0\0")
            else:
                out += struct.pack("<H", rows.size // len(rows)), _floats(rows)
        out.append(struct.pack("<H", len(segment.columns)))
        for name, values in segment.columns.items():
            out += _text(name), _floats(values)
    return b"".join(out)


def _ending(end: End | None, cause: str, cut: bool) -> bytes:
    code = bytes([_ENDS.index(end) | (_CAUSE_BIT if cause else 0) | (_CUT_BIT if cut else 0)])
    return code + _text(cause) if cause else code


def _text(text: str) -> bytes:
    data = text.encode()
    return struct.pack("<H", len(data)) + data


def _floats(values: Floats) -> bytes:
    return values.astype("<f4", copy=False).tobytes()


def reorder(data: bytes, order: Sequence[int]) -> bytes:
    """Return a batch in which value i of each state is the one that was at order[i]."""
    copy = bytearray(data)
    for segment in decode(copy):
        segment.states[:] = segment.states[:, order]
    return bytes(copy)


def decode(data: bytes | bytearray) -> list[Segment]:
    """Return the segments of a batch that `encode` made, whose arrays are views of it. Damage raises ValueError."""
    if not data.startswith((_MAGIC, _MAGIC_WITH_CAUSES)):
        raise ValueError("not a batch of format version 1 or 2")
    reader = _Reader(memoryview(data), len(_MAGIC))
    try:
        mode = reader.number("<B10x")
        reader.text(), reader.text()  # the producer and the agent
        reader.take(_BOOKMARK_BYTES if mode & _BOOKMARK_BIT else 0)
        return [reader.segment() for _ in range(reader.number("<I"))]
    except (struct.error, IndexError) as error:
        raise ValueError(f"the batch is damaged at byte {reader.at}") from error


@dataclass
class _Reader:
    data: memoryview
    at: int

    def take(self, count: int) -> memoryview:
        self.at += count
        return self.data[self.at - count : self.at]

    def number(self, form: str) -> int:
        number: int = struct.unpack_from(form, self.data, self.at)[0]
        self.at += struct.calcsize(form)
        return number

    def text(self) -> str:
        return str(self.take(self.number("<H")), "utf-8")

    def floats(self, count: int, width: int) -> Floats:
        return np.frombuffer(self.take(4 * count * width), "<f4").reshape(count, width)

    def optional(self, count: int) -> Floats | None:
        return self.floats(count, width) if (width := self.number("<H")) and count else None

    def segment(self) -> Segment:
        episode, first_step, code = self.text(), self.number("<Q"), self.number("B")
        end, cause = _ENDS[code & ~(_CAUSE_BIT | _CUT_BIT)], self.text() if code & _CAUSE_BIT else ""
        steps = self.number("<I")
        states = self.floats(steps + 1, self.number("<H"))
        actions, probabilities, rewards = self.optional(steps), self.optional(steps), self.optional(steps)
        columns = {self.text(): self.floats(steps, 1)[:, 0] for _ in range(self.number("<H"))}
        rewards = None if rewards is None else rewards[:, 0]
        return Segment(
            episode, first_step, states, actions, probabilities, rewards, columns, end, cause, bool(code & _CUT_BIT)
        )
