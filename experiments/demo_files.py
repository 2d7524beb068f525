"""Make the files that `brink demo` ships, from an early checkpoint of a lander.

The logs hold whole episodes in the order of their seeds, so they keep the agent's failure rate.
"""

from pathlib import Path

import actors
import numpy as np
from guards.agents import AGENTS
from guards.trials import EPISODES
from logs import FATAL, Log

OUT = Path(__file__).parents[1] / "internal" / "demo"
FEATURES = ["x_position", "y_position", "x_velocity", "y_velocity", "angle", "angular_velocity"]
FEATURES += ["leg_1_ground_contact", "leg_2_ground_contact"]


def write(log: Log, path: Path) -> None:
    np.savez_compressed(
        path,
        observations=log.observations,
        episode_lengths=log.episode_lengths,
        episode_ends=log.episode_ends,
        actions=log.optional["actions"],
        rewards=log.optional["rewards"],
        feature_names=FEATURES,
    )
    ends = log.episode_ends
    print(f"{path.name}: {log.episode_lengths.sum()} steps, {len(ends)} episodes, {np.sum(ends == FATAL)} fatal")


def main() -> None:
    env, policy = actors.make("lunar"), actors.actor("lunar_bad")
    for name, seeds in {"lander": range(100), "agent": range(100, 130)}.items():
        write(actors.as_log(actors.play(env, policy, seed) for seed in seeds), OUT / f"{name}.npz")

    agent = AGENTS["lunar_bad"]
    untried = agent.guard("--features", ",".join(FEATURES), "--action-names", "main engine,side engine")
    guard, report = untried.trial(agent.make_env, agent.policy(), fatal=agent.fatal, episodes=EPISODES)
    print(report)
    if guard is None:
        raise SystemExit("no setting of the guard helps")
    guard.save(OUT / "guard.onnx")


if __name__ == "__main__":
    main()
