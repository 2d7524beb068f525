"""Writes Brink's .npz layout with memory that does not grow with the steps.

Batches are appended to NAME.npz.partial as they come, so a killed process leaves a file that `finish` can still
convert. Creating that file exclusively is also how a process claims NAME.npz among several that were given it.
"""

import contextlib
import itertools
import json
import os
import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from brink import batch
from brink.batch import Floats, Piece, Segment
from brink.problems import log

_FORMAT = {"format": "brink-partial", "version": 1}
_FRAME = struct.Struct("<II")  # the length and checksum of a batch
_END_CODES = {None: 0, "truncated": 0, "fatal": 1, "safe": 2}


def check_path(to: str | os.PathLike[str]) -> Path:
    """Fail now, and not after the training, if no log can be written there."""
    if not isinstance(to, str | os.PathLike) or Path(to).suffix != ".npz":
        raise ValueError(f"to= must be a path that ends in .npz, or a model such as brink.Client().model(NAME): {to!r}")
    path = Path(to).expanduser().absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"{path.parent} is not writable: record somewhere else")
    return path


class NpzWriter:
    """Writes the first free name of run.npz, run-2.npz, run-3.npz and so on. It never replaces a file."""

    def __init__(self, wanted: Path, features: Sequence[str]) -> None:
        self.path: Path | None = None  # claimed by the first write
        self._wanted = wanted
        self._header = json.dumps(_FORMAT | {"features": list(features)}).encode() + b"\n"
        self._size = 0  # of the part of the file that is complete

    def write(self, segments: Sequence[Piece]) -> None:
        self.path = self.path or self._claim()
        data = batch.encode(segments, "file", 0)
        data = (b"" if self._size else self._header) + _FRAME.pack(len(data), zlib.crc32(data)) + data
        with _partial(self.path).open("r+b") as file:
            file.seek(self._size)  # over what a failed write left
            file.write(data)
        self._size += len(data)

    def flush(self, timeout: float) -> bool:
        return True

    def close(self) -> None:
        if self.path is not None:
            try:
                finish(_partial(self.path))
            except OSError as error:
                rescue = f"python -m brink recover {_partial(self.path)}"
                raise OSError(f"{error}. The steps are kept; once that is mended, run: {rescue}") from error

    def discard(self) -> None:
        if self.path is not None:
            _partial(self.path).unlink()

    def _claim(self) -> Path:
        wanted = self._wanted
        for number in itertools.count(1):
            path = wanted if number == 1 else wanted.with_stem(f"{wanted.stem}-{number}")
            try:
                _partial(path).touch(exist_ok=False)
            except FileExistsError:
                continue
            if not path.exists():  # only now: whoever finishes it holds the partial file until it is there
                break
            _partial(path).unlink()
        if path != wanted:
            log.warning("brink: %s is taken, so this recording goes to %s", wanted, path)
        return path


def _partial(path: Path) -> Path:
    return path.with_name(f"{path.name}.partial")


def finish(partial: Path) -> Path:
    """Turn NAME.npz.partial into NAME.npz, and return that. Episodes without an end become truncated."""
    path = partial.with_suffix("")
    with partial.open("rb") as source, contextlib.ExitStack() as stack:
        features = _read_header(source, partial)
        if path.exists():
            raise FileExistsError(f"{path} exists already: move it away")
        start = source.tell()
        index = _Index(_segments(source))
        steps, episodes = sum(index.lengths), len(index.lengths)
        arrays: dict[str, _Array] = {}
        source.seek(start)
        for segment, episode, step in index.place(_segments(source)):
            for name, rows in _named_arrays(segment):
                extra = name == "observations"  # an episode has one more of them than it has steps
                if name not in arrays:
                    scratch = stack.enter_context(tempfile.TemporaryFile(dir=path.parent))
                    arrays[name] = _Array(scratch, (steps + extra * episodes, *rows.shape[1:]))
                arrays[name].put(step + extra * episode, rows)
        if not arrays:
            raise ValueError(f"{partial} holds no steps")
        small = {
            "episode_lengths": np.array(index.lengths, np.int64),
            "episode_ends": np.array(index.ends, np.int8),
            "feature_names": np.array(features),
        }
        if index.causes:
            small["episode_causes"] = np.array([index.causes.get(number, "") for number in range(episodes)])
        _write_archive(path, small, arrays)
    partial.unlink()
    return path


