"""Writes logs that are in memory as files, for the binary to read."""

import math
import os
import re
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brink.batch import MAX_WIDTH
from brink.names import UNNAMED

_OBSERVATIONS = re.compile(r"(next_)?(obs|observations?|states?)(\.|$)")


def path_of(log: Any, name: str, folder: str, shown: dict[str, str]) -> str:
    """Return a log's path. One in memory is written under the folder, and `shown` learns what messages call it."""
    if isinstance(log, str | os.PathLike):
        return os.path.abspath(os.path.expanduser(log))
    path = Path(tempfile.mkdtemp(dir=folder), f"{name}.npz")
    with zipfile.ZipFile(path, "w") as archive:
        for column, values in _columns(log):
            with archive.open(f"{column}.npy", "w", force_zip64=True) as entry:
                np.save(entry, values, allow_pickle=False)
    shown[str(path)] = f"the {name}"
    return str(path)


def _columns(log: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    if hasattr(log, "iloc") and any(name is not None and name not in log.columns for name in log.index.names):
        log = log.reset_index()  # a named index says which episode or step a row is
    if not (isinstance(log, Mapping) or hasattr(log, "columns")):
        raise TypeError(
            f"a log is a data frame, a path, or a dictionary of arrays, not {type(log).__name__}. Name them, as in "
            "{'observations': ..., 'actions': ..., 'rewards': ..., 'terminals': ..., 'timeouts': ...}"
        )
    keys = list(log if isinstance(log, Mapping) else getattr(log, "column_names", log.columns))
    labels = [
        "_".join(str(level) for level in key if level != "") if isinstance(key, tuple) else str(key) for key in keys
    ]
    if len(set(labels)) < len(labels):
        raise ValueError(f"two columns are named {next(name for name in labels if labels.count(name) > 1)!r}")
    for key, label in zip(keys, labels, strict=True):
        yield from _arrays(label, log[key])


def _arrays(name: str, column: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield a column as an array of numbers or of text, or one of dictionaries as an array for each key."""
    if isinstance(column, Mapping):
        for key, part in column.items():
            yield from _arrays(f"{name}.{key}", part)
        return
    values = np.asarray(column.detach().cpu() if hasattr(column, "detach") else column)
    if values.dtype.kind in "mM":
        values = values.astype(np.int64)
    if values.ndim > 2 and _OBSERVATIONS.match(name) and math.prod(values.shape[1:]) <= MAX_WIDTH:
        stem = name if "." in name else f"{name}.{UNNAMED}"  # a matrix's values are named as a recorder names them
        yield from (
            (f"{stem}_{'_'.join(map(str, row))}", values[(slice(None), *row)]) for row in np.ndindex(values.shape[1:-1])
        )
        return
    if values.dtype != object:
        yield name, values
        return
    cells = [None if _is_missing(cell) else cell for cell in values.tolist()]
    first = next((cell for cell in cells if cell is not None), np.nan)
    if isinstance(first, Mapping):
        keys = dict.fromkeys(key for cell in cells if isinstance(cell, Mapping) for key in cell)
        for key in keys:
            own = (cell.get(key) if isinstance(cell, Mapping) else None for cell in cells)
            yield from _arrays(f"{name}.{key}", np.fromiter(own, object, len(cells)))
    elif isinstance(first, list | tuple | np.ndarray):
        blank = np.full(np.shape(first), np.nan)
        try:
            yield name, np.array([blank if cell is None else cell for cell in cells], float)
        except ValueError as error:
            raise ValueError(f"the column {name!r} must hold as many numbers in each row: {error}") from None
    elif all(cell is None or isinstance(cell, int | float | np.number | np.bool_) for cell in cells):
        yield name, np.array([np.nan if cell is None else cell for cell in cells])
    else:
        yield name, np.array(["" if cell is None else str(cell) for cell in cells])


def _is_missing(cell: Any) -> bool:
    return cell is None or type(cell).__name__ in ("NAType", "NaTType") or (isinstance(cell, float) and cell != cell)
