"""Whether x or its velocity is the top feature before the lander's bad and better actors leave the screen sideways.

They seldom do, so this flies many episodes. It exits with 1 where that holds in under 90% of the states.
"""

import argparse
import sys

import actors
import numpy as np
from binary import fit, forecast_directions
from logs import FATAL, Log, data_sets


def main() -> int:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("--episodes", type=int, default=400, help="for each actor")
    cli.add_argument("--seed", type=int, default=0)
    arguments = cli.parse_args()

    env, random, exits = actors.make("lunar"), np.random.default_rng(arguments.seed), []
    for name in ("lunar_bad", "lunar_better"):
        policy = actors.actor(name)
        for seed in random.integers(2**31, size=arguments.episodes).tolist():
            episode = actors.play(env, policy, seed)
            if episode.end == FATAL and abs(episode.states[-1][actors.X]) >= 1:
                exits.append(np.array(episode.states[-31:-10]))
    if not exits:
        sys.exit("No episode ended in an exit: ask for more --episodes.")
    forecast = fit(Log.read(data_sets() / "lunar_train.npz"))
    sideways = actors.sideways(forecast_directions(forecast, np.concatenate(exits)))
    print(f"x or its velocity is on top in {sum(sideways)} of {len(sideways)} states before {len(exits)} exits")
    return 0 if np.mean(sideways) >= 0.9 else 1


if __name__ == "__main__":
    sys.exit(main())
