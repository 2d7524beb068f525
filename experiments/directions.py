"""Whether the direction of risk is true in the real LunarLander simulator.

It takes one state of each episode of the bad and the better actor, 10 to 30 steps before a crash, a sideways exit or
the touchdown. It moves the lander half a deviation along each method's direction, and against it, and flies 50 steps
with the same noise. A good direction opens a wide gap between the two failure rates. It exits with 1 where the forecast
is worse than LIME beyond sampling error, opens a gap under 0.71 at a quarter of a deviation, or names x or its
velocity before fewer than 90% of the exits.

Half a deviation of height is more than most of these landers have left. The simulator's ground is a line with nothing
beneath it, so a hull that is put under it can fall for ever without a crash. Such a lander counts as failed. The gap by
the simulator's flag alone is printed too, and so is the gap for a quarter of a deviation, which buries few.
"""

import argparse
import sys
from dataclasses import dataclass
from typing import Any

import actors
import gymnasium
import numpy as np
from binary import directions, fit, forecast_directions
from boosted_lime import lime_directions
from gymnasium.envs.box2d.lunar_lander import FPS, SCALE, VIEWPORT_H, VIEWPORT_W
from logs import FATAL, Array, Log, data_sets
from sklearn.linear_model import LogisticRegression

CONTINUOUS = 6  # x, y, their velocities, the angle and its velocity; the legs' contacts follow
FAILED, FLAGGED = 0, 1  # the two ways to count a failure, as Case.fails returns them
HORIZON, FLIGHT, MOVE = 20, 50, 0.5
HALF_WIDTH, HALF_HEIGHT = VIEWPORT_W / SCALE / 2, VIEWPORT_H / SCALE / 2
# What a unit of each continuous feature is in Box2D's units.
UNITS = np.array([HALF_WIDTH, HALF_HEIGHT, FPS / HALF_WIDTH, FPS / HALF_HEIGHT, 1, FPS / 20])


class Movable(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Remembers the poses of the hull and legs before each step, and can put them back, moved."""

    def __init__(self) -> None:
        super().__init__(actors.make("lunar"))
        self.poses: list[Array] = []

    @property
    def bodies(self) -> list[Any]:
        world: Any = self.unwrapped
        return [world.lander, *world.legs]

    def step(self, action: Any) -> Any:
        self.poses.append(np.array([(*b.position, *b.linearVelocity, b.angle, b.angularVelocity) for b in self.bodies]))
        return super().step(action)

    def place(self, pose: Array, change: Array) -> None:
        """Move the lander as one rigid body, by a change in its features."""
        shift = change * UNITS
        cos, sin = np.cos(shift[4]), np.sin(shift[4])
        for body, own in zip(self.bodies, pose, strict=True):
            arm = np.array([[cos, -sin], [sin, cos]]) @ (own[:2] - pose[0, :2])
            body.position = (pose[0, :2] + shift[:2] + arm).tolist()
            body.linearVelocity = (own[2:4] + shift[2:4] + shift[5] * np.array([-arm[1], arm[0]])).tolist()
            body.angle, body.angularVelocity = (own[4:] + shift[4:]).tolist()

    def buried(self) -> bool:
        """Whether the centre of the hull is under the ground."""
        world: Any = self.unwrapped
        ground = np.array([corner for polygon in world.sky_polys for corner in polygon[:2]])
        x, y = world.lander.position
        return bool(y < np.interp(x, ground[:, 0], ground[:, 1]))


@dataclass
class Case:
    policy: actors.Policy
    seed: int
    kind: str
    state: Array
    pose: Array

    def fails(self, env: Movable, change: Array) -> Array:
        """Whether the moved lander fails, and whether the simulator says so."""
        env.reset(seed=self.seed)  # the same terrain, and the same noise in the engines
        env.poses.clear()
        env.place(self.pose, change)
        buried, state = env.buried(), self.state + np.append(change, [0, 0])
        flagged = actors.fly(env, self.policy, state, np.random.default_rng(self.seed), FLIGHT).end == FATAL
        return np.array([buried or flagged, flagged], int)


def collect(env: Movable, episodes: int, seed: int) -> list[Case]:
    random, cases = np.random.default_rng(seed), []
    for name in ("lunar_bad", "lunar_better"):
        policy = actors.actor(name)
        for episode_seed in random.integers(2**31, size=episodes).tolist():
            env.poses.clear()
            episode = actors.play(env, policy, episode_seed)
            states = np.array(episode.states)
            if episode.end == FATAL:
                kind, event = "exit" if abs(states[-1, actors.X]) >= 1 else "crash", len(states) - 1
            else:
                kind, event = "touchdown", int(states[:, CONTINUOUS:].any(axis=1).argmax())  # 0 if it only hovers
            if (step := event - int(random.integers(10, 31))) >= 0:
                cases.append(Case(policy, episode_seed, kind, states[step], env.poses[step]))
    return cases


def find_directions(log: Log, states: Array, seed: int) -> dict[str, Array]:
    """Each method's direction at each state, for a deviation of each feature."""
    live = log.steps_left > 0
    x, y = log.observations[live].astype(np.float64), log.fails_within(HORIZON)[live]
    constant = LogisticRegression(class_weight="balanced").fit((x - x.mean(axis=0)) / x.std(axis=0), y).coef_[0]
    paper = ("--scale", "minmax", "--epsilon", "0.1", "--depth", "10", "--direction", "reachable")
    return {
        "forecast": forecast_directions(fit(log), states),
        "LIME on boosting": lime_directions(x, y, states, seed),
        "one constant direction": np.tile(constant, (len(states), 1)),
        "the paper's": directions(log, states, *paper) * x.std(axis=0) / np.ptp(x, axis=0),
    }


def gap(env: Movable, case: Case, direction: Array, move: Array) -> Array:
    """The gap in failures, and in those that the simulator flags."""
    if (length := np.linalg.norm(direction[:CONTINUOUS])) == 0:
        return np.zeros(2, int)
    change = (move * direction / length)[:CONTINUOUS]
    difference: Array = case.fails(env, change) - case.fails(env, -change)
    return difference


def margin(values: Array) -> float:
    """Half the 95% interval of the mean."""
    return float(1.96 * values.std(ddof=1) / np.sqrt(len(values)))


def print_gaps(title: str, gaps: dict[str, Array], column: int) -> None:
    print(f"\n{title:24}{'gap':>16}{'less the forecast':>20}")
    for name, own in gaps.items():
        figures = (own[:, column], (own - gaps["forecast"])[:, column])
        print("{:24}{:>16}{:>20}".format(name, *(f"{values.mean():.2f} ± {margin(values):.2f}" for values in figures)))


def main() -> int:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("--episodes", type=int, default=100, help="for each actor")
    cli.add_argument("--seed", type=int, default=0)
    arguments = cli.parse_args()

    log, env = Log.read(data_sets() / "lunar_train.npz"), Movable()
    cases = collect(env, arguments.episodes, arguments.seed)
    kinds, deviations = np.array([case.kind for case in cases]), log.observations.std(axis=0, dtype=np.float64)
    print(", ".join(f"{kind}: {np.sum(kinds == kind)} states" for kind in np.unique(kinds)))
    found = find_directions(log, np.array([case.state for case in cases]), arguments.seed)

    def gaps_for(move: float) -> dict[str, Array]:
        return {
            name: np.array([gap(env, case, d, move * deviations) for case, d in zip(cases, rows, strict=True)])
            for name, rows in found.items()
        }

    gaps = gaps_for(MOVE)
    print_gaps("half a deviation", gaps, FAILED)
    print_gaps("by the flag alone", gaps, FLAGGED)
    near_gaps = gaps_for(MOVE / 2)
    print_gaps("a quarter of a deviation", near_gaps, FAILED)
    print("\nx or its velocity on top before exits")
    sideways = {name: actors.sideways(rows[kinds == "exit"]) for name, rows in found.items()}
    for name, on_top in sideways.items():
        print(f"{name:24}{on_top.sum()} of {len(on_top)}")
    lead = (gaps["LIME on boosting"] - gaps["forecast"])[:, FAILED]
    if "exit" not in kinds:
        print("No episode ended in an exit: ask for more --episodes.")
        return 1
    wide_enough = lead.mean() <= margin(lead) and near_gaps["forecast"][:, FAILED].mean() >= 0.71
    return 0 if wide_enough and sideways["forecast"].mean() >= 0.9 else 1


if __name__ == "__main__":
    sys.exit(main())
