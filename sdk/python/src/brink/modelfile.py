"""Checks the ONNX files that Brink writes, and opens them in onnxruntime."""

import hashlib
import importlib
import os
from collections.abc import Iterator
from typing import Any

_HEADER = b"\x08\x08\x12\x05brink"  # the version of the container, and the producer's name
_CHECKSUM = b"\x72\x4a\x0a\x06sha256\x12\x40"  # opens the metadata entry that ends a file, before its 64 digits
# The numbers of fields: of a model, of an entry of its metadata, of a graph, and of what a graph holds.
_GRAPH, _METADATA = 7, 14
_KEY, _VALUE = 1, 2
_INITIALIZER, _INPUT = 5, 11
_TENSOR_NAME, _INPUT_NAME = 8, 1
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


def narrowed(data: bytes, constant: str, required: str) -> bytes:
    """Return a checked model in which one optional input is always its default, and another has no default.

    The runtime can then drop what the first rules out, and fix the shape of the second, when it opens the model.
    """
    dropped = {_INPUT: (_INPUT_NAME, constant), _INITIALIZER: (_TENSOR_NAME, required)}

    def is_dropped(number: int, value: memoryview) -> bool:
        field, name = dropped[number]
        return bytes(dict(_fields(value))[field]) == name.encode()

    def narrow(graph: memoryview) -> bytes:
        kept = ((n, value) for n, value in _fields(graph) if n not in dropped or not is_dropped(n, value))
        return b"".join(_encoded(number, value) for number, value in kept)

    fields = _fields(memoryview(data)[len(_HEADER) :])
    return _HEADER + b"".join(_encoded(n, narrow(value) if n == _GRAPH else value) for n, value in fields)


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
