"""Sends a run's failure rates, risk, top features and a picture to TensorBoard, Weights & Biases or MLflow."""

import contextlib
import io
import re
import shutil
import tempfile
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from brink import exits
from brink.batch import Piece
from brink.client import Model
from brink.problems import Problems
from brink.server import Server
from brink.session import Sink
from brink.spool import Spool

_EPISODES, _TOP_FEATURES = 8, 5  # the latest that risk is averaged over, and how many features are sent
_LAST_WAIT = 20  # seconds that the last figures wait for the server
_UNSAFE = re.compile(r"[^\w. -]")  # in a part of a metric's name

# It takes figures by name, a PNG file or None, and the training step.
Tracker = Callable[[Mapping[str, float], bytes | None, int], None]


def tracker_of(track: Any) -> Tracker:
    """Return the tracker for a SummaryWriter, for wandb or one of its runs, or for mlflow or one of its runs."""
    library = (getattr(track, "__name__", None) or type(track).__module__).partition(".")[0]
    if hasattr(track, "add_scalar"):
        return _tensorboard(track)
    if library in ("wandb", "mlflow"):
        return (_wandb if library == "wandb" else _mlflow)(track)
    raise TypeError(f"track must be a TensorBoard SummaryWriter, a wandb run or an MLflow run, not {track!r:.60}")


def _image(picture: bytes) -> Any:
    from PIL import Image

    return Image.open(io.BytesIO(picture)).convert("RGB")


def _tensorboard(writer: Any) -> Tracker:
    def send(figures: Mapping[str, float], picture: bytes | None, step: int) -> None:
        for name, value in figures.items():
            writer.add_scalar(name, value, step)
        if picture:
            writer.add_image("brink/episode", np.asarray(_image(picture)), step, dataformats="HWC")
        writer.flush()

    return send


def _wandb(track: Any) -> Tracker:
    import wandb

    if (run := wandb.run if track is wandb else track) is None:
        raise ValueError("track= needs a run: call wandb.init() first")
    # A run's own step must never go back, so these figures have an axis of their own.
    run.define_metric("brink/*", step_metric="brink/step")

    def send(figures: Mapping[str, float], picture: bytes | None, step: int) -> None:
        run.log({**figures, "brink/step": step} | ({"brink/episode": wandb.Image(_image(picture))} if picture else {}))

    return send


def _mlflow(track: Any) -> Tracker:
    import mlflow

    if (run := mlflow.active_run() if track is mlflow else track) is None:  # which only this thread knows
        raise ValueError("track= needs a run: call mlflow.start_run() first")
    client = mlflow.MlflowClient()

    def send(figures: Mapping[str, float], picture: bytes | None, step: int) -> None:
        for name, value in figures.items():
            client.log_metric(run.info.run_id, name, value, step=step)
        if picture:
            client.log_image(run.info.run_id, _image(picture), key="brink episode", step=step, synchronous=True)

    return send


class _Clock(Protocol):
    training_step: int | None


class Tracked:
    """A sink that counts what passes through it, and reports from a thread of its own and when it closes.

    Risk comes from a model. Where the episodes go to a file, they also go to a private server for that.
    """

    def __init__(
        self,
        sink: Sink,
        model: Model | None,
        sender: Callable[[Model, Spool], Sink],
        tracker: Tracker,
        interval: float,
        problems: Problems,
        clock: _Clock,
    ) -> None:
        self._sinks, self._model, self._tracker, self._problems = [sink], model, tracker, problems
        self._sender, self._interval, self._clock = sender, interval, weakref.proxy(clock)
        self._server: Server | None = None
        self._needs_server = model is None
        self._steps = self._reported_steps = 0
        self._ends = Counter[str | None]()  # since the last report: failures by cause, and None for the others
        self._causes: set[str] = set()
        self._agent = ""
        self._counting, self._reporting, self._closed = threading.Lock(), threading.Lock(), threading.Event()
        exits.start_thread("brink-tracker", self._run)

    def write(self, segments: Sequence[Piece]) -> None:
        self._sinks[0].write(segments)
        with self._guarded():
            if self._needs_server:
                self._needs_server, self._server, self._spool = False, Server(), tempfile.mkdtemp(prefix="brink-")
                self._model = self._server.client.model("tracked")
                self._sinks.append(self._sender(self._model, Spool(self._spool)))
            for sink in self._sinks[1:]:
                sink.write(segments)
        with self._counting:
            for piece in segments:
                self._steps, self._agent = self._steps + piece.steps, piece.agent
                for (end, cause), count in piece.ends.items():
                    self._ends[cause if end == "fatal" else None] += count

    def flush(self, timeout: float) -> bool:
        return self._sinks[0].flush(timeout)

    def close(self) -> None:
        self._closed.set()
        try:
            for sink in self._sinks:
                sink.close()
            if (left := exits.time_left(time.monotonic() + _LAST_WAIT)) > 0:
                self._report(wait=left)
        finally:
            if self._server:
                self._server.close()
                shutil.rmtree(self._spool, ignore_errors=True)

    def _run(self) -> None:
        while not self._closed.wait(self._interval):
            self._report()

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        """Nothing that a tracker or a server does may end training."""
        try:
            yield
        except Exception as error:
            self._problems.report("track", f"the tracker misses figures: {error!r}")

    def _report(self, wait: float = 0) -> None:
        with self._reporting, self._guarded():
            with self._counting:
                ends, steps, self._ends = self._ends, self._steps, Counter()
            if steps == self._reported_steps and not wait:
                return
            self._reported_steps = steps
            figures, picture = self._rates(ends), None
            with self._guarded():
                figures, picture = self._add_risk(figures, wait)
            with contextlib.suppress(ReferenceError):
                steps = steps if self._clock.training_step is None else self._clock.training_step
            self._tracker(figures, picture, steps)

    def _rates(self, ends: Counter[str | None]) -> dict[str, float]:
        """Return the shares of the episodes ended since the last report. A cause stays once it has occurred."""
        if not (total := sum(ends.values())):
            return {}
        self._causes |= set(filter(None, ends))
        rates = {
            f"brink/failure_rate_by_cause/{_UNSAFE.sub('_', cause)}": ends[cause] / total for cause in self._causes
        }
        return {"brink/failure_rate": 1 - ends[None] / total} | rates

    def _add_risk(self, figures: dict[str, float], wait: float) -> tuple[dict[str, float], bytes | None]:
        if (model := self._model) is None:
            return figures, None
        if wait:
            with contextlib.suppress(TimeoutError):
                model.wait(timeout=wait)
        records = model.episodes(_EPISODES, agent=self._agent or None)
        episodes = [model.episode(record["ordinal"]) for record in records]
        risks = np.concatenate([np.empty(0), *(episode.risk for episode in episodes)])
        if not (known := np.isfinite(risks)).any():  # there is no forecast yet
            return figures, None
        # A direction says little where nothing threatens, so a state weighs by its risk.
        weights = risks[known] @ np.nan_to_num(abs(np.concatenate([episode.direction for episode in episodes])[known]))
        figures = figures | {"brink/mean_risk": float(risks[known].mean())}
        for j in np.argsort(-weights)[: min(_TOP_FEATURES, np.count_nonzero(weights))]:
            figures[f"brink/top_features/{_UNSAFE.sub('_', episodes[0].features[j])}"] = float(
                weights[j] / weights.sum()
            )
        [shown] = model.episodes(1, end="fatal", agent=self._agent or None) or records[:1]
        return figures, model.picture(shown["ordinal"])
