"""`brink tune` beside CMA-ES: evaluations and CPU seconds until a test function is within 1e-8 of its optimum.

All three start from N(0, I) with their default settings, restart when they converge short of the target,
and score each point through a pipe to the same program, whose CPU time counts too.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
from pathlib import Path

import cma
from binary import BRINK

BUDGET = 150_000
TARGET = 1e-8
TASKS = ["sphere:10", "ellipsoid:10", "rosenbrock:5", "rosenbrock:15", "ackley:10"]


def tune(method: str, command: list[str], dimensions: int, seed: int) -> tuple[int, float]:
    """Return the evaluations spent, and the lowest value of the function."""
    flags = f"--method {method} --dimensions {dimensions} --evaluations {BUDGET} --target {-TARGET} --seed {seed}"
    brink = [BRINK, "tune", "--json", *flags.split(), "--", *command]
    done = subprocess.run(brink, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    result = json.loads(done.stdout)
    return result["evaluations"], -result["value"]


def cma_es(command: list[str], dimensions: int, seed: int) -> tuple[int, float]:
    evaluations, lowest = 0, float("inf")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as program:
        assert program.stdin and program.stdout
        while True:
            options = {"seed": 1 + seed * BUDGET + evaluations, "verbose": -9}
            strategy = cma.CMAEvolutionStrategy([0.0] * dimensions, 1.0, options)
            while not strategy.stop():
                points, values = strategy.ask(), []
                for point in points:
                    print(json.dumps(point.tolist()), file=program.stdin, flush=True)
                    values.append(-float(program.stdout.readline()))
                    evaluations, lowest = evaluations + 1, min(lowest, values[-1])
                    if lowest <= TARGET or evaluations == BUDGET:
                        return evaluations, lowest
                strategy.tell(points, values)


def cpu_seconds() -> float:
    """Return the CPU time of this process and of the descendants that have ended."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def compare(task: str, method: str, seeds: int) -> str:
    name, dimensions = task.split(":")
    command = [sys.executable, str(Path(__file__).with_name("objectives.py")), name]
    counts, seconds, solved = [], [], 0
    for seed in range(seeds):
        problem, start = (command, int(dimensions), seed), cpu_seconds()
        evaluations, lowest = cma_es(*problem) if method == "cma" else tune(method, *problem)
        seconds.append(cpu_seconds() - start)
        counts.append(evaluations)
        solved += lowest <= TARGET
    medians = f"{statistics.median(counts):>13,.0f}{statistics.median(seconds):>9.2f}"
    return f"{task:<16}{method:<8}{f'{solved}/{seeds}':>7}{medians}{max(counts):>18,}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--methods", nargs="+", default=["more", "reps", "cma"])
    parser.add_argument("--tasks", nargs="+", default=TASKS, metavar="FUNCTION:DIMENSIONS")
    arguments = parser.parse_args()
    print(f"To reach {TARGET} within {BUDGET:,} evaluations; medians over {arguments.seeds} seeds")
    print(f"{'task':<16}{'method':<8}{'solved':>7}{'evaluations':>13}{'CPU s':>9}{'most evaluations':>18}")
    for task in arguments.tasks:
        for method in arguments.methods:
            print(compare(task, method, arguments.seeds), flush=True)


if __name__ == "__main__":
    main()
