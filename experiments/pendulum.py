"""Train twenty experts, and PAPI, on Gymnasium's Pendulum with `brink train`'s defaults.

Fails if the experts' median return is below the target, or if any update broke its limits.
"""

import argparse
import csv
import statistics
import sys
import tempfile
from pathlib import Path

from binary import report_of

SEEDS = range(5)
TARGET = -350
EVALUATION_EPISODES = 100
TOLERANCE = 1e-9


def train(method: str, seed: int, folder: Path) -> tuple[float, float]:
    """Return one run's mean return without noise, and with it over its last ten iterations."""
    out = folder / f"{method}-{seed}.json"
    flags = f"--method {method} --seed {seed} --evaluate {EVALUATION_EPISODES}".split()
    server = [sys.executable, "-m", "brink.env", "Pendulum-v1", "--features", "cos,sin,speed"]
    result = report_of("train", *flags, "--out", out, "--", *server)
    with out.with_suffix(".curve.csv").open() as file:
        curve = [{name: float(value) for name, value in row.items()} for row in csv.DictReader(file)]
    for row in curve:
        if not (row["kl"] <= row["kl_limit"] + TOLERANCE and row["entropy"] >= row["entropy_floor"] - TOLERANCE):
            sys.exit(f"{method}, seed {seed}: an update broke its limits: {row}")
    return result["return"], statistics.mean(row["return"] for row in curve[-10:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the runs here, and resume any that it holds")
    keep = parser.parse_args().keep

    print("| Method | Returns without noise, by seed | Median | Median with noise |\n| --- | --- | --- | --- |")
    medians = {}
    with tempfile.TemporaryDirectory() as temporary:
        for method in ("experts", "papi"):
            plain, noisy = zip(*(train(method, seed, keep or Path(temporary)) for seed in SEEDS), strict=True)
            medians[method] = statistics.median(plain), statistics.median(noisy)
            by_seed = ", ".join(f"{value:.0f}" for value in plain)
            print(f"| {method} | {by_seed} | {medians[method][0]:.0f} | {medians[method][1]:.0f} |", flush=True)
    if min(medians["experts"]) < TARGET:
        sys.exit(f"the experts missed the target of {TARGET}")


if __name__ == "__main__":
    main()
