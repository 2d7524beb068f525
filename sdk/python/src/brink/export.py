"""Writes a model's episodes as a log."""

import struct
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from brink import batch
from brink.errors import BrinkError
from brink.npz import NpzWriter
from brink.transport import FilePath, Transport

_LENGTH = struct.Struct("<I")
_PATIENCE = 3600  # seconds: the server reads its whole log before it answers


def export(transport: Transport, url: str, features: Sequence[str], to: FilePath) -> Path:
    """Download from a model's export route. The file gets its name only once it is whole."""
    path = Path(to).expanduser().absolute()
    if path.suffix not in (".npz", ".csv"):
        raise ValueError(f"export to a path that ends in .npz or .csv, not {to!r}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".brink-export-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        if path.suffix == ".csv":
            with draft.open("wb") as file:
                file.writelines(transport.download(f"{url}?format=csv", _PATIENCE))
        else:
            writer = NpzWriter(draft, features)
            for data in _frames(transport.download(f"{url}?format=batches", _PATIENCE)):
                writer.write(batch.decode(data))
            writer.close()
        return draft.replace(path)


def _frames(chunks: Iterable[bytes]) -> Iterator[bytes]:
    pending = bytearray()
    for chunk in chunks:
        pending += chunk
        while len(pending) >= _LENGTH.size and len(pending) >= (end := _LENGTH.size + _LENGTH.unpack_from(pending)[0]):
            yield bytes(pending[_LENGTH.size : end])
            del pending[:end]
    if pending:
        raise BrinkError("the server broke the export off: try again")
