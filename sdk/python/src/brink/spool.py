"""Batches on disk, waiting for a server.

    ROOT/v1/PRODUCER/target.json       where they belong; never a token
                     lock              held by whoever sends them
                     SEQUENCE.batch    as it is sent
                     SEQUENCE.refused  one that the server will never take

The server counts a batch once however often it comes, so the lock saves work and is not needed to be right.
"""

import contextlib
import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import filelock

from brink.batch import Parts

SPOOL_BYTES = 1 << 30
_BLOCK = 4096  # what a small file takes on disk
_VERSION = "v1"


@dataclass(frozen=True)
class Target:
    """A model at an ingest address, and the settings to create it with."""

    url: str
    model: str
    settings: dict[str, Any]
    keyed: bool = False  # whether the features are named by keys, so that their order means nothing


class Spool:
    """The folder that all of a user's recorders share, and its bound."""

    def __init__(self, root: str | os.PathLike[str] | None = None, limit: int = SPOOL_BYTES) -> None:
        state = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
        self.root = Path(os.path.expanduser(root or os.environ.get("BRINK_SPOOL") or f"{state}/brink/spool")).absolute()
        self.limit = limit
        self._used = 0
        self._measure_at = 0.0

    def create(self, producer: str, target: Target) -> "Folder":
        folder = Folder(self.root / _VERSION / producer, target)
        for path in (self.root, folder.path.parent, folder.path):
            path.mkdir(0o700, parents=True, exist_ok=True)
        if not self._is_private():
            raise PermissionError(f"{folder.path.parent} belongs to another user: set BRINK_SPOOL to your own folder")
        folder.acquire()
        _write(folder.path / "target.json", [json.dumps(asdict(target)).encode()])
        return folder

    def reserve(self, size: int) -> None:
        """Count a new file, or raise OSError if there is no room for it."""
        if (started := time.monotonic()) >= self._measure_at:
            # Other processes fill and drain the spool too. Measuring it takes at most a hundredth of the time.
            self._used = sum(_on_disk(_size(path)) for path in self.root.glob(f"{_VERSION}/*/[0-9]*"))
            self._measure_at = started + max(1, 100 * (time.monotonic() - started))
        if self._used + _on_disk(size) > self.limit:
            raise OSError(
                f"the spool {self.root} is full, at {self.limit:,} bytes. Bring the server back, raise spool_bytes=, "
                "or see what fills it with: python -m brink spool"
            )
        self._used += _on_disk(size)

    def folders(self) -> Iterator["Folder"]:
        for path in sorted(self.root.glob(f"{_VERSION}/*/target.json")) if self._is_private() else ():
            try:
                target = Target(**json.loads(path.read_bytes()))
            except (OSError, ValueError, TypeError):  # drained just now, or damaged
                continue
            yield Folder(path.parent, target)

    def _is_private(self) -> bool:
        """Whether the folder is this user's, so that no one else's batches are sent under this user's token."""
        try:
            return not hasattr(os, "getuid") or (self.root / _VERSION).stat().st_uid == os.getuid()
        except OSError:
            return False


class Folder:
    """The batches of one producer."""

    def __init__(self, path: Path, target: Target) -> None:
        self.path, self.target = path, target
        self._lock = filelock.FileLock(path / "lock", mode=0o600, thread_local=False)

    def acquire(self) -> bool:
        """Take the folder, unless a running process has it."""
        try:
            self._lock.acquire(blocking=False)
        except OSError:
            return False
        return True

    def release(self) -> None:
        """Let go of the folder, and remove it if it holds no batch."""
        empty = not self.batches() and not self.refused()
        self._lock.release()
        if empty:
            with contextlib.suppress(OSError):
                for path in self.path.iterdir():
                    path.unlink()
                self.path.rmdir()

    def put(self, sequence: int, data: Parts) -> Path:
        path = self.path / f"{sequence:016d}.batch"
        _write(path, data)
        return path

    def batches(self) -> list[Path]:
        return sorted(self.path.glob("*.batch"))

    def refused(self) -> list[Path]:
        return sorted(self.path.glob("*.refused"))

    def size(self) -> int:
        return sum(map(_size, self.batches() + self.refused()))


def creation_settings(
    features: Sequence[str], columns: Sequence[str], settings: Mapping[str, Any] | None
) -> dict[str, Any]:
    """Return what a model is created with, as plain JSON values."""
    if settings and "features" in settings:
        raise ValueError("pass the names as features=, not within settings=")
    merged = {"features": list(features), "columns": list(columns)} | dict(settings or {})
    return dict(json.loads(json.dumps(merged, allow_nan=False, default=lambda array: array.tolist())))


def _write(path: Path, data: Parts) -> None:
    """Write a private file that is whole or absent."""
    draft = path.with_name("draft")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.writelines(data)
    draft.replace(path)


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK
