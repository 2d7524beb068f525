"""What recorders say of values that cannot be logged."""

from collections.abc import Sequence

import numpy as np

from brink.batch import Floats
from brink.problems import Problems


def report_steps(
    problems: Problems, count: int, features: Sequence[str], state: Floats, action: Floats, reward: Floats
) -> None:
    """Count steps that are left out, given the values of the first."""
    faults = [f"feature {features[j]!r}" for j in np.flatnonzero(~np.isfinite(state))[:1]]
    faults += [
        name for name, values in (("the action", action), ("the reward", reward)) if not np.isfinite(values).all()
    ]
    problems.counts["lost steps"] += count
    problems.report(
        "not finite",
        f"{[*faults, 'an observation'][0]} is NaN, infinite or unreadable. "
        "The steps that touch it are left out, and the episode is split there",
    )


def report_probabilities(problems: Problems) -> None:
    problems.report(
        "probabilities", "action probabilities that are negative or do not sum to 1 are left out: pass no logits"
    )


def report_column(problems: Problems, name: str) -> None:
    problems.report(
        f"column {name}",
        f"the column {name!r} is missing or not a finite number at some steps, which are logged without it. "
        f"If a missing info[{name!r}] means 0, pass columns={{{name!r}: 0}}",
    )
