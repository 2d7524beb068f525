"""How soon drift alerts come on InvertedDoublePendulum, and how seldom where nothing changes.

The agent is an LQR controller with noise on its action. Each run is an agent of its own on a real server.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import actors
import gymnasium
import mujoco
import numpy as np
import scipy.linalg
from bench.processes import single
from logs import FATAL, TRUNCATED, Array

import brink
from brink import batch, names

LIMIT, NOISE, BEFORE = 100, 0.2, 100  # steps in an episode; the action's noise; episodes before a change
ENDS: dict[int, batch.End] = {FATAL: "fatal", TRUNCATED: "truncated"}
ANGLES = [1, 2]  # the sines, among the features
env: Any = gymnasium.make("InvertedDoublePendulum-v5", max_episode_steps=LIMIT, reset_noise_scale=0.03)


@cache
def gains() -> Array:
    """For the position, the two angles and the three velocities."""
    model = env.unwrapped.model
    integrator, model.opt.integrator = model.opt.integrator, mujoco.mjtIntegrator.mjINT_EULER
    a, b = np.zeros((6, 6)), np.zeros((6, 1))
    mujoco.mjd_transitionFD(model, mujoco.MjData(model), 1e-6, True, a, b, None, None)
    model.opt.integrator = integrator
    held = [np.linalg.matrix_power(a, k) for k in range(env.unwrapped.frame_skip + 1)]
    a, b = held[-1], sum(held[:-1], np.zeros((6, 6))) @ b
    p = scipy.linalg.solve_discrete_are(a, b, np.eye(6), 10 * np.eye(1))
    found: Array = np.linalg.solve(10 + b.T @ p @ b, b.T @ p @ a)[0]
    return found


@dataclass(frozen=True)
class World:
    motor: float = 1
    bias: float = 0  # of the first angle's sensor, which the controller and the log both see
    unit: float = 1  # of the logged angles

    def play(self, random: np.random.Generator) -> actors.Episode:
        bias, k = self.bias * np.eye(9)[1], np.insert(gains(), [3, 3, 6], 0)
        episode = actors.Episode([env.reset(seed=int(random.integers(2**31)))[0] + bias], [], [])
        for noise in NOISE * random.standard_normal((LIMIT, 1)):
            action = (noise - k @ episode.states[-1]).clip(-1, 1)
            state, reward, terminated, _, _ = env.step(self.motor * action)
            episode.states.append(state + bias)
            episode.actions.append(action)
            episode.rewards.append(reward)
            if terminated:
                episode.end = FATAL
                break
        episode.states = list(np.array(episode.states) * np.where(np.isin(range(9), ANGLES), self.unit, 1))
        return episode

    def failure_rate(self, episodes: int = 400) -> float:
        random = np.random.default_rng(0)
        return float(np.mean([self.play(random).end == FATAL for _ in range(episodes)]))


def doubling(change: Callable[[float], World], usual: float) -> World:
    """Return the world, between change(0) and change(1), that fails about twice as often."""
    low, high = 0.0, 1.0
    for _ in range(6):
        middle = (low + high) / 2
        low, high = (middle, high) if change(middle).failure_rate() < 2 * usual else (low, middle)
    return change((low + high) / 2)


def send(model: brink.Model, agent: str, episodes: list[actors.Episode], mode: batch.Mode) -> None:
    segments = [
        batch.Segment(str(i), 0, np.array(e.states, np.float32), np.array(e.actions, np.float32), end=ENDS[e.end])
        for i, e in enumerate(episodes)
    ]
    for sequence, group in enumerate(batch.grouped(segments), 1):
        model.ingest(batch.encode(group, agent, sequence, agent, mode))
    model.wait()


def first_alert(model: brink.Model, agent: str, worlds: list[World]) -> brink.Alert | None:
    random = np.random.default_rng(list(agent.encode()))
    send(model, agent, [world.play(random) for world in worlds], "monitor")
    return next(iter(model.alerts(1000, kind="drift", agent=agent)), None)


def main() -> bool:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("--runs", type=int, default=20)
    runs, same = cli.parse_args().runs, World()
    usual, met = same.failure_rate(), []
    changes = {
        "angles in degrees": (replace(same, unit=180 / np.pi), 3),
        "a weaker motor": (doubling(lambda x: World(motor=1 - 0.5 * x), usual), 100),
        "a sensor bias": (doubling(lambda x: World(bias=0.1 * x), usual), 100),
    }
    with tempfile.TemporaryDirectory() as folder, single(Path(folder)) as server:
        model, random = brink.Client(server["BRINK_URL"]).model("pendulum"), np.random.default_rng(1)
        model.create(names.numbered(9))
        send(model, "training", [same.play(random) for _ in range(1000)], "learn")
        print(f"unchanged, {usual:.0%} of the episodes fail")
        for name, (world, within) in changes.items():
            alerts = [first_alert(model, f"{name} {run}", [same] * BEFORE + [world] * within) for run in range(runs)]
            delays = sorted(int(alert.episode) + 1 - BEFORE for alert in alerts if alert)
            print(f"{name}, {world}, fails {world.failure_rate():.0%}: {len(delays)} of {runs} alert, after {delays}")
            print("  ", *{alert.drift["message"] for alert in alerts[:1] if alert and alert.drift}, flush=True)
            met.append(len(delays) == runs and delays[0] > 0)
        false = sum(first_alert(model, f"same {run}", [same] * 1000) is not None for run in range(runs))
        print(f"1,000 unchanged episodes raise an alert in {false} of {runs} runs")
    return all(met) and false <= runs / 20


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
