"""Measure Brink beside its Python peers, and print the table in Markdown."""

import argparse
import os
import platform
import subprocess
import tempfile
from pathlib import Path

from bench import paths
from bench.rows import Bench, Row

PARTS = ("build", "wide", "load", "producers", "explain", "live", "monitor", "tenfold")


def verdict(ratio: float, least: float, aim: float) -> str:
    sign, bound = (1, "at least") if aim > least else (-1, "at most")
    outcome = "aim met" if sign * ratio >= sign * aim else "met" if sign * ratio >= sign * least else "**missed**"
    return f"{bound} {least:g}, aim {aim:g}: {outcome}"


def cells(row: Row) -> list[str]:
    if row.ratio is None:
        return [row.measured, row.brink, row.against, "", ""]
    ratio = f"{row.ratio:.{1 if row.ratio >= 3 else 2}f}"
    return [row.measured, row.brink, row.against, ratio, verdict(row.ratio, *row.targets) if row.targets else ""]


def hardware() -> str:
    if platform.system() == "Darwin":
        processor = subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
    else:
        lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
        facts = {name.strip(): value.strip() for name, _, value in lines}
        vectors = [flag for flag in ("avx2", "avx512_vnni") if flag in facts.get("flags", "").split()]
        processor = f"{facts.get('model name', platform.machine())} ({', '.join(vectors) or 'portable kernels'})"
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    go = subprocess.check_output(["go", "env", "GOVERSION"], text=True).strip()
    software = f"{platform.system()}, {go}, Python {platform.python_version()}"
    return f"{os.cpu_count()} cores of {processor}, {memory:.0f} GiB, {software}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="a training log in Brink's .npz layout")
    parser.add_argument("episodes", type=Path, help="a log of states to explain")
    parser.add_argument("--epsilon", type=float, default=0.2, help="at the min-max scale")
    parser.add_argument("--parts", nargs="*", choices=[*PARTS, "paths"], help="by default, all")
    options = parser.parse_args()

    print(f"{options.log.name} on {hardware()}.\n")
    parts = options.parts or [*PARTS, "paths"]
    print("| Measured | Brink | Against | Ratio | Target |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.log, options.episodes, options.epsilon, Path(scratch))
        for part in filter(PARTS.__contains__, parts):
            for row in getattr(bench, part)():
                print(f"| {' | '.join(cells(row))} |", flush=True)
        if "paths" in parts:
            paths.print_table(options.log, Path(scratch))


if __name__ == "__main__":
    main()
