"""Distance to risk for a bad, a better and a good agent, and whether it puts them in order."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from binary import steps
from logs import FATAL, Array, Log
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import ttest_ind

from .study import BLUE, GREEN, LANDER, ORANGE, WALKER, Study, Task, print_table

AGENTS = {"bad": ORANGE, "better": BLUE, "good": GREEN}  # from the worst
SCORES = {"hops_to_risk": "Hops to risk", "graded_risk": "Graded risk", "risk": "Forecast risk"}
FEWEST = 10  # episodes behind a point of a mean curve


@dataclass
class Agent:
    log: Log
    scores: dict[str, Array]  # of each state; NaN where it has none, as where no path leads to a risky node

    def episodes(self, score: str) -> list[Array]:
        """Each episode's scores, without that of its final state."""
        return [values[:-1] for values in np.split(self.scores[score], self.log.final_rows[:-1] + 1)]

    def means(self, score: str) -> Array:
        return np.array([np.nanmean(values) for values in self.episodes(score)])


def measure(study: Study, task: Task) -> dict[str, Agent]:
    paths = {name: task.log(name) for name in AGENTS}
    folder = study.analyze("agents", task, paths.values())
    rows: dict[str, list[list[float | None]]] = {path.stem: [] for path in paths.values()}
    for step in steps(folder):
        rows[step["agent"]].append([step[score] for score in SCORES])
    return {
        name: Agent(Log.read(path), dict(zip(SCORES, np.array(rows[path.stem], float).T, strict=True)))
        for name, path in paths.items()
    }


def compare(worse: Agent, better: Agent, score: str) -> str:
    """Whether a score calls the worse agent the riskier, by Welch's test at 5% on the episodes' means."""
    test = ttest_ind(worse.means(score), better.means(score), equal_var=False)
    right = test.statistic < 0 if score == "hops_to_risk" else test.statistic > 0
    return "Undecided" if test.pvalue > 0.05 else "Right" if right else "Wrong"


def describe(agent: Agent) -> list[str]:
    ends = agent.log.episode_ends
    means = (f"{agent.means(score).mean():.{2 if score == 'hops_to_risk' else 4}f}" for score in SCORES)
    return [f"{np.sum(ends == FATAL)} of {len(ends)}", *means, f"{np.isnan(agent.scores['hops_to_risk']).mean():.1%}"]


def draw_mean(axes: Axes, episodes: list[Array], name: str, backwards: bool) -> None:
    """Draw the mean over episodes that are aligned at their first steps, or at their last."""
    aligned = np.full((len(episodes), max(map(len, episodes))), np.nan)
    for row, values in zip(aligned, episodes, strict=True):
        row[: len(values)] = values[::-1] if backwards else values
    shown = np.flatnonzero(np.isfinite(aligned).sum(axis=0) >= FEWEST)
    shown = shown[shown < 100] if backwards else shown
    means = np.nanmean(aligned[:, shown], axis=0)
    axes.plot(-1 - shown if backwards else shown, means, color=AGENTS[name], label=name, linewidth=1)


def draw(tasks: dict[Task, dict[str, Agent]]) -> Figure:
    figure = Figure((10, 5.4), layout="constrained")
    panels = (("hops_to_risk", False), ("hops_to_risk", True), ("risk", True))
    for row, (task, agents) in zip(figure.subplots(len(tasks), len(panels)), tasks.items(), strict=True):
        for axes, (score, backwards) in zip(row, panels, strict=True):
            for name, agent in agents.items():
                draw_mean(axes, agent.episodes(score), name, backwards)
            axes.set(title=f"{task.name}: {SCORES[score].lower()}", xlabel="Steps to the end" if backwards else "Step")
            axes.set_ylim(bottom=0)
        row[-1].legend(frameon=False)
    return figure


def run(study: Study) -> None:
    tasks = {task: measure(study, task) for task in (WALKER, LANDER)}
    print_table(
        "Agents",
        ["Agent", "Fatal episodes", *SCORES.values(), "States with no path to risk"],
        ([f"{task.name}, {name}", *describe(agent)] for task in tasks for name, agent in tasks[task].items()),
    )
    print_table(
        "The order of the agents",
        ["Pair", *SCORES.values()],
        (
            [f"{task.name}, {worse} and {better}", *(compare(agents[worse], agents[better], s) for s in SCORES)]
            for task, agents in tasks.items()
            for worse, better in combinations(AGENTS, 2)
        ),
    )
    study.keep("agents", draw(tasks))
