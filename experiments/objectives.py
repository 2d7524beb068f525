"""Standard test functions, served on the line protocol of `brink tune`.

Each has its lowest value, zero, away from the origin, and is negated so that higher is better:

    brink tune --dimensions 15 --evaluations 150000 -- python experiments/objectives.py rosenbrock
"""

import json
import math
import sys
from collections.abc import Callable
from itertools import accumulate, pairwise


def sphere(x: list[float]) -> float:
    return sum((v - 3) ** 2 for v in x)


def ellipsoid(x: list[float]) -> float:
    """Schwefel's rotated ellipsoid: a quadratic whose axes are not the coordinates."""
    return sum(total**2 for total in accumulate(v - 1 for v in x))


def rosenbrock(x: list[float]) -> float:
    return sum(100 * (b - a * a) ** 2 + (1 - a) ** 2 for a, b in pairwise(x))


def ackley(x: list[float]) -> float:
    """A funnel that is covered in local optima."""
    ripple = sum(math.cos(2 * math.pi * (v - 1)) for v in x) / len(x)
    return 20 + math.e - 20 * math.exp(-0.2 * math.sqrt(sum((v - 1) ** 2 for v in x) / len(x))) - math.exp(ripple)


FUNCTIONS: dict[str, Callable[[list[float]], float]] = {f.__name__: f for f in (sphere, ellipsoid, rosenbrock, ackley)}

if __name__ == "__main__":
    function = FUNCTIONS[sys.argv[1]]
    for line in sys.stdin:
        print(-function(json.loads(line)), flush=True)
