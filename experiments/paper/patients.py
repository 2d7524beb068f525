"""Graded risk over patients sampled from ICU-Sepsis, beside the forecast and the exact probability of death."""

import numpy as np
from binary import explain
from logs import FATAL, Array, Log
from matplotlib.figure import Figure
from scipy.stats import spearmanr
from sepsis import Sepsis
from sklearn.metrics import roc_auc_score

from .study import BLUE, ORANGE, Study, print_table

PATIENTS = 5000  # that are learned, and as many that are scored
HORIZON = 200  # steps, so that the forecast is of death at any time
LAST_STEPS = 15
GRADED, FORECAST, EXACT = "Graded risk", "Forecast risk", "Exact probability"


def draw(fresh: Log, states: Array, scores: dict[str, Array]) -> Figure:
    figure = Figure((10, 3.3), layout="constrained")
    died, left, before = fresh.per_state(fresh.episode_ends == FATAL), fresh.steps_left, np.arange(LAST_STEPS, 0, -1)
    *curves, scatter = figure.subplots(1, 3)
    for axes, name in zip(curves, (GRADED, FORECAST), strict=True):
        for label, group, colour in (("died", died, ORANGE), ("survived", ~died, BLUE)):
            means = [scores[name][states[group & (left == n)]].mean() for n in before]
            axes.plot(-before, means, color=colour, label=label)
        axes.set(title=f"Mean {name.lower()}", xlabel="Steps to the end", ylim=(0, 0.6), xticks=-before[::2])
    curves[0].legend(frameon=False)
    for name, colour in ((GRADED, "#cc79a7"), (FORECAST, "#009e73")):
        scatter.scatter(scores[EXACT], scores[name], s=4, color=colour, label=name.lower())
    scatter.axline((0, 0), slope=1, color="black", linewidth=0.5)
    scatter.set(title="Each state", xlabel="Exact probability of death")
    scatter.legend(frameon=False, loc="upper left", markerscale=2, handletextpad=0)
    return figure


def run(study: Study) -> None:
    mdp = Sepsis.read()
    learned, (fresh, states) = mdp.sample(PATIENTS, seed=0)[0], mdp.sample(PATIENTS, seed=1)
    explained = explain(learned, mdp.centres, "--horizon", str(HORIZON))
    risky, graded, risk = (np.array([e[key] for e in explained], float) for key in ("risky", "graded_risk", "risk"))
    scores = {"Risky label": risky, GRADED: graded, FORECAST: risk, EXACT: mdp.death_probabilities()}

    died, visited = fresh.episode_ends == FATAL, states[fresh.steps_left > 0]
    first, last = states[fresh.final_rows - fresh.episode_lengths], states[fresh.final_rows]
    print_table(
        "Patients",
        ["Score", "AUROC at admission", "AUROC at the last state", "Rank correlation with the exact", "RMSE"],
        (
            [
                name,
                *(f"{roc_auc_score(died, score[at]):.3f}" for at in (first, last)),
                f"{spearmanr(score[visited], scores[EXACT][visited]).statistic:.2f}",
                f"{np.sqrt(np.mean((score - scores[EXACT])[visited] ** 2)):.3f}",
            ]
            for name, score in scores.items()
        ),
    )
    print(f"{died.mean():.1%} of the scored patients die. {risky.sum():.0f} of the {len(risky)} states are risky.\n")
    study.keep("patients", draw(fresh, states, scores))
