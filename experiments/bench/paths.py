"""Every path that users take, on a small, a long and a wide log, with a peer beneath it where there is one."""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from forecasts.methods import light_boosting
from guards.agents import HUMANOID
from logs import Array, Log

import brink
from bench.processes import BRINK, run, single

SMALL = Path(__file__).parents[2] / "internal" / "demo" / "lander.npz"

Cells = Iterator[tuple[str, str]]  # a row's name, and this log's figure


def duration(seconds: float) -> str:
    seconds = float(f"{seconds:.2g}")
    factor, unit = (1, "s") if seconds >= 0.1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * factor:g} {unit}"


def timed(do: Callable[[], object], repeats: int = 1, each: int = 1) -> str:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        do()
        times.append(time.perf_counter() - started)
    return duration(statistics.median(times) / each)


def commands(path: Path, log: Log, out: Path) -> Cells:
    def command(name: str, *flags: object) -> tuple[str, str]:
        return f"`{name}`", duration(run(BRINK, name, path, *flags, "--json").seconds)

    yield command("inspect")
    yield "— `numpy.load`, which checks nothing", timed(partial(Log.read, path))
    yield command("fit", "--out", out / "forecast.onnx")
    report = run(BRINK, "analyze", path, "--out", out, "--json")
    yield "`analyze --out`", f"{duration(report.seconds)}; {report.cpu_seconds:.0f} CPU s"
    odd = np.arange(len(log.episode_ends)) % 2 == 1
    halves = [log.select(odd == side).write(out / f"{side}.npz") for side in (False, True)]
    yield command("evaluate")
    yield "`compare`, of its halves", duration(run(BRINK, "compare", *halves, "--json").seconds)
    yield command("actions")
    yield command("rules")
    yield command("guard", "--out", out / "guard.onnx")


def served(path: Path, states: Array, out: Path) -> Cells:
    with single() as env:
        yield "`load --wait`", duration(run(BRINK, "load", "m", path, "--wait", "--json", env=env).seconds)
        model = brink.Client(env["BRINK_URL"], token="").model("m")
        yield "`model.export`", timed(partial(model.export, out / "all.npz"))
        yield "`model.status()`", timed(model.status, 21)
        yield "`model.episodes()`", timed(model.episodes, 5)
        yield "`model.episode(0)`", timed(partial(model.episode, 0), 5)
        yield "`model.failure_modes()`", timed(model.failure_modes)
        yield "`model.training_run()`", timed(model.training_run)
        yield "`model.evaluation()`", timed(model.evaluation)
        yield "`model.explain`, one state", timed(partial(model.explain, states[0]), 21)
        yield "`model.explain`, each of a batch", timed(partial(model.explain, states[:2000]), 3, 2000)
        yield "`model.risk`, each of a batch", timed(partial(model.risk, states), 5, len(states))


def in_process(log: Log, states: Array, out: Path) -> Cells:
    forecast, guard = brink.Forecast.load(out / "forecast.onnx"), brink.Guard.load(out / "guard.onnx").with_setting(0.1)
    started = time.perf_counter()
    trees = light_boosting(log, forecast.horizon)
    fitting, few = duration(time.perf_counter() - started), states[:500]
    yield "— LightGBM's prediction", timed(partial(trees.predict, states), 3, len(states))
    yield "`Forecast.risk`, one state", timed(partial(forecast.risk, states[0]), 201)
    yield "— LightGBM's", timed(partial(trees.predict, states[:1]), 201)
    yield "`Forecast.explain`, each of a batch", timed(partial(forecast.explain, few), 3, len(few))
    yield "— LightGBM's SHAP values", timed(partial(trees.predict, few, pred_contrib=True), 1, len(few))
    yield "`Guard.apply`, one action", timed(partial(guard.apply, states[0], log.optional["actions"][0]), 201)
    arrays = {name: getattr(log, name) for name in ("observations", "episode_lengths", "episode_ends")}
    yield "`brink.fit` of arrays", timed(partial(brink.fit, arrays))
    yield "— LightGBM's fit of one horizon", fitting


def column(path: Path, out: Path) -> dict[str, str]:
    out.mkdir()
    log = Log.read(path)
    states = np.random.default_rng(0).permutation(log.observations)[:10_000]
    size = f"{log.episode_lengths.sum():,} by {states.shape[1]}"
    return dict(
        [
            ("Steps by features", size),
            *commands(path, log, out),
            *served(path, states, out),
            *in_process(log, states, out),
        ]
    )


def print_table(long: Path, scratch: Path) -> None:
    logs = {"Small": SMALL, "Long": long, "Wide": HUMANOID.log(steps=100_000)}
    columns = [column(path, scratch / name) for name, path in logs.items()]
    print(f"\n| Path | {' | '.join(logs)} |\n| --- | --- | --- | --- |")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(cells[name] for cells in columns)} |")
