"""What repairs do in the real simulators, on seeds that their logs never saw, and how well rules fit.

python experiments/repair.py cartpole|lost|sepsis|rules|control
"""

import argparse
import math
import tempfile
from bisect import bisect_left
from functools import partial
from pathlib import Path

import actors
import cartpole
import numpy as np
from binary import Report, report_of
from logs import Array, Log, data_sets
from scipy.special import rel_entr
from scipy.stats import binomtest
from sepsis import LIVE, Sepsis

import brink

KL = 0.02
FRESH = 1_000_000  # the first seed of the trials; logs use those below


def repair(log: Log, *flags: str) -> tuple[Report, brink.Overlay]:
    """Repair a log. A refused overlay is forced, so that the refusal can be checked too."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "overlay.json")
        report = report_of("repair", log.write(Path(folder, "log.npz")), "--kl", KL, "--out", out, "--force", *flags)
        return report, brink.Overlay.load(out)


def rate(failed: Array) -> str:
    low, high = binomtest(int(failed.sum()), len(failed)).proportion_ci(method="wilson")
    return f"{failed.mean():.3f} ({low:.3f} to {high:.3f})"


def mean(values: Array) -> str:
    return f"{values.mean():.0f} ± {1.96 * values.std(ddof=1) / math.sqrt(len(values)):.0f}"


def predicted(report: Report) -> str:
    after = "{value:.3f} ({low:.3f} to {high:.3f})".format(**report["failure_rate"]["after"])
    return f"{after}, {report.get('refusal', 'accepted')}"


def show_cartpole(options: argparse.Namespace) -> None:
    print("agent | probabilities | seed | before | after | mean KL | predicted")
    for name, agent in cartpole.AGENTS.items():
        before = cartpole.run(agent, 2000, FRESH)
        for seed in range(options.seeds):
            logged = seed % 2 == 0
            report, overlay = repair(cartpole.record(agent, 100_000, options.first_seed + seed, logged))
            after = cartpole.run(agent, 1000, FRESH + 1 + seed, overlay)
            figures = [rate(before.failed), rate(after.failed), f"{after.kl:.4f}", predicted(report)]
            print(name, "logged" if logged else "estimated", seed, *figures, sep=" | ")


def show_lost(options: argparse.Namespace) -> None:
    """Compare the step where an episode was lost with the last one from which a search in the simulator survives."""
    print("agent | episodes | median steps before the failure: true | named | median error | too little data")
    for name, agent in cartpole.AGENTS.items():
        held = cartpole.run(agent, 60, FRESH).log
        with tempfile.TemporaryDirectory() as folder:
            learned = cartpole.record(agent, 100_000, options.first_seed).write(Path(folder, "log.npz"))
            summary = report_of("actions", learned, "--episodes", held.write(Path(folder, "held.npz")))
        true, named = [], []
        for loss in summary["losses"]:
            if loss["cause"] != "too_little_data":
                last, horizon = held.final_rows[loss["ordinal"]], summary["horizon"]
                leads = range(1, min(horizon, loss["failed_at"]) + 1)
                saved = bisect_left(leads, True, key=partial(survives_from, held, last, horizon))
                true.append(saved + 1)
                named.append(loss["failed_at"] - loss["step"])
        medians = [np.median(values) for values in (true, named, np.abs(np.subtract(true, named)))]
        print(name, len(summary["losses"]), *medians, len(summary["losses"]) - len(true), sep=" | ")


def survives_from(log: Log, last: int, horizon: int, lead: int) -> bool:
    return cartpole.can_survive(log.observations[last - lead], horizon)


def sepsis_outcome(mdp: Sepsis, overlay: brink.Overlay) -> tuple[float, float]:
    """The repaired policy's exact probability of death, and its exact mean KL."""
    own = mdp.clinicians[:LIVE]
    policy = overlay.apply(mdp.centres, own)
    chain = np.einsum("sa,sat->st", policy, mdp.transitions[:LIVE, :, :LIVE])
    visits = np.linalg.solve(np.eye(LIVE) - chain.T, mdp.start[:LIVE])
    return mdp.death_rate(policy), float(visits @ rel_entr(policy, own).sum(axis=1) / visits.sum())


def show_sepsis(options: argparse.Namespace) -> None:
    mdp = Sepsis.read()
    print(f"The clinicians: {mdp.death_rate():.4f}\nseed | exact | mean KL | logged | predicted | estimated model")
    for seed in range(options.seeds):
        report, overlay = repair(mdp.sample(20_000, options.first_seed + seed)[0])
        figures = [f"{value:.4f}" for value in (*sepsis_outcome(mdp, overlay), report["failure_rate"]["before"])]
        model = "{before:.4f} to {after:.4f}".format(**report["estimated_model"])
        print(seed, *figures, predicted(report), model, sep=" | ")


def show_rules(options: argparse.Namespace) -> None:
    for seed in range(options.seeds):
        rules = report_of("rules", data_sets() / "lunar_good.npz", "--count", 20, "--seed", options.first_seed + seed)
        print(f"seed {seed}: held-out R^2 {rules['held_out']['r2']:.3f}")


def acting(rules: Report) -> actors.Policy:
    states, actions = (np.array([rule[key] for rule in rules["rules"]]) for key in ("state", "fitted_action"))

    def act(state: Array) -> Array:
        squared = np.square((states - state) / rules["scale"]["span"]).sum(axis=1)
        says = rules["weight"] * np.exp(-rules["sharpness"] * squared)
        action: Array = (says @ actions + rules["default_action"]) / (says.sum() + 1)
        return action

    return act


def show_control(options: argparse.Namespace) -> None:
    """Fly the good lander's twenty rules, and the actor that they describe."""
    rules = report_of("rules", data_sets() / "lunar_good.npz", "--count", 20, "--seed", options.first_seed)
    env = actors.make("lunar")
    for name, policy in (("rules", acting(rules)), ("actor", actors.actor("lunar_good"))):
        print(name, "return", mean(np.array([sum(actors.play(env, policy, FRESH + i).rewards) for i in range(30)])))


if __name__ == "__main__":
    shows = {"cartpole": show_cartpole, "sepsis": show_sepsis, "rules": show_rules}
    shows |= {"lost": show_lost, "control": show_control}
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("what", choices=shows)
    cli.add_argument("--seeds", type=int, default=4)
    cli.add_argument("--first-seed", type=int, default=5000)
    arguments = cli.parse_args()
    shows[arguments.what](arguments)
