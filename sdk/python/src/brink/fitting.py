"""From a data frame, arrays or files to a forecast, with no server. The brink binary does the work."""

import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from brink import binary, chart, frames
from brink.forecast import Forecast
from brink.guard import Guard
from brink.transport import FilePath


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

    def evaluate(self, episodes: Any = None, *, lead: int | None = None) -> Evaluation:
        """Score the forecast on other episodes. Without any, score one that is fitted to a split of the log.

        With `lead`, the report's `lead` names the horizon and the threshold that warn so many steps ahead.
        """
        return Evaluation(json.loads(self._run("evaluate", "--json", *binary.flags({"lead": lead}), episodes=episodes)))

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
        logs = data if isinstance(data, list | tuple) else [data]
        return [frames.path_of(log, name, self._folder, self._shown) for log in logs]


def fit(data: Any, **options: Any) -> Fitted:
    """Fit a forecast to a data frame, a dictionary of arrays, a path, or a list of those.

    They are read as the files of docs/formats.md are. The options are the flags of `brink fit`, with a list for several
    names and a dictionary for a repeated flag: `fatal="terminated && reward <= -100"`, `horizon=50`,
    `fatal={"exit": "abs(x) >= 1"}`, `group={"legs": ["left", "right"]}`. A log that cannot be used raises BrinkError.
    """
    return Fitted(data, options)


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
