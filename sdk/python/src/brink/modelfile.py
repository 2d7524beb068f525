"""Checks the ONNX files that Brink writes, and opens them in onnxruntime."""

import hashlib
import importlib
import itertools
import math
import os
import struct
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

Shapes = Mapping[str, tuple[int, ...]]
T = TypeVar("T")

_HEADER = b"\x08\x08\x12\x05brink"  # the version of the container, and the producer's name
_CHECKSUM = b"\x72\x4a\x0a\x06sha256\x12\x40"  # opens the metadata entry that ends a file, before its 64 digits
# The numbers of fields: of a model, of an entry of its metadata, of a graph, and of what a graph holds.
_GRAPH, _METADATA = 7, 14
_KEY, _VALUE = 1, 2
_INITIALIZER, _INPUT = 5, 11
_TENSOR_TYPE, _TENSOR_NAME, _TENSOR_DATA = 2, 8, 9
_FLOAT, _INT64 = 1, 7  # the types of tensors
_VARINT, _BYTES = 0, 2  # wire types


def runtime() -> Any:
    """Import onnxruntime, which takes a while. Unless it is told not to, it reports its use to Microsoft."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return importlib.import_module("onnxruntime")


def checksum(data: bytes) -> str:
    """Return the digest that ends a checked file. It is also the file's ETag."""
    return data[-64:].decode()


def damaged(kind: str, fault: object) -> ValueError:
    return ValueError(f"the {kind} is damaged: {fault}; copy or make it again")


def metadata(data: bytes, kind: str, newest: int) -> dict[str, str]:
    """Return the metadata of a whole file of a kind, in a version up to the newest. Any other raises ValueError."""
    if not data:
        raise ValueError("the file is empty; copy or make it again")
    if not data.startswith(_HEADER):
        raise ValueError(f"this is not a {kind} that Brink wrote")
    body = memoryview(data)[: -len(_CHECKSUM) - 64]
    if not data.endswith(_CHECKSUM + hashlib.sha256(body).hexdigest().encode()):
        raise damaged(kind, "it was cut short or changed, so that its checksum does not match")
    try:
        entries = [dict(_fields(value)) for number, value in _fields(body) if number == _METADATA]
        found = {str(entry[_KEY], "utf-8"): str(entry[_VALUE], "utf-8") for entry in entries}
        found_kind, version = found["kind"], int(found["version"])
    except (IndexError, KeyError, ValueError) as error:
        raise damaged(kind, "its metadata cannot be read") from error
    if found_kind != kind:
        raise ValueError(f"this file holds a {found_kind!r:.40}, not a {kind}")
    if version > newest:
        raise ValueError(f"this {kind} has format version {version}, and this package reads up to {newest}; upgrade it")
    return found


def load(path: str | os.PathLike[str], read: Callable[[bytes], T]) -> T:
    """Return what `read` makes of a file's bytes. A ValueError names the file."""
    try:
        return read(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)}: {error}") from error


def open_session(data: bytes, kind: str, **lengths: int) -> Any:
    """Return an InferenceSession that runs on the calling thread alone, so that it survives a fork.

    Axes whose lengths are given by name are fixed, which spares the nodes that work out shapes.
    """
    onnxruntime = runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3  # it warns of every input that has a default
    for name, length in lengths.items():
        options.add_free_dimension_override_by_name(name, length)
    try:
        return onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"], enable_fallback=False)
    except Exception as error:  # its errors share no narrower class
        raise ValueError(f"onnxruntime {onnxruntime.__version__} cannot open this {kind}: {error}") from error


def narrowed(data: bytes, constants: Collection[str], required: Collection[str] = ()) -> bytes:
    """Return a checked model in which some optional inputs are always their defaults, and others have no default.

    The runtime can then drop what the first rule out, and fix the shapes of the second, when it opens the model.
    """
    dropped = {_INPUT: constants, _INITIALIZER: required}
    return _with_graph(data, lambda number, value: number not in dropped or _name(number, value) not in dropped[number])


def defaults(data: bytes, names: Collection[str]) -> dict[str, float]:
    """Return the defaults of some scalar inputs of a checked model."""
    graph = dict(_fields(memoryview(data)))[_GRAPH]
    tensors = (value for number, value in _fields(graph) if number == _INITIALIZER)
    found = {
        name: dict(_fields(value))[_TENSOR_DATA] for value in tensors if (name := _name(_INITIALIZER, value)) in names
    }
    return {name: struct.unpack("<f" if len(value) == 4 else "<q", value)[0] for name, value in found.items()}


