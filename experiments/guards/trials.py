"""Each agent's guard, with default settings, by its own trial."""

import resource
import time
from dataclasses import replace

import actors
import cartpole
import gymnasium
from binary import report_of
from logs import RECORDED

import brink
from guards.agents import Agent

EPISODES = 200


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def tried(agent: Agent) -> bool:
    """Print the trial's report, and return whether the agent, as it would be deployed, meets its bound."""
    agent.log()
    before = children_cpu()
    untried = agent.guard()
    making, before = children_cpu() - before, time.process_time()
    guard, report = untried.trial(agent.make_env, agent.policy(), fatal=agent.fatal, episodes=EPISODES)
    rate, returns = report.failure_rate, report.mean_return
    met = guard is None or (rate.change.value <= 0 <= returns.change.value)
    if agent.most is not None:
        met = met and guard is not None and rate.guarded.value <= agent.most
    cost = f"{making:.0f} CPU s to make, and {time.process_time() - before:.0f} to try"
    print(f"{agent.name}: {'met' if met else 'MISSED'}; {cost}\n{report}\n", flush=True)
    return met


def pole() -> bool:
    """A deterministic CartPole policy, from a log of it in which a fifth of the actions are random."""
    log = cartpole.record(cartpole.exploring(cartpole.leaning, 0.2), 200_000, seed=1, probabilities=False)
    RECORDED.mkdir(parents=True, exist_ok=True)
    report_of("guard", log.write(RECORDED / "leaning.npz"), "--out", RECORDED / "leaning.onnx")
    _, report = brink.Guard.load(RECORDED / "leaning.onnx").trial(
        lambda: gymnasium.make("CartPole-v1"), cartpole.leaning, fatal=lambda step: step.terminated, episodes=EPISODES
    )
    print(f"CartPole\n{report}\n", flush=True)
    plain, guarded = report.failure_rate.plain.value, report.failure_rate.guarded.value
    return plain > 0.5 and report.helps and guarded <= plain / 2


def repaired(agent: Agent) -> bool:
    """The agent with its noise, with and without the overlay of `brink repair`."""
    path = agent.log().with_suffix(".json")
    report = report_of("repair", agent.log(), "--out", path)
    overlay, (mean, noise) = brink.Overlay.load(path), agent.load()
    noisy = replace(agent, keeps_noise=True)
    shifted = replace(noisy, load=lambda: (lambda states: overlay.apply(states, mean(states), noise), noise))
    for name, own in (("plain", noisy), (f"repaired at a KL of {report['kl']:.3f}", shifted)):
        print(f"{agent.name}, {name}: {actors.summary(*own.outcomes(EPISODES))}", flush=True)
    return True
