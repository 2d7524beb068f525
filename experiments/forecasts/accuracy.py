"""How well the forecast ranks and calibrates fresh states, beside gradient boosting."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from binary import fit
from logs import FATAL, Array, Log
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

import brink
from forecasts import tasks
from forecasts.methods import boosting

SUREST = 1e-4  # bounds one state's log loss


@dataclass
class Row:
    name: str
    task: Callable[[], tasks.Task]
    horizon: int
    least: float | None = None  # the average precision that the forecast must reach
    history: int = 0


ROWS = [
    Row("Lander", partial(tasks.box2d, "lunar"), 20, 0.91),
    Row("Lander", partial(tasks.box2d, "lunar"), 80, 0.75),
    Row("Lander with 40 irrelevant features", tasks.noisy_lander, 20, 0.90),
    Row("Walker", partial(tasks.box2d, "bipedal"), 20, 0.975),
    Row("Walker", partial(tasks.box2d, "bipedal"), 80, 0.80),
    Row("Robot arm", tasks.arm, 3, 0.30),
    Row("Robot arm, with a history of 3", tasks.arm, 3, history=3),
]
HUMANOID = Row("Humanoid", partial(tasks.checkpoints, "humanoid", 100_000), 40, 0.99)
LANDERS, WALKERS = (partial(tasks.three_agents, name, 150_000) for name in ("lunar", "bipedal"))
SUITE = [
    Row("Three landers", LANDERS, 20),
    Row("Three landers", LANDERS, 80),
    Row("The same, 40 irrelevant features", partial(tasks.noisy_lander, LANDERS), 20),
    Row("Three walkers", WALKERS, 20),
    Row("Three walkers", WALKERS, 80),
    Row("Hopper", partial(tasks.checkpoints, "hopper", 100_000), 80),
    Row("Ant", tasks.ant, 20),
    HUMANOID,
]


def risks(forecast: brink.Forecast, log: Log) -> Array:
    return np.concatenate([forecast.risk(states, consecutive=True) for states in log.episodes()])


def scores(log: Log, horizon: int, risk: Array) -> tuple[float, float]:
    """The average precision and the log loss over the states whose outcome is known."""
    known = log.scored(horizon)
    failed, risk = log.fails_within(horizon)[known], risk[known]
    return average_precision_score(failed, risk), log_loss(failed, risk.clip(SUREST, 1 - SUREST))


def score_forecast(row: Row, seed: int = 0) -> tuple[float, float]:
    train, fresh = row.task()
    forecast = fit(train, "--horizon", row.horizon, "--history", row.history, "--seed", seed)
    return scores(fresh, row.horizon, risks(forecast, fresh))


def score_rows(rows: list[Row]) -> tuple[bool, Array]:
    """Print a table. Return whether each row meets its bound, and both log losses of the rows that have one."""
    print(f"{'task':36}{'horizon':>8}{'forecast':>18}{'boosting':>18}   (average precision, log loss)")
    met, losses = True, []
    for row in rows:
        train, fresh = row.task()
        ours = score_forecast(row)
        theirs = scores(fresh, row.horizon, boosting(train, row.horizon).predict_proba(fresh.observations)[:, 1])
        missed = row.least is not None and ours[0] < row.least
        figures = "".join(f"{precision:10.3f}{loss:8.4f}" for precision, loss in (ours, theirs))
        print(f"{row.name:36}{row.horizon:8}{figures}{f'   under {row.least}' * missed}", flush=True)
        met &= not missed
        if row.least is not None:
            losses.append((ours[1], theirs[1]))
    return met, np.array(losses)


def suite() -> bool:
    return score_rows(SUITE)[0]


def table() -> bool:
    met, losses = score_rows([*ROWS, HUMANOID])
    ours_mean, theirs_mean = losses.mean(axis=0)
    print(f"mean log loss of the rows with a bound: {ours_mean:.4f} against {theirs_mean:.4f}")
    return met and bool(ours_mean <= theirs_mean)


def early_auroc(log: Log, task_of: Array, fold_of: Array, history: int) -> float:
    """An episode's score is its highest risk in the first quarter of its task's longest test episode."""
    aurocs = []
    for fold in np.unique(fold_of):
        held = fold_of == fold
        forecast, test = fit(log.select(~held), "--horizon", 110, "--history", history), log.select(held)
        early = [(test.episode_lengths[task_of[held] == task].max() + 1) // 4 for task in task_of[held]]
        peaks = [forecast.risk(s[:n], consecutive=True).max() for s, n in zip(test.episodes(), early, strict=True)]
        aurocs.append(roc_auc_score(test.episode_ends == FATAL, peaks))
    return float(np.mean(aurocs))


def pi0() -> bool:
    whole, names, task_of = tasks.pi0()
    two = [names.index("action_norm"), names.index("chunk_mse")]
    narrow = Log(whole.observations[:, two], whole.episode_lengths, whole.episode_ends)
    print(f"{'pi0, early AUROC, the mean of four folds':44}{'seen':>8}{'unseen':>8}")
    for log, history in ((narrow, 0), (narrow, 16), (whole, 0), (whole, 16)):
        seen, unseen = (early_auroc(log, task_of, folds % 4, history) for folds in (np.arange(len(task_of)), task_of))
        print(f"{f'{log.observations.shape[1]} signals, history {history}':44}{seen:8.3f}{unseen:8.3f}", flush=True)
    return True


def false_alarms(task: tasks.Task, refits: int) -> tuple[Array, Array, Array]:
    """Each refit learns a random half of a training log, and is tried on the other half.

    It returns, for each, the false alarms, the episodes that could have had one, and those that set the threshold.
    """
    log, counts = task[0], []
    for seed in range(refits):
        learned = np.random.default_rng(seed).random(len(log.episode_ends)) < 0.5
        forecast, held = fit(log.select(learned), "--seed", seed), log.select(~learned & (log.episode_ends != FATAL))
        level = forecast.info["alerting"]
        known = np.split(held.scored(forecast.horizon), held.final_rows[:-1] + 1)
        peaks = [forecast.risk(s[k]).max() for s, k in zip(held.episodes(), known, strict=True) if k.any()]
        counts.append((np.sum(np.array(peaks) > level["threshold"]), len(peaks), level["calibration_episodes"]))
    alarms, episodes, calibrating = np.array(counts).T
    return alarms, episodes, calibrating


def alarms() -> bool:
    for name in ("lunar", "bipedal"):
        raised, episodes, _ = false_alarms(tasks.box2d(name), 4)
        print(f"{name}: false alarms for 5%, in four refits: {np.round(raised / episodes, 3)} of about {episodes[0]}")
    return True