def rewritten(data: bytes, scalars: Mapping[str, float], entries: Mapping[str, str | None]) -> bytes:
    """Return a checked file with other defaults for some scalar inputs, and with metadata set or removed."""

    def tensor(name: str, value: float) -> bytes:
        kind, packed = (
            (_INT64, struct.pack("<q", value)) if isinstance(value, int) else (_FLOAT, struct.pack("<f", value))
        )
        fields = (
            bytes([_TENSOR_TYPE << 3, kind]) + _encoded(_TENSOR_NAME, name.encode()) + _encoded(_TENSOR_DATA, packed)
        )
        return _encoded(_INITIALIZER, fields)

    added = b"".join(itertools.starmap(tensor, scalars.items()))
    model = _with_graph(
        data, lambda number, value: number != _INITIALIZER or _name(number, value) not in scalars, added
    )
    fields = _fields(memoryview(model)[len(_HEADER) :])
    kept = (_encoded(n, value) for n, value in fields if n != _METADATA or _name(n, value) not in {*entries, "sha256"})
    texts = ((key.encode(), text.encode()) for key, text in entries.items() if text is not None)
    new = (_encoded(_METADATA, _encoded(_KEY, key) + _encoded(_VALUE, text)) for key, text in texts)
    body = b"".join([_HEADER, *kept, *new])
    return body + _CHECKSUM + hashlib.sha256(body).hexdigest().encode()


def _with_graph(data: bytes, keeps: Callable[[int, memoryview], bool], added: bytes = b"") -> bytes:
    def changed(graph: memoryview) -> bytes:
        return b"".join(_encoded(number, value) for number, value in _fields(graph) if keeps(number, value)) + added

    fields = _fields(memoryview(data)[len(_HEADER) :])
    return _HEADER + b"".join(_encoded(n, changed(value) if n == _GRAPH else value) for n, value in fields)


def _name(number: int, value: memoryview) -> str:
    """Return the name of an initializer or an input, or the key of an entry of the metadata."""
    return str(dict(_fields(value))[_TENSOR_NAME if number == _INITIALIZER else _KEY], "utf-8")


class Bound:
    """Evaluates one row in buffers that are bound once. Each call borrows a set, so threads need no lock.

    Values go in as bytes and come out as floats, since a call of NumPy costs as much as several nodes of a graph.
    """

    def __init__(self, session: Any, inputs: Shapes, outputs: Shapes) -> None:
        self._session, self._inputs, self._outputs = session, inputs, outputs
        self._idle: list[tuple[Any, memoryview, memoryview]] = []

    def run(self, inputs: bytes) -> list[Any]:
        """Take the float32 values of all the inputs, joined, and return those of the outputs."""
        try:
            binding, given, results = buffers = self._idle.pop()
        except IndexError:
            binding, given, results = buffers = self._bind()
        given[:] = inputs
        self._session.run_with_iobinding(binding)
        values = results.tolist()
        self._idle.append(buffers)
        return values

    def _bind(self) -> tuple[Any, memoryview, memoryview]:
        binding, buffers = self._session.io_binding(), []
        for bind, shapes in ((binding.bind_input, self._inputs), (binding.bind_output, self._outputs)):
            buffers.append(values := np.zeros(sum(map(math.prod, shapes.values())), np.float32))
            for name, shape in shapes.items():
                bind(name, "cpu", 0, np.float32, shape, values.ctypes.data)
                values = values[math.prod(shape) :]
        return binding, buffers[0].data.cast("B"), buffers[1].data


def _encoded(number: int, value: bytes | memoryview) -> bytes:
    length, head = len(value), [number << 3 | _BYTES]  # every number here is under 16
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length]) + value


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Yield the number and the value of each field of a protocol buffer that holds bytes."""
    while message:
        tag, message = _varint(message)
        length, message = _varint(message)
        if tag & 7 == _BYTES:
            yield tag >> 3, message[:length]
            message = message[length:]
        elif tag & 7 != _VARINT:
            raise ValueError("a field has an unknown type")


def _varint(message: memoryview) -> tuple[int, memoryview]:
    value = 0
    for at in range(10):
        value |= (message[at] & 0x7F) << 7 * at
        if message[at] < 0x80:
            return value, message[at + 1 :]
    raise ValueError("a number is too long")
