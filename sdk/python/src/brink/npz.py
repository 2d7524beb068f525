"""Writes Brink's .npz layout without holding its steps in memory.

Batches are appended to NAME.npz.partial as they come, so a killed process leaves a file that `finish` can still
convert. Creating that file exclusively is also how a process claims NAME.npz among several that were given it.
"""

import contextlib
import itertools
import json
import os
import struct
import zipfile
import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from brink import batch
from brink.batch import Piece, Place
from brink.packing import Ints
from brink.problems import log

_FORMAT = {"format": "brink-partial", "version": 1}
_FRAME = struct.Struct("<II")  # the length and checksum of a batch
_END_CODES = {"truncated": 0, "fatal": 1, "safe": 2}
_MATRICES = "observations", "actions", "action_probabilities", "rewards"  # in a segment's order
_NAN = struct.pack("<f", np.nan)
_COPIED_BYTES = 1 << 20  # at a time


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
        parts, checksum = batch.encode_parts(segments, "file", 0), 0
        for part in parts:
            checksum = zlib.crc32(part, checksum)
        parts.insert(0, (b"" if self._size else self._header) + _FRAME.pack(sum(map(len, parts)), checksum))
        with _partial(self.path).open("r+b") as file:
            file.seek(self._size)
            file.truncate()  # what a failed write left
            file.writelines(parts)
        self._size += sum(map(len, parts))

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
    with partial.open("rb") as source:
        features = _read_header(source, partial)
        if path.exists():
            raise FileExistsError(f"{path} exists already: move it away")
        index = _Index()
        for start, data in _batches(source):
            for place in batch.locate(data):
                index.add(place, start)
    if not index.lengths:
        raise ValueError(f"{partial} holds no steps")
    small: dict[str, Any] = {
        "episode_lengths": np.array(index.lengths, np.int64),
        "episode_ends": np.array(index.ends, np.int8),
        "feature_names": np.array(features),
    }
    if index.causes:
        small["episode_causes"] = np.array([index.causes.get(number, "") for number in range(len(index.ends))])
    with partial.open("rb", buffering=0) as raw, _new_archive(path) as archive:
        for name, values in small.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, values, allow_pickle=False)
        for name, shape, offsets, sizes in index.arrays():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                npy.write_array_header_1_0(entry, {"descr": "<f4", "fortran_order": False, "shape": shape})
                _copy(raw, offsets, sizes, entry)
    partial.unlink()
    return path


def _read_header(source: IO[bytes], partial: Path) -> list[str]:
    with contextlib.suppress(ValueError, TypeError, KeyError):
        header = json.loads(source.readline(8 << 20))
        if partial.name.endswith(".npz.partial") and all(header[key] == value for key, value in _FORMAT.items()):
            return list(header["features"])
    raise ValueError(f"{partial} is not an unfinished recording (NAME.npz.partial) of format version 1")


def _batches(source: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield each batch with its offset, up to a last one that a kill or a full disk cut short."""
    while len(frame := source.read(_FRAME.size)) == _FRAME.size:
        (length, checksum), start = _FRAME.unpack(frame), source.tell()
        data = source.read(min(length, 2 * batch.BULK_BYTES))
        if not data or zlib.crc32(data) != checksum:
            if len(source.read(2 * batch.BATCH_BYTES + 1)) > 2 * batch.BATCH_BYTES:
                raise ValueError(f"{source.name} is damaged before byte {source.tell()}")
            return
        yield start, data


class _Index:
    """The length, the end and the cause of each episode, and where the values of its segments lie."""

    def __init__(self) -> None:
        self.lengths = array("q")
        self.ends = bytearray()
        self.causes: dict[int, str] = {}
        self._unfinished: dict[str, tuple[int, int]] = {}  # each episode's number, and the first_step that comes next
        self._episodes, self._steps = array("q"), array("q")  # of each segment
        # By the name and width of an array: the number of each segment that has it, and then its offset.
        self._found: defaultdict[tuple[str, int], array[int]] = defaultdict(lambda: array("q"))

    def add(self, place: Place, start: int) -> None:
        """Add a segment of the batch at an offset. A lost batch starts a new episode."""
        episode, first_step, end, cause, _, steps, matrices, columns = place
        number, expected = self._unfinished.pop(episode, (0, -1))
        if first_step != expected:
            number = len(self.ends)
            self.lengths.append(0)
            self.ends.append(0)
        self.lengths[number] += steps
        if end is None:
            self._unfinished[episode] = number, first_step + steps
        else:
            self.ends[number] = _END_CODES[end]
        if cause:
            self.causes[number] = cause
        segment = len(self._steps)
        for name, (at, width) in zip(_MATRICES, matrices, strict=True):
            if width:
                self._found[name, width].extend((segment, start + at))
        for name, at in columns.items():
            self._found[f"column_{name}", 1].extend((segment, start + at))
        self._episodes.append(number)
        self._steps.append(steps)

    def arrays(self) -> Iterator[tuple[str, tuple[int, ...], Ints, Ints]]:
        """Yield each array's name and shape, and the offset and size of its pieces in order. A missing one is at -1."""
        order = np.argsort(self._episodes, kind="stable")
        steps, is_last = np.array(self._steps)[order], np.diff(np.array(self._episodes)[order], append=-1) != 0
        widths = dict(self._found.keys())
        for (name, width), found in self._found.items():
            if width != widths[name]:
                raise ValueError(f"the {name} of some steps have {width} values, and those of others {widths[name]}")
            offsets = np.full(len(order), -1)
            offsets[found[::2]] = found[1::2]
            rows = steps + is_last if name == "observations" else steps  # a segment repeats the last one's last state
            is_matrix = name in _MATRICES and name != "rewards"
            yield name, (int(rows.sum()), width)[: 1 + is_matrix], offsets[order], 4 * width * rows


def _copy(source: IO[bytes], offsets: Ints, sizes: Ints, target: IO[bytes]) -> None:
    """Rows that were never logged are NaN."""
    pending = bytearray()
    for offset, size in zip(offsets.data, sizes.data, strict=True):
        if offset < 0:
            pending += _NAN * (size // len(_NAN))
        else:
            source.seek(offset)
            pending += source.read(size)
        if len(pending) >= _COPIED_BYTES:
            target.write(pending)
            pending.clear()
    target.write(pending)


@contextlib.contextmanager
def _new_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    """The file gets its name once it is whole and on disk."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("wb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                yield archive
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
