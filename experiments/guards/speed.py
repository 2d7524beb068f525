"""What a guarded action costs in Python, in CPU time on one thread."""

import statistics

import numpy as np
from forecast_cost import race
from logs import Log

from guards.agents import Agent
from guards.trials import children_cpu

TURN, BATCH, MOST_MICROSECONDS, MOST_SECONDS = 200, 4096, 150, 30


def speed(agent: Agent) -> bool:
    log, before = Log.read(agent.log()), children_cpu()
    guard = agent.guard().with_setting(0.15)
    making = children_cpu() - before
    states, actions = np.delete(log.observations, log.final_rows, axis=0)[:BATCH], log.optional["actions"][:BATCH]
    pairs = list(zip(states[:TURN], actions[:TURN], strict=True))
    contestants = {"one": lambda: [guard.apply(*pair) for pair in pairs], "batch": lambda: guard.apply(states, actions)}
    spent = race(contestants, 20)
    one, batch = statistics.median(spent["one"]) / TURN, statistics.median(spent["batch"]) / BATCH
    print(f"{agent.name}: {making:.1f} CPU s to make; {one:.0f} us for one action, and {batch:.1f} in a batch")
    return one < MOST_MICROSECONDS and making < MOST_SECONDS
