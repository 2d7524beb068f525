"""From a data frame, arrays or files to a forecast, with no server. The brink binary does the work."""

import json
import math
import os
import re
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brink import binary, chart
from brink.batch import MAX_WIDTH
from brink.forecast import Forecast
from brink.guard import Guard
from brink.names import UNNAMED
from brink.transport import FilePath

_OBSERVATIONS = re.compile(r"(next_)?(obs|observations?|states?)(\.|$)")


class Evaluation(dict[str, Any]):
    """What `brink evaluate --json` prints."""

    def _repr_html_(self) -> str:
        return chart.evaluation_html(self)


class FailureModes(dict[str, Any]):
    """The failures as `modes`: groups with one cause, and a like direction of risk before the end."""

    def _repr_html_(self) -> str:
        return chart.modes_html(self)


class Report:
    """The dashboard's views as one page, which needs no server."""

    def __init__(self, html: str) -> None:
        self.html = html

    def save(self, path: FilePath) -> None:
        Path(path).write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        return chart.page_html(self.html)


class Fitted(Forecast):
    """A forecast that keeps its log at hand. A pickled copy is a plain Forecast.

    `episodes` are further logs, in any form that `fit` takes.
    """

    def __init__(self, data: Any, options: Mapping[str, Any]) -> None:
        self._folder = tempfile.mkdtemp(prefix="brink-")
        weakref.finalize(self, _remove, self._folder, os.getpid())
        self._shown: dict[str, str] = {}  # what messages call the temporary files
        self._options, self._logs = list(binary.flags(options)), self._paths(data, "data")
        super().__init__(self._written("fit"))

    def __reduce__(self) -> tuple[type[Forecast], tuple[bytes]]:
        return Forecast, (bytes(self),)

    def evaluate(self, episodes: Any = None) -> Evaluation:
        """Score the forecast on other episodes. Without any, score one that is fitted to a split of the log."""
        return Evaluation(json.loads(self._run("evaluate", "--json", episodes=episodes)))

    def failure_modes(self) -> FailureModes:
        return FailureModes(json.loads(self._run("analyze", "--json", "--modes"))["failure_modes"])

    def report(self, episodes: Any = None) -> Report:
        with tempfile.TemporaryDirectory() as out:
            self._run("analyze", f"--out={out}", episodes=episodes)
            return Report(Path(out, "report.html").read_text(encoding="utf-8"))

    def guard(self) -> Guard:
        """Make an untried guard from the log."""
        return Guard(self._written("guard"))

    def _written(self, command: str) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            self._run(command, f"--out={Path(folder, 'out.onnx')}")
            return Path(folder, "out.onnx").read_bytes()

    def _run(self, command: str, *flags: str, episodes: Any = None) -> bytes:
        others = [f"--episodes={path}" for path in self._paths(episodes, "episodes")] if episodes is not None else []
        return binary.run(command, *self._options, *flags, *others, "--", *self._logs, names=self._shown)

    def _paths(self, data: Any, name: str) -> list[str]:
        """Return the paths of logs, and write those that are in memory."""
        paths = []
        for log in data if isinstance(data, list | tuple) else [data]:
            if isinstance(log, str | os.PathLike):
                paths.append(os.path.abspath(os.path.expanduser(log)))
                continue
            path = Path(tempfile.mkdtemp(dir=self._folder), f"{name}.npz")
            with zipfile.ZipFile(path, "w") as archive:
                for column, values in _columns(log):
                    with archive.open(f"{column}.npy", "w", force_zip64=True) as entry:
                        np.save(entry, values, allow_pickle=False)
            paths.append(str(path))
            self._shown[str(path)] = f"the {name}"
        return paths


def fit(data: Any, **options: Any) -> Fitted:
    """Fit a forecast to a data frame, a dictionary of arrays, a path, or a list of those.

    They are read as the files of docs/formats.md are. The options are the flags of `brink fit`, with a list for several
    names and a dictionary for a repeated flag: `fatal="terminated && reward <= -100"`, `horizon=50`,
    `fatal={"exit": "abs(x) >= 1"}`, `group={"legs": ["left", "right"]}`. A log that cannot be used raises BrinkError.
    """
    if any(map(callable, rules.values() if isinstance(rules := options.get("fatal"), Mapping) else [rules])):
        raise TypeError("fatal is a rule over an episode's last row, as text, such as 'terminated && reward <= -100'")
    return Fitted(data, options)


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


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
