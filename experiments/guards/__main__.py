"""Print the figures of docs/guard.md. It exits with 1 if a bound is missed."""

import argparse
import sys

from guards import offline, speed, trials
from guards.agents import AGENTS, Agent

cli = argparse.ArgumentParser(prog="python -m guards", description=__doc__)
cli.add_argument("what", choices=["trials", "cartpole", "offline", "peers", "repair", "speed"])
cli.add_argument("--agents", nargs="+", choices=AGENTS, default=list(AGENTS))
cli.add_argument("--updates", type=int, default=10_000, help="of each peer")
options = cli.parse_args()


def peers(agent: Agent) -> bool:
    from guards.peers import offline_rl  # which needs d3rlpy

    return offline_rl(agent, options.updates)


each = {
    "trials": trials.tried,
    "offline": offline.chosen,
    "peers": peers,
    "repair": trials.repaired,
    "speed": speed.speed,
}
met = [trials.pole()] if options.what == "cartpole" else [each[options.what](AGENTS[name]) for name in options.agents]
sys.exit(not all(met))
