"""Open the versioned JSON files that Brink's commands write."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

Document = Mapping[str, Any]
T = TypeVar("T")


def load(path: str | os.PathLike[str], make: Callable[[Document], T]) -> T:
    """Return what `make` makes of a file's JSON. A ValueError names the file."""
    try:
        return make(json.loads(Path(path).read_bytes()))
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)}: {error}") from error


def read(document: Document, kind: str, version: int, take: Callable[[Document], None]) -> None:
    """Pass a document of the format brink-KIND to `take`. Whatever is wrong with it raises ValueError."""
    if not isinstance(document, Mapping) or document.get("format") != f"brink-{kind}":
        raise ValueError(f"not a Brink {kind}: its format is not 'brink-{kind}'")
    if (found := document.get("version")) not in range(1, version + 1):
        raise ValueError(f"the {kind} has format version {found!r}, and this package reads up to {version}")
    try:
        take(document)
    except KeyError as error:
        raise ValueError(f"the {kind} is damaged: it has no {error}") from error
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise ValueError(f"the {kind} is damaged: {error}") from error
