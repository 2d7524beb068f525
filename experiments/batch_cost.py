"""What BatchRecorder costs a worker that steps 4,096 environments, and how fast a server takes its batches.

The worker's cost is all of the process's CPU time, background threads included, while it steps at a simulator's pace.
The server's rate is for batches that are encoded beforehand, until the model's graph shows them all.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from bench.processes import single
from logs import FATAL, Array, Log

import brink
from brink import batch, names

ENVIRONMENTS, FEATURES, ACTIONS = 4096, 48, 12
MOST_MICROSECONDS = 0.5
RUNS = 5


def simulate(steps: int) -> list[tuple[Array, ...]]:
    """States that drift in four dimensions, and fail at an edge after a few hundred steps."""
    random = np.random.default_rng(0)
    mixing, hidden = random.normal(size=(4, FEATURES)).astype(np.float32), random.normal(size=(ENVIRONMENTS, 4))
    rows: list[tuple[Array, ...]] = []
    for _ in range(steps + 1):
        hidden = 0.98 * hidden + 0.2 * random.normal(size=hidden.shape)
        fell = hidden[:, 0] > 2.2
        hidden[fell] = 0.3 * random.normal(size=(fell.sum(), 4))
        actions = random.standard_normal((ENVIRONMENTS, ACTIONS), np.float32)
        rows.append((actions, hidden.astype(np.float32) @ mixing, actions[:, 0].copy(), fell))
    return rows


def record(to: brink.Model | Path, rows: list[tuple[Any, ...]], pace: float) -> float:
    """Return the CPU microseconds for a transition."""
    started = time.process_time()
    with brink.BatchRecorder(to, close_timeout=600) as recorder:
        recorder.start(rows[0][1])
        for actions, states, rewards, fell in rows[1:]:
            recorder.step(actions, states, rewards, fatal=fell)
            time.sleep(ENVIRONMENTS / pace)
    return 1e6 * (time.process_time() - started) / ((len(rows) - 1) * ENVIRONMENTS)


class Keeper(brink.Model):
    """Keeps what a recorder sends, too."""

    sent: list[bytes]

    def ingest(self, data: Any) -> int:
        self.sent.append(b"".join(data) if isinstance(data, list) else data)
        return super().ingest(data)


def plain_write(path: Path, size: int, transitions: int) -> float:
    """Return the CPU microseconds for a transition that it takes just to write as many bytes to a new file."""
    piece, started = bytes(1 << 20), time.process_time()
    with path.open("wb") as file:
        file.writelines([piece] * (size // len(piece)))
    return 1e6 * (time.process_time() - started) / transitions


def whole_episodes(path: Path) -> list[bytes]:
    log, segments, at = Log.read(path), [], 0
    for number, (states, end) in enumerate(zip(log.episodes(), log.episode_ends, strict=True)):
        steps, at = slice(at, at + len(states) - 1), at + len(states) - 1
        actions, rewards = log.optional["actions"][steps], log.optional["rewards"][steps]
        segments.append(
            batch.Segment(
                str(number), 0, states, actions, rewards=rewards, end="fatal" if end == FATAL else "truncated"
            )
        )
    return [batch.encode(group, "whole", sequence) for sequence, group in enumerate(batch.grouped(segments), 1)]


def rate(model: brink.Model, batches: list[bytes], transitions: int) -> float:
    model.create(names.numbered(FEATURES))
    started = time.perf_counter()
    for data in batches:
        model.ingest(data)
    while model.status().transitions < transitions:
        time.sleep(0.02)
    seconds = time.perf_counter() - started
    model.delete()
    return transitions / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=240)
    parser.add_argument("--pace", type=float, default=100_000, help="transitions a second")
    options = parser.parse_args()
    rows = simulate(options.steps)
    with tempfile.TemporaryDirectory() as folder, single() as server:
        os.environ["BRINK_SPOOL"] = str(Path(folder, "spool"))
        client = brink.Client(server["BRINK_URL"])
        path, target = Path(folder, "run.npz"), f"us of CPU a transition (target: at most {MOST_MICROSECONDS})"
        print(f"to a file: {record(path, rows, options.pace):.2f} {target}", flush=True)
        plain = plain_write(Path(folder, "plain"), path.stat().st_size, options.steps * ENVIRONMENTS)
        print(f"  one plain write of as many bytes: {plain:.2f}", flush=True)
        costs = []
        for _ in range(RUNS):
            costs.append(record(client.model("robots"), rows, options.pace))
            client.model("robots").delete()
        print(f"to a server: {np.median(costs):.2f} {target}, the median of {np.round(costs, 2)}", flush=True)
        model = Keeper(client, "robots")
        model.sent = []
        record(model, rows, options.pace)
        model.delete()
        for label, batches in 2 * [("the recorder's batches", model.sent), ("whole episodes", whole_episodes(path))]:
            taken = rate(client.model("again"), batches, options.steps * ENVIRONMENTS)
            print(f"the server takes {label} at {taken:,.0f} transitions a second", flush=True)


if __name__ == "__main__":
    main()
