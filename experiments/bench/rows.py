"""The measurements. Each yields rows of the table."""

import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from forecasts.methods import boosting
from logs import Log

from bench import synthetic
from bench.processes import BRINK, Run, fleet, redis_bytes, run, server_cpu_seconds, single, wait_for

TRAFFIC = Path(BRINK).with_name("traffic")
REPEATS = 5
COUNTS = ("nodes", "edges", "fatal_nodes", "risky_nodes")


@dataclass
class Row:
    measured: str
    brink: str
    against: str = ""
    ratio: float | None = None
    # The least that is acceptable, and the aim. Where the aim is the lower, so is a good ratio.
    targets: tuple[float, float] | None = None


def median_run(repeated: Callable[[], Run], key: Callable[[Run], float]) -> Run:
    return sorted((repeated() for _ in range(REPEATS)), key=key)[REPEATS // 2]


def build_seconds(done: Run) -> float:
    return float(done.printed["build_seconds"])


def analyze(log: Path, epsilon: float) -> Run:
    return run(BRINK, "analyze", log, "--scale", "minmax", "--epsilon", epsilon, "--json")


def peer_command(log: Path, epsilon: float) -> tuple[object, ...]:
    return (sys.executable, "-m", "bench.peer", log, "--epsilon", epsilon, "--engine")


def fastest_peer(log: Path, epsilon: float, engines: tuple[str, str]) -> tuple[str, Run]:
    """Run one engine, and then the other for no longer than that took."""
    command = peer_command(log, epsilon)
    runs = {engines[0]: run(*command, engines[0])}
    with suppress(subprocess.TimeoutExpired):
        runs[engines[1]] = run(*command, engines[1], timeout=runs[engines[0]].seconds)
    return min(runs.items(), key=lambda item: build_seconds(item[1]))


def race(measured: str, ours: Run, engine: str, peer: Run, targets: tuple[float, float] | None = None) -> Row:
    for count in COUNTS:  # faiss decides in float32, and the peers break ties in no set way
        if not math.isclose(ours.printed[count], peer.printed[count], rel_tol=0.01):
            sys.exit(f"{measured}: Brink has {ours.printed[count]} {count}, and the peer {peer.printed[count]}")
    mine, theirs = build_seconds(ours), build_seconds(peer)
    return Row(
        f"{measured}, {ours.printed['nodes']:,} nodes",
        f"{mine:.2f} s",
        f"{engine} {theirs:.1f} s",
        theirs / mine,
        targets,
    )


@dataclass
class Bench:
    log: Path
    episodes: Path
    epsilon: float
    scratch: Path

    @cached_property
    def built(self) -> Run:
        return median_run(lambda: analyze(self.log, self.epsilon), build_seconds)

    @cached_property
    def peer(self) -> tuple[str, Run]:
        return fastest_peer(self.log, self.epsilon, ("kdtree", "faiss"))

    def build(self) -> Iterator[Row]:
        yield race(f"Build at epsilon {self.epsilon}", self.built, *self.peer, (25, 40))
        yield Row("Peak memory of that `analyze`", megabytes(self.built), megabytes(self.peer[1]))

    def wide(self) -> Iterator[Row]:
        log, epsilon = synthetic.patients().write(self.scratch / "patients.npz"), 0.196
        ours = median_run(lambda: analyze(log, epsilon), build_seconds)
        yield race("Build of 47 independent features", ours, *fastest_peer(log, epsilon, ("faiss", "kdtree")), (10, 25))
        for memory, epsilon in ((0.9, 0.35), (0, 0.67)):
            log = synthetic.patients(memory).write(self.scratch / "patients.npz")
            measured = f"The same where a step keeps {memory:.0%} of each value"
            yield race(measured, analyze(log, epsilon), "faiss", run(*peer_command(log, epsilon), "faiss"))

    def load(self) -> Iterator[Row]:
        def until(goal: str, *settings: object) -> float:
            """The median time from the start of a load until its last batch is visible, or queryable."""
            times = []
            for _ in range(REPEATS):
                with single() as env:
                    loaded = run(BRINK, "load", "bench", self.log, *settings, "--json", env=env)
                    started = time.perf_counter()
                    wait_for(f"{env['BRINK_URL']}/v1/models/bench?{goal}={loaded.printed['position']}")
                    times.append(loaded.seconds + time.perf_counter() - started)
            return statistics.median(times)

        (engine, peer), declared = self.peer, ("--scale", "minmax", "--epsilon", self.epsilon)
        ours, against = until("wait_for_visible", *declared), f"{engine} {peer.seconds:.1f} s"
        yield Row("`load`, until the graph has it all", f"{ours:.2f} s", against, peer.seconds / ours, (4, 10))
        yield Row("The same with default settings", f"{until('wait_for_visible'):.2f} s")
        log, started = Log.read(self.log), time.perf_counter()
        boosting(log, 20)
        theirs = peer.seconds + time.perf_counter() - started
        ours, against = until("wait_for", *declared), f"{engine} and boosting {theirs:.1f} s"
        yield Row("`load --wait`, forecast included", f"{ours:.2f} s", against, theirs / ours, (5, 15))

    def producers(self) -> Iterator[Row]:
        in_redis = []

        def rate(servers: Callable[[], AbstractContextManager[dict[str, str]]], producers: int, steps: int) -> float:
            rates = []
            for _ in range(REPEATS):
                with servers() as env:
                    sent = run(TRAFFIC, "send", self.log, "bench", producers, steps, self.epsilon, env=env).printed
                    if servers is fleet:
                        in_redis.append(redis_bytes(env) / sent["nodes"])
                if sent["transitions"] != self.built.printed["transitions"]:
                    sys.exit(
                        f"the server holds {sent['transitions']} of {self.built.printed['transitions']} transitions"
                    )
                rates.append(sent["transitions"] / sent["seconds"])
            return float(statistics.median(rates))

        large, small, apart = rate(single, 1, 5000), rate(single, 256, 100), rate(fleet, 256, 100)
        yield Row(
            "256 producers, batches of 100",
            per_second(small),
            f"one producer {per_second(large)}",
            small / large,
            (0.5, 1),
        )
        yield Row(
            "The same on separate processes",
            per_second(apart),
            f"one process {per_second(small)}",
            apart / small,
            (0.5, 1),
        )
        yield Row("Redis memory for each node", f"{statistics.median(in_redis):,.0f} bytes")

    def explain(self) -> Iterator[Row]:
        ours = median_run(
            lambda: run(TRAFFIC, "explain", self.log, self.episodes), lambda done: done.printed["rate"]
        ).printed
        yield Row("Default explanations", per_second(ours["rate"]))
        yield Row(
            f"Heap for each of that model's {ours['nodes']:,} nodes", f"{ours['bytes'] / ours['nodes']:,.0f} bytes"
        )

    def live(self) -> Iterator[Row]:
        log, data = Log.read(self.log), self.scratch / "data"
        more = synthetic.jittered(log, 1).write(self.scratch / "more.npz")
        with single(data) as env:
            run(BRINK, "load", "bench", self.log, "--wait", "--json", env=env)
            live = run(TRAFFIC, "live", more, "bench", self.episodes, env=env).printed
        started = time.perf_counter()
        with single(data) as env:
            wait_for(f"{env['BRINK_URL']}/v1/models/bench/explain", {"states": log.observations[:1].tolist()})
            restart = time.perf_counter() - started

        def spread(name: str) -> str:
            return f"{live[f'{name}_p99'] * 1000:.1f} ms (median {live[f'{name}_p50'] * 1000:.1f})"

        measured = f"p99 of one explanation over HTTP, with {per_second(live['rate'])} arriving"
        yield Row(measured, spread("busy"), f"idle {spread('idle')}", live["busy_p99"] / live["idle_p99"], (5, 2))
        yield Row("p99 from acknowledgement to visible (aim: 100 ms)", spread("visible"))
        yield Row("From a restart after `kill -9` to the first answer", f"{restart:.2f} s")

    def monitor(self) -> Iterator[Row]:
        more = synthetic.jittered(Log.read(self.log), 1).write(self.scratch / "more.npz")
        with single() as env:
            loaded = run(BRINK, "load", "bench", self.log, "--json", env=env).printed
            wait_for(f"{env['BRINK_URL']}/v1/models/bench?wait_for_visible={loaded['position']}")
            learning = server_cpu_seconds(env)
            wait_for(f"{env['BRINK_URL']}/v1/models/bench?wait_for={loaded['position']}")
            fitted = server_cpu_seconds(env)
            run(BRINK, "load", "bench", more, "--mode", "monitor", "--as-new", "--wait", "--json", env=env)
            monitoring = server_cpu_seconds(env) - fitted
        each = 1e6 / self.built.printed["transitions"]
        against = f"learning {learning * each:.1f} µs"
        yield Row(
            "The server's CPU for a monitored step",
            f"{monitoring * each:.1f} µs",
            against,
            monitoring / learning,
            (2, 1),
        )
        for servers in single, fleet:
            with servers() as env:
                run(BRINK, "load", "bench", self.log, "--wait", "--json", env=env)
                live = run(TRAFFIC, "alerts", more, "bench", env=env).printed
            p99, rate = live["alert_p99"] * 1000, per_second(live["rate"])
            measured = f"p99 from acknowledgement to alert, in ms, of {live['alerts']:.0f} at {rate}"
            measured = measured if servers is single else "The same on separate processes"
            yield Row(measured, f"{p99:.1f} (median {live['alert_p50'] * 1000:.1f})", "", p99, (50, 15))

    def tenfold(self) -> Iterator[Row]:
        larger = analyze(synthetic.jittered(Log.read(self.log), 10).write(self.scratch / "tenfold.npz"), self.epsilon)
        nodes = f"Ten times the log, {larger.printed['nodes']:,} nodes"
        ten, one = (build_seconds(done) / done.printed["transitions"] * 1e9 for done in (larger, self.built))
        yield Row(f"{nodes}: time for each transition", f"{ten:.0f} ns", f"once {one:.0f} ns", ten / one, (1.5, 1))
        ten, one = (done.peak_bytes / done.printed["nodes"] for done in (larger, self.built))
        yield Row(
            f"{nodes}: peak memory for each node", f"{ten:,.0f} bytes", f"once {one:,.0f} bytes", ten / one, (2, 1)
        )


def per_second(rate: float) -> str:
    return f"{float(f'{rate:.3g}'):,.0f}/s"


def megabytes(done: Run) -> str:
    return f"{done.peak_bytes / 1e6:.0f} MB"