def _read_header(source: IO[bytes], partial: Path) -> list[str]:
    with contextlib.suppress(ValueError, TypeError, KeyError):
        header = json.loads(source.readline(8 << 20))
        if partial.name.endswith(".npz.partial") and all(header[key] == value for key, value in _FORMAT.items()):
            return list(header["features"])
    raise ValueError(f"{partial} is not an unfinished recording (NAME.npz.partial) of format version 1")


def _segments(source: IO[bytes]) -> Iterator[Segment]:
    """Yield what the file holds, up to a last batch that a kill or a full disk cut short."""
    while len(frame := source.read(_FRAME.size)) == _FRAME.size:
        length, checksum = _FRAME.unpack(frame)
        data = source.read(min(length, 4 * batch.BATCH_BYTES))
        if not data or zlib.crc32(data) != checksum:
            if len(source.read(2 * batch.BATCH_BYTES + 1)) > 2 * batch.BATCH_BYTES:
                raise ValueError(f"{source.name} is damaged before byte {source.tell()}")
            return
        yield from batch.decode(data)


def _numbered(segments: Iterator[Segment]) -> Iterator[tuple[Segment, int, int]]:
    """Yield each segment with its episode's number and its offset in it. A lost batch starts a new episode."""
    numbers = itertools.count()
    unfinished: dict[str, tuple[int, int, int]] = {}  # the number, the offset and the first_step that come next
    for segment in segments:
        number, offset, expected = unfinished.pop(segment.episode, (0, 0, -1))
        if segment.first_step != expected:
            number, offset = next(numbers), 0
        if segment.end is None:
            unfinished[segment.episode] = number, offset + segment.steps, segment.first_step + segment.steps
        yield segment, number, offset


class _Index:
    """The length, the end and the cause of each episode."""

    def __init__(self, segments: Iterator[Segment]) -> None:
        self.lengths: list[int] = []
        self.ends = bytearray()
        self.causes: dict[int, str] = {}
        for segment, number, offset in _numbered(segments):
            if number == len(self.lengths):
                self.lengths.append(0)
                self.ends.append(0)
            self.lengths[number], self.ends[number] = offset + segment.steps, _END_CODES[segment.end]
            if segment.cause:
                self.causes[number] = segment.cause

    def place(self, segments: Iterator[Segment]) -> Iterator[tuple[Segment, int, int]]:
        """Yield the same segments again, each with its episode's number and the row of its first step."""
        starts = np.cumsum([0, *self.lengths])
        for segment, number, offset in _numbered(segments):
            yield segment, number, int(starts[number]) + offset


def _named_arrays(segment: Segment) -> list[tuple[str, Floats]]:
    arrays = {
        "observations": segment.states,
        "actions": segment.actions,
        "rewards": segment.rewards,
        "action_probabilities": segment.probabilities,
    } | {f"column_{name}": values for name, values in segment.columns.items()}
    return [(name, rows) for name, rows in arrays.items() if rows is not None]


class _Array:
    """A .npy file that is filled in any order. Rows that were never logged are NaN."""

    def __init__(self, file: IO[bytes], shape: tuple[int, ...]) -> None:
        self.file = file
        npy.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
        self._start, self._width = file.tell(), int(np.prod(shape[1:]))
        blank = np.full(1 << 16, np.nan, "<f4")
        for left in range(shape[0] * self._width, 0, -len(blank)):
            file.write(blank[:left].data)

    def put(self, row: int, rows: Floats) -> None:
        self.file.seek(self._start + 4 * self._width * row)
        self.file.write(rows.tobytes())


def _write_archive(path: Path, small: dict[str, Any], arrays: dict[str, _Array]) -> None:
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("wb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                for name, values in small.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                        np.save(entry, values, allow_pickle=False)
                for name, array in arrays.items():
                    array.file.seek(0)
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                        shutil.copyfileobj(array.file, entry)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
